"""The columnar block that rows travel in, and ways to rearrange its rows."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows.rearrange import copy_lists, order_by_group
from pipeline.storage.ranges import ByteRange

Keys: TypeAlias = tuple[str, ...] | None  # a selection of keys, sorted; None means all rows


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
        if column.type == pa.large_string() or name in ("indices", "values"):
            sizes += _lengths(column) * (1 if column.type == pa.large_string() else column.type.value_type.byte_width)
    return sizes


def cut_by_size(table: pa.Table, limit_bytes: int) -> list[tuple[int, int]]:
    """Ranges of rows of about `limit_bytes` each."""
    return arrays.cut(row_sizes(table), limit_bytes)


def _lengths(column: pa.ChunkedArray) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *(np.diff(arrays.ragged(chunk)[0]) for chunk in column.chunks)])


def take(table: pa.Table, rows: Array) -> pa.Table:
    """A copy of these rows, in time that follows their size and not the table's.

    Arrow's own `take` goes through lists an item at a time, and joins a column's chunks first.
    """
    batches = table.to_batches()
    sources: list[tuple[pa.RecordBatch, Array, Any]]
    if len(batches) < 2:
        sources, order = [(batch, rows, slice(None)) for batch in batches], None
    else:
        starts = arrays.offsets_of(np.array([len(batch) for batch in batches]))
        homes = (np.searchsorted(starts, rows, "right") - 1).astype(np.int32)
        offsets, order = arrays.offsets_of(np.bincount(homes, minlength=len(batches))), np.empty(len(rows), np.int64)
        order_by_group(homes, offsets.copy(), order)
        places = (order[start:stop] for start, stop in pairwise(offsets))
        sources = [
            (b, rows[own] - start, own) for b, start, own in zip(batches, starts, places, strict=False) if len(own)
        ]
    if not sources:
        return table.slice(0, 0)
    vectors = [name for name in ("indices", "values") if name in table.column_names]
    small = pa.Table.from_batches(batch.drop_columns(vectors).take(arrays.to_arrow(own)) for batch, own, _ in sources)
    if order is not None:
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        small = small.take(arrays.to_arrow(back))
    columns = dict(zip(small.column_names, small.columns, strict=True))
    columns |= {name: _take_lists(name, sources, len(rows)) for name in vectors}
    return pa.table({name: columns[name] for name in table.column_names})


def _take_lists(name: str, sources: list[tuple[pa.RecordBatch, Array, Any]], count: int) -> pa.Array:
    """Each source is a batch, the rows that are taken from it, and their places in the result."""
    lists, lengths = [arrays.ragged(batch[name]) for batch, _, _ in sources], np.empty(count, np.int64)
    for (offsets, _), (_, rows, places) in zip(lists, sources, strict=True):
        lengths[places] = offsets[rows + 1] - offsets[rows]
    starts = arrays.offsets_of(lengths)
    result = np.empty(starts[-1], lists[0][1].dtype)
    for (offsets, items), (_, rows, places) in zip(lists, sources, strict=True):
        wanted, to = arrays.frozen(rows), arrays.frozen(starts[:-1][places])
        copy_lists(items.view(np.uint8), offsets, wanted, result.view(np.uint8), to, result.itemsize)
    return arrays.to_lists(starts, result)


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
