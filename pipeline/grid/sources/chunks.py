"""A user's array or dataframe, in memory or on Dask, as chunks of whole rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from dask.task_spec import DataNode, Task

from pipeline.arrays import Array
from pipeline.formats.raw import exact_doubles
from pipeline.grid.model import ID_TYPES, Grid, rows_per_block
from pipeline.grid.steps import Names, column_names


def of_array(grid: Any, columns: Names) -> tuple[Any, dict[str, np.dtype]]:
    """A Dask array of doubles whose chunks are whole rows, and the name and type of each column."""
    import dask.array

    if not isinstance(grid, dask.array.Array):
        grid = np.asanyarray(grid)
    if grid.ndim != 2 or grid.dtype.kind not in "fiub" or grid.dtype.itemsize > 8:
        raise ValueError(f"a grid is a 2-D array of real numbers, not {grid.dtype} of shape {grid.shape}")
    if np.isnan(grid.shape[1]):
        raise ValueError("the grid's width is unknown; call compute_chunk_sizes() on it")
    names = column_names(columns, None if grid.shape == (0, 0) else grid.shape[1])
    rows = rows_per_block(len(names))
    if grid.shape[0] == 0:
        grid = dask.array.empty((0, len(names)))
    elif isinstance(grid, np.ndarray):
        grid = dask.array.from_array(grid, chunks=(rows, -1), name=False, asarray=False)
    elif grid.numblocks[1] > 1:
        grid = grid.rechunk({1: -1} if np.isnan(grid.shape[0]) else (rows, -1))
    return grid.map_blocks(_as_doubles, len(names), meta=np.empty((0, 0))), dict.fromkeys(names, np.dtype(np.float64))


def _as_doubles(chunk: Any, width: int) -> Array:
    """A dense, sparse or masked chunk as float64, with each column contiguous. A masked value becomes NaN."""
    values = chunk.toarray() if hasattr(chunk, "toarray") else np.ma.getdata(chunk)
    if values.ndim != 2 or values.shape[1] != width:
        raise ValueError(f"a chunk of the grid has shape {values.shape}, but there are {width} columns")
    doubles = exact_doubles(values.T, "the grid").T
    return np.where(chunk.mask, np.nan, doubles) if np.ma.is_masked(chunk) else doubles


def of_frame(frame: Any, columns: Names) -> tuple[Any, dict[str, np.dtype]]:
    """A Dask dataframe, and the name and type that each column is to be stored with."""
    import dask.dataframe

    if frame.index.name is not None:  # a named index is data
        frame = frame.reset_index()
    if not isinstance(frame, dask.dataframe.DataFrame):
        frame = dask.dataframe.from_pandas(frame, npartitions=1, sort=False)
    own = [str(name) for name in frame.columns]
    ids, values = [name for name in own if name in ID_TYPES], [name for name in own if name not in ID_TYPES]
    renamed = iter(column_names(values if columns is None else columns, len(values), ids))
    types = {}
    for name, dtype in zip(own, frame.dtypes, strict=True):
        if dtype.kind not in "fiub":
            raise ValueError(f"a grid holds real numbers, and the column {name!r} is {dtype}")
        is_id = name in ids and dtype.kind in "iu"
        types[name if name in ids else next(renamed)] = ID_TYPES[name] if is_id else np.dtype(np.float64)
    return frame, types


def columns_of(chunk: Any) -> list[list[Any]]:
    """A chunk of either kind, as one list of columns. Arrow's own conversion of a dataframe turns NaN into null."""
    if isinstance(chunk, np.ndarray):
        return [list(chunk.T)]
    series = (column for _, column in chunk.items())
    return [[own.to_numpy() if isinstance(own.dtype, np.dtype) else pa.array(own.array) for own in series]]


def grids_in(graph: Any) -> Iterator[Grid]:
    """The grids that a Dask graph reads, whatever has been done to them since."""
    if isinstance(graph, Grid):
        yield graph
    elif isinstance(graph, Task | DataNode):
        yield from grids_in(graph.args if isinstance(graph, Task) else graph.value)
    elif isinstance(graph, dict | list | tuple):
        for node in graph.values() if isinstance(graph, dict) else graph:
            yield from grids_in(node)
