"""Arrow columns of numbers, of lists and of Spark's vectors, as dense doubles. A null becomes NaN."""

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.raw import exact_doubles

_VECTOR_FIELDS = ["type", "size", "indices", "values"]
_SPARSE, _DENSE = 0, 1


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def is_vector(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return [field.name for field in kind] == _VECTOR_FIELDS
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and is_number(kind.value_type)


def dtype_of(kind: pa.DataType) -> np.dtype:
    """That of the numbers in a column of any of these kinds."""
    kind = getattr(kind, "value_type", kind)
    return arrays.dtype_of(kind if pa.types.is_primitive(kind) else pa.float64())


def to_doubles(column: pa.Array | pa.ChunkedArray, out: Array, path: str) -> None:
    if not is_number(column.type):
        raise FormatError(path, None, f"a column holds {column.type}, where other files have numbers")
    for chunk in getattr(column, "chunks", [column]):
        if pa.types.is_decimal(chunk.type):  # by way of text, since Arrow's direct cast can miss the nearest double
            chunk = chunk.cast(pa.string()).cast(pa.float64())
        own, out, numbers = out[: len(chunk)], out[len(chunk) :], arrays.numbers(chunk)
        if chunk.null_count:
            valid = arrays.validity(chunk)
            own[:] = np.where(valid, exact_doubles(np.where(valid, numbers, 0), path), np.nan)
        else:
            own[:] = exact_doubles(numbers, path)


def first_width(column: pa.Array) -> int:
    if not pa.types.is_struct(column.type):
        return len(column[0])
    vector = column[0].as_py()
    return max(len(vector["values"] or ()) if vector["type"] == _DENSE else vector["size"] or 0, 0)


def dense(column: pa.ChunkedArray, width: int, path: str) -> Array:
    """Vectors or lists of one width, with a row for each position in them."""
    whole = arrays.whole(column)
    present = whole.drop_null() if whole.null_count else whole
    is_struct = pa.types.is_struct(present.type)
    lengths, items = _lists(present.field("values") if is_struct else present, path)
    is_sparse = arrays.numbers(present.field("type")) == _SPARSE if is_struct else np.zeros(len(present), bool)
    widths = np.where(is_sparse, arrays.numbers(present.field("size")), lengths) if is_struct else lengths
    for other in widths[widths != width][:1]:
        raise FormatError(path, None, f"ragged rows: one has {other} values, and the first has {width}")
    if is_sparse.any():
        rows = _scattered(present.field("indices"), is_sparse, lengths, items, width, path)
    else:
        rows = items.reshape(len(present), width)
    values = np.full((width, len(whole)), np.nan)
    values[:, arrays.validity(whole) if whole.null_count else slice(None)] = rows.T
    return values


def _lists(column: pa.Array, path: str) -> tuple[Array, Array]:
    """The length of each list, and all their items as doubles."""
    lists = column.cast(pa.large_list(column.type.value_type))
    items = lists.flatten()
    to_doubles(items, doubles := np.empty(len(items)), path)
    return np.diff(arrays.numbers(lists.offsets)), doubles


def _scattered(indices: pa.Array, is_sparse: Array, lengths: Array, items: Array, width: int, path: str) -> Array:
    counts, stored = _lists(indices, path)
    if (counts != lengths * is_sparse).any():
        raise FormatError(path, None, "a sparse vector has unequal numbers of indices and values")
    if not ((stored >= 0) & (stored < width)).all():
        raise FormatError(path, None, f"a sparse vector's index is out of range for its size, {width}")
    cells = np.arange(len(items)) - np.repeat(arrays.offsets_of(lengths)[:-1], lengths)
    cells[np.repeat(is_sparse, lengths)] = stored
    cells += np.repeat(np.arange(len(lengths)) * width, lengths)
    if (np.diff(cells) <= 0).any() and len(np.unique(cells)) < len(cells):
        raise FormatError(path, None, "a sparse vector's index is repeated")
    rows = np.zeros((len(lengths), width))
    rows.ravel()[cells] = items
    return rows
