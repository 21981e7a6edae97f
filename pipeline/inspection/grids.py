"""Describing a grid: each column's NaN count, range, mean and histogram, in two passes."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.columns import is_vector
from pipeline.grid.model import MAX_COLUMNS, Grid, Partition
from pipeline.grid.sources import opening
from pipeline.grid.sources.opening import Reading
from pipeline.inspection.grid_kernels import HALF_BITS, SUM_BITS, measure_ranges, measure_spread
from pipeline.scheduling import running
from pipeline.storage import parquet
from pipeline.storage.listing import Paths, find_roots, first_file

BINS = 12

_Ranges = tuple[Array, Array]


def open_described(paths: Paths, reading: Reading) -> Grid:
    """As `read_grid` opens it, but from Parquet's first column of vectors if it has one and no column is named."""
    file = next(filter(None, map(first_file, find_roots(paths, reading.storage_options))), None)
    kind = opening.kind_of([file] if file else [])
    if file and kind == opening.PARQUET and reading.select is None and reading.vector is None:
        with parquet.open_reader(file) as reader:
            vectors = (own.name for own in reader.schema_arrow if is_vector(own.type))
        reading = replace(reading, vector=next(vectors, None))
    return opening.open_values(paths, reading)


def describe(paths: Paths, reading: Reading) -> dict[str, Any]:
    """Ranges, means and histograms are of the finite values."""
    grid = open_described(paths, reading)
    width, reader = grid.width, replace(grid.reader, ids={})
    description: dict[str, Any] = {
        "element": grid.element,
        "codec": grid.codec,
        "files": grid.files,
        "id_columns": list(grid.ids),
    }
    if not grid.partitions or width > MAX_COLUMNS:  # years by cells: the shape says to transpose
        return description | {"shape": [sum(grid.counted().sizes), width], "columns": []}
    sizes, merged = running.run_and_fold(
        partial(_ranges, reader), grid.partitions, _merge_ranges, "ranges", partial(_ranges, reader, 0)
    )
    ranges, counts = merged
    description["zeros_stand_apart"] = _zeros_stand_apart(ranges, counts)
    ranges = np.where(np.isfinite(ranges[:, :2]), ranges[:, :2], 0.0) + 0.0
    exponents = SUM_BITS - np.frexp(np.abs(ranges).max(axis=1, initial=0))[1].astype(np.int64)
    low, high = np.ldexp(ranges, exponents[:, None]).T
    per_unit = np.divide(BINS, high - low, out=np.zeros(width), where=high > low)
    scales = np.column_stack([np.ldexp(1.0, exponents // 2), np.ldexp(1.0, exponents - exponents // 2), low, per_unit])
    totals = running.run_and_fold(partial(_spread, reader, scales), grid.partitions, np.add.reduce, "histograms")[1]
    columns = []
    for column, name in enumerate(grid.names or map(str, range(width))):
        total, *bins = totals[column].tolist()
        finite, (nans, infinities, zeros) = sum(bins), counts[column].tolist()
        lowest, highest = ranges[column].tolist() if finite else (None, None)
        mean = float(Fraction(total, finite) / Fraction(2) ** int(exponents[column])) if finite else None
        counted = {"name": name, "nan": nans, "zeros": zeros, "infinite": infinities}
        columns.append(counted | {"min": lowest, "max": highest, "mean": mean, "histogram": bins})
    return description | {"shape": [sum(sizes), width], "columns": columns}


def _zeros_stand_apart(ranges: Array, counts: Array) -> bool:
    """Whether some column's zeros lie a histogram bin or more from its other values, which are not counts or ids."""
    lowest, highest, nearest = ranges.T
    farthest = np.maximum(-lowest, highest)
    is_apart = ((lowest == 0) | (highest == 0)) & (nearest > farthest / BINS) & (nearest < farthest) & (nearest != 1)
    return bool((is_apart & (counts[:, 2] > 0)).any())


def _ranges(grid: Grid, number: int, partition: Partition) -> tuple[int, _Ranges]:
    ranges, counts, rows = (
        np.tile([math.inf, -math.inf, math.inf], (grid.width, 1)),
        np.zeros((grid.width, 3), np.int64),
        0,
    )
    for block in grid.blocks(partition):
        measure_ranges(arrays.frozen(block.values), ranges, counts)
        rows += block.rows
    return rows, (ranges, counts)


def _merge_ranges(parts: list[_Ranges]) -> _Ranges:
    ranges = np.array([ranges for ranges, _ in parts])
    merged = np.column_stack([ranges[..., 0].min(0), ranges[..., 1].max(0), ranges[..., 2].min(0)])
    return merged, np.sum([counts for _, counts in parts], 0)


def _spread(grid: Grid, scales: Array, number: int, partition: Partition) -> tuple[None, Array]:
    """For each column, its scaled sum and then its bins, as Python integers, which cannot overflow."""
    bins, halves = np.zeros((len(scales), BINS), np.int64), np.zeros((len(scales), 2), np.int64)
    sums = np.zeros(len(scales), object)
    for block in grid.blocks(partition):
        measure_spread(arrays.frozen(block.values), arrays.frozen(scales), halves, bins)
        sums += halves[:, 0].astype(object) * 2**HALF_BITS + halves[:, 1].astype(object)
    return None, np.column_stack([sums, bins.astype(object)])
