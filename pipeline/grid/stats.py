"""Each column's NaN count, range, mean and histogram, in two passes."""

import math
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.grid.column_stats import HALF_BITS, SUM_BITS, measure_ranges, measure_spread
from pipeline.grid.model import MAX_COLUMNS, Grid, Piece
from pipeline.scheduling import execution

BINS = 12

_Ranges = tuple[Array, Array]


def describe(grid: Grid) -> dict[str, Any]:
    """Ranges, means and histograms are of the finite values."""
    width = grid.width or 0
    description = {
        "element": grid.element,
        "codec": grid.codec,
        "files": len(grid.inputs),
        "id_columns": list(grid.ids),
    }
    if not grid.pieces or width > MAX_COLUMNS:  # years by cells: the shape says to transpose
        return description | {"shape": [sum(grid.counted().sizes), width], "columns": []}
    sizes, merged = execution.run_and_fold(partial(_ranges, width), grid.pieces, _merge_ranges, "ranges")
    ranges, counts = merged
    ranges = np.where(np.isfinite(ranges), ranges, 0.0) + 0.0
    exponents = SUM_BITS - np.frexp(np.abs(ranges).max(axis=1, initial=0))[1].astype(np.int64)
    low, high = np.ldexp(ranges, exponents[:, None]).T
    per_unit = np.divide(BINS, high - low, out=np.zeros(width), where=high > low)
    scales = np.column_stack([np.ldexp(1.0, exponents // 2), np.ldexp(1.0, exponents - exponents // 2), low, per_unit])
    totals = execution.run_and_fold(partial(_spread, scales), grid.pieces, np.add.reduce, "histograms")[1]
    columns = []
    for column, name in enumerate(grid.names or map(str, range(width))):
        total, *bins = totals[column].tolist()
        finite, (nans, infinities) = sum(bins), counts[column].tolist()
        lowest, highest = ranges[column].tolist() if finite else (None, None)
        mean = float(Fraction(total, finite) / Fraction(2) ** int(exponents[column])) if finite else None
        columns.append(
            {
                "name": name,
                "nan": nans,
                "infinite": infinities,
                "min": lowest,
                "max": highest,
                "mean": mean,
                "histogram": bins,
            }
        )
    return description | {"shape": [sum(sizes), width], "columns": columns}


def _ranges(width: int, piece: Piece) -> tuple[int, _Ranges]:
    ranges, counts, rows = np.tile([math.inf, -math.inf], (width, 1)), np.zeros((width, 2), np.int64), 0
    for slab in piece.slabs():
        measure_ranges(arrays.frozen(slab.columns), ranges, counts)
        rows += slab.rows
    return rows, (ranges, counts)


def _merge_ranges(parts: list[_Ranges]) -> _Ranges:
    ranges = np.array([ranges for ranges, _ in parts])
    return np.column_stack([ranges[..., 0].min(0), ranges[..., 1].max(0)]), np.sum([counts for _, counts in parts], 0)


def _spread(scales: Array, piece: Piece) -> tuple[None, Array]:
    """For each column, its scaled sum and then its bins, as Python integers, which cannot overflow."""
    bins, halves = np.zeros((len(scales), BINS), np.int64), np.zeros((len(scales), 2), np.int64)
    sums = np.zeros(len(scales), object)
    for slab in piece.slabs():
        measure_spread(arrays.frozen(slab.columns), arrays.frozen(scales), halves, bins)
        sums += halves[:, 0].astype(object) * 2**HALF_BITS + halves[:, 1].astype(object)
    return None, np.column_stack([sums, bins.astype(object)])
