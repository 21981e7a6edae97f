"""Putting values back into the cells of a raster."""

from collections.abc import Sequence

import numpy as np

from pipeline.arrays import Array
from pipeline.formats.geotiff import import_rasterio
from pipeline.formats.geotiff.georeference import Georeference

SOFTWARE = "vecpipe"

_TILE = 256


def encode(values: np.ma.MaskedArray, index: Array, georeference: Georeference, names: Sequence[str]) -> bytes:
    """A GeoTIFF with a band for each column, in which cell `index[r]` holds row r. The index is ascending."""
    rasterio, (rows, columns) = import_rasterio(), georeference.shape
    dtype, nodata = _type_and_nodata(values)
    profile = {"height": rows, "width": columns, "count": values.shape[1], "dtype": dtype, "nodata": nodata}
    profile |= {"crs": georeference.crs, "transform": rasterio.Affine(*georeference.transform)}
    layout = {"tiled": True, "interleave": "band", "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", photometric="minisblack", **profile, **layout) as dataset:
            dataset.update_tags(TIFFTAG_SOFTWARE=SOFTWARE)
            for band, name in enumerate(names, 1):
                dataset.set_band_description(band, name)
            for top in range(0, rows, _TILE):
                bottom = min(top + _TILE, rows)
                own = slice(*np.searchsorted(index, [top * columns, bottom * columns]))
                places = index[own] - top * columns
                for band, column in enumerate(values[own].T, 1):
                    cells = np.full((bottom - top, columns), nodata, dtype)
                    cells.ravel()[places] = column.astype(dtype).filled(nodata)
                    dataset.write(cells, band, window=((top, bottom), (0, columns)))
        return memory.read()


def _type_and_nodata(values: np.ma.MaskedArray) -> tuple[np.dtype, float]:
    """Integers get a nodata value that none of them has, and a wider type if there is no such value."""
    if values.dtype.kind == "f":
        return np.promote_types(values.dtype, np.float32), np.nan
    dtype, present = (
        np.promote_types(values.dtype, np.uint8 if values.dtype == bool else values.dtype),
        values.compressed(),
    )
    # The tag is read as a double, which holds no larger integer.
    lowest, highest = max(np.iinfo(dtype).min, -(2**53)), min(np.iinfo(dtype).max, 2**53)
    for nodata in (highest,) if dtype.kind == "u" else (-1 if present.min(initial=0) >= 0 else lowest, highest):
        if not (present == nodata).any():
            return dtype, nodata
    if dtype.itemsize == 8:
        return dtype, int(np.setdiff1d(np.arange(len(present) + 1, dtype=dtype), present)[-1])
    return _type_and_nodata(np.ma.array(values, f"i{2 * dtype.itemsize}"))
