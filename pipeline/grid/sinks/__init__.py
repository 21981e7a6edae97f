"""Where a grid goes: Dask collections, or Parquet."""
