"""Turning digits into numbers, with no branch. All but `digits_before` take plain numbers or vectors of them."""

from fractions import Fraction

import numpy as np

from pipeline.compiled.jit import inline
from pipeline.compiled.primitives import (
    WINDOW,
    Array,
    Vector,
    below,
    choose,
    highest_bit,
    load_double,
    load_window,
    multiply_add,
    to_double,
)
from pipeline.formats.libsvm.kernels.characters import LOWER_CASE, MINUS, PLUS, ZERO, E

MOST_DIGITS = 24
DIGIT_MASKS = np.repeat(np.array([0, 0x0F], np.uint8), [WINDOW, 2 * WINDOW])  # 0x0F makes the byte "7" the number 7

SHORT_DIGITS, SHORT_PLACES = 15, 22  # within these, the digits and the power of ten are both exact as doubles

_LONGEST = 23
_POWER_LIMIT = 250  # within this, no step of `nearest_double` can overflow or go subnormal
_ERROR_BOUND = 2.0**-96


def _tens() -> Array:
    """Each power of ten as the sum of two doubles."""
    powers = [Fraction(10) ** power for power in range(-_POWER_LIMIT, _POWER_LIMIT + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in powers])


_TENS = _tens()


@inline
def split_number(first_byte: int, digit_bits: int, point_bits: int) -> tuple[int, int, int, int]:
    """A number's length before any exponent, its count of digits, how many follow the point, and 1 if it has a point.

    The masks have a bit for each byte from the number's start. A number is cut off after _LONGEST bytes, and the byte
    that follows it then shows that it has not ended. With the lowest bit on the left:

        text         - 1 2 . 3 4 5 e - 0 2
        digit_bits   0 1 1 0 1 1 1 0 0 1 1
        others       0 0 0 1 0 0 0 1 1 0 0   neither a digit nor the sign
        first_other  0 0 0 1 0 0 0 0 0 0 0   which is a point, and so is passed over
        rest         0 0 0 0 0 0 0 1 1 0 0   whose first bit gives the length, 7; so 5 digits, and 3 places
    """
    signs = choose((first_byte == MINUS) | (first_byte == PLUS), 1, 0)
    others = (digit_bits | signs) & (1 << _LONGEST) - 1 ^ -1
    first_other = others & (0 - others)
    points = choose(first_other & point_bits == 0, 0, 1)
    rest = others & (others - points)
    length = highest_bit(rest & (0 - rest))
    return length, length - signs - points, length - highest_bit(first_other) - points, points


@inline
def digits_before(text: Array, end: int, count: int, places: int, moved_end: int) -> Vector:
    """A window that ends in a number's digits. `moved_end`, at least WINDOW, is `end` less one if there is a point.

    in_place   : - 1 2 . 3 4 5
    moved_up   7 : - 1 2 . 3 4   from a byte earlier, so that the `2` lies where the point was
    joined     7 : - 1 2 3 4 5   the last 3 places from `in_place`, and the rest from `moved_up`
    result     0 0 0 1 2 3 4 5   the last 5
    """
    in_place, moved_up = load_window(text, end - WINDOW), load_window(text, moved_end - WINDOW)
    joined = moved_up ^ (moved_up ^ in_place) & load_window(DIGIT_MASKS, places)
    return joined & load_window(DIGIT_MASKS, count)


@inline
def split_exponent(letter: int, after: int) -> tuple[int, int, int]:
    """An optional exponent of one or two digits: its value, its length, and the byte that follows it.

    `letter` is the byte after a number's digits, and `after` holds the next four: `e` and `-02 ` give -2, 4 and a
    blank. After an exponent of any other form, the byte that follows is a digit or the letter itself.
    """
    sign = after & 0xFF
    is_signed = (sign == MINUS) | (sign == PLUS)
    digits = choose(is_signed, after >> 8, after)
    first, second = (digits & 0xFF) - ZERO, (digits >> 8 & 0xFF) - ZERO
    is_present, has_two = (letter | LOWER_CASE == E) & below(first, 10), below(second, 10)
    size = choose(has_two, first * 10 + second, first)
    return (
        choose(is_present, choose(sign == MINUS, 0 - size, size), 0),
        choose(is_present, choose(is_signed, 3, 2) + choose(has_two, 1, 0), 0),
        choose(is_present, choose(has_two, digits >> 16, digits >> 8) & 0xFF, letter),
    )


@inline
def short_double(middle: int, low: int, places: int) -> float:
    """At most SHORT_DIGITS digits with 0 to SHORT_PLACES places, in one correctly rounded division."""
    return (to_double(middle) * 1e8 + to_double(low)) / load_double(_TENS, 16 * (_POWER_LIMIT + places))


@inline
def nearest_double(high: int, middle: int, low: int, power: int, slack: float) -> tuple[float, bool]:
    """Three groups of eight digits times ten to `power`, and whether that is certainly the correctly rounded value.

    The digits are exact as a sum of two doubles, and their product with the power is good to about 100 bits.
    If both ends of its error, widened by the relative `slack`, round to the same double, so does the true value.
    """
    top, centre = to_double(high), to_double(middle) * 1e8
    big = top * 1e16
    rough = big + centre
    rest = (big - rough) + centre + multiply_add(top, 1e16, -1.0 * big) + to_double(low)
    digits = rough + rest
    rest = (rough - digits) + rest
    in_range = below(power + _POWER_LIMIT, 2 * _POWER_LIMIT + 1)
    entry = 16 * choose(in_range, power + _POWER_LIMIT, 0)
    ten, ten_rest = load_double(_TENS, entry), load_double(_TENS, entry + 8)
    product = digits * ten
    correction = multiply_add(rest, ten, multiply_add(digits, ten_rest, multiply_add(digits, ten, -1.0 * product)))
    error = product * (_ERROR_BOUND + slack)
    value = product + (correction - error)
    return value, in_range & (value == product + (correction + error))
