"""Moving between NumPy and Arrow with no copy.

`pa.array`, `pa.scalar` and `Array.to_numpy` all import pandas, which takes longer than most small jobs.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

_NUMBER_CODES = {pa.from_numpy_dtype(np.dtype(code)): code for code in "bBhHiIqQfd"}


def frozen(values: Array) -> Array:
    """A read-only view. Numba compiles a kernel again for each mix of writable and read-only arguments."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def to_arrow(values: Array, valid: Array | None = None) -> pa.Array:
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bitmap(valid), data])


def to_lists(offsets: Array, items: Array) -> pa.Array:
    """List r holds `items[offsets[r]:offsets[r + 1]]`; `offsets` is int64."""
    return pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(items))


def to_strings(offsets: Array, text: Array, valid: Array | None = None) -> pa.Array:
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def strings(items: Sequence[str]) -> pa.Array:
    encoded = [item.encode(errors="surrogatepass") for item in items]
    return to_strings(offsets_of(np.array([*map(len, encoded)], np.int64)), np.frombuffer(b"".join(encoded), np.uint8))


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array if array.type == kind else array.cast(kind)


def search(ascending: pa.Array, item: str) -> tuple[int, bool]:
    """Where a string belongs among sorted strings, and whether it is there."""
    place = bisect_left(range(len(ascending)), item, key=lambda position: ascending[position].as_py())
    return place, place < len(ascending) and ascending[place].as_py() == item


def inexact_integer(values: Array) -> int | None:
    """One of the values that no double holds, if there is one."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return None
    large = values[np.abs(values.astype(np.float64)) >= 2**53]
    return next((value for value in map(int, large) if float(value) != value), None)


def narrow_into(target: Array, values: Array) -> None:
    """Copy doubles into floats of either size. A finite value that float32 cannot hold is an error."""
    if target.dtype == values.dtype:
        target[:] = values
        return
    with np.errstate(over="raise", under="ignore", invalid="ignore"):
        try:
            target[:] = values
        except FloatingPointError:
            largest = max(values[np.isfinite(values)].tolist(), key=abs)
            raise ValueError(f"the value {largest!r} is too large for float32; read it as float64") from None


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def cut(sizes: Array, limit: int) -> list[tuple[int, int]]:
    """Ranges of consecutive items whose sizes add up to about `limit`."""
    starts = np.flatnonzero(np.diff(offsets_of(sizes)[:-1] // limit, prepend=-1))
    return list(pairwise([*starts.tolist(), len(sizes)]))


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])


def dtype_of(kind: pa.DataType) -> np.dtype[Any]:
    """Older versions of pyarrow import pandas to answer this."""
    return np.dtype(_NUMBER_CODES.get(kind) or kind.to_pandas_dtype())


def numbers(column: pa.Array | pa.ChunkedArray) -> Array:
    """A read-only view of numbers. Where the column is null, they are arbitrary."""
    array = whole(column)
    return _view(array.buffers()[1], dtype_of(array.type), array.offset, len(array))


def validity(column: pa.Array | pa.ChunkedArray) -> Array:
    array = whole(column)
    if not array.null_count:
        return np.ones(len(array), bool)
    bits = np.unpackbits(
        np.frombuffer(array.buffers()[0], np.uint8), count=array.offset + len(array), bitorder="little"
    )
    return bits[array.offset :].view(bool)


def to_numpy(column: pa.Array | pa.ChunkedArray, few_values: bool = False) -> Array:
    """A copy that may be written to. Null numbers are masked. With `few_values`, equal strings are one object."""
    array = whole(column)
    if array.type == pa.large_string():
        if few_values and not array.null_count:
            encoded = array.dictionary_encode()
            return to_numpy(encoded.dictionary)[numbers(encoded.indices)]
        return np.fromiter(array.to_pylist(), object, len(array))
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or array.type == pa.bool_():
        values = numbers(array.cast(pa.uint8())).astype(bool) if array.type == pa.bool_() else numbers(array).copy()
        return np.ma.masked_array(values, ~validity(array)) if array.null_count else values
    return array.to_numpy(zero_copy_only=False, writable=True)


def ragged(column: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """The offsets and items of large lists or large strings. The first offset need not be 0."""
    array = whole(column)
    buffers = array.buffers()
    offsets = _view(buffers[1], np.int64, array.offset, len(array) + 1) if len(array) else frozen(np.zeros(1, np.int64))
    is_text = array.type == pa.large_string()
    return offsets, _view(buffers[2], np.uint8, 0, int(offsets[-1])) if is_text else numbers(array.values)


def concatenate(tables: Iterable[pa.Table]) -> pa.Table:
    """With no copy, unless a type must widen. A column that some tables lack is null there."""
    return pa.concat_tables(tables, promote_options="permissive")


def gather(tables: Iterable[pa.Table], limit_bytes: int) -> Iterator[pa.Table]:
    """Join consecutive tables into ones of about `limit_bytes`, leaving out empty ones."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        if table.num_rows:
            held.append(table)
            size += table.nbytes
        if size >= limit_bytes:
            yield concatenate(_drain(held))
            size = 0
    if held:
        yield concatenate(_drain(held))


def _drain(tables: list[pa.Table]) -> list[pa.Table]:
    drained, tables[:] = tables[:], []
    return drained


def _view(buffer: pa.Buffer | None, dtype: DTypeLike, offset: int, count: int) -> Array:
    view = np.frombuffer(buffer or b"", dtype, count, offset * np.dtype(dtype).itemsize if count else 0)
    view.setflags(write=False)
    return view


def _bitmap(flags: Array | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))
