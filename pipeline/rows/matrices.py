"""Building SciPy matrices from tables, with each value copied at most once."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy  # which imports scipy.sparse on first use: converting never needs it
from numpy.typing import DTypeLike

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows.block import changed_input, check_within, count_values
from pipeline.rows.columns import VECTOR_COLUMNS

NO_ROWS = pa.table(
    {
        "indices": arrays.to_lists(np.zeros(1, np.int64), np.zeros(0, np.int32)),
        "values": arrays.to_lists(np.zeros(1, np.int64), np.zeros(0)),
        "width": arrays.to_arrow(np.zeros(0, np.int64)),
    }
)

_INT32_MAX = 2**31 - 1


class Buffers(NamedTuple):
    """The free ends of a matrix's final arrays, for a reader to fill."""

    indices: Array
    values: Array


def room_for(count: int, dtype: DTypeLike, free: Array | None) -> Array:
    """An array for this many items: the start of the free one if it suits, and else a new one."""
    if free is not None and free.dtype == dtype and len(free) >= count:
        return free[:count]
    return np.empty(count, dtype)


class IndexOverflowError(Exception):
    """A builder was made for int32 indices, and met a larger one."""


def to_matrix(table: pa.Table, width: int, dtype: DTypeLike) -> "scipy.sparse.csr_array":
    check_within(table, width)
    builder = MatrixBuilder([(table.num_rows, count_values(table))], dtype, width)
    builder.slices[0].append(table)
    return builder.finish(width)


def to_indicators(lists: pa.Array | pa.ChunkedArray, width: int) -> "scipy.sparse.csr_array":
    """Lists of labels as a matrix of 0 and 1."""
    offsets, labels = arrays.ragged(lists)
    labels, index_type = labels[offsets[0] : offsets[-1]], _index_type(offsets[-1], len(lists))
    if labels.max(initial=-1) >= width:
        raise changed_input()
    parts = np.ones(len(labels), bool), labels.astype(index_type), (offsets - offsets[0]).astype(index_type)
    matrix = scipy.sparse.csr_array(parts, shape=(len(lists), width))
    matrix.sum_duplicates()
    return matrix.astype(np.float64)


class RowSlicer:
    """Gives ranges of a table's rows as matrices of their own, at little cost for each."""

    def __init__(self, table: pa.Table, dtype: DTypeLike) -> None:
        (self._offsets, self._indices), self._dtype = arrays.ragged(table["indices"]), dtype
        value_offsets, values = arrays.ragged(table["values"])
        self._values, self._shift = values, value_offsets[0] - self._offsets[0]

    def matrix(self, start: int, stop: int, width: int) -> "scipy.sparse.csr_array":
        """The rows must be within the width."""
        return self._build(*self._parts(start, stop), width)

    def fitted(self, start: int, stop: int, width: int) -> tuple["scipy.sparse.csr_array", int]:
        """The rows less any values past the width, and how many those are."""
        indptr, indices, values = self._parts(start, stop)
        if indices.max(initial=-1) < width:
            return self._build(indptr, indices, values, width), 0
        kept = indices < width
        matrix = self._build(arrays.offsets_of(kept)[indptr], indices[kept], values[kept], width)
        return matrix, len(indices) - matrix.nnz

    def _parts(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        first, last = self._offsets[start], self._offsets[stop]
        indptr = self._offsets[start : stop + 1] - first
        return indptr, self._indices[first:last], self._values[first + self._shift : last + self._shift]

    def _build(self, indptr: Array, indices: Array, values: Array, width: int) -> "scipy.sparse.csr_array":
        index_type, data = _index_type(len(indptr), len(indices), width), np.empty(len(values), self._dtype)
        arrays.narrow_into(data, values)
        return _canonical(data, indices.astype(index_type), indptr.astype(index_type), width)


class MatrixBuilder:
    """A matrix's final arrays, with a slice for each partition so that threads can fill them side by side."""

    def __init__(self, bounds: list[tuple[int, int]], dtype: DTypeLike, width: int, labelled: bool = False) -> None:
        """`bounds` are the most rows and values of each slice. The indices can hold `width`."""
        rows, values = ([0, *accumulate(bound[axis] for bound in bounds)] for axis in (0, 1))
        index_type = _index_type(rows[-1], values[-1], width)
        self.indptr, self.indices = np.zeros(rows[-1] + 1, index_type), np.empty(values[-1], index_type)
        self.values, self.y = np.empty(values[-1], dtype), np.empty(rows[-1]) if labelled else None
        self.slices = [
            MatrixSlice(
                self.indptr[1:][a:b], self.y[a:b] if self.y is not None else None, self.indices[c:d], self.values[c:d]
            )
            for (a, b), (c, d) in zip(pairwise(rows), pairwise(values), strict=True)
        ]

    def finish(self, width: int) -> "scipy.sparse.csr_array":
        """Close the gaps that loose bounds left. NumPy skips a copy onto itself, so tight ones cost nothing."""
        row = value = 0
        for own in self.slices:
            rows, values = slice(row, row + own.rows), slice(value, value + own.stored)
            np.add(own.row_ends[: own.rows], value, out=self.indptr[1:][rows])
            self.indices[values], self.values[values] = own.indices[: own.stored], own.values[: own.stored]
            if self.y is not None and own.y is not None:
                self.y[rows] = own.y[: own.rows]
            row, value = rows.stop, values.stop
        indices, indptr = (
            a.astype(_index_type(row, value, width), copy=False) for a in (self.indices[:value], self.indptr[: row + 1])
        )
        return _canonical(self.values[:value], indices, indptr, width)


class MatrixSlice:
    def __init__(self, row_ends: Array, y: Array | None, indices: Array, values: Array) -> None:
        self.row_ends, self.y, self.indices, self.values = row_ends, y, indices, values
        self.rows = self.stored = 0

    def buffers(self) -> Buffers:
        return Buffers(self.indices[self.stored :], self.values[self.stored :])

    def append(self, table: pa.Table) -> None:
        for batch in table.to_batches():
            (offsets, indices), (value_offsets, values) = (
                arrays.ragged(batch["indices"]),
                arrays.ragged(batch["values"]),
            )
            indices = indices[offsets[0] : offsets[-1]]
            rows, stored = slice(self.rows, self.rows + len(batch)), slice(self.stored, self.stored + len(indices))
            if rows.stop > len(self.row_ends) or stored.stop > len(self.values):
                raise changed_input()
            if indices.itemsize > self.indices.itemsize and indices.max(initial=0) > _INT32_MAX:
                raise IndexOverflowError
            self.indices[stored] = indices  # a copy onto itself, where the reader wrote into `buffers`
            arrays.narrow_into(self.values[stored], values[value_offsets[0] : value_offsets[-1]])
            np.add(offsets[1:], stored.start - offsets[0], out=self.row_ends[rows], casting="unsafe")
            if self.y is not None:
                self.y[rows] = arrays.numbers(batch["label"])
            self.rows, self.stored = rows.stop, stored.stop

    def fill(self, tables: Iterable[pa.Table]) -> list[pa.Table]:
        """Append the tables, and give the columns that have no place in the arrays."""
        rest, placed = [], {*VECTOR_COLUMNS, *["label"] * (self.y is not None)}
        for table in tables:
            self.append(table)
            rest.append(table.select([name for name in table.column_names if name not in placed]))
        return rest


def _canonical(values: Array, indices: Array, indptr: Array, width: int) -> "scipy.sparse.csr_array":
    matrix = scipy.sparse.csr_array((values, indices, indptr), shape=(len(indptr) - 1, width))
    matrix.has_canonical_format = True
    return matrix


def _index_type(*sizes: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if max(sizes) <= _INT32_MAX else np.int64)
