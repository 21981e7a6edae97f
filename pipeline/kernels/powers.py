"""Tables of powers of ten, for reading and writing doubles."""

from collections.abc import Callable

import numpy as np

from pipeline.kernels.primitives import Array

SMALLEST_POWER, LARGEST_POWER = -342, 324

TENS = np.array([10**power for power in range(19)], np.int64)


def significands(round_up: Callable[[int], bool]) -> Array:
    """The leading 128 bits of each power of ten, as a high and a low word, cut off unless `round_up(power)`."""
    words: list[int] = []
    for power in range(SMALLEST_POWER, LARGEST_POWER + 1):
        wide = 5**power << 128 if power >= 0 else (1 << 1024) // 5**-power
        words += divmod((wide >> (wide.bit_length() - 128)) + round_up(power), 1 << 64)
    return np.array(words, np.uint64).view(np.int64)
