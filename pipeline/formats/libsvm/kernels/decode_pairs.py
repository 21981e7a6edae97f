"""The pair decoder: it reads `index:value` pairs ahead of the line parser, a few hundred at a time.

Each colon in the text is taken for a pair, whatever surrounds it, so no pair waits for the one before. Each step is a
short loop over all the pairs, since a processor overlaps the turns of a loop only if they are short. It reads some
lanes and fills others; a lane is an array with one item for each pair. The line parser takes a run of pairs only if it
starts exactly where the parser stands, and reads anything else itself.

The steps' docstrings follow the pair `17:-12.345e-02`, which starts at position 100 and has a blank after it.
"""

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import (
    ITEMS,
    WINDOW,
    Array,
    Vector,
    at,
    below,
    choose,
    copy_bytes,
    count_ones,
    highest_bit,
    join_digits,
    leading_zeros,
    load_half_word,
    load_ints,
    load_word,
    load_words,
    mask_between,
    mask_of,
    never_inline,
    put,
    put_half_word,
    put_vector,
    put_word,
    shift_down,
    to_double,
    to_int64,
    trailing_zeros,
)
from pipeline.formats.libsvm.kernels.characters import (
    COLON,
    LOWER_CASE,
    MINUS,
    NINE,
    POINT,
    SPACE,
    TAB,
    ZERO,
    E,
    ends_token,
)
from pipeline.formats.libsvm.kernels.digits import (
    DIGIT_MASKS,
    SHORT_DIGITS,
    SHORT_PLACES,
    digits_before,
    nearest_double,
    short_double,
    split_exponent,
    split_number,
)
from pipeline.formats.libsvm.kernels.parse_types import INT32_MAX, INT64_MAX

_BATCH = 192  # pairs to look for; the lanes then fit in the first-level cache
_LANE_ITEMS = _BATCH + 2 * WINDOW + 2 * ITEMS  # since whole windows are scanned, and whole vectors written

# Where each lane starts in the scratch array.
_ITEM_BYTES = (4,) * 11 + (8, 8, 8, WINDOW, 1, 1, 1)
(
    _COLONS,  # the colon's position
    _AFTER,  # the four bytes after it
    _DIGIT_BITS,  # which bytes are digits, of eight before the colon, itself, and 23 after it
    _POINT_BITS,  # and which are points
    _STARTS,  # the position of the index, or _UNUSUAL for a pair that the line parser must read
    _ENDS,  # the position after the value, as far as it has been read
    _MOVED_ENDS,  # where its digits would end without the point
    _FOLLOWING,  # the byte at its end
    _COUNTS,  # how many digits it has
    _PLACES,  # how far the point stands from their end
    _COLUMNS,  # the index less the base
    _WIDE_COLUMNS,  # the same as an int64
    _BEFORE,  # the eight bytes before the colon
    _VALUES,  # a double
    _DIGITS,  # a window that ends in the value's digits, with zeros before them
    _LINKED,  # one bit: a single blank leads to the next pair, and that is usual
    _RISING,  # one bit: the next pair has a larger index
    _STATE,  # no lane, but the three words below
    SCRATCH_BYTES,
) = (_LANE_ITEMS * sum(_ITEM_BYTES[:lane]) for lane in range(len(_ITEM_BYTES) + 1))
_NEXT_PAIR, _PAIR_COUNT, _SCANNED_TO = _STATE, _STATE + 8, _STATE + 16

_UNUSUAL = -1
_DIGIT_MASK = 0x0F0F0F0F0F0F0F0F
_LINKS_AT_ONCE = 56  # bits that a word holds, wherever in a byte they start


@inline
def _get(scratch: Array, lane: int, pair: int) -> int:
    """An item of a lane of int32."""
    return to_int64(load_half_word(scratch, lane + 4 * pair))


@inline
def _set(scratch: Array, lane: int, pair: int, item: int) -> None:
    put_half_word(scratch, lane + 4 * pair, item)


@inline
def _get_many(scratch: Array, lane: int, first: int) -> Vector:
    return load_ints(scratch, lane + 4 * first)


@inline
def _set_many(scratch: Array, lane: int, first: int, items: Vector) -> None:
    put_vector(scratch, lane + 4 * first, items)


@inline
def _require(scratch: Array, first: int, are_usual: Vector) -> None:
    _set_many(scratch, _STARTS, first, _get_many(scratch, _STARTS, first) | choose(are_usual, 0, _UNUSUAL))


@inline
def _eight_digits(scratch: Array, first: int, group: int) -> Vector:
    """The numbers that a group of eight _DIGITS spells. Group 0 is the last."""
    return join_digits(load_words(scratch, _DIGITS + WINDOW * (first + 1) - 8 * (group + 1), WINDOW))


@inline
def _find_colons(text: Array, position: int, stop: int, scratch: Array) -> int:
    """_COLONS gets 102. Returns how many pairs there are."""
    count = 0
    while position < stop and count < _BATCH:
        colons = mask_between(text, position, COLON, COLON)
        colons |= mask_between(text, position + WINDOW, COLON, COLON) << WINDOW
        pair, count = count, count + count_ones(colons)
        while True:  # eight at a time, wanted or not, which beats a loop whose end cannot be predicted
            for step in range(8):
                _set(scratch, _COLONS, pair + step, position + trailing_zeros(colons))
                colons &= colons - 1
            pair += 8
            if pair >= count:
                break
        position += 2 * WINDOW
    put_word(scratch, _SCANNED_TO, position)
    while count and _get(scratch, _COLONS, count - 1) >= stop:
        count -= 1
    return count


@inline
def _look_around(text: Array, count: int, scratch: Array) -> None:
    """_BEFORE gets the eight bytes that end in `17`, _AFTER `-12.`, and the two masks their bits."""
    for pair in range(count):
        colon = _get(scratch, _COLONS, pair)
        digit_bits, point_bits = mask_between(text, colon - 8, ZERO, NINE), mask_between(text, colon - 8, POINT, POINT)
        put_word(scratch, _BEFORE + 8 * pair, load_word(text, colon - 8))
        _set(scratch, _AFTER, pair, load_half_word(text, colon + 1))
        _set(scratch, _DIGIT_BITS, pair, digit_bits)
        _set(scratch, _POINT_BITS, pair, point_bits)


@inline
def _decode_indices(text: Array, count: int, base: int, largest: int, scratch: Array) -> None:
    """_STARTS gets 100, and _COLUMNS 17 less the base."""
    are_long = 0
    for first in range(0, count, ITEMS):
        others = _get_many(scratch, _DIGIT_BITS, first) & 0xFF ^ 0xFF
        skipped = highest_bit(others << 1 | 1)  # of the eight bytes, those before the index: 6
        digits = load_words(scratch, _BEFORE + 8 * first, 8) & _DIGIT_MASK << to_int64(8 * skipped & 63)
        columns = join_digits(digits) - base
        _set_many(scratch, _COLUMNS, first, columns)
        put_vector(scratch, _WIDE_COLUMNS + 8 * first, to_int64(columns))
        starts = _get_many(scratch, _COLONS, first) - 8 + skipped
        _set_many(scratch, _STARTS, first, choose(skipped == 8, _UNUSUAL, starts))
        are_long |= mask_of(skipped == 0)
    for pair in range(count if are_long else 0):  # ids and hashes, of up to 16 digits
        colon = _get(scratch, _COLONS, pair)
        length = leading_zeros(~(mask_between(text, colon - WINDOW, ZERO, NINE) << WINDOW))
        high = join_digits(load_word(text, colon - 16) & load_word(DIGIT_MASKS, WINDOW - 16 + length))
        column = high * 10**8 + _get(scratch, _COLUMNS, pair)
        _set(scratch, _COLUMNS, pair, column)
        put_word(scratch, _WIDE_COLUMNS + 8 * pair, column)
        _set(scratch, _STARTS, pair, choose(below(length - 1, 16) & (column <= largest), colon - length, _UNUSUAL))


@inline
def _decode_single_digits(count: int, scratch: Array) -> bool:
    """One-hot and count data need none of the next three steps. False if the values are not of that kind."""
    longer = 0
    for first in range(0, count, ITEMS):
        after = _get_many(scratch, _AFTER, first)
        digits, following = (after & 0xFF) - ZERO, after >> 8 & 0xFF
        longer += count_ones(mask_of(following > SPACE))
        if longer > _BATCH // 32:  # a few can be left to the line parser
            return False
        put_vector(scratch, _VALUES + 8 * first, to_double(digits))
        _set_many(scratch, _ENDS, first, _get_many(scratch, _COLONS, first) + 2)
        _set_many(scratch, _FOLLOWING, first, following)
        _set_many(scratch, _COUNTS, first, choose(below(digits, 10), 1, 0))
    return True


@inline
def _split_values(text: Array, count: int, convert: bool, scratch: Array) -> None:
    """_ENDS gets 110, _MOVED_ENDS 109, _COUNTS 5, _PLACES 3, _FOLLOWING `e`, and _DIGITS ... 0 1 2 3 4 5."""
    for first in range(0, count, ITEMS):
        digit_bits, point_bits = _get_many(scratch, _DIGIT_BITS, first), _get_many(scratch, _POINT_BITS, first)
        first_bytes = _get_many(scratch, _AFTER, first) & 0xFF
        lengths, counts, places, points = split_number(first_bytes, digit_bits >> 9, point_bits >> 9)
        ends = _get_many(scratch, _COLONS, first) + 1 + lengths
        _set_many(scratch, _ENDS, first, ends)
        _set_many(scratch, _MOVED_ENDS, first, ends - points)
        _set_many(scratch, _COUNTS, first, counts)
        _set_many(scratch, _PLACES, first, places)
    for pair in range(count):
        end, moved_end = _get(scratch, _ENDS, pair), _get(scratch, _MOVED_ENDS, pair)
        _set(scratch, _FOLLOWING, pair, at(text, end))
        if convert:
            digits = digits_before(text, end, _get(scratch, _COUNTS, pair), _get(scratch, _PLACES, pair), moved_end)
            put_vector(scratch, _DIGITS + WINDOW * pair, digits)


@inline
def _add_exponents(text: Array, count: int, scratch: Array) -> bool:
    """_PLACES becomes 5, _ENDS 114, and _FOLLOWING a blank. Returns whether `short_double` suits all the values."""
    are_short = -1
    for first in range(0, count, ITEMS):
        places, letters = _get_many(scratch, _PLACES, first), _get_many(scratch, _FOLLOWING, first)
        if mask_of(letters | LOWER_CASE == E):
            ends = _get_many(scratch, _ENDS, first)
            exponents, lengths, following = split_exponent(letters, load_half_word(text, ends + 1))
            places = places - exponents
            _set_many(scratch, _PLACES, first, places)
            _set_many(scratch, _ENDS, first, ends + lengths)
            _set_many(scratch, _FOLLOWING, first, following)
        are_short &= mask_of((_get_many(scratch, _COUNTS, first) <= SHORT_DIGITS) & below(places, SHORT_PLACES + 1))
    return count_ones(are_short) == ITEMS


@inline
def _convert_values(count: int, are_short: bool, scratch: Array) -> None:
    """_VALUES gets -0.12345."""
    for first in range(0, count, ITEMS):
        middle, low = _eight_digits(scratch, first, 1), _eight_digits(scratch, first, 0)
        places = _get_many(scratch, _PLACES, first)
        if are_short:
            values = short_double(middle, low, places)
        else:
            values, are_exact = nearest_double(_eight_digits(scratch, first, 2), middle, low, 0 - places, 0.0)
            _require(scratch, first, are_exact)
        signs = to_double(choose(_get_many(scratch, _AFTER, first) & 0xFF == MINUS, -1, 1))
        put_vector(scratch, _VALUES + 8 * first, values * signs)


@inline
def _link_pairs(count: int, scratch: Array) -> None:
    """_LINKED gets a 1 if a usual pair starts at 115, and _RISING if the next pair's index is past 17."""
    for first in range(0, count, ITEMS):
        _require(scratch, first, _get_many(scratch, _COUNTS, first) > 0)
    _set(scratch, _STARTS, count, _UNUSUAL)
    for first in range(0, count, ITEMS):
        following, columns = _get_many(scratch, _FOLLOWING, first), _WIDE_COLUMNS + 8 * first
        are_adjacent = _get_many(scratch, _ENDS, first) + 1 == _get_many(scratch, _STARTS, first + 1)
        are_rising = load_words(scratch, columns, 8) < load_words(scratch, columns + 8, 8)
        put(scratch, _LINKED + (first >> 3), mask_of(((following == SPACE) | (following == TAB)) & are_adjacent))
        put(scratch, _RISING + (first >> 3), mask_of(are_rising))
    put(scratch, _RISING + (count >> 3), 0)


@helper
def _decode_batch(text: Array, position: int, stop: int, base: int, largest: int, convert: bool, scratch: Array) -> int:
    never_inline()
    count = _find_colons(text, max(position, load_word(scratch, _SCANNED_TO), WINDOW), stop, scratch)
    put_word(scratch, _PAIR_COUNT, count)
    if count > 0:
        for pair in range(count, count + ITEMS):  # copies of the last pair fill its vector
            _set(scratch, _COLONS, pair, _get(scratch, _COLONS, count - 1))
        padded = (count + ITEMS - 1) & -ITEMS
        _look_around(text, padded, scratch)
        _decode_indices(text, padded, base, largest, scratch)
        if not _decode_single_digits(padded, scratch):
            _split_values(text, padded, convert, scratch)
            are_short = _add_exponents(text, padded, scratch)
            if convert:
                _convert_values(padded, are_short, scratch)
        _link_pairs(padded, scratch)
    return count


@inline
def _ones_from(scratch: Array, lane: int, pair: int) -> int:
    """How many pairs in a row have their bit set."""
    count = 0
    while True:
        bits = shift_down(load_word(scratch, lane + ((pair + count) >> 3)), pair & 7)
        if trailing_zeros(~bits) < _LINKS_AT_ONCE:
            return count + trailing_zeros(~bits)
        count += _LINKS_AT_ONCE


@inline
def reset_decoder(scratch: Array) -> None:
    for number in (_NEXT_PAIR, _PAIR_COUNT, _SCANNED_TO):
        put_word(scratch, number, 0)


@inline
def take_run(
    text: Array,
    position: int,
    stop: int,
    base: int,
    convert: bool,
    scratch: Array,
    indices: Array,
    values: Array,
    filled: int,
) -> tuple[int, int, bool]:
    """Append the run of usual pairs at `position`, if there is one: its length, its end, and whether it is sorted."""
    first, count, size = load_word(scratch, _NEXT_PAIR), load_word(scratch, _PAIR_COUNT), indices.itemsize
    while first < count and _get(scratch, _COLONS, first) < position:
        first += 1
    if first == count:
        largest = INT32_MAX if size == 4 else INT64_MAX
        first, count = 0, _decode_batch(text, position, stop, base, largest, convert, scratch)
    run, ascending = 0, True
    if count and _get(scratch, _STARTS, first) == position:
        run = _ones_from(scratch, _LINKED, first)
        ascending = _ones_from(scratch, _RISING, first) >= run
        run += ends_token(_get(scratch, _FOLLOWING, first + run))  # the last pair, unless it runs on
    if run:
        position = _get(scratch, _ENDS, first + run - 1)
        columns = (_COLUMNS if size == 4 else _WIDE_COLUMNS) + size * first
        if run <= ITEMS and filled + ITEMS <= len(values):  # a copy of fixed length needs no call
            copy_bytes(indices, size * filled, scratch, columns, size * ITEMS)
            copy_bytes(values, 8 * filled, scratch, _VALUES + 8 * first, 8 * ITEMS)
        else:
            copy_bytes(indices, size * filled, scratch, columns, size * run)
            copy_bytes(values, 8 * filled, scratch, _VALUES + 8 * first, 8 * run * convert)
    put_word(scratch, _NEXT_PAIR, first + run)
    return run, position, ascending
