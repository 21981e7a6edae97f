"""Bringing a dataset's rows into one matrix."""

from collections.abc import Iterator
from operator import methodcaller

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.plan import Plan
from pipeline.dataset.sources.base import Request
from pipeline.rows.block import count_values
from pipeline.rows.examples import Examples
from pipeline.rows.matrices import IndexOverflowError, MatrixBuilder, MatrixSlice
from pipeline.rows.statistics import Detail, Statistics
from pipeline.scheduling import cluster, running

_WORTH_THREADS = 1_000_000  # values

_Filled = tuple[MatrixBuilder, list[list[pa.Table]], Statistics]  # with the columns that the builder has no place for


def collect(plan: Plan, label_lists: bool = False) -> Examples:
    """`label_lists` leaves multi-labels as Arrow lists."""
    plan.origin.note_one_key(plan.keys)
    partitions = plan.partitions()
    in_place = len(partitions) > 1 and not plan.steps and cluster.shares_memory() and plan.source.has_bounds(plan.keys)
    detail = Detail.TOTALS if plan.keys is None else Detail.KEYS
    builder, rest, found = (_fill_in_place if in_place else _fill_from_blocks)(plan, partitions, detail)
    X, tables = builder.finish(found.width), [table for own in rest for table in own]
    table = arrays.concatenate(tables or [pa.table({})])
    y = {} if builder.y is None else {"y": builder.y[: X.shape[0]]}
    if label_lists and plan.metadata.labels == "multi":
        y = {"y": table["label"] if tables else pa.nulls(0)}
    return plan.converter(found).wrap(table, X.shape[0], X=X, **y)


def _fill_in_place(plan: Plan, partitions: list, detail: Detail) -> _Filled:
    """Count first, so that each task can read straight into its slice of the final arrays."""
    bounds = running.run(methodcaller("bounds"), partitions, "counting")

    def attempt(width: int) -> _Filled:
        builder = MatrixBuilder(bounds, plan.dtype, width, plan.metadata.labels in ("number", "binary"))
        requests, slices = [Request(buffers=own.buffers) for own in builder.slices], builder.slices
        return builder, *plan.scan(
            lambda n, rows: slices[n].fill(rows), "reading", detail, requests.__getitem__, partitions
        )

    try:
        return attempt(0)
    except IndexOverflowError:
        pass
    return attempt(2**63)


def _fill_from_blocks(plan: Plan, partitions: list, detail: Detail) -> _Filled:
    held, found = plan.scan(_hold, "reading", detail, partitions=partitions)
    bounds = [(sum(map(len, tables)), sum(map(count_values, tables))) for tables in held]
    builder = MatrixBuilder(bounds, plan.dtype, found.width, plan.labels(found) in ("number", "binary"))
    work = list(zip(builder.slices, held, strict=True))
    if len(builder.values) < _WORTH_THREADS:
        return builder, [own.fill(tables) for own, tables in work], found
    with cluster.on_threads():
        return builder, running.run(_move, work, "joining"), found


def _hold(number: int, tables: Iterator[pa.Table]) -> list[pa.Table]:
    return [table.drop_columns("width") for table in tables]


def _move(work: tuple[MatrixSlice, list[pa.Table]]) -> list[pa.Table]:
    """Give each block's memory back once it is copied, so that the rows are never held twice."""
    own, tables = work
    rest = []
    while tables:
        rest += own.fill([tables.pop(0)])
        if len(tables) % 4 == 0:
            pa.system_memory_pool().release_unused()  # NumPy's allocator
    return rest
