"""Counts and widths per key: collected in each partition, and merged up a tree."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.errors import UnknownKeyError
from pipeline.rows import label_counts
from pipeline.rows.block import Block, Counters, Keys, count_values
from pipeline.rows.columns import NO_COLUMNS, unify
from pipeline.rows.grouping import Grouping

NO_INDEX = 2**63 - 1
COUNT_COLUMNS = ("rows", "values", "width", "smallest")

REDUCERS = {"rows": np.add, "values": np.add, "width": np.maximum, "smallest": np.minimum}
REDUCERS |= {"label_min": np.fmin, "label_max": np.fmax, "odd_labels": np.add, "odd_values": np.add}
_WAITING_ROWS = 200_000


class Detail(Enum):
    TOTALS = "no counts per key"
    KEYS = "counts for each key"
    LABELS = "and each key's labels"


@dataclass(frozen=True)
class Statistics:
    """`keys` is sorted, with a row for each key; the one row of plain input has the empty key."""

    keys: pa.Table
    schema: pa.Schema = NO_COLUMNS
    num_labels: int = 0
    counters: Counters = field(default_factory=Counters)
    labels: pa.Table | None = None
    ungrouped: tuple[int, int, int] = (0, 0, 0)  # the rows, values and width of what is not counted in `keys`

    @classmethod
    @lru_cache(maxsize=16)
    def without_rows(cls, plain_width: int | None = None) -> "Statistics":
        keys = [] if plain_width is None else [""]
        counts = {"rows": 0, "values": 0, "width": plain_width or 0, "smallest": NO_INDEX}
        columns = {name: arrays.to_arrow(np.full(len(keys), count, np.int64)) for name, count in counts.items()}
        return cls(pa.table({"key": arrays.strings(keys), **columns}))

    def column(self, name: str) -> arrays.Array:
        return arrays.numbers(self.keys[name])

    @property
    def names(self) -> pa.Array:
        return arrays.whole(self.keys["key"])

    @property
    def width(self) -> int:
        return int(self.column("width").max(initial=self.ungrouped[2]))

    def total(self, name: str) -> int:
        return int(self.column(name).sum()) + self.ungrouped[COUNT_COLUMNS.index(name)]

    @property
    def sizes(self) -> arrays.Array:
        return bytes_in_memory(self.column("rows"), self.column("values"))

    @property
    def size(self) -> int:
        return int(self.sizes.sum())

    def take(self, places: arrays.Array) -> "Statistics":
        keys = self.keys.take(arrays.to_arrow(places))
        labels = self.labels and self.labels.filter(pc.is_in(self.labels["key"], arrays.whole(keys["key"])))
        return replace(self, keys=keys, labels=labels)

    def places_of(self, keys: tuple[str, ...]) -> arrays.Array:
        """Those of the keys that have rows."""
        return np.array([place for place, found in (arrays.search(self.names, key) for key in keys) if found], np.int64)

    def widths_of(self, names: pa.Array) -> arrays.Array:
        """Each key's width, or the largest for a key that is not here."""
        if names.equals(self.names):
            return self.column("width")
        widths = self.keys["width"].take(pc.index_in(names, self.names))
        return np.where(arrays.validity(widths), arrays.numbers(widths), self.width)

    def only(self, keys: Keys) -> "Statistics":
        """Raises for a key that has no rows."""
        if keys is None:
            return self
        if len(places := self.places_of(keys)) < len(keys) or "" in keys:
            raise unknown_key(next(key for key in keys if not key or not arrays.search(self.names, key)[1]), self.names)
        return self.take(places)


_NO_KEYS = Statistics.without_rows().keys


def bytes_in_memory(rows: Any, values: Any) -> Any:
    return 32 * rows + 12 * values


def unknown_key(key: str, keys: pa.Array) -> UnknownKeyError:
    place = arrays.search(keys, key)[0]
    nearby = {name.lower(): name for name in keys[max(place - 5000, 0) : place + 5000].to_pylist() if name}
    close = [nearby[name] for name in difflib.get_close_matches(key.lower(), nearby)]
    hint = "did you mean {}?" if close else "the keys include {}" if nearby else "the data has no keys"
    return UnknownKeyError(f"no key {key!r}; " + hint.format(", ".join(map(repr, close or [*nearby.values()][:3]))))


def agree(found: Statistics, known: Statistics) -> bool:
    """Whether a pass has found the rows that an earlier one counted."""
    if not found.keys:
        return found.width <= known.width and all(found.total(name) == known.total(name) for name in ("rows", "values"))
    names = ["key", "rows", "values", "smallest"]
    return found.keys.select(names).equals(known.keys.select(names)) and not np.any(
        found.column("width") > known.column("width")
    )


def merge(parts: list[Statistics]) -> Statistics:
    if len(parts) == 1:
        return parts[0]
    counters = Counters()
    for found in parts:
        counters.add(found.counters)
    labels = [found.labels for found in parts if found.labels is not None]
    rows, values, widths = zip(*(found.ungrouped for found in parts), strict=True)
    return Statistics(
        _merge_keys([found.keys for found in parts if found.keys.num_rows] or [_NO_KEYS]),
        unify(found.schema for found in parts),
        max(found.num_labels for found in parts),
        counters,
        label_counts.merge(labels) if labels else None,
        (sum(rows), sum(values), max(widths)),
    )


def _merge_keys(tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    table = arrays.concatenate(tables)

    def columns() -> Iterator[tuple[str, arrays.Array]]:
        """One at a time, since joining each takes a copy."""
        for name in table.drop_columns("key").column_names:
            values = arrays.numbers(column := arrays.whole(table[name]))
            if column.null_count:  # statistics of no rows have no label ranges
                values = np.where(arrays.validity(column), values, 0 if "odd" in name else np.nan)
            yield name, values

    return reduce_by_key(Grouping.of(table), columns())


def reduce_by_key(grouping: Grouping, columns: Iterable[tuple[str, arrays.Array]]) -> pa.Table:
    reduced, groups = {"key": grouping.keys}, grouping.groups.astype(np.intp) if len(grouping.keys) > 1 else None
    for name, values in columns:
        if groups is None:
            totals = REDUCERS[name].reduceat(values, grouping.offsets[:-1])
        else:
            totals = np.zeros(len(grouping.keys), np.result_type(values, np.int64))
            if REDUCERS[name] is not np.add:  # an extreme starts from any of its key's values
                totals[groups] = values
            REDUCERS[name].at(totals, groups, values.astype(totals.dtype, copy=False))
        reduced[name] = arrays.to_arrow(totals)
    return pa.table(reduced)


def row_counts(index_lists: pa.ChunkedArray) -> dict[str, arrays.Array]:
    """Each row's share of its key's counts."""
    counts, smallest = [], []
    for offsets, indices in map(arrays.ragged, index_lists.chunks):
        counts.append(np.diff(offsets))
        firsts = indices.take(offsets[:-1], mode="clip").astype(np.int64) if len(indices) else counts[-1]
        smallest.append(np.where(counts[-1], firsts, NO_INDEX))
    return {
        "rows": np.ones(len(index_lists), np.int64),
        "values": np.concatenate(counts),
        "smallest": np.concatenate(smallest),
    }


def _of_rows(table: pa.Table, columns: dict[str, arrays.Array], detail: Detail) -> Statistics:
    """`table` has the key and, if it is counted, the label of each row; `columns` has its share of the counts."""
    labels = None
    if detail == Detail.LABELS:
        columns, labels = columns | label_counts.ranges(table), label_counts.count(table)
    return Statistics(reduce_by_key(Grouping.of(table), columns.items()), labels=labels)


def _count_labels(table: pa.Table) -> int:
    if "label" not in table.column_names or not pa.types.is_large_list(table["label"].type):
        return 0
    offsets, labels = arrays.ragged(table["label"])
    return int(np.nan_to_num(labels[offsets[0] : offsets[-1]].max(initial=-1))) + 1


class Collector:
    """Counts blocks as they pass, in memory that follows the number of keys.

    Grouping has a high fixed cost, so the small columns of many blocks are grouped at once.
    """

    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self._counted = [Statistics(_NO_KEYS)]
        self._waiting: list[tuple[pa.Table, dict[str, arrays.Array]]] = []
        self._waiting_rows = 0

    def add(self, block: Block) -> Block:
        table, widths = block.table, arrays.numbers(block.table["width"])
        is_totals = self._detail == Detail.TOTALS
        totals = (len(block), count_values(table), int(widths.max(initial=0))) if is_totals else (0, 0, 0)
        self._counted.append(Statistics(_NO_KEYS, table.schema, _count_labels(table), block.counters, None, totals))
        if not is_totals and len(block):
            wanted = {"key", "width", "label" if self._detail == Detail.LABELS else "key"} & {*table.column_names}
            counts = row_counts(table["indices"]) | {"width": widths}
            counts |= label_counts.not_finite(table) if self._detail == Detail.LABELS else {}
            self._waiting.append((table.select(sorted(wanted)), counts))
        self._waiting_rows += len(block) + 1000
        if self._waiting_rows > max(_WAITING_ROWS, self._counted[0].keys.num_rows):
            self.result()
        return block

    def result(self) -> Statistics:
        if self._waiting:
            tables, counts = zip(*self._waiting, strict=True)
            columns = {name: np.concatenate([own[name] for own in counts]) for name in counts[0]}
            self._counted.append(_of_rows(arrays.concatenate(tables), columns, self._detail))
        self._counted, self._waiting, self._waiting_rows = [merge(self._counted)], [], 0
        return self._counted[0]
