"""From paths to a grid: the first file's content says which source reads them, and the options add steps.

Each source is imported when it is needed, since a stack of rasters or a Parquet folder has no use for Numba.
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from numbers import Integral, Real

from pipeline.errors import FormatError, OptionError
from pipeline.formats import geotiff, npy
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.formats.geotiff.read import Raster, read_georeference
from pipeline.grid import steps
from pipeline.grid.model import Grid
from pipeline.grid.sources.parquet import georeference_of, open_parquet
from pipeline.grid.sources.rasters import open_rasters
from pipeline.grid.sources.raw import open_npy
from pipeline.grid.steps import Names
from pipeline.scheduling import cluster, planning, writing
from pipeline.storage import parquet
from pipeline.storage.files import File
from pipeline.storage.footers import read_footers
from pipeline.storage.listing import Listing, Paths, Root, find_roots, list_input
from pipeline.storage.places import PathLike, StorageOptions
from pipeline.storage.publishing import staging

OBJECT_FILE, NPY, PARQUET, RASTERS = "an object file", "a .npy file", "Parquet", "GeoTIFFs"

_APPLIES_TO = {"transpose": [OBJECT_FILE, NPY], "vector": [PARQUET], "mask": [RASTERS], "band": [RASTERS]}


@dataclass
class Reading:
    """How to read a grid; see `read_grid_frame`. `cleanup` is closed once the grid is no longer used."""

    cleanup: ExitStack
    columns: Names = None
    select: Names = None
    vector: str | None = None
    mask: PathLike | None = None
    band: int | None = None
    missing: float | None = None
    index: Paths | None = None
    like: PathLike | None = None
    coordinates: bool = False
    row_number: bool = False
    transpose: bool = False
    blocksize: int | str | None = None
    scratch: PathLike | None = None
    storage_options: StorageOptions = None

    def __post_init__(self) -> None:
        self.columns, self.select = steps.listed(self.columns, "columns"), steps.listed(self.select, "select")
        if self.band is not None and not (isinstance(self.band, Integral) and self.band >= 1):
            raise OptionError(f"bands are counted from 1, so there is no band {self.band!r}")
        if self.missing is not None and not isinstance(self.missing, Real):
            raise OptionError(f"missing must be a number, not {self.missing!r}")

    def roots(self, path: Paths) -> list[Root]:
        """Everything that is read."""
        given = (own for own in (path, self.index, self.mask, self.like) if own is not None)
        return [root for own in given for root in find_roots(own, self.storage_options)]


def open_values(path: Paths, reading: Reading) -> Grid:
    """With names only where they are needed, since an array may be wider than a frame."""
    grid = open_source(path, reading)
    grid = grid if reading.columns is None and reading.select is None else steps.named(grid, reading.columns)
    return _finished(grid, reading)


def open_frame(path: Paths, reading: Reading) -> Grid:
    """The rows are counted only if their ids need it."""
    grid = open_source(path, reading, keep_ids=True)
    if reading.index is not None:
        grid = steps.with_index(grid.counted(), open_index(reading.index, reading))
    if reading.row_number:
        grid = steps.with_positions(grid.counted(), "row")
    if reading.like is not None or reading.coordinates:
        grid = steps.located(grid, _georeference_for(grid, reading), reading.coordinates)
    return _finished(steps.named(grid, reading.columns), reading)


def _finished(grid: Grid, reading: Reading) -> Grid:
    grid = grid if reading.select is None else steps.selected(grid, list(reading.select))
    return grid if reading.missing is None else steps.with_missing(grid, reading.missing)


def kind_of(files: list[File]) -> str:
    first = next((file for file in files if not geotiff.SIDE_FILE.fullmatch(file.place.name)), None)
    head = first.read(0, len(npy.MAGIC)) if first else b""
    name = first.place.name.lower() if first else ""
    if head.startswith(parquet.MAGIC) or name.endswith(parquet.SUFFIX):
        return PARQUET
    if geotiff.MAGIC.match(head) or name.endswith((".tif", ".tiff")):
        return RASTERS
    return NPY if head == npy.MAGIC and len(files) == 1 else OBJECT_FILE


def open_source(path: Paths, reading: Reading, keep_ids: bool = False) -> Grid:
    blocksize, listings = planning.bytes_in(reading.blocksize), list_input(path, reading.storage_options)
    files, roots = [file for listing in listings for file in listing.files], reading.roots(path)
    cluster.require_visible(*(file.place for file in files[:1] + files[-1:]))
    kind = kind_of(files)
    for option, kinds in _APPLIES_TO.items():
        if getattr(reading, option) and kind not in kinds:
            raise OptionError(f"{option} is for {' or '.join(kinds)}, not for {kind}")
    if kind == PARQUET:
        footers = [footer for listing in listings for footer in read_footers(listing)]
        grid = open_parquet(footers, reading.vector, steps.listed(reading.select, "select"), blocksize)
        if grid.positions == range(0) and not keep_ids:
            raise FormatError(str(roots[0]), None, f"there are no columns of values, only {list(grid.ids)}")
    elif kind == RASTERS:
        grid = _open_rasters(listings, reading, blocksize)
    elif kind == NPY:
        grid = open_npy(files[0], reading.transpose, blocksize)
    else:
        return _open_object_file(listings, roots, reading, blocksize, keep_ids)
    return replace(grid, roots=roots)


def _open_object_file(
    listings: list[Listing], roots: list[Root], reading: Reading, blocksize: int | None, keep_ids: bool
) -> Grid:
    from pipeline.grid.sources.object_file import open_object_file
    from pipeline.grid.sources.transpose import transposed

    grid = replace(open_object_file(listings, blocksize), roots=roots)
    if not (reading.transpose and grid.partitions):
        return grid
    if keep_ids and "label" in grid.ids:
        cause = "each row has its own label, which transposing would lose; read_grid gives the values alone"
        raise FormatError(str(grid), None, cause)
    scratch = writing.create_scratch(reading.scratch, reading.storage_options)
    reading.cleanup.callback(staging.discard, scratch)
    return transposed(grid, blocksize, scratch)


def _rasters(listings: list[Listing]) -> list[Raster]:
    files = ((file, listing) for listing in listings for file in listing.files)
    return [Raster.listed(file, listing) for file, listing in files if not geotiff.SIDE_FILE.fullmatch(file.place.name)]


def _one_raster(listings: list[Listing], option: str) -> Raster:
    if len(found := _rasters(listings)) != 1:
        raise FormatError(str(listings[0].root), None, f"{option} must be one GeoTIFF, and this is {len(found)} files")
    return found[0]


def _open_rasters(listings: list[Listing], reading: Reading, blocksize: int | None) -> Grid:
    rasters, mask = _rasters(listings), None
    if reading.mask is not None:
        mask = _one_raster(list_input(reading.mask, reading.storage_options), "mask")
        cluster.require_visible(mask.file.place)
        # A folder or a glob may take in the mask too.
        rasters = [own for own in rasters if own.file.place.resolve() != mask.file.place.resolve()] or rasters
    return open_rasters(rasters, steps.listed(reading.columns, "columns"), mask, reading.band, blocksize)


def open_index(path: Paths, reading: Reading) -> Grid:
    plain = Reading(reading.cleanup, blocksize=reading.blocksize, storage_options=reading.storage_options)
    grid = open_source(path, plain)
    if grid.partitions and not grid.is_index:
        cause = f"an index must be an RDD[Long], an RDD[Int] or a .npy of integers, and this holds {grid.element}"
        raise FormatError(str(grid), None, cause)
    return grid.counted()


def georeference_at(path: PathLike, storage_options: StorageOptions) -> Georeference:
    """That of a raster, or of our Parquet."""
    (listing,) = list_input(path, storage_options)
    if kind_of(listing.files) != PARQUET:
        return read_georeference(_one_raster([listing], "like"))
    if found := georeference_of(read_footers(listing)):
        return found
    cause = "this Parquet has no georeference; it is stored when a grid is read from rasters, or with like (--like)"
    raise FormatError(str(listing.root), None, cause)


def _georeference_for(grid: Grid, reading: Reading) -> Georeference:
    if reading.like is None:
        if not grid.georeference:
            raise OptionError("these rows have no georeference to give coordinates: name a raster with like (--like)")
        return grid.georeference
    like = georeference_at(reading.like, reading.storage_options)
    if grid.georeference and (difference := like.difference(grid.georeference)):
        raise FormatError(str(grid), None, f"the raster given as like does not line up with this: {difference}")
    return like
