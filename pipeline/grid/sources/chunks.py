"""A user's array or dataframe, in memory or on Dask, as chunks of whole rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from dask.task_spec import DataNode, Task

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.raw import exact_doubles
from pipeline.grid.model import ID_TYPES, Grid, rows_per_block
from pipeline.grid.steps import Names, column_names


def stored_dtype(dtype: Any) -> np.dtype:
    """Integers and float32 are stored as they are, and other real numbers as float64."""
    if hasattr(dtype, "subtype"):  # pandas' sparse columns
        dtype = np.result_type(dtype.subtype, dtype.fill_value)
    dtype = np.dtype(getattr(dtype, "numpy_dtype", dtype))
    return np.dtype(dtype.name if dtype.kind in "iu" or dtype.name == "float32" else np.float64)


def of_array(grid: Any, columns: Names, dtype: np.dtype | None = None) -> tuple[Any, list[str]]:
    """A Dask array whose chunks are whole rows, and the names of its columns. A 1-D array is one column."""
    import dask.array

    if not isinstance(grid, dask.array.Array):
        grid = np.asanyarray(grid)
    if grid.ndim not in (1, 2) or grid.dtype.kind not in "fiub" or grid.dtype.itemsize > 8:
        raise ValueError(f"a grid is a 1-D or 2-D array of real numbers, not {grid.dtype} of shape {grid.shape}")
    grid = grid[:, None] if grid.ndim == 1 else grid
    if np.isnan(grid.shape[1]):
        raise ValueError("the grid's width is unknown; call compute_chunk_sizes() on it")
    names = column_names(columns, None if grid.shape == (0, 0) else grid.shape[1])
    rows, dtype = rows_per_block(len(names)), dtype or stored_dtype(grid.dtype)
    if grid.shape[0] == 0:
        grid = dask.array.empty((0, len(names)), dtype=dtype)
    elif isinstance(grid, np.ndarray):
        grid = dask.array.from_array(grid, chunks=(rows, -1), name=False, asarray=False)
    elif grid.numblocks[1] > 1:
        grid = grid.rechunk({1: -1} if np.isnan(grid.shape[0]) else (rows, -1))
    return grid.map_blocks(_dense, len(names), dtype, meta=np.empty((0, 0), dtype)), names


def _dense(chunk: Any, width: int, dtype: np.dtype) -> Array:
    """A dense, sparse or masked chunk, with each column contiguous. A masked real becomes NaN."""
    values = chunk.toarray() if hasattr(chunk, "toarray") else np.ma.getdata(chunk)
    if values.ndim != 2 or values.shape[1] != width:
        raise ValueError(f"a chunk of the grid has shape {values.shape}, but there are {width} columns")
    if dtype == np.float64:
        values = exact_doubles(values.T, "the grid").T
    else:  # a Dask array's chunks need not have the type that it declares
        values = values.astype(dtype, order="F", casting="safe", copy=False)
    if not np.ma.is_masked(chunk):
        return values
    return np.where(chunk.mask, np.nan, values) if dtype.kind == "f" else np.ma.array(values, mask=chunk.mask)


def of_frame(frame: Any) -> Any:
    """A Dask dataframe, from a dataframe or a series of Dask or pandas. A named index becomes a column."""
    import dask.dataframe

    frame = frame.to_frame() if frame.ndim == 1 else frame
    frame = frame if frame.index.name is None else frame.reset_index()
    if isinstance(frame, dask.dataframe.DataFrame):
        return frame
    return dask.dataframe.from_pandas(frame, chunksize=2 * rows_per_block(frame.shape[1]), sort=False)


def frame_types(frame: Any, columns: Names, carried: dict[str, pa.DataType]) -> dict[str, pa.DataType]:
    """The name and type that each column is stored with. `carried` has the ids that the frame was read with."""
    own = [str(name) for name in frame.columns]
    ids = [name for name in own if name in ID_TYPES or name in carried]
    values = [name for name in own if name not in ids]
    renamed = iter(column_names(values if columns is None else columns, len(values), ids))
    types = {}
    for name, dtype in zip(own, frame.dtypes, strict=True):
        if dtype.kind in "iu" and name in ("index", "row"):
            types[name] = pa.int64()
        elif dtype.kind in "fiub":
            types[name if name in ids else next(renamed)] = pa.from_numpy_dtype(stored_dtype(dtype))
        elif name in carried:
            types[name] = carried[name]
        else:
            raise ValueError(f"a grid holds real numbers, and the column {name!r} is {dtype}")
    return types


def row_groups(chunk: Any) -> Iterator[list[Any]]:
    """The columns of a chunk of either kind, some rows at a time."""
    is_array = isinstance(chunk, np.ndarray)
    columns = chunk.T if is_array else [_column(series) for _, series in chunk.items()]
    step = 2 * rows_per_block(len(columns)) + 1
    for start in range(0, len(chunk), step):
        some = (column[start : start + step] for column in columns)
        yield [arrays.to_arrow(own.data, ~np.ma.getmaskarray(own)) if np.ma.isMaskedArray(own) else own for own in some]


def _column(series: Any) -> Any:
    """Arrow's own conversion of a dataframe would turn NaN into null."""
    if series.dtype.kind in "fiub" and (isinstance(series.dtype, np.dtype) or hasattr(series.dtype, "subtype")):
        return series.to_numpy()
    return pa.array(series)


def grids_in(graph: Any) -> Iterator[Grid]:
    """The grids that a Dask graph reads, whatever has been done to them since."""
    if isinstance(graph, Grid):
        yield graph
    elif isinstance(graph, Task | DataNode):
        yield from grids_in(graph.args if isinstance(graph, Task) else graph.value)
    elif isinstance(graph, dict | list | tuple):
        for node in graph.values() if isinstance(graph, dict) else graph:
            yield from grids_in(node)
