"""Keyed and plain LibSVM data: text and Parquet in, matrices, Parquet and text out."""
