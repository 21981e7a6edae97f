"""A map as a PNG picture, with a title and a colour bar."""

import io
from typing import Any

import numpy as np

from pipeline.arrays import Array
from pipeline.errors import how_to_install, printable
from pipeline.formats.geotiff.georeference import Georeference

MARK = b"tEXtSoftware\0vecpipe"

_MOST_PIXELS = 2000  # along a side
_FEW_CLASSES, _MOST_CLASSES = 20, 256


def draw(values: np.ma.MaskedArray, index: Array, georeference: Georeference, title: str, label: str) -> bytes:
    """Cell `index[r]` has the colour of `values[r]`. Of a large raster, every n-th row and column is shown."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError(f"pictures need matplotlib: {how_to_install('geo')}") from None

    doubles = np.ma.array(values, np.float64).filled(np.nan)
    finite = doubles[np.isfinite(doubles)]
    classes = _classes(finite, values.dtype)
    image = _image(doubles, index, georeference.shape)
    extent, aspect, units = _frame(georeference)
    height = 8 * aspect * abs((extent[3] - extent[2]) / (extent[1] - extent[0]))
    figure = Figure(figsize=(10, np.clip(height, 2.5, 9) + 1), dpi=120, layout="compressed")
    axes = figure.add_subplot(facecolor="#f2f2f2", xlabel=units[0], ylabel=units[1])
    axes.set_title(printable(title), parse_math=False)
    if classes is None:
        colours, bar_options = _scale(finite)
    else:
        image = np.where(np.isfinite(image), np.searchsorted(classes, image), np.nan)
        colours, bar_options = _palette(len(classes)), {}
    shown = axes.imshow(image, extent=extent, aspect=aspect, interpolation="nearest", **colours)
    bar = figure.colorbar(shown, **bar_options)
    bar.set_label(printable(label), parse_math=False)
    if classes is not None:
        ticks = range(0, len(classes), -(-len(classes) // _FEW_CLASSES))
        bar.set_ticks(ticks, labels=[f"{classes[tick]:.0f}" for tick in ticks])
    figure.savefig(content := io.BytesIO(), format="png", bbox_inches="tight", metadata={"Software": "vecpipe"})
    return content.getvalue()


def _classes(finite: Array, dtype: np.dtype) -> Array | None:
    """The distinct values, if they look like ids: a few whole numbers, or integers that count up from about 0."""
    if not len(finite) or (finite != np.floor(finite)).any():
        return None
    distinct = np.unique(finite)
    is_count = dtype.kind != "f" and abs(distinct[0]) <= 1 and distinct[-1] < min(2 * len(distinct), _MOST_CLASSES)
    return distinct if len(distinct) <= _FEW_CLASSES or is_count else None


def _image(values: Array, index: Array, shape: tuple[int, int]) -> Array:
    step = -(-max(shape) // _MOST_PIXELS)
    row, column = np.divmod(index, shape[1])
    shown = (row % step == 0) & (column % step == 0)
    image = np.full([-(-size // step) for size in shape], np.nan)
    image[row[shown] // step, column[shown] // step] = values[shown]
    return image


def _frame(georeference: Georeference) -> tuple[tuple[float, float, float, float], float, tuple[str, str]]:
    """The image's extent, how much taller than wide a unit is drawn, and the names of the axes."""
    (rows, columns), (_, turn, left, other_turn, _, top) = georeference.shape, georeference.transform
    if turn or other_turn:
        return (0, columns, rows, 0), 1, ("column", "row")
    right, bottom = georeference.locate(columns, rows)
    if not (georeference.crs or "").startswith("GEOG"):
        return (left, right, bottom, top), 1, ("x", "y")
    return (left, right, bottom, top), 1 / max(np.cos(np.radians(top + bottom) / 2), 0.2), ("longitude", "latitude")


def _scale(finite: Array) -> tuple[dict[str, Any], dict[str, Any]]:
    """Colours for the middle 98% of the values, and even about 0 if those have both signs."""
    low, high = np.quantile(finite, [0.01, 0.99]) if len(finite) else (0, 1)
    if low == high:
        low, high = finite.min(), finite.max()
    if has_both_signs := low < 0 < high:
        low, high = -max(-low, high), max(-low, high)
    extend = ["neither", "min", "max", "both"][int((finite < low).any()) + 2 * int((finite > high).any())]
    return {"cmap": "RdYlBu_r" if has_both_signs else "viridis", "vmin": low, "vmax": high}, {"extend": extend}


def _palette(count: int) -> dict[str, Any]:
    from matplotlib import colormaps, colors

    if count <= _FEW_CLASSES:
        listed = colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
    else:  # a golden-ratio step puts neighbouring ids far apart in hue
        ids = np.arange(count)
        listed = colors.hsv_to_rgb(np.column_stack([ids * 0.618034 % 1, 0.45 + ids % 3 / 4, 0.95 - ids % 2 * 0.3]))
    return {"cmap": colors.ListedColormap(listed), "vmin": -0.5, "vmax": count - 0.5}
