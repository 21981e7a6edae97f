"""Datasets: a source, then steps, then a sink."""
