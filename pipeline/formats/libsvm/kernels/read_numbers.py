"""Reading one number, bit for bit as Python's `float()` or `int()` gives it.

Each reader returns the value and the position after it, or NO_NUMBER for the position.
"""

from math import inf, nan

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import (
    WINDOW,
    Array,
    at,
    below,
    choose,
    join_digits,
    load_word,
    mask_between,
    never_inline,
    stack_buffer,
    strtod,
    to_int64,
    word_of,
    wrapping_add,
)
from pipeline.formats.libsvm.kernels.characters import (
    LOWER_CASE,
    MINUS,
    NINE,
    PLUS,
    POINT,
    ZERO,
    E,
    after_sign,
    ends_token,
    is_digit,
    skip_blanks,
)
from pipeline.formats.libsvm.kernels.digits import (
    MOST_DIGITS,
    digits_before,
    nearest_double,
    split_exponent,
    split_number,
)
from pipeline.formats.libsvm.kernels.parse_types import INT64_MAX

NO_NUMBER = -1

_DIGITS_THAT_MATTER = 800  # a tie between two doubles has at most 768
_LOWER_WORD = int.from_bytes(bytes([LOWER_CASE] * 8), "little")
_NA, _NAN, _INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"NA", b"nan", b"inf", b"infinity"))


@inline
def ends_well(text: Array, end: int) -> bool:
    return end != NO_NUMBER and ends_token(at(text, end))


@helper
def read_integer(text: Array, start: int) -> tuple[int, int]:
    """A signed int64."""
    never_inline()
    negative = at(text, start) == MINUS
    first = position = after_sign(text, start)
    value = 0
    while is_digit(at(text, position)):
        if below(INT64_MAX // 10, value):
            return 0, NO_NUMBER
        value = wrapping_add(value * 10, at(text, position) - ZERO)
        position += 1
    if position == first or below(wrapping_add(INT64_MAX, int(negative)), value):
        return 0, NO_NUMBER
    return value * (-1 if negative else 1), position


@inline
def _read_exponent(text: Array, start: int) -> tuple[int, int]:
    """An optional `e-05`, held to a size that is past any line's count of digits."""
    if at(text, start) | LOWER_CASE != E:
        return 0, start
    first = position = after_sign(text, start + 1)
    value = 0
    while is_digit(at(text, position)):
        value = min(value * 10 + at(text, position) - ZERO, 1 << 40)
        position += 1
    return -value if at(text, start + 1) == MINUS else value, position if position > first else NO_NUMBER


@inline
def _read_word(text: Array, position: int) -> tuple[float, int]:
    word = load_word(text, position) | _LOWER_WORD
    if word == _INFINITY:
        return inf, position + 8
    if word & 0xFFFFFF == _INF:
        return inf, position + 3
    return nan, position + 3 if word & 0xFFFFFF == _NAN else NO_NUMBER


@inline
def _nearest_to_leading_digits(digits: Array, count: int, power: int) -> tuple[float, bool]:
    high = middle = low = 0
    for place in range(8):
        high = high * 10 + choose(place < count, digits[place] - ZERO, 0)
        middle = middle * 10 + choose(place + 8 < count, digits[place + 8] - ZERO, 0)
        low = low * 10 + choose(place + 16 < count, digits[place + 16] - ZERO, 0)
    return nearest_double(high, middle, low, power + count - MOST_DIGITS, 2e-23)  # slack for the digits cut off


@inline
def _read_any_magnitude(text: Array, start: int) -> tuple[float, int]:
    """Every form of number after its sign, a byte at a time."""
    written, position = stack_buffer(), start
    count = power = points = 0
    while is_digit(at(text, position)) or (at(text, position) == POINT and points == 0):
        byte = at(text, position)
        position += 1
        if byte == POINT:
            points = 1
        elif count == _DIGITS_THAT_MATTER:
            power += 1 - points
            if byte != ZERO:
                written[count - 1] = NINE  # all that matters is that the rest is not zero
        else:
            power -= points
            if count > 0 or byte != ZERO:
                written[count] = byte
                count += 1
    if position - start == points:
        return _read_word(text, start)
    exponent, position = _read_exponent(text, position)
    power += exponent
    value, is_exact = _nearest_to_leading_digits(written, count, power)
    if is_exact or count == 0:
        return value, position
    # Spelled with no decimal point, so the C library's locale does not matter.
    written[count], written[count + 1], written[count + 6] = E, MINUS if power < 0 else PLUS, 0
    power = min(abs(power), 9999)
    for place in range(4):
        written[count + 5 - place] = ZERO + power % 10
        power //= 10
    return strtod(written), position


@helper
def read_number(text: Array, position: int, allow_na: bool) -> tuple[float, int]:
    """Any number, after any blanks. `NA` is R's missing value."""
    never_inline()
    position = skip_blanks(text, position)
    start = after_sign(text, position)
    value, end = 0.0, NO_NUMBER
    if start >= WINDOW:
        digit_bits, point_bits = mask_between(text, position, ZERO, NINE), mask_between(text, position, POINT, POINT)
        length, count, places, points = split_number(at(text, position), digit_bits, point_bits)
        stop = position + length
        digits = digits_before(text, stop, count, places, stop - points)
        exponent, length, following = split_exponent(at(text, stop), load_word(text, stop + 1))
        high, middle = to_int64(join_digits(word_of(digits, 1))), to_int64(join_digits(word_of(digits, 2)))
        value, is_exact = nearest_double(
            high, middle, to_int64(join_digits(word_of(digits, 3))), exponent - places, 0.0
        )
        if count and is_exact and ends_token(following):
            end = stop + length
    if end == NO_NUMBER:
        value, end = _read_any_magnitude(text, start)
        if end == NO_NUMBER and allow_na and load_word(text, position) & 0xFFFF == _NA:
            return nan, position + 2
    return -value if at(text, position) == MINUS else value, end


@inline
def read_small_number(text: Array, start: int, allow_na: bool) -> tuple[float, int]:
    """As `read_number`, but quickest on the short whole numbers that most labels and counts are."""
    first = position = after_sign(text, start)
    value = 0
    while is_digit(at(text, position)) and position - first < 4:
        value = value * 10 + at(text, position) - ZERO
        position += 1
    following = at(text, position)
    if position == first or is_digit(following) or following == POINT or following | LOWER_CASE == E:
        return read_number(text, start, allow_na)
    return choose(at(text, start) == MINUS, -float(value), float(value)), position
