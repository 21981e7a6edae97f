"""Thinning parsed rows, for `feature_fraction`."""

from pipeline.compiled.jit import inline, kernel
from pipeline.compiled.primitives import Array, shift_down

KEEP_ALL = 2**53


@inline
def _mix(word: int) -> int:
    """SplitMix64's finaliser."""
    word = (word ^ shift_down(word, 30)) * (0xBF58476D1CE4E5B9 - 2**64)
    word = (word ^ shift_down(word, 27)) * (0x94D049BB133111EB - 2**64)
    return word ^ shift_down(word, 31)


@kernel
def sample_values(offsets: Array, indices: Array, values: Array, salts: Array, keep_below: int) -> None:
    """Keep a value, in place, if a hash of its row's salt and its index is below that share of KEEP_ALL."""
    kept = start = offsets[0]
    for row in range(len(salts)):
        salt, stop = _mix(salts[row]), offsets[row + 1]
        for item in range(start, stop):
            indices[kept], values[kept] = indices[item], values[item]
            kept += shift_down(_mix(salt ^ _mix(indices[item])), 11) < keep_below
        offsets[row + 1], start = kept, stop
