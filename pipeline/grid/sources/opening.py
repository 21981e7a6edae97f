"""From paths to a grid: the first file's content says which source reads them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from pipeline.errors import FormatError, OptionError
from pipeline.formats import npy
from pipeline.formats.objectfile.parts import find_parts
from pipeline.grid.model import Grid
from pipeline.grid.sources.object_file import open_object_file
from pipeline.grid.sources.raw import open_npy
from pipeline.grid.sources.stored import open_parquet
from pipeline.grid.sources.transpose import transposed
from pipeline.scheduling import cluster, planning, writing
from pipeline.storage import parquet, staging
from pipeline.storage.footers import read_footers
from pipeline.storage.listing import Paths, list_input
from pipeline.storage.places import PathLike, StorageOptions


@dataclass(frozen=True)
class Reading:
    """How to read a grid; see `read_grid`. `cleanup` is closed once the grid is no longer used."""

    cleanup: ExitStack
    transpose: bool = False
    blocksize: int | str | None = None
    scratch: PathLike | None = None
    storage_options: StorageOptions = None


def open_grid(path: Paths, reading: Reading, keep_ids: bool = False) -> Grid:
    blocksize, listings = planning.bytes_in(reading.blocksize), list_input(path, reading.storage_options)
    files = [file for listing in listings for file in listing.files]
    cluster.require_visible(*(file.place for file in files[:1] + files[-1:]))
    head = files[0].read(0, len(npy.MAGIC)) if files else b""
    if head.startswith(parquet.MAGIC):
        if reading.transpose:
            raise OptionError("only an object file or a .npy file can be transposed")
        grid = open_parquet([footer for listing in listings for footer in read_footers(listing)])
    elif head == npy.MAGIC and len(files) == 1:
        grid = open_npy(files[0], reading.transpose, blocksize)
    else:
        grid = open_object_file([part for listing in listings for part in find_parts(listing)], blocksize)
        if reading.transpose and keep_ids and grid.ids:
            cause = f"each row has its own {min(grid.ids)}, which transposing would lose; use read_grid"
            raise FormatError(str(files[0]), None, cause)
        if reading.transpose and grid.partitions:
            scratch = writing.create_scratch(reading.scratch, reading.storage_options)
            reading.cleanup.callback(staging.discard, scratch)
            grid = transposed(grid, blocksize, scratch)
    return replace(grid, ids=grid.ids if keep_ids else {}, roots=[listing.root for listing in listings])


def open_index(path: Paths, reading: Reading) -> Grid:
    grid = open_grid(path, replace(reading, transpose=False))
    if grid.partitions and not grid.is_integer:
        cause = f"an index must be an RDD[Long], an RDD[Int] or one column of integers, and this holds {grid.element}"
        raise FormatError(str(grid), None, cause)
    return grid.counted()
