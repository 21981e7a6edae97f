"""A counted grid as a Dask array or dataframe, with a task for each partition."""

from itertools import accumulate
from typing import Any

import numpy as np
from dask.task_spec import Task
from dask.tokenize import tokenize

from pipeline.arrays import Array
from pipeline.grid.model import Block, Grid, Partition


def to_array(grid: Grid) -> Any:
    import dask.array

    if not grid.partitions:
        return dask.array.empty((0, grid.width))
    name, reader = f"read-grid-{tokenize(grid)}", grid.reader
    tasks = (Task((name, number, 0), _values, reader, partition) for number, partition in enumerate(grid.partitions))
    chunks = tuple(grid.sizes), (grid.width,)
    return dask.array.Array({task.key: task for task in tasks}, name, chunks, meta=np.empty((0, 0)))


def _values(grid: Grid, partition: Partition) -> Array:
    (block,) = grid.blocks(partition)
    return block.values.T


def to_dataframe(grid: Grid) -> Any:
    import dask.dataframe

    nothing = Block(np.empty((grid.width, 0)), {name: np.empty(0, dtype) for name, dtype in grid.ids.items()})
    meta = _to_pandas(grid, nothing, 0)
    if not grid.partitions:
        return dask.dataframe.from_pandas(meta, npartitions=1)
    *firsts, total = 0, *accumulate(grid.sizes)
    options = {"meta": meta, "divisions": (*firsts, total - 1), "label": "read-grid", "enforce_metadata": False}
    return dask.dataframe.from_map(_frame, grid.partitions, firsts, args=[grid.reader], **options)


def _frame(partition: Partition, first: int, grid: Grid, columns: list[str] | None = None) -> Any:
    """Dask passes `columns` when it needs only some."""
    grid = grid if columns is None else grid.only(columns)
    (block,) = grid.blocks(partition)
    frame = _to_pandas(grid, block, first)
    return frame if columns is None else frame[columns]


def _to_pandas(grid: Grid, block: Block, first: int) -> Any:
    import pandas as pd

    frame = pd.DataFrame(block.values.T, pd.RangeIndex(first, first + block.rows), grid.names, copy=False)
    for position, name in enumerate(grid.ids):
        frame.insert(position, name, block.ids[name])
    return frame
