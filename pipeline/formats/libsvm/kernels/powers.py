"""Tables of powers of ten."""

import numpy as np

from pipeline.compiled.primitives import Array

SMALLEST_POWER, LARGEST_POWER = -292, 324


def _significands() -> Array:
    """The leading 128 bits of each power of ten, rounded up, as a high and a low word."""
    words: list[int] = []
    for power in range(SMALLEST_POWER, LARGEST_POWER + 1):
        wide = 5**power << 128 if power >= 0 else (1 << 1024) // 5**-power
        is_exact = 0 <= power <= 55
        words += divmod((wide >> (wide.bit_length() - 128)) + (not is_exact), 1 << 64)
    return np.array(words, np.uint64).view(np.int64)


TENS = np.array([10**power for power in range(19)], np.int64)
SIGNIFICANDS = _significands()
