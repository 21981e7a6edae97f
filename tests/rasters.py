"""Writing GeoTIFFs for the tests, with rasterio."""

import numpy as np
import rasterio

TRANSFORM = rasterio.Affine(1, 0, 10, 0, -1, 50)


def write_raster(path, values, scale=1, offset=0, **options):
    bands = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    profile = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", **{"crs": "EPSG:4326", "transform": TRANSFORM, **profile, **options}
    ) as file:
        file.write(bands)
        if (scale, offset) != (1, 0):
            file.scales, file.offsets = [scale] * len(bands), [offset] * len(bands)
    return path


def write_stack(folder, years=3, shape=(6, 9)):
    """`folder/tif/1980.tif`, ... and `folder/mask.tif`. Gives the kept cells' index and values."""
    values = np.arange(years * shape[0] * shape[1], dtype=float).reshape(years, *shape) + 0.5
    keep = np.arange(values[0].size).reshape(shape) % 4 > 0
    for year, own in enumerate(values, 1980):
        write_raster(folder / f"tif/{year}.tif", own)
    write_raster(folder / "mask.tif", keep.astype("uint8"))
    return np.flatnonzero(keep), values[:, keep].T
