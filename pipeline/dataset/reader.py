"""What a task does to a partition before a sink sees its rows: read it, choose keys, and run the steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.base import Partition, Request
from pipeline.dataset.steps.base import Step
from pipeline.rows import columns
from pipeline.rows.block import Block, Counters, Keys, select
from pipeline.rows.examples import Converter
from pipeline.rows.matrices import NO_ROWS
from pipeline.rows.statistics import Collector
from pipeline.scheduling import running


@dataclass(frozen=True)
class Reader:
    keys: Keys
    steps: tuple[tuple[Step, Converter], ...]  # each with what it is told of its input
    schema: pa.Schema  # of the source, which every block has by the first step
    request: Request = Request()

    def blocks(self, partition: Partition, read: Collector | None = None) -> Iterator[Block]:
        """`read` counts the rows as the source gives them."""
        blocks = self._read(partition, read)
        for step, converter in self.steps:
            blocks = _apply(step, converter, blocks if self.request.glance else _joined(blocks, step.batch_bytes))
        for block in blocks:
            if self.steps and block:
                block.counters.resized.add(tuple(sorted(block.resized.items())))
            if "position" in block.table.column_names and not self.request.positions:
                block.table = block.table.drop_columns("position")
            yield block

    def _read(self, partition: Partition, read: Collector | None) -> Iterator[Block]:
        request = self.request._replace(
            positions=self.request.positions or any(step.needs_positions for step, _ in self.steps),
            values=self.request.values or any(step.calls_user for step, _ in self.steps),
        )
        for block in partition.blocks(request):
            running.stop_if_abandoned()
            if read:
                read.add(block)
            table = select(block.table, self.keys)
            yield Block(
                columns.with_nulls(table, self.schema) if self.steps else table, Counters() if read else block.counters
            )

    def count(self, partition: Partition) -> int:
        return sum(map(len, self.blocks(partition)))

    def __call__(self, partition: Partition) -> list[Block]:
        return [block for block in self.blocks(partition) if block]


def _apply(step: Step, converter: Converter, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        result = step(block, replace(converter, **block.resized)) if block else block  # type: ignore[arg-type]
        yield result if result else Block(NO_ROWS, result.counters)  # whose columns say nothing of the step's


def _joined(blocks: Iterator[Block], size: int) -> Iterator[Block]:
    held: list[Block] = []
    filled = 0
    for block in blocks:
        held.append(block)
        if not size or (filled := filled + block.table.nbytes) >= size:
            yield _join(held)
            held, filled = [], 0
    if held:
        yield _join(held)


def _join(blocks: list[Block]) -> Block:
    filled = [block for block in blocks if block] or blocks[:1]
    for block in blocks[1:]:
        blocks[0].counters.add(block.counters)
        blocks[0].counters.resized |= {tuple(sorted(own.resized.items())) for own in filled if own}
    table = arrays.concatenate(block.table for block in filled) if filled[1:] else filled[0].table
    return Block(table, blocks[0].counters, filled[0].resized)
