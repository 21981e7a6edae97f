"""Grouping a table's rows by key."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows.block import Keys, take
from pipeline.rows.rearrange import order_by_group

_MANY_KEYS = 2000
_FIRST_BYTES = np.array([2**64 - 256 ** (8 - count) for count in range(9)], np.uint64)  # masks of a big-endian word


class Grouping:
    """Rows grouped by key. Plain rows form one group, whose key is the empty string."""

    def __init__(self, keys: pa.Array | pa.ChunkedArray | None, rows: int = 0) -> None:
        if keys is None:
            self.keys, self.groups = arrays.strings([""] if rows else []), np.zeros(rows, np.int32)
            self.offsets = np.array([0, rows] if rows else [0])
            return
        encoded = arrays.whole(keys).dictionary_encode()
        ascending = _ascending(encoded.dictionary)
        ranks = np.empty(len(ascending), np.int32)
        ranks[ascending] = np.arange(len(ascending), dtype=np.int32)
        self.keys = encoded.dictionary.take(arrays.to_arrow(ascending))  # sorted, as Python sorts strings
        self.groups = ranks[arrays.numbers(encoded.indices)]
        self.offsets = arrays.offsets_of(np.bincount(self.groups, minlength=len(ranks)))

    @classmethod
    def of(cls, table: pa.Table) -> "Grouping":
        return cls(table["key"] if "key" in table.column_names else None, table.num_rows)

    @cached_property
    def order(self) -> Array:
        """Row numbers, by key and then in input order. Group g's lie between `offsets[g]` and `offsets[g + 1]`."""
        order = np.empty(len(self.groups), np.int64)
        order_by_group(self.groups, self.offsets.copy(), order)
        return order

    def key(self, group: int) -> str:
        return self.keys[group].as_py()

    def groups_of(self, keys: Keys) -> Array:
        """The groups of those keys that have rows."""
        if keys is None:
            return np.arange(len(self.keys))
        return np.array([group for group, found in (arrays.search(self.keys, key) for key in keys) if found], np.int64)

    def rows_of(self, groups: Array) -> Array:
        """Row numbers, group by group."""
        starts, counts = self.offsets[groups], self.offsets[groups + 1] - self.offsets[groups]
        return self.order[np.repeat(starts - arrays.offsets_of(counts)[:-1], counts) + np.arange(counts.sum())]

    def sorted(self, table: pa.Table, start: int = 0, stop: int | None = None) -> pa.Table:
        """The table in that order, or a range of it."""
        if len(self.keys) < 2 or np.all(self.groups[1:] >= self.groups[:-1]):
            return table[start:stop]
        return take(table, self.order[start:stop])


def _ascending(keys: pa.Array) -> Array:
    """The order that sorts distinct keys.

    Numbers sort several times as fast as strings. So many keys are sorted by the eight bytes after their common
    prefix, and only those that tie are compared whole.
    """
    if len(keys) < _MANY_KEYS or keys.type != pa.large_string():  # labels are grouped too
        return arrays.numbers(pc.sort_indices(keys)).view(np.int64)
    lowest, highest = (edge.encode() for edge in pc.min_max(keys).as_py().values())
    prefix = next((at for at, byte in enumerate(lowest) if byte != highest[at]), len(lowest))
    offsets, text = arrays.ragged(keys)
    words_at = np.ndarray(len(text) + 1, ">u8", np.append(text, np.zeros(8, np.uint8)), strides=1)
    words = words_at[offsets[:-1] + prefix] & _FIRST_BYTES[np.minimum(np.diff(offsets) - prefix, 8)]
    order = np.argsort(words)
    ties = np.diff(words[order]) == 0
    tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
    order[tied] = order[tied][arrays.numbers(pc.sort_indices(keys.take(arrays.to_arrow(order[tied]))))]
    return order
