"""The compiled check of stored indices."""

from pipeline.compiled.jit import kernel
from pipeline.compiled.primitives import Array

GOOD, OUT_OF_RANGE, NOT_ASCENDING = range(3)


@kernel
def find_bad_indices(offsets: Array, indices: Array, widths: Array) -> tuple[int, int]:
    """The status and number of the first row whose indices do not ascend from 0 up to below its width."""
    for row in range(len(widths)):
        own = indices[offsets[row] : offsets[row + 1]]
        if widths[row] < 0 or (len(own) and (own[0] < 0 or own[len(own) - 1] >= widths[row])):
            return OUT_OF_RANGE, row
        later, falls = own[1:], False
        for item in range(len(later)):
            falls |= later[item] <= own[item]
        if falls:
            return NOT_ASCENDING, row
    return GOOD, 0
