"""Sorting one row's stored values by index."""

import numpy as np

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import Array, copy_bytes, never_inline
from pipeline.formats.libsvm.kernels.parse_types import SUM

RADIX = 256
_SHORT_ROW = 160


@inline
def _order_by_rank(indices: Array, values: Array, to_indices: Array, to_values: Array) -> None:
    """Quadratic, but with no branch to mispredict, and it compiles to vector instructions."""
    for item in range(len(indices)):
        to_indices[item] = -1
    for item in range(len(indices)):
        index = indices[item]
        rank = np.int32(0)
        for other in range(len(indices)):
            rank = np.int32(rank + (indices[other] < index))
        while to_indices[rank] == index:
            rank = np.int32(rank + 1)
        to_indices[rank], to_values[rank] = index, values[item]


@inline
def _order_by_byte(indices: Array, values: Array, to_indices: Array, to_values: Array, shift: int, bins: Array) -> None:
    for byte in range(RADIX):
        bins[byte] = 0
    for item in range(len(indices)):
        bins[indices[item] >> shift & RADIX - 1] += 1
    total = 0
    for byte in range(RADIX):
        bins[byte], total = total, total + bins[byte]
    for item in range(len(indices)):
        byte = indices[item] >> shift & RADIX - 1
        to_indices[bins[byte]], to_values[bins[byte]] = indices[item], values[item]
        bins[byte] += 1


@helper
def sort_row(indices: Array, values: Array, spare_indices: Array, spare_values: Array, bins: Array) -> None:
    """A stable sort, in place. If an index is negative, just put one first."""
    never_inline()
    bits = 0
    for item in range(len(indices)):
        bits |= indices[item]
    if bits < 0:
        indices[0] = -1
        return
    shift = 0
    bits |= 1
    while bits:
        if len(indices) <= _SHORT_ROW:
            _order_by_rank(indices, values, spare_indices, spare_values)
            bits = 0
        else:
            _order_by_byte(indices, values, spare_indices, spare_values, shift, bins)
            bits >>= 8
            shift += 8
        copy_bytes(indices, 0, spare_indices, 0, len(indices) * indices.itemsize)
        copy_bytes(values, 0, spare_values, 0, len(values) * values.itemsize)


@helper
def merge_repeats(indices: Array, values: Array, start: int, stop: int, repeated: int) -> tuple[int, int]:
    """Leave each index of a sorted row once. Returns the row's new end, and the first repeated index or -1."""
    never_inline()
    last, first_repeat = start, -1
    for item in range(start + 1, stop):
        if indices[item] != indices[last]:
            last += 1
            indices[last], values[last] = indices[item], values[item]
        else:
            values[last] = values[last] + values[item] if repeated == SUM else values[item]
            first_repeat = indices[item] if first_repeat < 0 else first_repeat
    return last + 1, first_repeat
