"""A dataset's recipe, and the one pass over its rows that every sink makes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import dask.bag
import numpy as np
import pyarrow as pa

from pipeline.dataset.sources.base import Metadata, Partition, Request, Source
from pipeline.errors import UnknownKeyError, describe_left_out, warn_left_out
from pipeline.rows import columns, statistics
from pipeline.rows.block import Block, Keys, changed_input, select
from pipeline.rows.examples import Converter
from pipeline.rows.statistics import Collector, Detail, Statistics
from pipeline.scheduling import cluster, graphs, running
from pipeline.storage.files import check_unchanged

Result = TypeVar("Result")
Consumer: TypeAlias = Callable[[int, Iterator[pa.Table]], Result]  # of a partition's number and its rows


@dataclass(frozen=True)
class Reader:
    """What a task does to a partition before the sink sees its rows."""

    keys: Keys
    request: Request = Request()

    def blocks(self, partition: Partition, read: Collector | None = None) -> Iterator[Block]:
        """`read` counts the rows as the source gives them."""
        for block in partition.blocks(self.request):
            running.stop_if_abandoned()
            yield replace(read.add(block) if read else block, table=select(block.table, self.keys))

    def count(self, partition: Partition) -> int:
        return sum(map(len, self.blocks(partition)))

    def __call__(self, partition: Partition) -> list[Block]:
        return list(self.blocks(partition))


@dataclass
class _Learned:
    """What passes have found out about a source. All the plans on that source share it."""

    statistics: Statistics | None = None
    has_changed: bool = False
    rejects_are_saved: bool = False


@dataclass(frozen=True)
class Plan:
    source: Source
    dtype: np.dtype[Any]
    keys: Keys = None
    _learned: _Learned = field(default_factory=_Learned)

    @property
    def metadata(self) -> Metadata:
        return self.source.metadata(self.keys)

    @property
    def reader(self) -> Reader:
        return Reader(self.keys)

    @property
    def token(self) -> object:
        return self.source.token(self.keys), self.keys, cluster.thread_count()

    def select(self, keys: tuple[str, ...]) -> "Plan":
        for key in sorted({*keys} - {*self.keys}) if self.keys is not None else ():
            raise UnknownKeyError(f"no key {key!r}; this dataset holds only {', '.join(map(repr, self.keys or ()))}")
        (selected := replace(self, keys=keys)).known()
        return selected

    def labels(self, found: Statistics) -> str:
        kind = columns.label_kind(found.schema)
        return "binary" if (kind, self.metadata.labels) == ("number", "binary") else kind

    def converter(self, found: Statistics) -> Converter:
        return Converter(self.dtype, found.schema, found.num_labels)

    def require_visible(self) -> None:
        files = self.source.files(self.keys)
        cluster.require_visible(*(file.place for file in files[:1] + files[1:][-1:]))

    def partitions(self) -> list[Any]:
        self.require_visible()
        return self.source.partitions(self.keys)

    def known(self) -> Statistics | None:
        """The statistics, if they take no pass."""
        if self._learned.has_changed:
            raise changed_input()
        if (found := self._learned.statistics or self.source.statistics(self.keys)) is None:
            return None
        check_unchanged(self.source.files(self.keys))
        return found.only(self.keys)

    def statistics(self, detail: Detail = Detail.KEYS) -> Statistics:
        if detail == Detail.KEYS and (known := self.known()):
            return _reported(known)
        return self.scan(count_rows, "reading", detail, Request(values=False))[1]

    def bag(self) -> dask.bag.Bag:
        """The blocks, not yet read."""
        return graphs.bag_of(self.reader, self.partitions(), "read", self.token)

    def scan(
        self,
        consume: Consumer[Result],
        stage: str,
        detail: Detail = Detail.KEYS,
        request: Request | Callable[[int], Request] = Request(),
        partitions: list[Any] | None = None,
        keep: bool = False,
    ) -> tuple[list[Result], Statistics]:
        """Give each partition's rows to `consume`, which must exhaust them, and count them in the same pass.

        This is a bag that reads each partition, and a reduction of its counts and widths per key. With `keep`,
        a cluster's results stay with its workers, as Futures.
        """
        known, reader = self.known(), self.reader
        visit = partial(_visit, reader, request, consume, detail, known is None)
        partitions = self.partitions() if partitions is None else partitions
        results, found = running.run_and_fold(visit, partitions, statistics.merge, stage, reader.count, keep)
        return results, _reported(self._confirm(found, known) if known else self._learn(found, detail))

    def _learn(self, found: Statistics, detail: Detail) -> Statistics:
        """Take in the first pass over all of the source."""
        metadata = self.metadata
        found = replace(found, schema=columns.unify([metadata.schema, found.schema]))
        if not metadata.keyed:
            found = statistics.merge([found, Statistics.without_rows(metadata.width or 0)])
        if self.source.rejects and not self._learned.rejects_are_saved:
            self.source.save_rejects(self.source.rejects, found.counters)
            self._learned.rejects_are_saved = True
        found = self.source.complete(found)
        if detail != Detail.TOTALS:
            self._learned.statistics = found
        return found.only(self.keys)

    def _confirm(self, found: Statistics, known: Statistics) -> Statistics:
        """A file can change and keep its size and time, so a later pass must find what the first one did."""
        if not statistics.agree(found, known):
            self._learned.has_changed = True
            raise changed_input()
        if not found.keys:
            return known
        keys = found.keys.drop_columns("width").append_column("width", known.keys["width"])
        return replace(known, keys=keys, labels=found.labels)


def _visit(
    reader: Reader,
    request: Request | Callable[[int], Request],
    consume: Consumer[Result],
    detail: Detail,
    is_first_pass: bool,
    number: int,
    partition: Partition,
) -> tuple[Result, Statistics]:
    reader, collector = replace(reader, request=request(number) if callable(request) else request), Collector(detail)
    blocks = reader.blocks(partition, collector) if is_first_pass else map(collector.add, reader.blocks(partition))
    return consume(number, (block.table for block in blocks)), collector.result()


def count_rows(number: int, tables: Iterator[pa.Table]) -> int:
    return sum(table.num_rows for table in tables)


def _reported(found: Statistics) -> Statistics:
    if message := describe_left_out(found.counters.skipped, found.counters.dropped):
        warn_left_out(message)
    return found
