"""Rows in memory: building one sparse matrix from blocks, with each value copied at most once."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from numpy.typing import DTypeLike

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.libsvm.kernels.parse_types import INT32_MAX
from pipeline.formats.libsvm.parse import Buffers
from pipeline.rows.block import check_within, count_values
from pipeline.rows.columns import LABEL_TYPES, OPTIONAL_COLUMNS

_Rest = tuple[int, dict[str, Any]]  # a count of rows, and those of their columns that have no final array


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows in memory. A field is None where the input has no such thing.

    `y` is an array of floats or of strings, or with multi-labels a sparse 0/1 matrix. `qid` is a masked array if
    some rows lack one, and `comment` holds None for a row without a comment.
    """

    X: scipy.sparse.csr_array
    y: Any
    weight: Array | None = None
    qid: Array | None = None
    comment: Array | None = None


@dataclass(frozen=True)
class Form:
    """How rows become Examples. It is the same for every key and block, whichever columns each happens to have."""

    dtype: np.dtype[Any]
    labels: str
    optional_columns: frozenset[str]
    num_labels: int | None  # None leaves multi-labels as Arrow lists

    def examples(self, tables: Iterable[pa.Table], width: int) -> Examples:
        tables = list(tables)
        for table in tables:
            check_within(table, width)
        matrix = Assembly([size_of(tables)], self.dtype, self.labels, width)
        matrix.regions[0].fill(tables)
        return matrix.finish(self, width)


def size_of(tables: list[pa.Table]) -> tuple[int, int]:
    return sum(table.num_rows for table in tables), sum(map(count_values, tables))


class IndexOverflowError(Exception):
    """An assembly was made for int32 indices, and met a larger one."""


class Assembly:
    """The final arrays, with a region for each partition so that threads can fill them side by side."""

    def __init__(self, bounds: list[tuple[int, int]], dtype: DTypeLike, labels: str, width: int) -> None:
        """`bounds` are the most rows and values of each region; the indices can hold `width`."""
        row_starts = [0, *accumulate(rows for rows, _ in bounds)]
        value_starts = [0, *accumulate(values for _, values in bounds)]
        index_type = _index_type(row_starts[-1], value_starts[-1], width)
        self.indptr = np.zeros(row_starts[-1] + 1, index_type)
        self.indices = np.empty(value_starts[-1], index_type)
        self.values = np.empty(value_starts[-1], dtype)
        self.y = np.empty(row_starts[-1]) if LABEL_TYPES.get(labels) == pa.float64() else None
        self.regions = [
            Region(self.indptr, self.indices, self.values, self.y, row_starts[n : n + 2], value_starts[n : n + 2])
            for n in range(len(bounds))
        ]

    def finish(self, form: Form, width: int) -> Examples:
        rows = values = 0
        for region in self.regions:
            rows, values = region.move_to(rows, values)
        index_type = _index_type(rows, values, width)
        indices, indptr = self.indices[:values], self.indptr[: rows + 1]
        parts = (self.values[:values], indices.astype(index_type, copy=False), indptr.astype(index_type, copy=False))
        X = scipy.sparse.csr_array(parts, shape=(rows, width))
        X.has_canonical_format = True
        rest = [columns for region in self.regions for columns in region.rest]
        extras = {name: _to_numpy(rest, name, OPTIONAL_COLUMNS[name]) for name in form.optional_columns}
        return Examples(X, self.y[:rows] if self.y is not None else _other_labels(rest, form), **extras)


class Region:
    def __init__(
        self, indptr: Array, indices: Array, values: Array, y: Array | None, rows: list[int], pairs: list[int]
    ) -> None:
        self._indptr, self._indices, self._values, self._y = indptr, indices, values, y
        self._first_row, self._row_limit = rows
        self._first_value, self._value_limit = pairs
        self._row, self._value = self._first_row, self._first_value
        self.rest: list[_Rest] = []

    def space(self) -> Buffers:
        free = slice(self._value, self._value_limit)
        return Buffers(self._indices[free], self._values[free])

    def fill(self, tables: Iterable[pa.Table]) -> None:
        for table in tables:
            for batch in table.to_batches():
                self._append(batch)

    def _append(self, batch: pa.RecordBatch) -> None:
        ends, indices = arrays.ragged(batch["indices"])
        indices = indices[ends[0] : ends[-1]]
        value_ends, values = arrays.ragged(batch["values"])
        rows = slice(self._row, self._row + batch.num_rows)
        pairs = slice(self._value, self._value + len(indices))
        if rows.stop > self._row_limit or pairs.stop > self._value_limit:
            raise OSError("the input changed while it was being read")
        if indices.itemsize > self._indices.itemsize and indices.max(initial=0) > INT32_MAX:
            raise IndexOverflowError
        # NumPy skips a copy onto itself, which this is where the parser wrote into `space`.
        self._indices[pairs] = indices
        arrays.narrow_into(self._values[pairs], values[value_ends[0] : value_ends[-1]])
        np.add(ends[1:], pairs.start - ends[0], out=self._indptr[1:][rows], casting="unsafe")
        rest = [
            name for name in batch.schema.names if name in OPTIONAL_COLUMNS or (name == "label" and self._y is None)
        ]
        if self._y is not None:
            self._y[rows] = arrays.numbers(batch["label"])
        self.rest.append((batch.num_rows, {name: _python_strings(batch[name]) for name in rest}))
        self._row, self._value = rows.stop, pairs.stop

    def move_to(self, row: int, value: int) -> tuple[int, int]:
        """Close the gap that loose bounds left before this region, and give the new end."""
        rows, pairs = slice(self._first_row, self._row), slice(self._first_value, self._value)
        moves = [
            (self._indptr[1:], rows, row),
            (self._y, rows, row),
            (self._indices, pairs, value),
            (self._values, pairs, value),
        ]
        if value != pairs.start:
            self._indptr[1:][rows] -= pairs.start - value
        for array, source, start in moves:
            if array is not None and start != source.start:
                array[start : start + source.stop - source.start] = array[source]
        return row + rows.stop - rows.start, value + pairs.stop - pairs.start


def _index_type(*sizes: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if max(sizes) <= INT32_MAX else np.int64)


def _python_strings(column: pa.Array) -> Any:
    """Done as each block arrives, since it needs the GIL, which is free while the other threads parse."""
    return np.fromiter(column.to_pylist(), object, len(column)) if column.type == pa.large_string() else column


def _joined(rest: list[_Rest], name: str, kind: pa.DataType) -> pa.Array:
    chunks = [columns[name] if name in columns else pa.nulls(rows, kind) for rows, columns in rest]
    return arrays.whole(pa.chunked_array(chunks, kind))


def _to_numpy(rest: list[_Rest], name: str, kind: pa.DataType) -> Array:
    if kind == pa.large_string():
        chunks = (columns[name] if name in columns else np.empty(rows, object) for rows, columns in rest)
        return np.concatenate([np.empty(0, object), *chunks])
    column = _joined(rest, name, kind)
    values = arrays.numbers(column).copy()
    return np.ma.masked_array(values, ~arrays.validity(column)) if column.null_count else values


def _other_labels(rest: list[_Rest], form: Form) -> Any:
    if form.labels == "none":
        return None
    if form.labels == "text":
        return _to_numpy(rest, "label", LABEL_TYPES["text"])
    column = _joined(rest, "label", LABEL_TYPES["multi"])
    if form.num_labels is None:
        return column
    ends, labels = arrays.ragged(column)
    labels = labels[ends[0] : ends[-1]]
    index_type = _index_type(len(labels), len(column))
    parts = np.ones(len(labels), bool), labels.astype(index_type), (ends - ends[0]).astype(index_type)
    y = scipy.sparse.csr_array(parts, shape=(len(column), form.num_labels))
    y.sum_duplicates()
    return y.astype(np.float64)
