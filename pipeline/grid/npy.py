"""A NumPy .npy file as a grid."""

import io
import math

import numpy as np

from pipeline.errors import FormatError
from pipeline.grid import strips
from pipeline.grid.model import Grid
from pipeline.storage.files import File

MAGIC = b"\x93NUMPY"

_HEADER_BYTES = 16 << 10


def open_npy(file: File, transpose: bool, blocksize: int | None, as_index: bool) -> Grid:
    head = io.BytesIO(file.read(0, _HEADER_BYTES))
    try:
        old = np.lib.format.read_magic(head) == (1, 0)
        shape, by_column, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
            head
        )
    except Exception as error:  # the header is parsed as Python, which can fail in many ways
        raise FormatError(str(file), 0, f"the .npy header is truncated or corrupt: {error}") from None
    if dtype.kind not in "fiub" or dtype.itemsize > 8 or len(shape) not in (1, 2) or min(shape) < 0:
        raise FormatError(str(file), 0, f"expected real numbers in 1 or 2 dimensions, not {dtype} of shape {shape}")
    expected = head.tell() + math.prod(shape) * dtype.itemsize
    if expected != file.size:
        cause = f"the file is truncated or corrupt: shape {shape} takes {expected:,} bytes, and it has {file.size:,}"
        raise FormatError(str(file), min(expected, file.size), cause)
    rows, width = (*shape, 1)[:2]
    if as_index and (dtype.kind not in "iu" or width != 1):
        raise FormatError(str(file), 0, f"an index must be one column of integers, not {dtype} of shape {shape}")
    if rows and not width:
        raise FormatError(str(file), 0, f"an array of shape {shape} has no columns")
    by_column = by_column and width > 1
    strip = strips.Strip(file, head.tell(), *((width, rows) if by_column else (rows, width)), dtype.str)
    pieces = (
        strips.by_rows(strip, blocksize, as_index) if by_column == transpose else strips.by_columns([strip], blocksize)
    )
    return Grid(pieces, rows if transpose else width, [file.place], f"NumPy {dtype.name}")
