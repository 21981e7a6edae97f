"""Stored rows, ours or Spark's, as a block's table. Nothing is trusted that could give a wrong matrix."""

import base64

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.libsvm.kernels.parse_types import INT32_MAX
from pipeline.formats.vectors.kernels import GOOD, NOT_ASCENDING, OUT_OF_RANGE, find_bad_indices
from pipeline.formats.vectors.schema import VECTOR_FIELDS
from pipeline.storage.footers import Footer

_DENSE = 1
_BAD_INDICES = {
    OUT_OF_RANGE: "the vector's size is negative, or an index is out of its range",
    NOT_ASCENDING: "the vector's indices are repeated or not sorted",
}


class BadRowError(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def _refuse(rows: Array, cause: str) -> None:
    if rows.any():
        raise BadRowError(int(np.argmax(rows)), cause)


def _rows_holding(items: Array, offsets: Array) -> Array:
    """From a flag for each item of some lists, a flag for each list."""
    return np.diff(arrays.offsets_of(items)[offsets]) > 0 if items.any() else items[:0]


def stored_types(footer: Footer) -> dict[str, pa.DataType]:
    """Each column's type, as it was before it was stored."""
    text = (footer.own or {}).get("types")
    recorded = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) if text else []
    return {field.name: field.type for field in [*footer.schema, *recorded]}


def holds_vectors(kind: pa.DataType) -> bool:
    """Spark's vectors, or lists of numbers."""
    if pa.types.is_struct(kind):
        return [field.name for field in kind] == VECTOR_FIELDS
    return hasattr(kind, "value_field") and (
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def to_table(batch: pa.RecordBatch, names: dict[str, str], schema: pa.Schema) -> pa.Table:
    """`names` gives the block's name for each stored column, and `schema` its type."""
    columns: dict[str, pa.Array] = {}
    for stored, column in zip(batch.schema.names, batch.columns, strict=True):
        name = names[stored]
        if name in ("key", "label", "features", "weight") and column.null_count:
            _refuse(~arrays.validity(column), f"`{stored}` is null")
        try:
            columns |= _vectors(column) if name == "features" else {name: arrays.cast(column, schema.field(name).type)}
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise BadRowError(0, f"or soon after, `{stored}` cannot be the {name}: {error}") from None
    if "key" in columns:
        offsets = arrays.ragged(columns["key"])[0]
        _refuse(offsets[1:] == offsets[:-1], "the key is empty")
    if "label" in columns and pa.types.is_nested(columns["label"].type):
        offsets, items = _lists(columns["label"], pa.float64(), "label")
        bad = (items < 0) | (items >= INT32_MAX) | (items != np.floor(items))
        _refuse(_rows_holding(bad, offsets), "a label in the list is not a whole number from 0 up")
    return pa.table(columns) if columns else pa.Table.from_batches([batch])


def _lists(column: pa.Array, kind: pa.DataType, name: str) -> tuple[Array, Array]:
    offsets = arrays.numbers(column.offsets).astype(np.int64)
    items = column.values[offsets[0] : offsets[-1]]
    offsets -= offsets[0]
    if items.null_count:
        _refuse(_rows_holding(~arrays.validity(items), offsets), f"`{name}` holds a null")
    return offsets, arrays.numbers(items if items.type == kind else items.cast(kind))


def _vectors(features: pa.Array) -> dict[str, pa.Array]:
    if not pa.types.is_struct(features.type):
        offsets, values = _lists(features.cast(pa.large_list(features.type.value_type)), pa.float64(), "features")
        lengths = np.diff(offsets)
        return _columns(offsets, _counting(offsets, lengths).astype(np.int32), values, lengths)
    kinds, sizes, index_lists, value_lists = features.flatten()
    index_type = pa.int32() if index_lists.type.value_type == pa.int32() else pa.int64()
    index_offsets, indices = _lists(index_lists, index_type, "indices")
    offsets, values = _lists(value_lists, pa.float64(), "values")
    kinds, widths, lengths = arrays.numbers(kinds), arrays.numbers(sizes).astype(np.int64), offsets[1:] - offsets[:-1]
    # Rows that are all sparse, whole and alike, as ours are, need none of these checks one by one.
    if kinds.any() or value_lists.null_count or sizes.null_count or not np.array_equal(index_offsets, offsets):
        dense = kinds == _DENSE
        _refuse(~dense & (kinds != 0), "the vector is neither sparse nor dense")
        _refuse(
            ~arrays.validity(value_lists) | ~(dense | arrays.validity(sizes)), "the vector's size or values are null"
        )
        _refuse(
            np.diff(index_offsets) != np.where(dense, 0, lengths),
            "the vector has unequal numbers of indices and values",
        )
        widths, sparse_indices = np.where(dense, lengths, widths), indices
        indices = _counting(offsets, lengths).astype(indices.dtype)
        indices[np.repeat(~dense, lengths)] = sparse_indices
    status, row = find_bad_indices(offsets, arrays.frozen(indices), widths)
    if status != GOOD:
        raise BadRowError(row, _BAD_INDICES[status])
    return _columns(offsets, indices, values, widths)


def _counting(offsets: Array, lengths: Array) -> Array:
    """The indices of dense rows: 0, 1, 2 and so on in each."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)


def _columns(offsets: Array, indices: Array, values: Array, widths: Array) -> dict[str, pa.Array]:
    return {
        "indices": arrays.to_lists(offsets, indices),
        "values": arrays.to_lists(offsets, values),
        "width": arrays.to_arrow(widths),
    }
