"""Bringing a dataset's rows into one matrix."""

from collections.abc import Iterator
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.dataset.sources.source import Part, Source, scan
from pipeline.rows.columns import OPTIONAL_COLUMNS
from pipeline.rows.examples import Assembly, Examples, Form, IndexOverflowError, Region, size_of
from pipeline.rows.survey import Depth, Survey
from pipeline.scheduling import execution

_WORTH_THREADS = 1_000_000  # values


def form_of(source: Source, survey: Survey, dtype: np.dtype[Any]) -> Form:
    return Form(dtype, source.traits.labels, frozenset(survey.schema.names) & {*OPTIONAL_COLUMNS}, survey.num_labels)


def collect(source: Source, key: str | None, dtype: np.dtype[Any], for_scikit_learn: bool = False) -> Examples:
    """`for_scikit_learn` leaves comments out, and multi-labels as lists."""
    depth = Depth.TOTALS if key is None else Depth.KEYS
    in_place = execution.shares_memory() and source.has_bounds(key) and len(source.parts(key)) > 1
    assembly, survey = (_fill_in_place if in_place else _fill_from_blocks)(source, key, dtype, depth)
    form = form_of(source, survey, dtype)
    if for_scikit_learn:
        form = replace(form, optional_columns=form.optional_columns - {"comment"}, num_labels=None)
    return assembly.finish(form, survey.width)


def _fill_in_place(source: Source, key: str | None, dtype: np.dtype[Any], depth: Depth) -> tuple[Assembly, Survey]:
    """Count first, so that each task can parse straight into its share of the final arrays."""
    bounds = execution.run(methodcaller("bounds"), source.parts(key), "counting")

    def attempt(width: int) -> tuple[Assembly, Survey]:
        assembly = Assembly(bounds, dtype, source.traits.labels, width)
        regions = assembly.regions
        spaces = [region.space for region in regions]
        return assembly, scan(
            source, key, lambda part, rows: regions[part.number].fill(rows), "reading", depth, spaces
        )[1]

    try:
        return attempt(0)
    except IndexOverflowError:
        pass
    return attempt(2**63)


def _fill_from_blocks(source: Source, key: str | None, dtype: np.dtype[Any], depth: Depth) -> tuple[Assembly, Survey]:
    held, survey = scan(source, key, _hold, "reading", depth)
    assembly = Assembly([size_of(tables) for tables in held], dtype, source.traits.labels, survey.width)
    work = list(zip(assembly.regions, held, strict=True))
    if len(assembly.values) > _WORTH_THREADS:
        with execution.on_threads():
            execution.run(_move, work, "joining")
    else:
        for region, tables in work:
            region.fill(tables)
    return assembly, survey


def _hold(part: Part, tables: Iterator[pa.Table]) -> list[pa.Table]:
    return [table.drop_columns({"key", "width"} & {*table.column_names}) for table in tables if table.num_rows]


def _move(work: tuple[Region, list[pa.Table]]) -> None:
    """Give each block's memory back once it is copied, so that the rows are never held twice."""
    region, tables = work
    while tables:
        region.fill([tables.pop(0)])
        if len(tables) % 4 == 0:
            pa.system_memory_pool().release_unused()  # NumPy's allocator
