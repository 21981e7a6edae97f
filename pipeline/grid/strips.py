"""Matrices that lie in files as plain rows of numbers: read by rows, or by columns to transpose them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import BinaryIO, NamedTuple

import numpy as np

from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.objectfile.rows import exact_doubles
from pipeline.grid.model import MAX_COLUMNS, SLAB_BYTES, Piece, Slab, rows_in
from pipeline.storage.files import File, read_array


class Strip(NamedTuple):
    """Rows that follow one another from `offset`."""

    file: File
    offset: int
    rows: int
    width: int
    dtype: str

    def read(self, stream: BinaryIO, first: int, count: int) -> Array:
        """Numbers, counted along the rows."""
        size = np.dtype(self.dtype).itemsize
        return read_array(stream, self.offset + first * size, count * size).view(self.dtype)

    def doubles(self, values: Array) -> Array:
        return exact_doubles(values, str(self.file), self.offset)


@dataclass
class _ByRows(Piece):
    strip: Strip
    first: int
    as_index: bool
    rows: int = 0

    def slabs(self) -> Iterator[Slab]:
        strip = self.strip
        with strip.file.open() as stream:
            values = strip.read(stream, self.first * strip.width, self.rows * strip.width)
        if self.as_index:
            if values.max(initial=0) > 2**63 - 1:
                raise FormatError(str(strip.file), None, "an id is too large for int64")
            yield Slab(np.empty((0, self.rows)), {"index": values.astype(np.int64)})
        else:
            yield Slab(strip.doubles(values.reshape(self.rows, strip.width).T), {})


@dataclass
class _ByColumns(Piece):
    """Each stored row gives a column, of which this piece has `rows` numbers from `first`."""

    strips: list[Strip]
    first: int
    rows: int = 0

    def slabs(self) -> Iterator[Slab]:
        width = sum(strip.rows for strip in self.strips)
        columns = np.empty(width * self.rows, np.float64).reshape(width, self.rows)
        targets = iter(columns)
        for file, strips in groupby(self.strips, attrgetter("file")):
            with file.open() as stream:
                for strip in strips:
                    for row in range(strip.rows):
                        next(targets)[:] = strip.doubles(strip.read(stream, row * strip.width + self.first, self.rows))
        yield Slab(columns, {})


def by_rows(strip: Strip, blocksize: int | None, as_index: bool) -> list[Piece]:
    return [_ByRows(strip, first, as_index, rows) for first, rows in _ranges(strip.rows, strip.width, blocksize)]


def by_columns(strips: list[Strip], blocksize: int | None) -> list[Piece]:
    width = sum(strip.rows for strip in strips)
    require_few_rows(width, strips[0].file)
    return [_ByColumns(strips, first, rows) for first, rows in _ranges(strips[0].width, width, blocksize)]


def require_few_rows(rows: int, file: File) -> None:
    if rows > MAX_COLUMNS:
        raise FormatError(str(file), None, f"transposed, this has more than the limit of {MAX_COLUMNS:,} columns")


def _ranges(rows: int, width: int, blocksize: int | None) -> Iterator[tuple[int, int]]:
    step = rows_in(blocksize or SLAB_BYTES, width)
    return ((first, min(step, rows - first)) for first in range(0, rows, step))
