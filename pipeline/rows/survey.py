"""What a pass over the rows learns: counts and widths per key, merged up a tree."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.errors import UnknownKeyError
from pipeline.rows import label_counts
from pipeline.rows.block import Block, Counters, Grouping
from pipeline.rows.columns import unify

NO_INDEX = 2**63 - 1
COUNT_COLUMNS = ("rows", "values", "width", "smallest")

REDUCERS = {"rows": np.add, "values": np.add, "width": np.maximum, "smallest": np.minimum}
REDUCERS |= {"label_min": np.fmin, "label_max": np.fmax}
_WAITING_ROWS = 200_000


class Depth(Enum):
    TOTALS = "no counts per key"
    KEYS = "a group for each key"
    LABELS = "and each key's labels"


@dataclass(frozen=True)
class Survey:
    """`keys` is sorted, with a row for each key; the one row of plain input has the empty key."""

    keys: pa.Table
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    num_labels: int = 0
    counters: Counters = field(default_factory=Counters)
    labels: pa.Table | None = None
    widest: int = 0  # of rows that are not counted in `keys`

    @classmethod
    def without_rows(cls, plain_width: int | None = None) -> "Survey":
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
        return int(self.column("width").max(initial=self.widest))

    def total(self, name: str) -> int:
        return int(self.column(name).sum())

    def take(self, places: arrays.Array) -> "Survey":
        keys = self.keys.take(arrays.to_arrow(places))
        labels = self.labels and self.labels.filter(pc.is_in(self.labels["key"], arrays.whole(keys["key"])))
        return replace(self, keys=keys, labels=labels)

    def only(self, key: str | None) -> "Survey":
        if key is None:
            return self
        place, found = arrays.search(self.names, key)
        if not found or not key:
            raise unknown_key(key, self.names)
        return replace(self, keys=self.keys.slice(place, 1))


_NO_KEYS = Survey.without_rows().keys


def unknown_key(key: str, keys: pa.Array) -> UnknownKeyError:
    place = arrays.search(keys, key)[0]
    nearby = {name.lower(): name for name in keys[max(place - 5000, 0) : place + 5000].to_pylist() if name}
    close = [nearby[name] for name in difflib.get_close_matches(key.lower(), nearby)]
    hint = "did you mean {}?" if close else "the keys include {}" if nearby else "the data has no keys"
    return UnknownKeyError(f"no key {key!r}; " + hint.format(", ".join(map(repr, close or [*nearby.values()][:3]))))


def agree(found: Survey, known: Survey) -> bool:
    """Whether a pass has found the rows that an earlier one counted."""
    names = ["key", *COUNT_COLUMNS]
    return found.width <= known.width and (not found.keys or found.keys.select(names).equals(known.keys.select(names)))


def merge(surveys: list[Survey]) -> Survey:
    if len(surveys) == 1:
        return surveys[0]
    counters = Counters()
    for survey in surveys:
        counters.add(survey.counters)
    labels = [survey.labels for survey in surveys if survey.labels is not None]
    return Survey(
        _merge_keys([survey.keys for survey in surveys if survey.keys.num_rows] or [_NO_KEYS]),
        unify(survey.schema for survey in surveys),
        max(survey.num_labels for survey in surveys),
        counters,
        label_counts.merge(labels) if labels else None,
        max(survey.widest for survey in surveys),
    )


def _merge_keys(tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    table = arrays.concatenate(tables)
    columns = {name: arrays.numbers(table[name]) for name in table.column_names if name != "key"}
    for name in columns.keys() - COUNT_COLUMNS:  # a survey without rows has no label ranges
        columns[name] = np.where(arrays.validity(table[name]), columns[name], np.nan)
    return reduce_by_key(Grouping.of(table), columns)


def reduce_by_key(grouping: Grouping, columns: dict[str, arrays.Array]) -> pa.Table:
    reduced = {"key": grouping.keys}
    for name, values in columns.items():
        ordered = values if len(grouping.keys) < 2 else values[grouping.order]
        reduced[name] = arrays.to_arrow(REDUCERS[name].reduceat(ordered, grouping.ends[:-1]))
    return pa.table(reduced)


def row_counts(index_lists: pa.Array | pa.ChunkedArray) -> dict[str, arrays.Array]:
    """Each row's share of its key's counts."""
    ends, indices = arrays.ragged(index_lists)
    counts = np.diff(ends)
    firsts = indices.take(ends[:-1], mode="clip").astype(np.int64) if len(indices) else counts
    return {"rows": np.ones_like(counts), "values": counts, "smallest": np.where(counts, firsts, NO_INDEX)}


def _of_rows(table: pa.Table, columns: dict[str, arrays.Array], depth: Depth) -> Survey:
    """`table` has the key and, if it is counted, the label of each row; `columns` has its share of the counts."""
    if depth == Depth.LABELS:
        return Survey(
            reduce_by_key(Grouping.of(table), columns | label_counts.ranges(table)), labels=label_counts.count(table)
        )
    return Survey(reduce_by_key(Grouping.of(table), columns))


def _count_labels(table: pa.Table) -> int:
    if "label" not in table.column_names or not pa.types.is_large_list(table["label"].type):
        return 0
    ends, labels = arrays.ragged(table["label"])
    return int(np.nan_to_num(labels[ends[0] : ends[-1]].max(initial=-1))) + 1


class Surveyor:
    """Surveys blocks as they pass, in memory that follows the number of keys.

    Grouping has a high fixed cost, so the small columns of many blocks are grouped at once.
    """

    def __init__(self, depth: Depth) -> None:
        self._depth = depth
        self._surveys = [Survey(_NO_KEYS)]
        self._waiting: list[tuple[pa.Table, dict[str, arrays.Array]]] = []
        self._waiting_rows = 0

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            table, widths = block.table, arrays.numbers(block.table["width"])
            names = frozenset(table.column_names)
            widest = int(widths.max(initial=0)) if self._depth == Depth.TOTALS else 0
            totals = Survey(_NO_KEYS, table.schema, _count_labels(table), block.counters, None, widest)
            self._surveys.append(totals)
            if self._depth != Depth.TOTALS and len(block):
                wanted = names & ({"key", "label"} if self._depth == Depth.LABELS else {"key"}) | {"width"}
                self._waiting.append((table.select(sorted(wanted)), row_counts(table["indices"]) | {"width": widths}))
            self._waiting_rows += len(block) + 1000
            if self._waiting_rows > max(_WAITING_ROWS, self._surveys[0].keys.num_rows):
                self.result()
            yield block

    def result(self) -> Survey:
        if self._waiting:
            tables, counts = zip(*self._waiting, strict=True)
            columns = {name: np.concatenate([own[name] for own in counts]) for name in COUNT_COLUMNS}
            self._surveys.append(_of_rows(arrays.concatenate(tables), columns, self._depth))
        self._surveys, self._waiting, self._waiting_rows = [merge(self._surveys)], [], 0
        return self._surveys[0]
