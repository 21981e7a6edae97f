"""Sorting one row's stored values by index."""

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import (
    ITEMS,
    Array,
    choose,
    copy_bytes,
    leading_zeros,
    load_half_word,
    load_ints,
    never_inline,
    put_half_word,
    put_vector,
)
from pipeline.formats.libsvm.kernels.parse_types import SUM

RADIX = 256  # also the most items that are ranked, so that the bins have room for a key and a rank for each
_KEY_BITS = 23


@inline
def _order_by_rank(indices: Array, values: Array, to_indices: Array, to_values: Array, shift: int, bins: Array) -> None:
    """Count the keys below each key: quadratic, but eight at a time and with no branch to mispredict.

    A key is an index without its lowest `shift` bits, and then the item's number, so no two are equal.
    """
    for item in range(len(indices)):
        put_half_word(bins, 4 * item, indices[item] >> shift << 8 | item)
    for first in range(0, len(indices), ITEMS):
        keys = load_ints(bins, 4 * first)
        ranks = keys & 0
        for other in range(len(indices)):
            ranks = ranks + choose(keys > load_half_word(bins, 4 * other), 1, 0)
        put_vector(bins, 4 * (RADIX + first), ranks)
    for item in range(len(indices)):
        rank = load_half_word(bins, 4 * (RADIX + item)) & RADIX - 1
        to_indices[rank], to_values[rank] = indices[item], values[item]
    for item in range(1, len(indices) if shift else 0):  # indices that differ only in the bits left out
        place = item
        while place and to_indices[place - 1] > to_indices[place]:
            to_indices[place - 1], to_indices[place] = to_indices[place], to_indices[place - 1]
            to_values[place - 1], to_values[place] = to_values[place], to_values[place - 1]
            place -= 1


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
        if len(indices) <= RADIX:
            _order_by_rank(
                indices, values, spare_indices, spare_values, max(64 - leading_zeros(bits) - _KEY_BITS, 0), bins
            )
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
    row, has_repeats = indices[start:stop], False
    for item in range(len(row) - 1):
        has_repeats |= row[item] == row[item + 1]
    if not has_repeats:
        return stop, -1
    last, first_repeat = start, -1
    for item in range(start + 1, stop):
        if indices[item] != indices[last]:
            last += 1
            indices[last], values[last] = indices[item], values[item]
        else:
            values[last] = values[last] + values[item] if repeated == SUM else values[item]
            first_repeat = indices[item] if first_repeat < 0 else first_repeat
    return last + 1, first_repeat
