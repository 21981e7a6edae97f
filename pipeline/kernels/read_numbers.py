"""Text to numbers, bit for bit as Python's `float()` gives them.

Each reader returns the value and the position after it, or NO_NUMBER for the position.
"""

from math import inf, nan

from pipeline.kernels.characters import LOWER_CASE, MINUS, NINE, PLUS, POINT, SPACE, ZERO, is_digit, skip_blanks
from pipeline.kernels.jit import helper, inline
from pipeline.kernels.powers import EXACT_TENS, LARGEST_POWER, SMALLEST_POWER, TENS, significands
from pipeline.kernels.primitives import (
    Array,
    at,
    below,
    bits_of,
    double_from_bits,
    leading_zeros,
    load_word,
    mask_between,
    multiply_high,
    shift_down,
    stack_buffer,
    strtod,
    trailing_zeros,
    wrapping_add,
)

NO_NUMBER = -1
INT64_MAX = 2**63 - 1

_UNDECIDED = -1
_E = ord("e")
_SIGNIFICANDS = significands(lambda power: -27 <= power < 0)
_DIGITS_THAT_MATTER = 800  # a tie between two doubles has at most 768
_LOWER_WORD = int.from_bytes(bytes([LOWER_CASE] * 8), "little")
_NAN, _INF, _INFINITY = (int.from_bytes(word, "little") for word in (b"nan", b"inf", b"infinity"))


@inline
def digits_value(word: int, count: int) -> int:
    """The number written in the first `count` (0 to 8) bytes of a word, joining neighbours in three steps."""
    word = (word & 0x0F0F0F0F0F0F0F0F) << (32 - 4 * count) << (32 - 4 * count)
    word = shift_down(word * (10 << 8 | 1), 8) & 0x00FF00FF00FF00FF
    word = shift_down(word * (100 << 16 | 1), 16) & 0x0000FFFF0000FFFF
    return shift_down(word * (10000 << 32 | 1), 32)


@helper
def read_integer(text: Array, position: int) -> tuple[int, int]:
    """A signed int64."""
    negative = at(text, position) == MINUS
    position += negative | (at(text, position) == PLUS)
    start = position
    value = 0
    while is_digit(at(text, position)):
        if below(INT64_MAX // 10, value):
            return 0, NO_NUMBER
        value = wrapping_add(value * 10, at(text, position) - ZERO)
        position += 1
    if position == start or below(wrapping_add(INT64_MAX, int(negative)), value):
        return 0, NO_NUMBER
    return value * (-1 if negative else 1), position


@inline
def _read_exponent(text: Array, position: int) -> tuple[int, int]:
    """An optional `e-05`."""
    if at(text, position) | LOWER_CASE != _E:
        return 0, position
    sign = at(text, position + 1)
    position += 1 + ((sign == MINUS) | (sign == PLUS))
    if not is_digit(at(text, position)):
        return 0, NO_NUMBER
    value = 0
    while is_digit(at(text, position)):
        value = min(value * 10 + at(text, position) - ZERO, 1 << 40)
        position += 1
    return -value if sign == MINUS else value, position


@inline
def _nearest_double(digits: int, power: int) -> int:
    """The bits of unsigned `digits` times ten to `power`, by the Eisel-Lemire method; undecided if not normal."""
    if digits == 0:
        return 0
    if power < SMALLEST_POWER or power > LARGEST_POWER:
        return _UNDECIDED
    zeros = leading_zeros(digits)
    digits <<= zeros
    entry = 16 * (power - SMALLEST_POWER)
    high, low = multiply_high(digits, load_word(_SIGNIFICANDS, entry)), digits * load_word(_SIGNIFICANDS, entry)
    if high & 0x1FF == 0x1FF:
        refinement = multiply_high(digits, load_word(_SIGNIFICANDS, entry + 8))
        low = wrapping_add(low, refinement)
        high = wrapping_add(high, int(below(low, refinement)))
    top = shift_down(high, 63)
    mantissa = shift_down(high, top + 9)
    exponent = (217706 * power >> 16) + 1086 + top - zeros  # 217706 / 2**16 is log2(10)
    if exponent < 1 or exponent > 2046:
        return _UNDECIDED
    if below(low, 2) and -4 <= power <= 23 and mantissa & 3 == 1 and mantissa << (top + 9) == high:
        mantissa -= 1  # an exact tie rounds to even
    return ((exponent - 1) << 52) + ((mantissa + 1) >> 1)


@inline
def _read_word(text: Array, position: int) -> tuple[float, int]:
    word = load_word(text, position) | _LOWER_WORD
    if word == _INFINITY:
        return inf, position + 8
    if word & 0xFFFFFF == _INF:
        return inf, position + 3
    return nan, position + 3 if word & 0xFFFFFF == _NAN else NO_NUMBER


@helper
def read_any_number(text: Array, position: int) -> tuple[float, int]:
    """Every form of number, a byte at a time, after any blanks."""
    position = skip_blanks(text, position)
    sign = int(at(text, position) == MINUS) << 63
    position += (sign != 0) | (at(text, position) == PLUS)
    start = position
    written = stack_buffer()
    count = leading = power = points = 0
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
                if count <= 19:
                    leading = wrapping_add(leading * 10, byte - ZERO)
    if position - start == points:
        value, position = _read_word(text, start)
        return double_from_bits(bits_of(value) | sign), position
    exponent, position = _read_exponent(text, position)
    power += exponent
    cut = max(count - 19, 0)
    bits = _nearest_double(leading, power + cut)
    if bits == _UNDECIDED or (cut > 0 and bits != _nearest_double(wrapping_add(leading, 1), power + cut)):
        # Spelled with no decimal point, so the C library's locale does not matter.
        written[count], written[count + 1], written[count + 6] = _E, MINUS if power < 0 else PLUS, 0
        power = min(abs(power), 9999)
        for place in range(4):
            written[count + 5 - place] = ZERO + power // TENS[place] % 10
        bits = bits_of(strtod(written))
    return double_from_bits(bits | sign), position


@inline
def read_number(text: Array, start: int) -> tuple[float, int]:
    """The usual forms, eight digits at a time; the rest go to `read_any_number`."""
    first = at(text, start)
    if is_digit(first) & (at(text, start + 1) <= SPACE):
        return float(first - ZERO), start + 1
    position = start + ((first == MINUS) | (first == PLUS))
    others = ~mask_between(text, position, ZERO, NINE)
    whole = trailing_zeros(others)
    point = int(at(text, position + whole) == POINT)
    count = trailing_zeros(others ^ (point << whole)) - point
    if whole < 8 and 0 < count <= 24:
        exponent, end = _read_exponent(text, position + count + point)
        power = exponent + whole - count
        before_point = (1 << 8 * whole) - 1
        word = load_word(text, position) & before_point | load_word(text, position + 1) & ~before_point
        digits = digits_value(word, min(count, 8))
        fits = True
        if count > 8:
            fits = (count <= 19) | (digits < TENS[min(27 - count, 18)])
            more = min(count - 8, 8)
            digits = digits * load_word(TENS, 8 * more) + digits_value(load_word(text, position + 9), more)
            if count > 15:
                more = count - 8 - more
                last = digits_value(load_word(text, position + 17), more)
                digits = wrapping_add(digits * load_word(TENS, 8 * more), last)
        if count <= 15 and -22 <= power <= 0:  # both operands are exact, so one division rounds correctly
            bits = bits_of(digits / double_from_bits(load_word(EXACT_TENS, -8 * power)))
        else:
            bits = _nearest_double(digits, power)
        if fits and bits != _UNDECIDED:
            return double_from_bits(bits | int(first == MINUS) << 63), end
    return read_any_number(text, start)
