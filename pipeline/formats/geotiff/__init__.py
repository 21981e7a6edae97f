"""GeoTIFF rasters, through rasterio, which is imported only when a raster is opened."""

import re
from typing import Any

from pipeline.errors import how_to_install

MAGIC = re.compile(rb"II[*+]\0|MM\0[*+]")  # either byte order, and BigTIFF
SIDE_FILE = re.compile(r".*\.(xml|tfw|tifw|wld|prj|ovr|msk|aux|vat\.dbf|vat\.cpg)", re.IGNORECASE | re.DOTALL)

_YEAR = re.compile(r"(?<!\d)(?:1[5-9]|2[0-3])\d\d(?!\d)", re.ASCII)


def years_in(name: str) -> list[int]:
    return sorted({int(year) for year in _YEAR.findall(name)})


def import_rasterio() -> Any:
    try:
        import rasterio
    except ImportError:
        raise ImportError(f"rasters need rasterio: {how_to_install('geo')}") from None
    return rasterio
