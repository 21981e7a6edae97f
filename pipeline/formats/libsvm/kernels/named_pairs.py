"""Reading `name:value`, whose column is a hash of the name, as scikit-learn's FeatureHasher computes it."""

from pipeline.compiled.jit import inline
from pipeline.compiled.primitives import WINDOW, Array, at, leading_zeros, load_word, mask_between, trailing_zeros
from pipeline.formats.libsvm.kernels.characters import COLON, SPACE, is_utf8
from pipeline.formats.libsvm.kernels.read_numbers import NO_NUMBER, ends_well, read_small_number

_LOW_32 = 0xFFFFFFFF


@inline
def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _LOW_32


@inline
def _scramble(word: int) -> int:
    return _rotate(word * 0xCC9E2D51 & _LOW_32, 15) * 0x1B873593 & _LOW_32


@inline
def _hash(text: Array, start: int, stop: int) -> int:
    """The magnitude of the signed 32-bit MurmurHash3, with seed 0."""
    state, position = 0, start
    while position + 4 <= stop:
        state = _rotate(state ^ _scramble(load_word(text, position) & _LOW_32), 13) * 5 + 0xE6546B64 & _LOW_32
        position += 4
    state ^= _scramble(load_word(text, position) & (1 << 8 * (stop - position)) - 1) ^ (stop - start)
    state = (state ^ state >> 16) * 0x85EBCA6B & _LOW_32
    state = (state ^ state >> 13) * 0xC2B2AE35 & _LOW_32
    state ^= state >> 16
    return min(state, (1 << 32) - state)


@inline
def end_of_name(text: Array, position: int) -> tuple[int, bool]:
    """The token's last colon, or its end if it has none, and whether the token is all ASCII."""
    last_colon, high_bytes = -1, 0
    while True:
        blanks = mask_between(text, position, 0, SPACE)
        in_token = (blanks - 1) & ~blanks
        colons = mask_between(text, position, COLON, COLON) & in_token
        high_bytes |= mask_between(text, position, 0x80, 0xFF) & in_token
        if colons:
            last_colon = position + 63 - leading_zeros(colons)
        if blanks:
            return last_colon if last_colon >= 0 else position + trailing_zeros(blanks), high_bytes == 0
        position += WINDOW


@inline
def read_named_pair(text: Array, start: int, width: int, bare_indices: bool) -> tuple[int, float, int]:
    """The column, the value, and the position after them or NO_NUMBER."""
    stop, is_ascii = end_of_name(text, start)
    value, end = 1.0, stop if bare_indices else NO_NUMBER
    if at(text, stop) == COLON:
        value, end = read_small_number(text, stop + 1, True)
    is_good = stop > start and ends_well(text, end) and (is_ascii or is_utf8(text, start, stop))
    return _hash(text, start, stop) % width, value, end if is_good else NO_NUMBER
