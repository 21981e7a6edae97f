"""Any 2-D Dask or NumPy array, as chunks of whole rows."""

from typing import Any

import numpy as np

from pipeline.formats.objectfile.rows import exact_doubles
from pipeline.grid.identify import Columns, column_names
from pipeline.grid.model import SLAB_BYTES, Slab, rows_in


def by_rows(grid: Any, columns: Columns) -> tuple[Any, list[str]]:
    """A Dask array whose chunks are whole rows, and the names of its columns."""
    import dask.array

    if not isinstance(grid, dask.array.Array):
        grid = np.asanyarray(grid)
    if grid.ndim != 2 or grid.dtype.kind not in "fiub" or grid.dtype.itemsize > 8:
        raise ValueError(f"a grid is a 2-D array of real numbers, not {grid.dtype} of shape {grid.shape}")
    if np.isnan(grid.shape[1]):
        raise ValueError("the grid's width is unknown; call compute_chunk_sizes() on it")
    names = column_names(columns, None if grid.shape == (0, 0) else grid.shape[1])
    if grid.shape[0] == 0:
        return dask.array.empty((0, len(names))), names
    rows = rows_in(SLAB_BYTES, len(names))
    if isinstance(grid, np.ndarray):
        return dask.array.from_array(grid, chunks=(rows, -1), name=False, asarray=False), names
    if grid.numblocks[1] > 1:
        grid = grid.rechunk({1: -1} if np.isnan(grid.shape[0]) else (rows, -1))
    return grid, names


def to_slab(chunk: Any, width: int) -> Slab:
    """A masked value becomes NaN."""
    values = chunk.toarray() if hasattr(chunk, "toarray") else np.ma.getdata(chunk)
    if values.ndim != 2 or values.shape[1] != width:
        raise ValueError(f"a chunk of the grid has shape {values.shape}, but there are {width} columns")
    columns = exact_doubles(values.T, "the grid", None)
    return Slab(np.where(chunk.mask.T, np.nan, columns) if np.ma.is_masked(chunk) else columns, {})
