"""Parsed rows, kept in the memory of this process or of a cluster's workers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.source import FindSpace, Part, Source, Traits, report
from pipeline.rows import block
from pipeline.rows import survey as surveys
from pipeline.rows.block import Block, Grouping
from pipeline.rows.columns import unify
from pipeline.rows.survey import Depth, Survey, Surveyor
from pipeline.scheduling import execution

_TABLE_BYTES = 128 << 20


@dataclass
class MemoryPart(Part):
    number: int
    tables: list[tuple[pa.Table, Grouping]]
    survey: Survey

    def blocks(self, key: str | None, space: FindSpace = None) -> Iterator[Block]:
        for table, grouping in self.tables:
            if key is None:
                yield Block(table)
                continue
            group, found = arrays.search(grouping.keys, key)
            if found:
                yield Block(block.take(table, grouping.order[grouping.ends[group] : grouping.ends[group + 1]]))

    def __sizeof__(self) -> int:
        return sum(table.nbytes for table, _ in self.tables)


def _load(key: str | None, surveyed: bool, part: Part) -> MemoryPart:
    surveyor = Surveyor(Depth.KEYS)
    blocks = surveyor.watch(part.blocks(None)) if surveyed else part.blocks(key)
    tables = arrays.gather((block.select(found.table, key) for found in blocks), _TABLE_BYTES)
    kept = [(table.combine_chunks(), Grouping.of(table)) for table in tables]
    return MemoryPart(part.number, kept, surveyor.result())


class MemorySource(Source):
    def __init__(self, source: Source, key: str | None) -> None:
        known = source.known(key)
        execution.require_visible(*source.places_to_see(key))
        self._parts = execution.keep(partial(_load, key, known is None), source.parts(key), "reading")
        if known is None:
            whole = execution.run_and_fold(_survey_of, self._parts, surveys.merge, "counting")[1]
            source.remember(
                whole := source.complete(replace(whole, schema=unify([source.traits.schema, whole.schema])))
            )
            known = whole.only(key)
        report(known.counters)
        self._survey, self._traits, self.roots = known, source.traits, source.roots

    @property
    def traits(self) -> Traits:
        return self._traits

    def parts(self, key: str | None) -> list[Any]:
        return self._parts

    def size(self, key: str | None) -> int:
        return 12 * self._survey.total("values") if self._survey else 0


def _survey_of(part: MemoryPart) -> tuple[None, Survey]:
    return None, part.survey
