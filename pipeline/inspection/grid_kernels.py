"""Statistics of a grid's columns. Each array has a row for each column."""

from math import inf

from pipeline.compiled.jit import kernel
from pipeline.compiled.primitives import Array

SUM_BITS = 61  # a value is scaled to at most this many bits, and summed in two halves
HALF_BITS = 31


@kernel
def measure_ranges(columns: Array, ranges: Array, counts: Array) -> None:
    """Widen each range (lowest, highest, nearest to 0 but not 0) to the finite values, and add to the counts.

    Those are of NaN, of infinities and of zeros.
    """
    for column in range(len(columns)):
        lowest, highest, nearest = ranges[column, 0], ranges[column, 1], ranges[column, 2]
        nans = infinities = zeros = 0
        for value in columns[column]:
            nans += value != value
            infinities += abs(value) == inf
            zeros += value == 0
            if abs(value) < inf:
                lowest, highest = min(lowest, value), max(highest, value)
                nearest = min(nearest, abs(value) if value else inf)
        ranges[column, 0], ranges[column, 1], ranges[column, 2] = lowest, highest, nearest
        counts[column, 0] += nans
        counts[column, 1] += infinities
        counts[column, 2] += zeros


@kernel
def measure_spread(columns: Array, scales: Array, sums: Array, bins: Array) -> None:
    """Add the finite values to fixed-point sums, which no order of adding can change, and to histograms.

    A column's scales are two powers of two, whose product could overflow, then its scaled start and bins per unit.
    """
    last = bins.shape[1] - 1
    for column in range(len(columns)):
        first, second, start, per_unit = scales[column, 0], scales[column, 1], scales[column, 2], scales[column, 3]
        high = low = 0
        for value in columns[column]:
            if abs(value) < inf:
                scaled = value * first * second
                high += int(scaled) >> HALF_BITS
                low += int(scaled) & (1 << HALF_BITS) - 1
                bins[column, min(max(int((scaled - start) * per_unit), 0), last)] += 1
        sums[column, 0], sums[column, 1] = high, low
