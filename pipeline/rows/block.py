"""The columnar block that rows travel in, and ways to rearrange its rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows.rearrange import copy_lists, locate_lists
from pipeline.storage.ranges import ByteRange

Keys: TypeAlias = tuple[str, ...] | None  # a selection of keys, sorted; None means all rows

_LISTS = ("indices", "values")


@dataclass
class Counters:
    """What reading and the steps came across, besides rows."""

    skipped: int = 0
    dropped: int = 0
    ranges_with_rejects: dict[ByteRange, None] = field(default_factory=dict)  # an ordered set
    rows_by_file: Counter[int] = field(default_factory=Counter)  # good and bad; only for files with a header
    seen: set[tuple[str, str]] = field(default_factory=set)  # keys that steps were to select, by the step's token
    resized: set[tuple[tuple[str, int], ...]] = field(default_factory=set)  # each `Block.resized` that there was

    def add(self, other: "Counters") -> None:
        self.skipped += other.skipped
        self.dropped += other.dropped
        self.ranges_with_rejects |= other.ranges_with_rejects
        self.rows_by_file.update(other.rows_by_file)
        self.seen |= other.seen
        self.resized |= other.resized


@dataclass
class Block:
    """Many rows, as an Arrow table."""

    table: pa.Table
    counters: Counters = field(default_factory=Counters)
    resized: dict[str, int] = field(default_factory=dict)  # a `width` or `num_labels` that a step has set for all rows

    def __len__(self) -> int:
        return self.table.num_rows

    def __sizeof__(self) -> int:
        return self.table.nbytes


def count_values(table: pa.Table) -> int:
    return sum(int(ends[-1] - ends[0]) for ends, _ in map(arrays.ragged, table["indices"].chunks))


def row_sizes(table: pa.Table) -> Array:
    """Roughly the memory that each row takes."""
    sizes = np.full(table.num_rows, 32)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.large_string() or name in _LISTS:
            sizes += _lengths(column) * (1 if column.type == pa.large_string() else column.type.value_type.byte_width)
    return sizes


def cut_by_size(table: pa.Table, limit_bytes: int) -> list[tuple[int, int]]:
    """Ranges of rows of about `limit_bytes` each."""
    return arrays.cut(row_sizes(table), limit_bytes)


def _lengths(column: pa.ChunkedArray) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *(np.diff(arrays.ragged(chunk)[0]) for chunk in column.chunks)])


def take(table: pa.Table, rows: Array) -> pa.Table:
    """A copy of these rows."""
    if len(rows) and not 0 <= rows.min() <= rows.max() < table.num_rows:
        raise IndexError(f"there are only {table.num_rows} rows")
    places, rows = arrays.to_arrow(rows), arrays.frozen(rows.astype(np.int64, copy=False))
    columns = [
        _take_lists(column, rows) if name in _LISTS and pa.types.is_large_list(column.type) else column.take(places)
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.Table.from_arrays(columns, table.column_names)


def ready_to_take(table: pa.Table) -> pa.Table:
    """The table with its small columns joined, so that each of many takes costs only what its rows do."""
    pairs = zip(table.column_names, table.columns, strict=True)
    return pa.table({name: column if name in _LISTS else arrays.whole(column) for name, column in pairs})


def _take_lists(column: pa.ChunkedArray, rows: Array) -> pa.Array:
    """Arrow's own `take` goes through lists an item at a time, and joins a column's chunks first."""
    dtype, chunks, first = arrays.dtype_of(column.type.value_type), [], 0
    for chunk in filter(len, column.chunks):
        _, offsets, _, items = chunk.buffers()
        items_start = items.address + dtype.itemsize * chunk.values.offset if items else 0
        chunks.append((first, offsets.address + 8 * chunk.offset, items_start))
        first += len(chunk)
    addresses, starts = np.empty(len(rows), np.int64), np.empty(len(rows) + 1, np.int64)
    locate_lists(np.array(chunks, np.int64).reshape(-1, 3), rows, dtype.itemsize, addresses, starts)
    taken = np.empty(starts[-1], dtype)
    copy_lists(addresses, starts, dtype.itemsize, taken.view(np.uint8))
    return arrays.to_lists(starts, taken)


def select(table: pa.Table, keys: Keys) -> pa.Table:
    """The rows of these keys, or with None all rows."""
    if keys is None:
        return table
    if "key" not in table.column_names:
        return table.slice(0, 0)
    return keep(table, pc.is_in(arrays.whole(table["key"]), arrays.strings(keys)))


def keep(table: pa.Table, mask: pa.Array) -> pa.Table:
    rows = arrays.numbers(pc.indices_nonzero(mask)).view(np.int64)
    return table if len(rows) == table.num_rows else take(table, rows)


def check_within(table: pa.Table, widths: Array | int) -> None:
    """Refuse rows that are wider than was counted for them. Indices are sorted, so each row's last one tells."""
    first = 0
    for chunk in table["indices"].chunks:
        offsets, indices = arrays.ragged(chunk)
        own, first = widths if isinstance(widths, int) else widths[first : first + len(chunk)], first + len(chunk)
        if len(indices) and np.any((indices.take(offsets[1:] - 1, mode="clip") >= own) & (np.diff(offsets) > 0)):
            raise changed_input()


def changed_input() -> OSError:
    return OSError("the input changed after its rows were counted; read it again")
