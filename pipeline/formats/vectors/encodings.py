"""Parquet's encodings of levels and numbers, decoded into arrays that the caller gives.

Each kernel reads `page` from `position` to `stop`, past which PADDING more bytes must be readable. It returns BAD for
anything that is out of bounds or unexpected.
"""

from pipeline.compiled.jit import inline, kernel
from pipeline.compiled.primitives import Array, at, below, load_word, put_half_word, put_word, shift_down, wrapping_add

BAD = -1
PADDING = 8


_GROUP = 8  # packed numbers come in groups of this many
_WIDEST = 32  # bits


@inline
def _read_varint(page: Array, position: int, stop: int) -> tuple[int, int]:
    """Seven bits a byte, lowest first. The position that comes back is past `stop` if the number did not end."""
    number = shift = 0
    while position < stop and shift < 40:
        number |= (at(page, position) & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if at(page, position - 1) < 0x80:
            return number, position
    return 0, stop + 1


@inline
def _signed(zigzag: int) -> int:
    """0, 1, 2, 3 stand for 0, -1, 1, -2."""
    return zigzag >> 1 ^ -(zigzag & 1)


@inline
def _unpack(page: Array, bit: int, width: int) -> int:
    return shift_down(load_word(page, bit >> 3), bit & 7) & (1 << width) - 1


@inline
def _read_run(page: Array, position: int, stop: int, width: int, wanted: int) -> tuple[int, int, int, int]:
    """A run is one number repeated, or many packed side by side.

    Gives how many of its numbers are wanted, or 0 if it is bad; the first one's bit; the bits from each to the next,
    which for a repeated number are 0; and where the run ends.
    """
    header, position = _read_varint(page, position, stop)
    is_packed = header & 1
    count, size = (_GROUP * (header >> 1), width * (header >> 1)) if is_packed else (header >> 1, (width + 7) >> 3)
    if width > _WIDEST or position + size > stop or (not is_packed and _unpack(page, 8 * position, 8 * size) >> width):
        count = 0
    return min(count, wanted), 8 * position, width * is_packed, position + size


@kernel
def find_levels(
    page: Array, position: int, stop: int, usual: int, other: int, first: int, last: int, places: Array
) -> int:
    """Of the levels numbered from `first` up to `last`, list those that are `other`, and give their count.

    All the rest must be `usual`, which is the largest level. `places` needs room for one more than are found.
    """
    width = 1 + (usual > 1)
    found = strays = 0
    while first < last:
        count, bit, step, position = _read_run(page, position, stop, width, last - first)
        if count == 0:
            return BAD
        for item in range(count if step or _unpack(page, bit, width) != usual else 0):
            if found >= len(places):
                return BAD
            level = _unpack(page, bit + step * item, width)
            put_word(places, 8 * found, first + item)
            found += level != usual
            strays |= (level != usual) & (level != other)
        first += count
    return BAD if strays else found


@kernel
def look_up(page: Array, position: int, stop: int, dictionary: Array, out: Array) -> int:
    """Fill `out` from a byte that gives a width, and runs of places in the dictionary."""
    width, position, filled = at(page, position), position + 1, 0
    while filled < len(out):
        count, bit, step, position = _read_run(page, position, stop, width, len(out) - filled)
        if count == 0:
            return BAD
        own = out[filled : filled + count]
        for item in range(count):
            place = _unpack(page, bit + step * item, width)
            if not below(place, len(dictionary)):
                return BAD
            own[item] = dictionary[place]
        filled += count
    return filled


@kernel
def add_deltas(page: Array, position: int, stop: int, out: Array) -> int:
    """Fill `out`, of int32, from the first number and the steps between neighbours.

    A block of steps gives the least of them, then a width for each of its miniblocks, and then each miniblock: what
    its steps have over the least, packed in that width. Sums wrap around, as they did when they were written.
    """
    block_items, position = _read_varint(page, position, stop)
    miniblocks, position = _read_varint(page, position, stop)
    total, position = _read_varint(page, position, stop)
    zigzag, position = _read_varint(page, position, stop)
    if position > stop or total != len(out) or not 0 < miniblocks <= block_items or block_items % (32 * miniblocks):
        return BAD
    number, filled, items = _signed(zigzag), 1, block_items // miniblocks
    put_half_word(out, 0, number)
    while filled < total:
        zigzag, widths = _read_varint(page, position, stop)
        least, position = _signed(zigzag), widths + miniblocks
        for miniblock in range(min(miniblocks, (total - filled + items - 1) // items)):
            width = at(page, widths + miniblock) if position <= stop else _WIDEST + 1
            bit, position, count = 8 * position, position + (width * items >> 3), min(items, total - filled)
            if width > _WIDEST or position > stop:
                return BAD
            for item in range(count):
                number = wrapping_add(number, least + _unpack(page, bit + width * item, width))
                put_half_word(out, 4 * (filled + item), number)
            filled += count
    return filled
