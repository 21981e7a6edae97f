"""Stored rows, ours or Spark's, as a block's table. Nothing is trusted that could give a wrong matrix."""

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.libsvm.kernels.parse_types import INT32_MAX
from pipeline.rows.block import LABEL_TYPES, OPTIONAL_COLUMNS

COLUMNS = ["key", "label", "features", *OPTIONAL_COLUMNS]

_DENSE = 1


class BadRowError(Exception):
    def __init__(self, rows: Array, cause: str) -> None:
        self.row, self.cause = int(np.argmax(rows)), cause


def _refuse(rows: Array, cause: str) -> None:
    if rows.any():
        raise BadRowError(rows, cause)


def _rows_holding(items: Array, ends: Array) -> Array:
    """From a flag for each item of some lists, a flag for each list."""
    return np.diff(arrays.offsets_of(items)[ends]) > 0 if items.any() else items[:0]


def to_table(batch: pa.RecordBatch, labels: str, key: str | None) -> pa.Table:
    """`key` is that of all rows, where the file has no key column."""
    names = batch.schema.names
    for name in {"key", "label", "features", "weight"}.intersection(names):
        _refuse(~arrays.validity(batch[name]), f"`{name}` is null")
    columns = _vectors(batch["features"])
    kinds = {"key": pa.large_string(), "label": LABEL_TYPES.get(labels), **OPTIONAL_COLUMNS}
    columns |= {name: batch[name].cast(kind) for name, kind in kinds.items() if name in names}
    if key is not None:
        columns["key"] = pa.repeat(arrays.strings([key])[0], batch.num_rows)
    elif "key" in columns:
        _refuse(np.diff(arrays.ragged(columns["key"])[0]) == 0, "the key is empty")
    if labels == "multi":
        ends, items = _lists(columns["label"], pa.float64(), "label")
        bad = (items < 0) | (items >= INT32_MAX) | (items != np.floor(items))
        _refuse(_rows_holding(bad, ends), "a label in the list is not a whole number from 0 up")
    return pa.table(columns)


def _lists(column: pa.Array, kind: pa.DataType, name: str) -> tuple[Array, Array]:
    ends = arrays.numbers(column.offsets).astype(np.int64)
    items = column.values[ends[0] : ends[-1]]
    ends -= ends[0]
    if items.null_count:
        _refuse(_rows_holding(~arrays.validity(items), ends), f"`{name}` holds a null")
    return ends, arrays.numbers(items if items.type == kind else items.cast(kind))


def _vectors(features: pa.StructArray) -> dict[str, pa.Array]:
    kinds, sizes, index_lists, value_lists = features.flatten()
    index_type = pa.int32() if index_lists.type.value_type == pa.int32() else pa.int64()
    index_ends, indices = _lists(index_lists, index_type, "indices")
    ends, values = _lists(value_lists, pa.float64(), "values")
    dense, lengths = arrays.numbers(kinds) == _DENSE, np.diff(ends)
    _refuse(~dense & (arrays.numbers(kinds) != 0), "the vector is neither sparse nor dense")
    _refuse(~arrays.validity(value_lists) | ~(dense | arrays.validity(sizes)), "the vector's size or values are null")
    _refuse(np.diff(index_ends) != np.where(dense, 0, lengths), "the vector has unequal numbers of indices and values")
    widths = np.where(dense, lengths, arrays.numbers(sizes))
    if dense.any():
        positions = (np.arange(len(values)) - np.repeat(ends[:-1], lengths)).astype(indices.dtype)
        positions[np.repeat(~dense, lengths)] = indices
        indices = positions
    filled = lengths > 0
    if filled.any():
        firsts, lasts = indices.take(ends[:-1], mode="clip"), indices.take(ends[1:] - 1, mode="clip")
        _refuse(filled & ((firsts < 0) | (lasts >= widths)), "an index is out of the vector's range")
        falling = np.concatenate([[False], indices[1:] <= indices[:-1]])
        falling[ends[:-1][filled]] = False
        _refuse(_rows_holding(falling, ends), "the vector's indices are repeated or not sorted")
    _refuse(widths < 0, "the vector's size is negative")
    return {
        "indices": arrays.to_lists(ends, indices),
        "values": arrays.to_lists(ends, values),
        "width": arrays.to_arrow(widths),
    }
