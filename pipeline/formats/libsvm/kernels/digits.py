"""Turning words of digits into numbers, with no branch, so that a loop over these compiles to vector instructions."""

from fractions import Fraction

import numpy as np

from pipeline.compiled.jit import inline
from pipeline.compiled.primitives import (
    Array,
    below,
    choose,
    count_ones,
    double_from_bits,
    leading_zeros,
    load_word,
    multiply_add,
    shift_down,
)
from pipeline.formats.libsvm.kernels.characters import LOWER_CASE, MINUS, PLUS, POINT, ZERO

MOST_DIGITS = 24
TENS = 10 ** np.arange(19, dtype=np.int64)
E = ord("e")

_EACH_BYTE = 0x0101010101010101
_POWER_LIMIT = 250  # within this, no step of `nearest_double` can overflow or go subnormal
_ERROR_BOUND = 2.0**-96


def _tens() -> Array:
    """Each power of ten as the sum of two doubles."""
    powers = [Fraction(10) ** power for power in range(-_POWER_LIMIT, _POWER_LIMIT + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in powers])


_TENS = _tens()


@inline
def _others(word: int) -> int:
    """The lowest bit of each byte that is not a digit."""
    offsets = word ^ ZERO * _EACH_BYTE
    return shift_down((offsets & 0x7F * _EACH_BYTE) + 0x76 * _EACH_BYTE | offsets, 7) & _EACH_BYTE


@inline
def _before_first(flags: int) -> int:
    """All bits below the lowest that is set."""
    return (flags - 1) & ~flags


@inline
def eight_digits(word: int) -> int:
    """The number that a word of digits spells, joining neighbours in three steps. A cleared byte counts as 0."""
    word &= 0x0F * _EACH_BYTE
    word = (word * 10 + shift_down(word, 8)) & 0x00FF00FF00FF00FF
    word = word * 100 + shift_down(word, 16)
    return (word & 0xFFFF) * 10000 + (shift_down(word, 32) & 0xFFFF)


@inline
def last_digits(word: int) -> tuple[int, int]:
    """The number that ends a word, and how many digits it has."""
    count = leading_zeros(_others(word)) >> 3
    return eight_digits(word & ~shift_down(shift_down(-1, 4 * count), 4 * count)), count


@inline
def nearest_double(high: int, middle: int, low: int, power: int, slack: float) -> tuple[float, bool]:
    """Three groups of eight digits times ten to `power`, and whether that is certainly the correctly rounded value.

    The digits are exact as a sum of two doubles, and their product with the power is good to about 100 bits.
    If both ends of its error, widened by the relative `slack`, round to the same double, so does the true value.
    """
    top, centre = float(np.int32(high)), float(np.int32(middle)) * 1e8
    big = top * 1e16
    rough = big + centre
    rest = (big - rough) + centre + multiply_add(top, 1e16, -big) + float(np.int32(low))
    digits = rough + rest
    rest = (rough - digits) + rest
    in_range = below(power + _POWER_LIMIT, 2 * _POWER_LIMIT + 1)
    entry = 16 * choose(in_range, power + _POWER_LIMIT, 0)
    ten, ten_rest = double_from_bits(load_word(_TENS, entry)), double_from_bits(load_word(_TENS, entry + 8))
    product = digits * ten
    correction = multiply_add(rest, ten, multiply_add(digits, ten_rest, multiply_add(digits, ten, -product)))
    error = product * (_ERROR_BOUND + slack)
    value = product + (correction - error)
    return value, in_range & (value == product + (correction + error))


@inline
def split_number(first: int, second: int, third: int, fourth: int) -> tuple[int, int, int, int, int, int]:
    """Of a number after its sign: three words with only its digits left, the word that follows them, their length in
    bytes, and how many of them come before the point. The length is 0 unless the number is of a usual form.

    For `12.345e-02`, `whole` covers `12` and `in_first` covers `12.345`; `joined` starts with a zero byte and `12345`,
    and `tail` is `e-02`. The length is 6, and 3 digits (the zero among them) come before the point.
    """
    others = _others(first)
    whole = _before_first(others)
    has_point = shift_down(first, count_ones(whole) & 63) & 0xFF == POINT
    in_first = choose(has_point, _before_first(others & ~(whole << 1 | 1)), whole)
    in_second = choose(in_first == -1, _before_first(_others(second)), 0)
    in_third = choose(in_second == -1, _before_first(_others(third)), 0)
    bits = count_ones(in_first) + count_ones(in_second) + count_ones(in_third)
    ending = choose(in_second == -1, third, choose(in_first == -1, second, first))
    next_word = choose(in_second == -1, fourth, choose(in_first == -1, third, second))
    tail = shift_down(ending, bits & 63) | next_word << 1 << (63 - (bits & 63))
    # The whole part moves up over the point, and leaves a leading zero.
    joined = choose(has_point, (first & whole) << 8 | first & ~(whole << 8 | 0xFF), first)
    is_usual = (bits > choose(has_point, 8, 0)) & (in_third != -1)
    places = choose(has_point, count_ones(whole) + 8, bits) >> 3
    return joined & in_first, second & in_second, third & in_third, tail, choose(is_usual, bits >> 3, 0), places


@inline
def split_exponent(tail: int) -> tuple[int, int, int]:
    """An optional exponent of one or two digits: its value, its length, and the byte after it.

    That byte is a digit or a letter if the exponent is of any other form.
    """
    sign = tail >> 8 & 0xFF
    start = choose((sign == MINUS) | (sign == PLUS), 16, 8)
    tens, ones = (shift_down(tail, start) & 0xFF) - ZERO, (shift_down(tail, start + 8) & 0xFF) - ZERO
    is_present = (tail & 0xFF | LOWER_CASE == E) & below(tens, 10)
    size = choose(below(ones, 10), tens * 10 + ones, tens)
    bits = choose(is_present, start + choose(below(ones, 10), 16, 8), 0)
    return choose(is_present, choose(sign == MINUS, -size, size), 0), bits >> 3, shift_down(tail, bits) & 0xFF
