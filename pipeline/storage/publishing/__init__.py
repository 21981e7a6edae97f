"""Putting an output in place whole or not at all: the target's checks, staging, and the commit."""
