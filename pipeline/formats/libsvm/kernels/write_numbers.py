"""Numbers to text: what `repr` gives, less a trailing `.0`, and `NaN` and `Infinity` as Java spells them.

Each writer returns the position after its text, and may scribble on up to SLACK bytes past that.
"""

import numpy as np

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import (
    Array,
    at,
    below,
    bits_of,
    copy_bytes,
    leading_zeros,
    load_word,
    multiply_high,
    put,
    put_word,
    shift_down,
    wrapping_add,
)
from pipeline.formats.libsvm.kernels.characters import MINUS, PLUS, POINT, ZERO, E

LONGEST_NUMBER = 24  # -1.2345678901234567e-308
SLACK = 32

_SMALLEST_POWER, _LARGEST_POWER = -292, 324
_ZEROS, _SMALL, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"00000000", b"0.000000", b"NaN", b"Infinity")
)


def _significands() -> Array:
    """The leading 128 bits of each power of ten, rounded up, as a high and a low word."""
    words: list[int] = []
    for power in range(_SMALLEST_POWER, _LARGEST_POWER + 1):
        wide = 5**power << 128 if power >= 0 else (1 << 1024) // 5**-power
        is_exact = 0 <= power <= 55
        words += divmod((wide >> (wide.bit_length() - 128)) + (not is_exact), 1 << 64)
    return np.array(words, np.uint64).view(np.int64)


_TENS = 10 ** np.arange(19, dtype=np.int64)
_SIGNIFICANDS = _significands()


@inline
def _eight_digits(value: int) -> int:
    """A value below 10**8 as text in a word, halving the digits in three steps."""
    high = value * 109951163 >> 40
    fours = high | (value - high * 10000) << 32
    high = fours * 10486 >> 20 & 0x0000007F0000007F
    twos = high | (fours - high * 100) << 16
    high = twos * 103 >> 10 & 0x000F000F000F000F
    return high | (twos - high * 10) << 8 | _ZEROS


@inline
def _count_digits(value: int) -> int:
    estimate = (64 - leading_zeros(value | 1)) * 1233 >> 12  # 1233 / 2**12 is log10(2)
    return estimate + (value | 1 >= load_word(_TENS, 8 * estimate))


@inline
def _write_digits(text: Array, position: int, value: int, count: int) -> int:
    """A value that is not negative, in `count` digits."""
    end = position + count
    while count > 8:
        rest = 16 if count > 16 else 8
        high = value // 10**16 if count > 16 else value // 10**8
        put_word(text, end - count, shift_down(_eight_digits(high), 8 * (8 - count + rest)))
        value -= high * load_word(_TENS, 8 * rest)
        count = rest
    put_word(text, end - count, shift_down(_eight_digits(value), 8 * (8 - count)))
    return end


@helper
def write_integer(text: Array, position: int, value: int) -> int:
    if value >= 0:
        return _write_digits(text, position, value, _count_digits(value))
    put(text, position, MINUS)
    tens, last = divmod(~value, 10)  # the most negative value has no positive twin
    tens, last = (tens + 1, 0) if last == 9 else (tens, last + 1)
    position = _write_digits(text, position + 1, tens, _count_digits(tens)) if tens else position + 1
    put(text, position, ZERO + last)
    return position + 1


@inline
def _scale(entry: int, value: int) -> int:
    """The top word of a 128-bit power of ten times `value`, made odd if anything was cut off."""
    carried = multiply_high(load_word(_SIGNIFICANDS, entry + 8), value)
    middle = wrapping_add(load_word(_SIGNIFICANDS, entry) * value, carried)
    return multiply_high(load_word(_SIGNIFICANDS, entry), value) + below(middle, carried) | below(1, middle)


@inline
def _shortest(fraction: int, exponent: int) -> tuple[int, int]:
    """The fewest digits, and their power of ten, that read back as this double: Giulietti's Schubfach method."""
    mantissa = fraction | 1 << 52 if exponent else fraction
    power_of_two = max(exponent, 1) - 1075
    narrow = (fraction == 0) & (exponent > 1)  # the double below is half as far away as the one above
    power = (power_of_two * 1262611 - narrow * 524031) >> 22  # log10(2) and log10(4/3), times 2**22
    shift = power_of_two + (-power * 1741647 >> 19) + 1
    entry = 16 * (-power - _SMALLEST_POWER)
    # In quarters of a last digit: the value, and the ends of the interval that reads back as it.
    low = _scale(entry, (4 * mantissa - 2 + narrow) << shift) + (mantissa & 1)
    value = _scale(entry, 4 * mantissa << shift)
    high = _scale(entry, (4 * mantissa + 2) << shift) - (mantissa & 1)
    digits = value >> 2
    tens = digits // 10
    down, up = low <= 40 * tens, 40 * tens + 40 <= high
    if digits >= 10 and down != up:
        return tens + up, power + 1
    down, up = low <= 4 * digits, 4 * digits + 4 <= high
    nearer_up = (value & 3) + (digits & 1) > 2
    return digits + (up if down != up else nearer_up), power


@inline
def _strip_zeros(digits: int, power: int, count: int, ten_to_count: int) -> tuple[int, int]:
    shorter = digits // ten_to_count
    return (shorter, power + count) if shorter * ten_to_count == digits else (digits, power)


@helper
def write_number(text: Array, position: int, value: float) -> int:
    bits = bits_of(value)
    fraction, exponent = bits & (1 << 52) - 1, bits >> 52 & 0x7FF
    put(text, position, MINUS)
    position += (bits < 0) & (value == value)
    if exponent == 0x7FF:
        put_word(text, position, _NAN if fraction else _INFINITY)
        return position + (3 if fraction else 8)
    value = abs(value)
    if value < 1e15 and value == int(value):
        return write_integer(text, position, int(value))
    digits, power = _shortest(fraction, exponent)
    if digits % 10 == 0:
        digits, power = _strip_zeros(digits // 10, power + 1, 8, 10**8)
        digits, power = _strip_zeros(digits, power, 4, 10**4)
        digits, power = _strip_zeros(digits, power, 2, 10**2)
        digits, power = _strip_zeros(digits, power, 1, 10)
    count = _count_digits(digits)
    whole = count + power
    if -4 < whole <= 0:
        put_word(text, position, _SMALL)
        return _write_digits(text, position + 2 - whole, digits, count)
    if whole <= 16 and power >= 0:
        return write_integer(text, position, digits * _TENS[power])
    end = _write_digits(text, position + 1, digits, count)
    if 1 < whole <= 16:
        copy_bytes(text, position, text, position + 1, whole)
        put(text, position + whole, POINT)
        return end
    put(text, position, at(text, position + 1))
    put(text, position + 1, POINT)
    if whole == 1:
        return end
    end -= count == 1
    put(text, end, E)
    put(text, end + 1, PLUS if whole > 0 else MINUS)
    return _write_digits(text, end + 2, abs(whole - 1), 2 + (abs(whole - 1) > 99))
