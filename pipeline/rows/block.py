"""The columnar block that rows travel in, and ways to rearrange its rows."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows.rearrange import copy_lists, order_by_group
from pipeline.storage.ranges import ByteRange


@dataclass
class Counters:
    """What reading came across, besides rows."""

    skipped: int = 0
    dropped: int = 0
    ranges_with_rejects: dict[ByteRange, None] = field(default_factory=dict)  # an ordered set
    rows_by_file: Counter[int] = field(default_factory=Counter)  # good and bad; only for files with a header

    def add(self, other: "Counters") -> None:
        self.skipped += other.skipped
        self.dropped += other.dropped
        self.ranges_with_rejects |= other.ranges_with_rejects
        self.rows_by_file.update(other.rows_by_file)


@dataclass
class Block:
    """Many rows, as an Arrow table."""

    table: pa.Table
    counters: Counters = field(default_factory=Counters)

    def __len__(self) -> int:
        return self.table.num_rows

    def __sizeof__(self) -> int:
        return self.table.nbytes


def count_values(table: pa.Table) -> int:
    return sum(int(ends[-1] - ends[0]) for ends, _ in map(arrays.ragged, table["values"].chunks))


def bytes_before(table: pa.Table) -> Array:
    """Roughly the memory taken by the rows before each row, and before the end."""
    sizes = np.full(table.num_rows, 32)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.large_string() or name in ("indices", "values"):
            item_bytes = 1 if column.type == pa.large_string() else column.type.value_type.byte_width
            sizes += _lengths(column) * item_bytes
    return arrays.offsets_of(sizes)


def cut_by_size(table: pa.Table, limit_bytes: int) -> list[tuple[int, int]]:
    """Ranges of rows of about `limit_bytes` each."""
    starts = np.flatnonzero(np.diff(bytes_before(table)[:-1] // limit_bytes, prepend=-1))
    return list(pairwise([*starts.tolist(), table.num_rows]))


def _lengths(column: pa.ChunkedArray) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *(np.diff(arrays.ragged(chunk)[0]) for chunk in column.chunks)])


def take(table: pa.Table, rows: Array) -> pa.Table:
    """A copy of these distinct rows. Arrow's own `take` goes through lists an item at a time."""
    positions = arrays.to_arrow(rows)
    columns = {
        name: _take_lists(column, rows) if name in ("indices", "values") else column.take(positions)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return pa.table(columns)


def _take_lists(column: pa.ChunkedArray, rows: Array) -> pa.Array:
    ends = arrays.offsets_of(_lengths(column)[rows])
    items = np.empty(ends[-1], column.type.value_type.to_pandas_dtype())
    places = np.full(len(column), -1)
    places[rows] = ends[:-1]
    first = 0
    for chunk in column.chunks:
        chunk_ends, chunk_items = arrays.ragged(chunk)
        chunk_places = places[first : first + len(chunk)]
        copy_lists(chunk_items.view(np.uint8), chunk_ends, items.view(np.uint8), chunk_places, items.itemsize)
        first += len(chunk)
    return arrays.to_lists(ends, items)


def select(table: pa.Table, key: str | None) -> pa.Table:
    """The rows of one key, or with None all rows."""
    if key is None:
        return table
    if "key" not in table.column_names:
        return table.slice(0, 0)
    matches = pc.equal(arrays.whole(table["key"]), arrays.strings([key])[0])
    rows = arrays.numbers(pc.indices_nonzero(matches)).view(np.int64)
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


class Grouping:
    """Rows grouped by key. Plain rows form one group, whose key is the empty string."""

    def __init__(self, keys: pa.Array | pa.ChunkedArray | None, rows: int) -> None:
        if keys is None:
            self.keys, self.groups = arrays.strings([""] if rows else []), np.zeros(rows, np.int32)
            self.ends = np.array([0, rows] if rows else [0])
            return
        encoded = arrays.whole(keys).dictionary_encode()
        ascending = pc.sort_indices(encoded.dictionary)
        ranks = np.empty(len(ascending), np.int32)
        ranks[arrays.numbers(ascending)] = np.arange(len(ascending), dtype=np.int32)
        self.keys = encoded.dictionary.take(ascending)  # sorted, as Python sorts strings
        self.groups = ranks[arrays.numbers(encoded.indices)]
        self.ends = arrays.offsets_of(np.bincount(self.groups, minlength=len(ranks)))

    @classmethod
    def of(cls, table: pa.Table) -> "Grouping":
        return cls(table["key"] if "key" in table.column_names else None, table.num_rows)

    @cached_property
    def order(self) -> Array:
        """Row numbers, by key and then in input order. Group g's lie between `ends[g]` and `ends[g + 1]`."""
        order = np.empty(len(self.groups), np.int64)
        order_by_group(self.groups, self.ends.copy(), order)
        return order

    def sorted(self, table: pa.Table, start: int = 0, stop: int | None = None) -> pa.Table:
        """The table in that order, or a range of it."""
        if len(self.keys) < 2 or np.all(self.groups[1:] >= self.groups[:-1]):
            return table[start:stop]
        return take(table, self.order[start:stop])
