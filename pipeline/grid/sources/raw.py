"""Plain matrices in files as a grid: a .npy file, or the rows that transposing found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from pipeline.errors import FormatError
from pipeline.formats import npy
from pipeline.formats.raw import RawMatrix, exact_doubles
from pipeline.grid.model import MAX_COLUMNS, Block, Grid, Partition, new_values, rows_per_partition, take
from pipeline.storage.files import File


@dataclass(frozen=True)
class _ByRows(Partition):
    matrix: RawMatrix
    first: int
    rows: int

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        file, width = self.matrix.file, self.matrix.width
        with file.open() as stream:
            values = self.matrix.read(stream, self.first * width, self.rows * width)
        if ids and values.max(initial=0) > 2**63 - 1:
            raise FormatError(str(file), None, "an id is too large for int64")
        doubles = exact_doubles(take(values.reshape(self.rows, width).T, positions), str(file))
        yield Block(doubles, {name: values.astype(np.int64) for name in ids})


@dataclass(frozen=True)
class _ByColumns(Partition):
    """Each stored row gives a column, of which this partition has `rows` numbers from `first`."""

    matrices: list[RawMatrix]
    first: int
    rows: int

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        stored = [(matrix, row) for matrix in self.matrices for row in range(matrix.rows)]
        values = new_values(len(positions), self.rows)
        wanted = zip((stored[position] for position in positions), values, strict=True)
        for file, own in groupby(wanted, lambda pair: pair[0][0].file):
            with file.open() as stream:
                for (matrix, row), column in own:
                    stored_values = matrix.read(stream, row * matrix.width + self.first, self.rows)
                    column[:] = exact_doubles(stored_values, str(file))
        yield Block(values, {})


def open_npy(file: File, transpose: bool, blocksize: int | None) -> Grid:
    matrix, is_transposed = npy.read_header(file)
    element = f"NumPy {np.dtype(matrix.dtype).name}"
    if is_transposed != transpose:
        return Grid(by_columns([matrix], blocksize), range(matrix.rows), element, dtype=matrix.dtype)
    partitions = [_ByRows(matrix, *rows) for rows in _row_ranges(matrix.rows, matrix.width, blocksize)]
    is_index = "int" in element and matrix.width == 1
    return Grid(partitions, range(matrix.width), element, dtype=matrix.dtype, is_index=is_index)


def by_columns(matrices: list[RawMatrix], blocksize: int | None) -> list[Partition]:
    width = sum(matrix.rows for matrix in matrices)
    require_few_rows(width, matrices[0].file)
    return [_ByColumns(matrices, *rows) for rows in _row_ranges(matrices[0].width, width, blocksize)]


def require_few_rows(rows: int, file: File) -> None:
    if rows > MAX_COLUMNS:
        raise FormatError(str(file), None, f"transposed, this has more than the limit of {MAX_COLUMNS:,} columns")


def _row_ranges(rows: int, width: int, blocksize: int | None) -> Iterator[tuple[int, int]]:
    step = rows_per_partition(rows, width, blocksize)
    return ((first, min(step, rows - first)) for first in range(0, rows, step))
