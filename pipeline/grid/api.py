"""The public functions on grids, and the conversion that `vecpipe grid` runs."""

import atexit
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.arrays import Array
from pipeline.errors import InputError
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.grid.model import Grid, Partition
from pipeline.grid.sinks import to_dask
from pipeline.grid.sinks.write_parquet import GridWritten, Layout, write_parquet
from pipeline.grid.sources import chunks
from pipeline.grid.sources.opening import Reading, open_frame, open_values
from pipeline.grid.steps import Names
from pipeline.scheduling.writing import output_at
from pipeline.storage.listing import Paths, Root
from pipeline.storage.places import PathLike, StorageOptions, locate

_AT_EXIT = ExitStack()  # a lazy result may be computed at any time, so its scratch lasts as long as the process
atexit.register(_AT_EXIT.close)


def read_grid(
    path: Paths,
    *,
    columns: Names = None,
    select: Names = None,
    vector: str | None = None,
    mask: PathLike | None = None,
    band: int | None = None,
    missing: float | None = None,
    transpose: bool = False,
    blocksize: int | str | None = None,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """The values of a Spark object file, a stack of GeoTIFFs, Parquet or a .npy file, as a 2-D Dask array of float64.

    `columns` names the columns, and `select` picks some by name. `vector` is a Parquet column of vectors or lists.
    `mask` and `band` choose the cells and the band of rasters. The value `missing` becomes NaN. `transpose` reads
    a grid saved with a row for each year, unpacking sparse or compressed rows into a folder inside `scratch`.
    An object file's rows, or a mask's cells, are counted now.

    >>> read_grid("examples/data/grid").shape
    (54, 36)
    """
    options = {name: value for name, value in locals().items() if name != "path"}
    return to_dask.to_array(open_values(path, Reading(_AT_EXIT, **options)).counted())


def read_grid_frame(
    path: Paths,
    columns: Names = None,
    *,
    select: Names = None,
    vector: str | None = None,
    mask: PathLike | None = None,
    band: int | None = None,
    missing: float | None = None,
    index: Paths | None = None,
    like: PathLike | None = None,
    coordinates: bool = False,
    row_number: bool = False,
    transpose: bool = False,
    blocksize: int | str | None = None,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Like `read_grid`, but a Dask dataframe that keeps what identifies each row.

    A raster's cell, or a wrapper's index or label, becomes an `index` or `label` column. `index` names an RDD[Long]
    of ids, joined by row position. `like` is a raster whose cells the index counts, and `coordinates` adds their
    centres as `x` and `y`. `row_number` adds the position as `row`.

    >>> frame = read_grid_frame("examples/data/grid", columns=range(1980, 2016), row_number=True)
    >>> list(frame.columns[:3])
    ['row', '1980', '1981']
    """
    options = {name: value for name, value in locals().items() if name != "path"}
    return to_dask.to_dataframe(open_frame(path, Reading(_AT_EXIT, **options)).counted())


def grid_dataframe(grid: Any, columns: Names = None) -> Any:
    """A 2-D Dask or NumPy array as a Dask dataframe of doubles. Columns are numbered from 0 unless named.

    >>> list(grid_dataframe(np.ones((4, 2)), columns=range(1980, 1982)).columns)
    ['1980', '1981']
    """
    return to_dask.array_to_dataframe(*chunks.of_array(grid, columns, np.dtype(np.float64)))


def write_grid(
    grid: Any,
    path: PathLike,
    columns: Names = None,
    *,
    nulls: bool = False,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> GridWritten:
    """Write a Dask or NumPy array, or a dataframe of numbers, as a folder of Parquet. With `nulls`, NaN becomes null.

    >>> write_grid(np.ones((4, 2)), folder / "grid.parquet", columns=[1980, 1981]).rows
    4
    """
    is_frame = hasattr(grid, "index") and hasattr(grid, "dtypes" if hasattr(grid, "columns") else "dtype")
    collection, names = (chunks.of_frame(grid), []) if is_frame else chunks.of_array(grid, columns)
    items = np.ravel(collection.to_delayed()).tolist()
    read = list({id(own): own for own in chunks.grids_in(dict(items[0].dask))}.values())
    if is_frame:
        types = chunks.frame_types(collection, columns, {name: kind for own in read for name, kind in own.ids.items()})
    else:
        types = dict.fromkeys(names, pa.from_numpy_dtype(collection.dtype))
    layout = Layout(pa.schema(types), _georeference(grid, read) if "index" in types else None, nulls)
    with _output_at(path, overwrite, storage_options, [root for own in read for root in own.roots]) as output:
        try:
            return write_parquet(items, chunks.row_groups, layout, output)
        except InputError:
            for item in items:  # of several faults, raise the first, and not the one that a task happened to meet
                item.compute()
            raise


def _georeference(frame: Any, read: list[Grid]) -> Georeference | None:
    """That of the grids that a frame came from, if they agree. A frame in memory has it in its `attrs`."""
    found = [grid.georeference for grid in read if grid.georeference]
    frame = getattr(frame, "_meta", frame)  # of a Dask dataframe that is persisted, or made from pandas
    if not read and (stored := getattr(frame, "attrs", {}).get(to_dask.GEOREFERENCE)):
        return Georeference.from_json(stored, "the dataframe")
    return found[0] if found and not any(own.difference(found[0]) for own in found) else None


def convert_grid(path: Paths, target: PathLike, overwrite: bool, nulls: bool, reading: Reading) -> GridWritten:
    """Array, then dataframe, then Parquet, as `write_grid(read_grid_frame(...))` does it, but in one pass.

    Each task reads its partition as 2-D arrays, makes each an Arrow table of named columns, and writes those.
    Dask's own array and dataframe would need the rows counted first, and take a second to import.
    """
    with _output_at(target, overwrite, reading.storage_options, reading.roots(path)) as output:
        grid = open_frame(path, reading)
        schema = pa.schema(grid.ids | dict.fromkeys(grid.names or (), pa.float64()))
        layout = Layout(schema, grid.georeference, nulls)
        return write_parquet(grid.partitions, partial(_columns, grid.reader), layout, output)


def _columns(grid: Grid, partition: Partition) -> Iterator[list[Array]]:
    for array, ids in grid.blocks(partition):
        yield [*(ids[name] for name in grid.ids), *array]


def _output_at(path: PathLike, overwrite: bool, storage_options: StorageOptions, roots: list[Root]) -> Any:
    files = (file for root in roots for file in root.list().files)
    return output_at(locate(path, storage_options), overwrite, roots, files)
