"""A stack of GeoTIFFs as a grid: a row for each cell that the mask keeps, and a column for each file."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.geotiff import years_in
from pipeline.formats.geotiff.read import Band, Raster, read_band, require_geotiff
from pipeline.grid.model import (
    BLOCK_BYTES,
    ID_TYPES,
    Block,
    Grid,
    Partition,
    new_values,
    rows_per_block,
    rows_per_partition,
)
from pipeline.scheduling import running
from pipeline.storage.listing import natural_order

_WINDOW_CELLS = 1 << 22  # read from one file at a time, unless a row of tiles is larger
_MOST_HELD_BYTES = 4 * BLOCK_BYTES  # of a partition's cells as stored, if that saves decoding tiles twice


@dataclass(frozen=True)
class _RasterRows(Partition):
    """The `rows` kept cells in rows `top:bottom` of the rasters, which are `columns` wide."""

    bands: list[Band]
    mask: Band | None
    top: int
    bottom: int
    columns: int
    rows: int

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        window, keep = ((self.top, self.bottom), (0, self.columns)), None
        index = np.arange(self.top * self.columns, self.bottom * self.columns)
        if self.mask:
            kept = self.mask.kept(window)
            left, right = np.flatnonzero(kept.any(axis=0))[[0, -1]].tolist()  # tiles beyond these are not decoded
            window, keep, index = (window[0], (left, right + 1)), kept[:, left : right + 1].ravel(), index[kept.ravel()]
        bands, cells = [self.bands[position] for position in positions], []
        for band in bands:
            running.stop_if_abandoned()
            cells.append(band.read(window, keep))
        count = -(-self.rows // rows_per_block(len(bands)))
        for start, stop in pairwise(self.rows * block // count for block in range(count + 1)):
            values = new_values(len(bands), stop - start)
            for band, (stored, hidden), out in zip(bands, cells, values, strict=True):
                band.decode(stored[start:stop], None if hidden is None else hidden[start:stop], out)
            yield Block(values, dict.fromkeys(ids, index[start:stop]))


def open_rasters(
    rasters: list[Raster], names: list[str] | None, mask: Raster | None, band: int | None, blocksize: int | None
) -> Grid:
    rasters, names = _by_year(rasters) if names is None else (_in_order_of(names, rasters), names)
    wanted = [(raster, band, "choose one with band (--band)") for raster in rasters]
    wanted += [(mask, None, "a mask must have one")] if mask else []
    (found,) = running.run(lambda all_wanted: [read_band(*one) for one in all_wanted], [wanted], "opening")
    georeferences = [georeference for _, georeference in found]
    usual = max(georeferences, key=georeferences.count)  # so that the odd one out is blamed, even if it comes first
    for own, georeference in found:
        if difference := georeference.difference(usual):
            other = found[georeferences.index(usual)][0].raster.file
            raise FormatError(str(own.raster.file), None, f"this does not line up with {other}: {difference}")
    bands, mask_band = [own for own, _ in found[: len(rasters)]], found[-1][0] if mask else None
    counts = _count_kept(mask_band, usual.shape) if mask_band else np.full(usual.shape[0], usual.shape[1])
    offsets = arrays.offsets_of(counts)
    partitions = [
        _RasterRows(bands, mask_band, top, bottom, usual.shape[1], int(offsets[bottom] - offsets[top]))
        for top, bottom in _plan(offsets, bands, usual.shape[1], blocksize)
    ]
    element = (
        f"GeoTIFF {', '.join(sorted({own.dtype for own in bands}))}, {usual.shape[0]:,} x {usual.shape[1]:,} cells"
    )
    element += f", band {bands[0].number} of {bands[0].count}" * (bands[0].count > 1)
    is_scaled = any((own.scale, own.offset) != (1, 0) for own in bands)
    dtype = "float64" if is_scaled else np.result_type(*{own.dtype for own in bands}).name
    ids = {"index": ID_TYPES["index"]}
    return Grid(
        partitions, range(len(bands)), element, bands[0].codec, len(bands), dtype, ids, names, georeference=usual
    )


def _by_year(rasters: list[Raster]) -> tuple[list[Raster], list[str]]:
    by_year: dict[int, Raster] = {}
    for raster in rasters:
        years = years_in(name := raster.file.place.name)
        if len(years) != 1 and len(rasters) == 1:
            return rasters, [os.path.splitext(name)[0]]
        advice = "rename the files, or name the columns (columns, --columns)"
        if len(years) != 1:
            require_geotiff(raster.file)
            found = f"could be {' or '.join(map(str, years))}" if years else "is not in its name"
            raise FormatError(str(raster.file), None, f"this raster's year {found}; {advice}")
        if years[0] in by_year:
            cause = f"the year {years[0]} is repeated: {by_year[years[0]].file} has it too; {advice}"
            raise FormatError(str(raster.file), None, cause)
        by_year[years[0]] = raster
    years = sorted(by_year)
    if gaps := [f"{a + 1}" + f" to {b - 1}" * (b - a > 2) for a, b in pairwise(years) if b - a > 1]:
        warnings.warn(f"there is a gap in the years: no raster for {', '.join(gaps)}", stacklevel=2)
    return [by_year[year] for year in years], [str(year) for year in years]


def _in_order_of(names: list[str], rasters: list[Raster]) -> list[Raster]:
    """The rasters that get these names: each its own year's if the names are their years, and else in order."""
    by_year = {" ".join(map(str, years_in(raster.file.place.name))): raster for raster in rasters}
    if len(names) == len(rasters) and sorted(names) == sorted(by_year):
        return [by_year[name] for name in names]
    paths = [raster.file.place.path for raster in rasters]
    if paths == sorted(paths):  # as a shell expands a glob, with band10 before band2
        return sorted(rasters, key=lambda raster: natural_order(raster.file.place.path))
    return rasters


def _window_rows(tile_rows: int, columns: int) -> int:
    rows = max(_WINDOW_CELLS // columns, 1)
    return max(rows - rows % tile_rows, min(tile_rows, 4 * rows))


def _count_kept(mask: Band, shape: tuple[int, int]) -> Array:
    """For each row of the mask."""
    step = _window_rows(mask.tile_rows, shape[1])
    windows = [((top, min(top + step, shape[0])), (0, shape[1])) for top in range(0, shape[0], step)]
    return np.concatenate(running.run(partial(_kept_by_row, mask), windows, "counting"))


def _kept_by_row(mask: Band, window: tuple[tuple[int, int], tuple[int, int]]) -> Array:
    return np.count_nonzero(mask.kept(window), axis=1)


def _plan(offsets: Array, bands: list[Band], columns: int, blocksize: int | None) -> Iterator[tuple[int, int]]:
    """The raster rows of each partition, given the number of cells kept before each row. Cuts fall between tiles."""
    tile_rows, height = max(band.tile_rows for band in bands), len(offsets) - 1
    usual = rows_per_partition(int(offsets[-1]), len(bands), blocksize, 2 * BLOCK_BYTES)
    most = usual if blocksize else _MOST_HELD_BYTES // sum(max(np.dtype(band.dtype).itemsize, 4) for band in bands)

    def reach(cells: int) -> int:
        return int(np.searchsorted(offsets, offsets[top] + cells, "right")) - 1

    top = 0
    while (top := reach(0)) < height:  # past the rows that keep nothing
        next_tile = top - top % tile_rows + tile_rows
        bottom = min(reach(usual), top + _window_rows(tile_rows, columns))
        if bottom < height:
            bottom = bottom - bottom % tile_rows if bottom >= next_tile else min(next_tile, reach(most))
        bottom = max(bottom, top + 1)
        yield top, int(np.searchsorted(offsets, offsets[bottom]))  # less its last rows, if they keep nothing
        top = bottom
