"""NumPy's .npy files."""

import io
import math

from numpy.lib import format as npy_format

from pipeline.errors import FormatError
from pipeline.formats.raw import RawMatrix
from pipeline.storage.files import File

MAGIC = b"\x93NUMPY"

_HEADER_BYTES = 16 << 10


def read_header(file: File) -> tuple[RawMatrix, bool]:
    """The matrix as it is stored, and whether that is the array's transpose (Fortran order). 1-D is one column."""
    head = io.BytesIO(file.read(0, _HEADER_BYTES))
    try:
        is_first_version = npy_format.read_magic(head) == (1, 0)
        read = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
        shape, fortran_order, dtype = read(head)
    except Exception as error:  # the header is parsed as Python, which can fail in many ways
        raise FormatError(str(file), 0, f"the .npy header is truncated or corrupt: {error}") from None
    if dtype.kind not in "fiub" or dtype.itemsize > 8 or len(shape) not in (1, 2) or min(shape) < 0:
        raise FormatError(str(file), 0, f"expected real numbers in 1 or 2 dimensions, not {dtype} of shape {shape}")
    expected = head.tell() + math.prod(shape) * dtype.itemsize
    if expected != file.size:
        cause = f"the file is truncated or corrupt: shape {shape} takes {expected:,} bytes, and it has {file.size:,}"
        raise FormatError(str(file), min(expected, file.size), cause)
    rows, width = (*shape, 1)[:2]
    if rows and not width:
        raise FormatError(str(file), 0, f"an array of shape {shape} has no columns")
    if fortran_order and width > 1:
        return RawMatrix(file, head.tell(), width, rows, dtype.str), True
    return RawMatrix(file, head.tell(), rows, width, dtype.str), False
