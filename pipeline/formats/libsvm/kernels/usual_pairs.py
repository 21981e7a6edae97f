"""Decoding `index:value` pairs ahead of the line parser, a few hundred at a time.

Each colon in the text is taken for a pair, whatever surrounds it, so no step waits for the one before and the
arithmetic runs in vector instructions. The line parser takes only runs of these that start exactly where it stands,
and reads anything else itself.
"""

import numpy as np

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import (
    WINDOW,
    Array,
    at,
    bits_of,
    choose,
    copy_bytes,
    count_ones,
    load_word,
    mask_between,
    never_inline,
    put,
    put_half_word,
    put_word,
    trailing_zeros,
)
from pipeline.formats.libsvm.kernels.characters import COLON, MINUS, SPACE, TAB, ZERO, after_sign, ends_token, is_digit
from pipeline.formats.libsvm.kernels.digits import (
    MOST_DIGITS,
    eight_digits,
    last_digits,
    nearest_double,
    split_exponent,
    split_number,
)
from pipeline.formats.libsvm.kernels.parse_types import INT32_MAX

_BATCH = 256  # pairs; all lanes then fit in the first-level cache
_LANE_BYTES = 8 * (_BATCH + 2 * WINDOW + 8)

# The lanes of the scratch array have a word for each pair. Fixed offsets let the compiler see that none overlap.
# The examples are for the pair `17:-12.345e-02` at position 100.
(
    _STATE,
    _COLONS,  # 102
    _BEFORE,  # the eight bytes before the colon
    _STARTS,  # 100
    _DIGITS_AT,  # 104, after the sign
    _SIGNS,  # the sign bit of a double: set
    _FIRST,  # the value's first eight digits: `12.345e-` as text, then `012345` without the point, then 1234500
    _SECOND,  # the next eight, likewise
    _THIRD,
    _TAILS,  # the bytes after the digits: `e-02`
    _POWERS,  # of ten, for the 24 digits: -21, and -23 with the exponent
    _ENDS,  # 110, and 114 with the exponent; or _UNUSUAL
    _NEXT,  # 115, where the next pair starts if one blank leads to it
    _VALUES,  # -0.12345
    _COLUMNS,  # 17, less the base
    _NARROW_COLUMNS,  # the same in half a word
    _LINKS,  # a byte: how the next pair follows
    SCRATCH_BYTES,
) = range(0, 18 * _LANE_BYTES, _LANE_BYTES)
_CURSOR, _COUNT, _SCANNED = _STATE, _STATE + 8, _STATE + 16

_UNUSUAL = -1
_APART, _RISING, _FALLING = range(3)  # how the next pair follows a pair
_INDEX_BYTES = 16
_SHORT_RUN = 8


@inline
def start_pairs(scratch: Array) -> None:
    for slot in (_CURSOR, _COUNT, _SCANNED):
        put_word(scratch, slot, 0)


@inline
def _find_colons(text: Array, position: int, stop: int, scratch: Array) -> tuple[int, int]:
    count = 0
    while position < stop and count < _BATCH:
        colons = (
            mask_between(text, position, COLON, COLON) | mask_between(text, position + WINDOW, COLON, COLON) << WINDOW
        )
        if stop - position < 2 * WINDOW:
            colons &= (1 << (stop - position)) - 1
        slot, count = count, count + count_ones(colons)
        while True:  # eight at a time, wanted or not, which beats a loop whose end cannot be predicted
            for step in range(8):
                put_word(scratch, _COLONS + 8 * (slot + step), position + trailing_zeros(colons))
                colons &= colons - 1
            slot += 8
            if slot >= count:
                break
        position += 2 * WINDOW
    return count, position


@inline
def _get(scratch: Array, lane: int, pair: int) -> int:
    return load_word(scratch, lane + 8 * pair)


@inline
def _set(scratch: Array, lane: int, pair: int, word: int) -> None:
    put_word(scratch, lane + 8 * pair, word)


@inline
def _get_digits(scratch: Array, pair: int) -> tuple[int, int, int]:
    return _get(scratch, _FIRST, pair), _get(scratch, _SECOND, pair), _get(scratch, _THIRD, pair)


@inline
def _set_digits(scratch: Array, pair: int, first: int, second: int, third: int) -> None:
    _set(scratch, _FIRST, pair, first)
    _set(scratch, _SECOND, pair, second)
    _set(scratch, _THIRD, pair, third)


@inline
def _set_end(scratch: Array, pair: int, end: int, following: int, is_usual: bool) -> None:
    end = choose(is_usual & ends_token(following), end, _UNUSUAL)
    _set(scratch, _ENDS, pair, end)
    _set(scratch, _NEXT, pair, choose((following == SPACE) | (following == TAB), end + 1, _UNUSUAL))


@inline
def _decode_single_digits(text: Array, count: int, padded: int, scratch: Array) -> bool:
    """One-hot and count data need none of the arithmetic. False if some value is longer."""
    for pair in (0, count >> 1, count - 1):
        if not ends_token(at(text, _get(scratch, _COLONS, pair) + 2)):
            return False
    for pair in range(count):
        colon = _get(scratch, _COLONS, pair)
        before, after = load_word(text, colon - 8), load_word(text, colon + 1)
        _set(scratch, _BEFORE, pair, before)
        _set(scratch, _FIRST, pair, after)
    longer = 0
    for pair in range(padded):
        digit, following = _get(scratch, _FIRST, pair) & 0xFF, _get(scratch, _FIRST, pair) >> 8 & 0xFF
        _set(scratch, _VALUES, pair, bits_of(float(np.int32(digit - ZERO))))
        _set_end(scratch, pair, _get(scratch, _COLONS, pair) + 2, following, is_digit(digit))
        longer += (following > SPACE) & (pair < count)
    return longer <= _BATCH // 32  # a few can be left to the line parser


@inline
def _decode_values(text: Array, count: int, padded: int, scratch: Array) -> None:
    """In short loops, since a processor overlaps the turns of a loop only if they are short."""
    for pair in range(count):
        colon = _get(scratch, _COLONS, pair)
        before, start, negative = load_word(text, colon - 8), after_sign(text, colon + 1), at(text, colon + 1) == MINUS
        first, second, third = load_word(text, start), load_word(text, start + 8), load_word(text, start + 16)
        _set(scratch, _TAILS, pair, load_word(text, start + 24))
        _set(scratch, _BEFORE, pair, before)
        _set(scratch, _DIGITS_AT, pair, start)
        _set(scratch, _SIGNS, pair, int(negative) << 63)
        _set_digits(scratch, pair, first, second, third)
    for pair in range(padded):
        first, second, third = _get_digits(scratch, pair)
        first, second, third, tail, length, places = split_number(first, second, third, _get(scratch, _TAILS, pair))
        _set_digits(scratch, pair, first, second, third)
        _set(scratch, _POWERS, pair, places - MOST_DIGITS)
        _set(scratch, _ENDS, pair, _get(scratch, _DIGITS_AT, pair) + length)
        _set(scratch, _TAILS, pair, tail)
    for pair in range(padded):
        exponent, exponent_length, following = split_exponent(_get(scratch, _TAILS, pair))
        _set(scratch, _POWERS, pair, _get(scratch, _POWERS, pair) + exponent)
        end = _get(scratch, _ENDS, pair)
        _set_end(scratch, pair, end + exponent_length, following, end > _get(scratch, _DIGITS_AT, pair))
        first, second, third = _get_digits(scratch, pair)
        _set_digits(scratch, pair, eight_digits(first), eight_digits(second), eight_digits(third))
    for pair in range(padded):
        high, middle, low = _get_digits(scratch, pair)
        value, is_exact = nearest_double(high, middle, low, _get(scratch, _POWERS, pair), 0.0)
        _set(scratch, _VALUES, pair, _get(scratch, _SIGNS, pair) | bits_of(value))
        _set(scratch, _ENDS, pair, choose(is_exact, _get(scratch, _ENDS, pair), _UNUSUAL))


@inline
def _set_column(scratch: Array, pair: int, column: int, start: int, is_usual: bool) -> None:
    _set(scratch, _STARTS, pair, start)
    _set(scratch, _COLUMNS, pair, column)
    put_half_word(scratch, _NARROW_COLUMNS + 4 * pair, column)
    _set(scratch, _ENDS, pair, choose(is_usual, _get(scratch, _ENDS, pair), _UNUSUAL))


@inline
def _decode_indices(text: Array, count: int, padded: int, base: int, largest: int, scratch: Array) -> None:
    lengths = 0
    for pair in range(padded):
        index, length = last_digits(_get(scratch, _BEFORE, pair))
        _set_column(scratch, pair, index - base, _get(scratch, _COLONS, pair) - length, length > 0)
        lengths |= choose(pair < count, length, 0)
    for pair in range(count if lengths >= 8 else 0):  # hashed features, which run on into the word before
        start = _get(scratch, _STARTS, pair)
        if start == _get(scratch, _COLONS, pair) - 8:
            high, length = last_digits(load_word(text, start - 8))
            column = high * 10**8 + _get(scratch, _COLUMNS, pair)
            _set_column(scratch, pair, column, start - length, column <= largest)


@helper
def _decode_batch(text: Array, position: int, stop: int, base: int, largest: int, scratch: Array) -> int:
    never_inline()
    count, position = _find_colons(text, max(position, load_word(scratch, _SCANNED), _INDEX_BYTES), stop, scratch)
    put_word(scratch, _SCANNED, position)
    put_word(scratch, _COUNT, count)
    if not count:
        return 0
    padded = (count + 7) & ~7  # whole vectors; the extra slots hold leftovers, which are harmless
    if not _decode_single_digits(text, count, padded, scratch):
        _decode_values(text, count, padded, scratch)
    _decode_indices(text, count, padded, base, largest, scratch)
    for pair in range(padded):
        linked = (_get(scratch, _NEXT, pair) == _get(scratch, _STARTS, pair + 1)) & (
            _get(scratch, _ENDS, pair + 1) != _UNUSUAL
        )
        rising = _get(scratch, _COLUMNS, pair) < _get(scratch, _COLUMNS, pair + 1)
        put(scratch, _LINKS + pair, choose(linked, choose(rising, _RISING, _FALLING), _APART))
    put(scratch, _LINKS + count - 1, _APART)
    return count


@inline
def take_usual_pairs(
    text: Array, position: int, stop: int, base: int, scratch: Array, indices: Array, values: Array, filled: int
) -> tuple[int, int, bool]:
    """Append the run of usual pairs at `position`, if there is one: its length, its end, and whether it is sorted."""
    first, count = load_word(scratch, _CURSOR), load_word(scratch, _COUNT)
    while first < count and _get(scratch, _STARTS, first) < position:
        first += 1
    if first == count:
        first = 0
        count = _decode_batch(text, position, stop, base, INT32_MAX if indices.itemsize == 4 else 2**62, scratch)
    run, ascending = 0, True
    if count and _get(scratch, _STARTS, first) == position and _get(scratch, _ENDS, first) != _UNUSUAL:
        while True:
            apart = mask_between(scratch, _LINKS + first + run, _APART, _APART)
            ascending &= mask_between(scratch, _LINKS + first + run, _FALLING, _FALLING) & (apart ^ (apart - 1)) == 0
            if apart:
                run += trailing_zeros(apart) + 1
                break
            run += WINDOW
        position = _get(scratch, _ENDS, first + run - 1)
        size = indices.itemsize
        columns = (_NARROW_COLUMNS if size == 4 else _COLUMNS) + size * first
        if run <= _SHORT_RUN and filled + _SHORT_RUN <= len(values):  # a copy of fixed length needs no call
            copy_bytes(indices, size * filled, scratch, columns, size * _SHORT_RUN)
            copy_bytes(values, 8 * filled, scratch, _VALUES + 8 * first, 8 * _SHORT_RUN)
        else:
            copy_bytes(indices, size * filled, scratch, columns, size * run)
            copy_bytes(values, 8 * filled, scratch, _VALUES + 8 * first, 8 * run)
    put_word(scratch, _CURSOR, first + run)
    return run, position, ascending
