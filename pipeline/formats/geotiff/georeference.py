"""Where the cells of a raster lie on the map."""

from typing import Any, NamedTuple

import numpy as np

from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.geotiff import import_rasterio

_TOLERANCE = 1e-3  # of a cell


class Georeference(NamedTuple):
    """With `transform` as (a, ..., f), a cell's corner is at x = a*column + b*row + c, y = d*column + e*row + f."""

    shape: tuple[int, int]  # rows, columns
    transform: tuple[float, ...]
    crs: str | None  # as WKT

    @classmethod
    def from_json(cls, stored: Any, path: str) -> "Georeference":
        try:
            (rows, columns), (a, b, c, d, e, f) = map(int, stored["shape"]), map(float, stored["transform"])
            return cls((rows, columns), (a, b, c, d, e, f), stored["crs"])
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError(path, None, f"the stored georeference is damaged: {error!r}") from None

    @property
    def cells(self) -> int:
        return self.shape[0] * self.shape[1]

    def locate(self, column: Any, row: Any) -> tuple[Any, Any]:
        a, b, c, d, e, f = self.transform
        return a * column + b * row + c, d * column + e * row + f

    def centres(self, index: Array) -> dict[str, Array]:
        row, column = np.divmod(index, self.shape[1])
        return dict(zip("xy", self.locate(column + 0.5, row + 0.5), strict=True))

    def check_index(self, index: Array, path: str) -> None:
        if index.dtype.kind not in "iu" or index.ndim != 1:
            raise FormatError(path, None, f"an index must be one column of integers, not {index.dtype} {index.shape}")
        for cell in (index.min(initial=0), index.max(initial=0)):
            if not 0 <= cell < self.cells:
                raster = f"{self.shape[0]:,} x {self.shape[1]:,} cells"
                raise FormatError(path, None, f"the index {cell} is outside the raster, which has {raster}")

    def difference(self, other: "Georeference") -> str | None:
        """How this fails to line up with another, if it does."""
        if self.shape != other.shape:
            return "its shape is {} x {}, not {} x {}".format(*self.shape, *other.shape)
        if self.crs != other.crs:
            ours, theirs = (crs and import_rasterio().CRS.from_wkt(crs) for crs in (self.crs, other.crs))
            if not (ours and theirs and ours == theirs):
                return f"its CRS is {ours}, not {theirs}"
        corners = np.array([0, 1, 0, 1]) * self.shape[1], np.array([0, 0, 1, 1]) * self.shape[0]
        shifts = np.subtract(self.locate(*corners), other.locate(*corners))
        cells = np.abs(np.linalg.pinv(np.reshape(other.transform, (2, 3))[:, :2]) @ shifts).max()
        return None if cells <= _TOLERANCE else f"its transform puts it up to {cells:.3g} cells away"
