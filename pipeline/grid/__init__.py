"""Matrices saved as Spark object files: to Dask arrays, dataframes and Parquet."""
