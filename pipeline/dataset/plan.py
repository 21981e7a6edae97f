"""A dataset's recipe, and the one pass over its rows that every sink makes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.origin import Origin
from pipeline.dataset.reader import Reader
from pipeline.dataset.sources.base import Chain, Metadata, Partition, Request, Source
from pipeline.dataset.steps.base import Step
from pipeline.dataset.steps.selecting import SelectKeys
from pipeline.errors import UnknownKeyError, describe_left_out, warn_at_caller
from pipeline.rows import columns, statistics
from pipeline.rows.block import Counters, Keys
from pipeline.rows.examples import Converter, StatisticsNeeded
from pipeline.rows.statistics import Collector, Detail, Statistics
from pipeline.scheduling import cluster, graphs, running

Result = TypeVar("Result")
Consumer: TypeAlias = Callable[[int, Iterator[pa.Table]], Result]  # of a partition's number and its rows


@dataclass(frozen=True)
class Plan:
    origin: Origin
    dtype: np.dtype[Any]
    keys: Keys = None  # those that the source is asked for
    steps: tuple[Step, ...] = ()
    _found: list[Statistics] = field(default_factory=list)  # after the steps, once a pass has counted them

    @property
    def source(self) -> Source:
        return self.origin.source

    @property
    def metadata(self) -> Metadata:
        """The source's, as far as the steps are known to change it."""
        metadata = self.origin.metadata(self.keys)
        draws = metadata.draws + sum(step.needs_positions for step in self.steps)
        return metadata._replace(schema=self.schema_after(metadata.schema), draws=draws)

    def schema_after(self, schema: pa.Schema) -> pa.Schema:
        return reduce(lambda before, step: step.schema(before), self.steps, schema)

    @property
    def keeps_keys(self) -> bool:
        return all(step.keeps_keys for step in self.steps)

    @property
    def selected(self) -> Keys:
        return next(
            (step.keys for step in self.steps[::-1] if isinstance(step, SelectKeys)),
            self.keys if self.keeps_keys else None,
        )

    @property
    def token(self) -> object:
        steps = [step.token for step in self.steps]
        return (
            self.source.token(self.keys),
            self.origin.row_number,
            self.keys,
            steps,
            self.dtype,
            cluster.thread_count(),
        )

    def then(self, step: Step) -> "Plan":
        return Plan(self.origin, self.dtype, self.keys, (*self.steps, step))

    def select(self, keys: tuple[str, ...]) -> "Plan":
        """The source is told the keys too, unless a user's function is to see the rows of others first."""
        for key in sorted({*keys} - {*held}) if (held := self.selected) is not None else ():
            raise UnknownKeyError(
                f"no key {key!r}; this dataset holds only {', '.join(map(repr, held or ())) or 'none'}"
            )
        if self.steps and (known := self.known()):
            known.only(keys)
        if any(step.calls_user or step.reports for step in self.steps):
            return self.then(SelectKeys(keys))
        self.origin.known(keys)
        return Plan(self.origin, self.dtype, keys, (*self.steps, SelectKeys(keys)) if self.steps else ())

    def labels(self, found: Statistics) -> str:
        kind = columns.label_kind(found.schema)
        return "binary" if (kind, self.metadata.labels, self.keeps_keys) == ("number", "binary", True) else kind

    def converter(self, found: Statistics) -> Converter:
        return Converter(self.dtype, found.schema, found.width, found.num_labels)

    def reader(self, request: Request = Request()) -> Reader:
        """Each step is told the largest width of the keys that have been selected by then, if that is known."""
        metadata, known = self.origin.metadata(self.keys), self.origin.known(self.keys) if self.steps else None
        steps, seen = [], known
        for step in self.steps:
            width, num_labels = (
                (seen.width or known.width, known.num_labels) if known and seen else (metadata.width, None)
            )
            steps.append((step, Converter(self.dtype, pa.schema([]), width, num_labels, is_provisional=not known)))
            if known and isinstance(step, SelectKeys):
                seen = known.take(known.places_of(step.keys))
        return Reader(self.keys, tuple(steps), known.schema if known else metadata.schema, request)

    def partitions(self) -> list[Any]:
        partitions = self.origin.partitions(self.keys)
        size = max((step.batch_bytes for step in self.steps if step.joins_partitions), default=0)
        if not size or not cluster.shares_memory():
            return partitions
        count = max(len(partitions) * size // max(self.source.size(self.keys), 1), 1)
        return [Chain(partitions[start : start + count]) for start in range(0, len(partitions), count)]

    def known(self) -> Statistics | None:
        """The statistics, if they take no pass."""
        known = self.origin.known(self.keys)
        return next(iter(self._found), None) if self.steps else known

    def statistics(self, detail: Detail = Detail.KEYS) -> Statistics:
        if detail == Detail.KEYS and (known := self.known()):
            return report(known)
        return self.run(
            lambda plan: plan.scan(count_rows, "reading", detail, Request(values=detail == Detail.LABELS))[1]
        )

    def count_source(self) -> Statistics:
        """The statistics from before the steps, by a pass of their own if need be."""
        return self.origin.known(self.keys) or Plan(self.origin, self.dtype, self.keys).statistics()

    def run(self, sink: Callable[["Plan"], Result]) -> Result:
        """A user's function gets X at the largest width, which for text takes a pass. Many a function never looks at
        X, so on threads that pass is made only once one does, and the sink then starts again.
        """
        if cluster.shares_memory() or not any(step.calls_user for step in self.steps):
            try:
                return sink(self)
            except StatisticsNeeded:
                pass
        self.count_source()
        return sink(self)

    def bag(self) -> Any:
        """The blocks, not yet read."""
        if any(step.calls_user for step in self.steps):
            self.count_source()
        return graphs.bag_of(self.reader(), self.partitions(), "read", self.token)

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
        known, reader = self.origin.known(self.keys), self.reader()
        detail = Detail.KEYS if self.steps and detail == Detail.TOTALS else detail
        source_detail = None if known else Detail.KEYS if self.steps else detail
        visit = partial(_visit, reader, request, consume, source_detail, detail if known or self.steps else None)
        partitions = self.partitions() if partitions is None else partitions
        check = replace(reader, steps=()).count
        results, pair = running.run_and_fold(visit, partitions, _merge_pairs, stage, check, keep)
        read, found = pair
        source = known or self.origin.learn(read, self.keys, source_detail or detail)
        if self.steps:
            found.counters.add(Counters() if known else source.counters)
            return results, report(self.after_steps(found, source))
        return results, report(self.origin.confirm(found, known) if known else source)

    def after_steps(self, found: Statistics, source: Statistics) -> Statistics:
        """Complete the counts of the rows that the steps gave. Keys keep their widths, unless a step changed X's."""
        for step in self.steps:
            step.check(found, source)
        if len(found.counters.resized) > 1:
            sizes = sorted(dict(sizes).get("width", source.width) for sizes in found.counters.resized)
            raise ValueError(f"map_batches' function must give X, and y, one width in every batch; X had {sizes}")
        resized = dict(next(iter(found.counters.resized), ()))
        is_foreseen = self.keeps_keys or not found.keys
        schema = columns.unify([*[self.schema_after(source.schema)] * is_foreseen, found.schema])
        if "key" not in schema.names:
            found = statistics.merge([found, Statistics.without_rows(0)])
        widths = np.maximum(found.column("width"), resized.get("width", source.widths_of(found.names)))
        keys = columns.with_column(found.keys, "width", arrays.to_arrow(widths))
        num_labels = resized.get("num_labels", source.num_labels) * (columns.label_kind(schema) == "multi")
        found = replace(
            found, keys=keys, schema=schema, num_labels=num_labels, ungrouped=(0, 0, 0 if keys else source.width)
        )
        self._found[:] = [found]
        return found


def _visit(
    reader: Reader,
    request: Request | Callable[[int], Request],
    consume: Consumer[Result],
    source_detail: Detail | None,
    result_detail: Detail | None,
    number: int,
    partition: Partition,
) -> tuple[Result, list[Statistics]]:
    """Rows are counted as the source gives them, as the sink gets them, or both."""
    read, given = Collector(source_detail or Detail.TOTALS), Collector(result_detail or Detail.TOTALS)
    reader = replace(reader, request=request(number) if callable(request) else request)
    blocks = reader.blocks(partition, read if source_detail else None)
    tables = (block.table for block in (map(given.add, blocks) if result_detail else blocks) if block)
    return consume(number, tables), [read.result(), given.result()]


def _merge_pairs(pairs: list[list[Statistics]]) -> list[Statistics]:
    return [statistics.merge(list(side)) for side in zip(*pairs, strict=True)]


def count_rows(number: int, tables: Iterator[pa.Table]) -> int:
    return sum(table.num_rows for table in tables)


def report(found: Statistics) -> Statistics:
    if message := describe_left_out(found.counters.skipped, found.counters.dropped):
        warn_at_caller(message)
    return found
