"""Reading windows of one band of a raster, from any store."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.geotiff import MAGIC, import_rasterio
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.formats.raw import exact_doubles
from pipeline.storage.files import File
from pipeline.storage.listing import Listing

Window = tuple[tuple[int, int], tuple[int, int]]  # the start and stop of the rows, and of the columns

_READ_AHEAD_BYTES = 512 << 10


@dataclass(frozen=True)
class Raster:
    """A GeoTIFF, and the side files that may hold its georeference, nodata value, scale or mask."""

    file: File
    side_files: tuple[File, ...] = ()

    @classmethod
    def listed(cls, file: File, listing: Listing) -> "Raster":
        name, stem = file.place.name, os.path.splitext(file.place.name)[0]
        names = f"{name}.aux.xml", f"{name}.msk", f"{stem}.tfw", f"{stem}.tifw", f"{stem}.wld"
        return cls(file, tuple(filter(None, (listing.beside(file.place.parent, name) for name in names))))

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A rasterio dataset. GDAL reads a local file itself, and any other through our storage."""
        rasterio, file = import_rasterio(), self.file
        with ExitStack() as stack:
            streams = {own.place.name: stack.enter_context(own.open()) for own in (file, *self.side_files)}
            failures: list[Exception] = []

            def opener(name: str, mode: str = "rb") -> io.BufferedReader:
                if name not in streams:
                    raise FileNotFoundError(name)
                return io.BufferedReader(_Relay(streams[name], failures), _READ_AHEAD_BYTES)

            path, options = (file.place.path, {}) if file.is_local else (file.place.name, {"opener": opener})
            try:
                with rasterio.open(path, driver="GTiff", **options) as dataset:
                    yield dataset
            except (rasterio.errors.RasterioError, rasterio.errors.CRSError, UnicodeError) as error:
                cause = f"the GeoTIFF is damaged or truncated: {error.__cause__ or error}"
                failures.append(FormatError(str(file), None, cause))
            if failures:
                raise failures[0]


class _Relay(io.RawIOBase):
    """A stream for GDAL, which cannot take an exception: a failure is noted, and reads as the end of the file."""

    def __init__(self, stream: BinaryIO, failures: list[Exception]) -> None:
        self._stream, self._failures, self._position = stream, failures, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._stream.seek(self._position)
        self._position = self._stream.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        try:
            self._stream.seek(self._position)
            count = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        except Exception as error:
            self._failures.append(error)
            return 0
        self._position += count
        return count


@dataclass(frozen=True)
class Band:
    """One band of a raster. `tile_rows` is the height of its tiles or strips, which are decoded whole."""

    raster: Raster
    number: int
    count: int  # of bands in the raster
    dtype: str
    nodata: float | None
    scale: float
    offset: float
    has_mask: bool
    tile_rows: int
    codec: str

    def read(self, window: Window, keep: Array | None = None) -> tuple[Array, Array | None]:
        """The window's cells as stored, row by row, and where the raster's own mask band hides them."""
        with self.raster.open() as dataset:
            stored = dataset.read(self.number, window=window).ravel()
            hidden = dataset.read_masks(self.number, window=window).ravel() == 0 if self.has_mask else None
        return (stored, hidden) if keep is None else (stored[keep], None if hidden is None else hidden[keep])

    def decode(self, stored: Array, hidden: Array | None, out: Array) -> None:
        """Cells as float64: nodata becomes NaN, and the rest are scaled."""
        missing = self._missing(stored, hidden)
        if stored.itemsize == 8 and stored.dtype.kind in "iu":
            exact_doubles(stored if missing is None else stored[~missing], str(self.raster.file))
        out[:] = stored
        if (self.scale, self.offset) != (1, 0):
            out *= self.scale
            out += self.offset
        if missing is not None:
            out[np.flatnonzero(missing)] = np.nan

    def kept(self, window: Window) -> Array:
        """As a mask: whether each cell of the window is other than 0, NaN and nodata."""
        stored, hidden = self.read(window)
        keep, missing = (stored != 0) & (stored == stored), self._missing(stored, hidden)
        return (keep if missing is None else keep & ~missing).reshape(window[0][1] - window[0][0], -1)

    def _missing(self, stored: Array, hidden: Array | None) -> Array | None:
        if self.nodata is None or np.isnan(self.nodata):
            return hidden
        # NumPy compares a Python number in the array's own type, so a float32 tag that was rounded still matches.
        is_whole = stored.dtype.kind in "iu" and stored.itemsize < 8 and self.nodata.is_integer()
        with np.errstate(over="ignore"):
            missing = stored == (int(self.nodata) if is_whole else self.nodata)
        return missing if hidden is None else missing | hidden


def require_geotiff(file: File) -> None:
    if not MAGIC.match(file.read(0, 4)):
        raise FormatError(str(file), 0, "this is not a GeoTIFF; a glob such as *.tif leaves other files out")


@contextmanager
def _described(raster: Raster) -> Iterator[tuple[Any, Georeference]]:
    require_geotiff(raster.file)
    with raster.open() as dataset:
        crs = dataset.crs.to_wkt() if dataset.crs else None
        yield dataset, Georeference(dataset.shape, tuple(dataset.transform)[:6], crs)


def read_georeference(raster: Raster) -> Georeference:
    with _described(raster) as (_, georeference):
        return georeference


def read_band(raster: Raster, number: int | None, choice: str) -> tuple[Band, Georeference]:
    """The header's account of a band. With no `number` there must be one band, and `choice` says what to do if not."""
    with _described(raster) as (dataset, georeference):
        bands = [own for own in dataset.indexes if dataset.colorinterp[own - 1].name != "alpha" or own == 1]
        if number is None and len(bands) > 1:
            raise FormatError(str(raster.file), None, f"this raster has {dataset.count} bands: {choice}")
        if (number := number or 1) > dataset.count:
            raise FormatError(str(raster.file), None, f"there is no band {number}: this raster has {dataset.count}")
        at = number - 1
        if "complex" in dataset.dtypes[at]:
            raise FormatError(str(raster.file), None, f"a grid holds real numbers, not {dataset.dtypes[at]}")
        has_mask = any(flag.name == "per_dataset" for flag in dataset.mask_flag_enums[at])
        numbers = dataset.dtypes[at], dataset.nodatavals[at], dataset.scales[at], dataset.offsets[at]
        codec = dataset.profile.get("compress", "none")
        return Band(raster, number, dataset.count, *numbers, has_mask, dataset.block_shapes[at][0], codec), georeference
