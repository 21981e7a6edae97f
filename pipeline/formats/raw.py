"""Matrices that lie in a file as plain numbers, one row after another."""

from typing import BinaryIO, NamedTuple

import numpy as np

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.storage.files import File, read_array


class RawMatrix(NamedTuple):
    """`rows` x `width` numbers of type `dtype`, from byte `offset` of the file."""

    file: File
    offset: int
    rows: int
    width: int
    dtype: str

    def read(self, stream: BinaryIO, first: int, count: int) -> Array:
        """`count` numbers from number `first`, counting along the rows."""
        size = np.dtype(self.dtype).itemsize
        return read_array(stream, self.offset + first * size, count * size).view(self.dtype)


def exact_doubles(values: Array, path: str, offset: int | None = None) -> Array:
    """The numbers as float64, in C order. An integer that would be rounded is an error."""
    if value := arrays.inexact_integer(values):
        raise FormatError(path, offset, f"the integer {value} has no exact double; read such ids as an index")
    return values.astype(np.float64, order="C", copy=False)
