"""What both writers share: group by key, write each bucket, publish."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from pipeline.dataset.grouping.buckets import Bucket, buckets_of_runs, group_by_key
from pipeline.dataset.grouping.runs import Run
from pipeline.dataset.grouping.shuffle import RunWriter, Sorter
from pipeline.dataset.plan import Plan
from pipeline.dataset.sources.base import Request
from pipeline.dataset.steps.base import Step
from pipeline.errors import OptionError
from pipeline.rows.block import Block
from pipeline.rows.examples import Converter
from pipeline.rows.statistics import Collector, Detail, Statistics, merge
from pipeline.scheduling.writing import Output, output_at
from pipeline.storage.places import Place

WriteBuckets = Callable[[Plan, Output, Statistics, list[Bucket]], None]


class Written(NamedTuple):
    """What a write did."""

    path: str
    rows: int
    keys: int
    bytes: int
    skipped_lines: int
    dropped_values: int


def write(target: Place, overwrite: bool, write_buckets: WriteBuckets, plan: Plan) -> Written:
    with _output_at(plan, target, overwrite) as output:
        buckets, found = group_by_key(plan, lambda: output.staged.work, whole_keys=False)
        write_buckets(plan, output, found, buckets)
    return _written(output, found)


def write_sides(sides: Mapping[Place, Step], overwrite: bool, write_buckets: WriteBuckets, plan: Plan) -> list[Written]:
    """Write what each of some last steps leaves of the rows, all from one reading of them."""
    with ExitStack() as stack:
        outputs = [stack.enter_context(_output_at(plan, target, overwrite)) for target in sides]
        partitions = plan.partitions()
        sorters = [Sorter.of(plan, len(sides) * len(partitions), output.staged.work) for output in outputs]
        consume = partial(_sort_sides, sorters, list(sides.values()), Converter(plan.dtype, pa.schema([]), None, None))
        by_partition, whole = plan.scan(consume, "reading", request=Request(positions=True), partitions=partitions)
        counted = []
        for step, sorter, output, results in zip(
            sides.values(), sorters, outputs, zip(*by_partition, strict=True), strict=True
        ):
            side = plan.then(step)
            counted.append(
                found := side.after_steps(replace(merge([own for _, own in results]), counters=whole.counters), whole)
            )
            runs = sorter.reduce([run for runs, _ in results for run in runs])
            write_buckets(side, output, found, buckets_of_runs(runs, found))
    return list(map(_written, outputs, counted))


def _sort_sides(
    sorters: list[Sorter], steps: list[Step], converter: Converter, number: int, tables: Iterator[pa.Table]
) -> list[tuple[list[Run], Statistics]]:
    sides = [
        (step, RunWriter(sorter, number), Collector(Detail.KEYS)) for step, sorter in zip(steps, sorters, strict=True)
    ]
    for table in tables:
        for step, writer, collector in sides:
            if block := step(Block(table), converter):
                writer.add(collector.add(block).table.drop_columns("position"))
    return [(writer.finish(), collector.result()) for _, writer, collector in sides]


def _output_at(plan: Plan, target: Place, overwrite: bool) -> AbstractContextManager[Output]:
    if plan.source.rejects and plan.source.rejects.names_below(target.resolve()) is not None:
        raise OptionError("the rejects file must be outside the output folder, where readers would take it for data")
    return output_at(target, overwrite, plan.source.roots, plan.source.files(plan.keys))


def _written(output: Output, found: Statistics) -> Written:
    keys, counters = found.keys.num_rows if "key" in found.schema.names else 0, found.counters
    return Written(str(output.target), found.total("rows"), keys, output.size, counters.skipped, counters.dropped)
