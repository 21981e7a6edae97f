"""A counted grid as a Dask array or dataframe, with a task for each partition."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from pipeline.arrays import Array
from pipeline.grid.model import Block, Grid, Partition

GEOREFERENCE = "georeference"  # in a pandas dataframe's `attrs`


def to_array(grid: Grid) -> Any:
    import dask.array

    if not grid.partitions:
        return dask.array.empty((0, grid.width))
    name, reader = f"read-grid-{tokenize(grid)}", replace(grid.reader, ids={})
    tasks = (Task((name, number, 0), _values, reader, partition) for number, partition in enumerate(grid.partitions))
    chunks = tuple(grid.sizes), (grid.width,)
    return dask.array.Array({task.key: task for task in tasks}, name, chunks, meta=np.empty((0, 0)))


def _values(grid: Grid, partition: Partition) -> Array:
    return grid.read(partition).values.T


def to_dataframe(grid: Grid) -> Any:
    import dask.dataframe

    nothing = Block(np.empty((grid.width, 0)), {name: pa.array([], kind) for name, kind in grid.ids.items()})
    meta = _to_pandas(grid, nothing, 0)
    if not grid.partitions:
        return dask.dataframe.from_pandas(meta, npartitions=1)
    *firsts, total = 0, *accumulate(grid.sizes)
    options = {"meta": meta, "divisions": (*firsts, total - 1), "label": "read-grid", "enforce_metadata": False}
    return dask.dataframe.from_map(_frame, grid.partitions, firsts, args=[grid.reader], **options)


def array_to_dataframe(array: Any, names: list[str]) -> Any:
    """What `from_dask_array` gives for chunks of whole rows, without its copy of each."""
    import dask.dataframe

    name, sizes = f"grid-dataframe-{tokenize(array, names)}", array.chunks[0]
    if not all(size > 0 for size in sizes):  # some are empty, or unknown
        return dask.dataframe.from_dask_array(array, columns=names)
    *firsts, total = 0, *accumulate(sizes)
    tasks = [Task((name, n), _named, TaskRef((array.name, n, 0)), names, first) for n, first in enumerate(firsts)]
    graph, meta = dict(array.dask) | {task.key: task for task in tasks}, _named(np.empty((0, len(names))), names, 0)
    return dask.dataframe.from_graph(graph, meta, (*firsts, total - 1), [task.key for task in tasks], "grid-dataframe")


def _named(values: Array, names: Sequence[str] | None, first: int) -> Any:
    import pandas as pd

    return pd.DataFrame(values, pd.RangeIndex(first, first + len(values)), names, copy=False)


def _frame(partition: Partition, first: int, grid: Grid, columns: list[str] | None = None) -> Any:
    """Dask passes `columns` when it needs only some."""
    grid = grid if columns is None else grid.only(columns)
    frame = _to_pandas(grid, grid.read(partition), first)
    return frame if columns is None else frame[columns]


def _to_pandas(grid: Grid, block: Block, first: int) -> Any:
    frame = _named(block.values.T, grid.names, first)
    for position, name in enumerate(grid.ids):
        column = block.ids[name]
        frame.insert(position, name, column if isinstance(column, np.ndarray) else column.to_pandas().array)
    if grid.georeference:  # so that it outlasts `compute`
        frame.attrs[GEOREFERENCE] = grid.georeference._asdict()
    return frame
