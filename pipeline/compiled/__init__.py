"""Compiling with Numba: the decorators, the disk cache, and machine operations that Numba lacks."""
