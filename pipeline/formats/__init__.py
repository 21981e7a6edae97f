"""File formats: bytes to blocks, and blocks to bytes. Nothing here knows of Dask."""
