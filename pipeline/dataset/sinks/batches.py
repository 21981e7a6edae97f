"""A dataset's rows a few at a time: the first ones, or all of them in batches."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping import shuffle
from pipeline.dataset.grouping.cutting import plan_merges
from pipeline.dataset.grouping.runs import Merge
from pipeline.dataset.origin import Numbered
from pipeline.dataset.plan import Plan
from pipeline.dataset.reader import Reader
from pipeline.dataset.sources.base import Partition, Request
from pipeline.dataset.steps.sampling import positions_of, scramble
from pipeline.rows.block import Block, ready_to_take, take
from pipeline.rows.examples import Converter, Examples
from pipeline.rows.statistics import Collector, Detail, Statistics
from pipeline.scheduling import cluster, running, streaming
from pipeline.storage.places import Place

_OWN_KEY = "carried.key of the row"  # while the rows are sorted by their draws
_TAKE_BYTES = 8 << 20


def head(count: int, plan: Plan) -> Examples:
    """At the dataset's largest width if that is known, and else at the least that holds these rows."""
    reader, blocks = plan.reader(Request(glance=True)), list[Block]()
    for partition in _partitions_in_turn(plan):
        blocks += running.run(partial(_first_rows, reader, count - sum(map(len, blocks))), [partition], "reading")[0]
        if sum(map(len, blocks)) >= count:
            break
    if not (found := plan.known() if blocks or not count else plan.statistics()):
        collector, known = Collector(Detail.TOTALS), plan.origin.known(plan.keys)
        for block in blocks:
            collector.add(block)
        own, resized = collector.result(), blocks[0].resized if blocks else {}
        width = resized.get("width", max(own.width, known.width if known else plan.metadata.width or 0))
        num_labels = resized.get("num_labels", max(own.num_labels, known.num_labels if known else 0))
        schema = own.schema if blocks else plan.metadata.schema
        found = replace(own, schema=schema, num_labels=num_labels, ungrouped=(0, 0, width))
    return plan.converter(found).examples([block.table for block in blocks])


def _partitions_in_turn(plan: Plan) -> Iterator[Any]:
    """The first partition's rows can be numbered without counting any."""
    if plan.origin.row_number:
        yield Numbered(plan.source.partitions(None)[0], 0, None)
    yield from plan.origin.partitions(plan.keys)[plan.origin.row_number :]


def _first_rows(reader: Reader, count: int, partition: Partition) -> list[Block]:
    blocks: list[Block] = []
    for block in filter(None, reader.blocks(partition)) if count else ():
        blocks.append(replace(block, table=take(block.table, np.arange(min(count, len(block))))))
        if not (count := count - len(blocks[-1])):
            break
    return blocks


@dataclass(frozen=True)
class Batches:
    """Each iteration reads the dataset again, and gives the same batches. `salt` is None unless they are shuffled."""

    plan: Plan
    size: int
    salt: int | None
    scratch: Callable[[], AbstractContextManager[Place | None]]

    def __repr__(self) -> str:
        return f"<{'batches' if self.salt is None else 'shuffled batches'} of {self.size:,} rows>"

    def __iter__(self) -> Iterator[Examples]:
        with ExitStack() as stack:
            tables, found = self._in_order() if self.salt is None else self.plan.run(partial(self._shuffled, stack))
            yield from _cut(stack.enter_context(closing(tables)), self.size, self.plan.converter(found))

    def _in_order(self) -> tuple[Any, Statistics]:
        found = self.plan.statistics()
        return streaming.stream(partial(_tables, self.plan.reader()), self.plan.partitions()), found

    def _shuffled(self, stack: ExitStack, plan: Plan) -> tuple[Any, Statistics]:
        """The rows in the order of a random draw for each. That mixes them wholly, whatever their order was."""
        salt = self.salt or 0
        if cluster.shares_memory() and plan.source.size(plan.keys) <= shuffle.MEMORY_BYTES:
            try:
                return _shuffled_in_memory(plan, salt)
            except _TooLargeError:
                pass
        runs, found = shuffle.sort_into_runs(plan, stack.enter_context(self.scratch()), partial(_keyed_by_draw, salt))
        merges = [merge.as_item() for merge in plan_merges(runs, shuffle.BUCKET_BYTES, np.inf)]
        return streaming.stream(partial(_by_draw, salt), merges), found


class _TooLargeError(Exception):
    """Short rows take several times as much memory as their text."""


def _shuffled_in_memory(plan: Plan, salt: int) -> tuple[Any, Statistics]:
    partitions, sizes = plan.partitions(), list[int]()

    def hold(number: int, tables: Iterator[pa.Table]) -> list[pa.Table]:
        held = []
        for table in tables:
            held.append(table.drop_columns("width"))
            sizes.append(table.nbytes)
            if sum(sizes) > shuffle.MEMORY_BYTES:
                raise _TooLargeError
        return held

    held, found = plan.scan(hold, "reading", Detail.TOTALS, Request(positions=True), partitions)
    if not (tables := [table for own in held for table in own]):
        return streaming.stream(iter, []), found
    table = ready_to_take(arrays.concatenate(tables))
    shares = np.array_split(_order(table, salt), sum(sizes) // _TAKE_BYTES + 1)
    return streaming.stream(lambda rows: iter([take(table, rows)]), shares), found


def _order(table: pa.Table, salt: int) -> arrays.Array:
    """Rows have one draw only if a step has copied them, and then keep their order."""
    draws = scramble(positions_of(table), salt)
    order = np.argsort(draws)
    return order if np.all(np.diff(draws[order])) else np.argsort(draws, kind="stable")


@cache
def _prefixes() -> pa.Array:
    return arrays.strings([f"{number:04x}" for number in range(1 << 16)])


def _keyed_by_draw(salt: int, table: pa.Table) -> pa.Table:
    prefixes = _prefixes().take(arrays.to_arrow(scramble(positions_of(table), salt) >> np.uint64(48)))
    return table.rename_columns({"key": _OWN_KEY} if "key" in table.column_names else {}).append_column("key", prefixes)


def _by_draw(salt: int, merge: Merge) -> Iterator[pa.Table]:
    table = merge().table.drop_columns("key")
    table = table.rename_columns({_OWN_KEY: "key"} if _OWN_KEY in table.column_names else {})
    yield take(table, _order(table, salt))


def _tables(reader: Reader, partition: Partition) -> Iterator[pa.Table]:
    return (block.table for block in reader.blocks(partition) if block)


def _cut(tables: Iterator[pa.Table], size: int, converter: Converter) -> Iterator[Examples]:
    held: list[pa.Table] = []
    room = size
    for table in tables:
        start = 0
        while table.num_rows - start >= room:
            yield converter.examples([*held, table.slice(start, room)])
            held, start, room = [], start + room, size
        if start < table.num_rows:
            held.append(table.slice(start))
            room -= table.num_rows - start
    if held:
        yield converter.examples(held)
