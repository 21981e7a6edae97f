"""`write_geotiff`, and what `vecpipe map` runs."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from pipeline.arrays import Array
from pipeline.errors import FormatError, OptionError
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.grid.model import ID_TYPES, Block, Grid, join
from pipeline.grid.sinks.write_map import Cells, as_columns, check_target, write_map
from pipeline.grid.sinks.write_parquet import GridWritten
from pipeline.grid.sources import opening
from pipeline.grid.sources.opening import Reading
from pipeline.scheduling import running
from pipeline.storage.listing import Paths, list_input
from pipeline.storage.places import PathLike, StorageOptions, locate


def write_geotiff(
    values: Any,
    path: PathLike,
    like: PathLike,
    index: Any = None,
    overwrite: bool = False,
    *,
    storage_options: StorageOptions = None,
) -> GridWritten:
    """Write a value for each row of a grid as a GeoTIFF. A 2-D array or a dataframe gives a band for each column.

    `like` is our Parquet, whose rows the values follow, or a raster together with `index`: each row's cell, as an
    array or the path of an RDD[Long]. A dataframe may bring its own `index` column. Other cells are nodata.

    >>> from pipeline import read_grid_frame
    >>> frame = read_grid_frame("examples/data/tif", mask="examples/data/mask.tif").set_index("index")
    >>> write_geotiff(frame.mean(axis=1), folder / "mean.tif", like="examples/data/mask.tif").columns
    1
    """
    target = locate(path, storage_options).resolve()
    reading = Reading(ExitStack(), select=[], storage_options=storage_options)
    check_target(target, overwrite, reading.roots(like))
    georeference = opening.georeference_at(like, storage_options)
    values, index = dask.compute(values, index, traverse=False)
    if hasattr(values, "iloc") and values.index.name == "index" and index is None:
        index = values.index
    if "index" in getattr(values, "columns", ()):
        index = values["index"] if index is None else index
        values = values.drop(columns=[name for name in ("index", "row", "x", "y") if name in values])
    columns, names = as_columns(values)
    if isinstance(index, str | os.PathLike):
        index = _index_of(opening.open_index(index, reading))
    elif index is None:
        index = _cells_of(like, reading, georeference, len(columns))
    return write_map(Cells(columns, names, _as_integers(np.asarray(index)), georeference), target, overwrite)


def _as_integers(index: Array) -> Array:
    """`read_grid` gives an RDD[Long] as one column of doubles."""
    index = index.ravel() if index.shape[1:] == (1,) else index
    is_whole = index.dtype.kind == "f" and ((index == np.floor(index)) & (np.abs(index) <= 2**53)).all()
    return index.astype(np.int64) if is_whole else index


def _cells_of(like: PathLike, reading: Reading, georeference: Georeference, rows: int) -> Array:
    (listing,) = list_input(like, reading.storage_options)
    if opening.kind_of(listing.files) != opening.PARQUET:
        if rows != georeference.cells:
            raise ValueError(f"there are {rows:,} rows for the raster's {georeference.cells:,} cells, so give index")
        return np.arange(rows)
    grid = opening.open_source(like, reading, keep_ids=True)
    if "index" not in grid.ids:
        raise FormatError(str(grid), None, "there is no column `index` to say which cell each row is")
    return _index_of(grid)


def _index_of(grid: Grid) -> Array:
    return _collect(replace(grid, positions=(), names=[])).ids["index"]


def _collect(grid: Grid) -> Block:
    """All the values and the index of a counted grid."""
    reader = replace(grid.reader, ids={"index": ID_TYPES["index"]})
    nothing = Block(np.empty((grid.width, 0)), {"index": np.empty(0, np.int64)})
    return join(running.run(reader.read, grid.partitions, "reading") or [nothing])


def convert_map(path: Paths, out: PathLike, overwrite: bool, reading: Reading) -> GridWritten:
    """The name of `out` says whether it is a GeoTIFF or a picture, which takes one column."""
    target = locate(out, reading.storage_options)
    suffix, target = os.path.splitext(target.name)[1].lower(), target.resolve()
    if suffix not in (".tif", ".tiff", ".png"):
        raise OptionError(f"the output's name must end in .tif or .png, and it is {target.name!r}")
    check_target(target, overwrite, reading.roots(path))
    grid = opening.open_frame(path, reading)
    if not grid.width and "label" in grid.ids:
        grid = opening.open_frame(path, replace(reading, select=["label"]))
    if not grid.georeference or "index" not in grid.ids:
        lacking = "a column `index` (--index)" if grid.georeference else "a georeference; name a raster with --like"
        raise FormatError(str(grid), None, f"to put these rows on a map, they need {lacking}")
    names = list(grid.names or ())
    if not names or (suffix == ".png" and len(names) > 1):
        raise OptionError(
            f"there are {len(names)} columns of values; choose one with --column: {', '.join(names[:50])}"
        )
    block = _collect(grid.counted())
    values, is_missing = block.values.T, np.isnan(block.values.T)
    if np.dtype(grid.dtype).kind != "f":
        values[is_missing] = 0
    masked = np.ma.array(values.astype(np.dtype(grid.dtype).name, copy=False), mask=is_missing)
    cells = Cells(masked, names, block.ids["index"], grid.georeference)
    title = f"{grid.roots[0].place.name}: {names[0]}" if suffix == ".png" else None
    return write_map(cells, target, overwrite, title)
