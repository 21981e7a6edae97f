"""Bringing each key's rows together."""
