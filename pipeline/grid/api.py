"""The public functions on grids, and the conversion that `vecpipe grid` runs."""

import atexit
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from pipeline.arrays import Array
from pipeline.errors import InputError
from pipeline.grid import steps
from pipeline.grid.model import Grid, Partition
from pipeline.grid.sinks import to_dask
from pipeline.grid.sinks.write_parquet import GridWritten, write_parquet
from pipeline.grid.sources import chunks
from pipeline.grid.sources.opening import Reading, open_grid, open_index
from pipeline.grid.steps import Names
from pipeline.scheduling.writing import output_at
from pipeline.storage.listing import Paths, Root, find_roots
from pipeline.storage.places import PathLike, StorageOptions, locate

_AT_EXIT = ExitStack()  # a lazy result may be computed at any time, so its scratch lasts as long as the process
atexit.register(_AT_EXIT.close)


def read_grid(
    path: Paths,
    *,
    transpose: bool = False,
    blocksize: int | str | None = None,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """The values of a Spark object file or a .npy file, in file order, as a 2-D Dask array of float64.

    One pass is made now, to count the rows. `transpose` reads a grid saved with a row for each year. If such
    rows are sparse or compressed, they are first unpacked into a folder inside `scratch`.

    >>> read_grid("examples/data/grid").shape
    (54, 36)
    """
    return to_dask.to_array(
        open_grid(path, Reading(_AT_EXIT, transpose, blocksize, scratch, storage_options)).counted()
    )


def read_grid_frame(
    path: Paths,
    columns: Names = None,
    *,
    index: Paths | None = None,
    row_number: bool = False,
    transpose: bool = False,
    blocksize: int | str | None = None,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Like `read_grid`, but a Dask dataframe that keeps what identifies each row.

    A wrapper's index or label becomes an `index` or `label` column. `index` names an RDD[Long] of ids, joined by
    row position. `row_number` adds the position as `row`.

    >>> frame = read_grid_frame("examples/data/grid", columns=range(1980, 2016), row_number=True)
    >>> list(frame.columns[:3])
    ['row', '1980', '1981']
    """
    reading = Reading(_AT_EXIT, transpose, blocksize, scratch, storage_options)
    return to_dask.to_dataframe(_open_frame(path, reading, columns, index, row_number).counted())


def grid_dataframe(grid: Any, columns: Names = None) -> Any:
    """A 2-D Dask or NumPy array as a Dask dataframe of doubles. Columns are numbered from 0 unless named.

    >>> list(grid_dataframe(np.ones((4, 2)), columns=range(1980, 1982)).columns)
    ['1980', '1981']
    """
    import dask.dataframe

    array, types = chunks.of_array(grid, columns)
    return dask.dataframe.from_dask_array(array, columns=list(types))


def write_grid(
    grid: Any, path: PathLike, columns: Names = None, *, overwrite: bool = False, storage_options: StorageOptions = None
) -> GridWritten:
    """Write a 2-D Dask or NumPy array, or a dataframe of numbers, as a folder of Parquet. NaN stays NaN.

    >>> write_grid(np.ones((4, 2)), folder / "grid.parquet", columns=[1980, 1981]).rows
    4
    """
    collection, types = (chunks.of_frame if hasattr(grid, "columns") else chunks.of_array)(grid, columns)
    items = np.ravel(collection.to_delayed()).tolist()
    roots = list({id(root): root for read in chunks.grids_in(dict(items[0].dask)) for root in read.roots}.values())
    with _output_at(path, overwrite, storage_options, roots) as output:
        try:
            return write_parquet(items, chunks.columns_of, types, output)
        except InputError:
            for item in items:  # of several faults, raise the first, and not the one that a task happened to meet
                item.compute()
            raise


def convert_grid(
    path: Paths,
    target: PathLike,
    overwrite: bool,
    reading: Reading,
    columns: Names,
    index: Paths | None,
    row_number: bool,
) -> GridWritten:
    """Array, then dataframe, then Parquet, as `write_grid(read_grid_frame(...))` does it, but in one pass.

    Each task reads its partition as 2-D arrays, makes each an Arrow table of named columns, and writes those.
    Dask's own array and dataframe would need the rows counted first, and take a second to import.
    """
    roots = [root for given in (path, index) if given for root in find_roots(given, reading.storage_options)]
    with _output_at(target, overwrite, reading.storage_options, roots) as output:
        grid = _open_frame(path, reading, columns, index, row_number)
        types = grid.ids | dict.fromkeys(grid.names or (), np.dtype(np.float64))
        return write_parquet(grid.partitions, partial(_columns, grid.reader), types, output)


def _columns(grid: Grid, partition: Partition) -> Iterator[list[Array]]:
    for array, ids in grid.blocks(partition):
        yield [*(ids[name] for name in grid.ids), *array]


def _open_frame(path: Paths, reading: Reading, columns: Names, index: Paths | None, row_number: bool) -> Grid:
    """The rows are counted only if their ids need it."""
    grid = open_grid(path, reading, keep_ids=True)
    if index is not None:
        grid = steps.with_index(grid.counted(), open_index(index, reading))
    if row_number:
        grid = steps.with_row_numbers(grid.counted())
    return steps.named(grid, columns)


def _output_at(path: PathLike, overwrite: bool, storage_options: StorageOptions, roots: list[Root]) -> Any:
    files = (file for root in roots for file in root.list().files)
    return output_at(locate(path, storage_options), overwrite, roots, files)
