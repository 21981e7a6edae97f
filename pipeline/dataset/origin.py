"""A source, with what passes over it have found. All the datasets that come from one reading share it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.base import Metadata, Partition, Request, Source
from pipeline.errors import warn_at_caller
from pipeline.rows import columns, statistics
from pipeline.rows.block import Block, Keys, changed_input
from pipeline.rows.statistics import Detail, Statistics
from pipeline.scheduling import cluster, running
from pipeline.storage.files import check_unchanged

ROW = "row"

_WORTH_ADVICE = 1 << 20  # bytes of input


@dataclass
class Origin:
    source: Source
    row_number: bool = False
    _statistics: Statistics | None = None
    _numbered: list["Numbered"] | None = None
    _has_changed: bool = False
    _rejects_are_saved: bool = False
    _passes_for_one_key: int = 0

    def metadata(self, keys: Keys) -> Metadata:
        metadata = self.source.metadata(keys)
        return metadata._replace(schema=self._with_row(metadata.schema))

    def _with_row(self, schema: pa.Schema) -> pa.Schema:
        if self.row_number and ROW in schema.names:
            raise ValueError(f"the input has a column {ROW!r} already, so it cannot also be given a row_number")
        return schema.append(pa.field(ROW, pa.int64())) if self.row_number else schema

    def require_visible(self, keys: Keys) -> None:
        files = self.source.files(keys) if cluster.client() else []
        cluster.require_visible(*(file.place for file in files[:1] + files[1:][-1:]))

    def partitions(self, keys: Keys) -> list[Any]:
        """Numbering the rows takes each partition's count, which for text is a pass of its own, made once."""
        self.require_visible(keys)
        if not self.row_number:
            return self.source.partitions(keys)
        if self._numbered is None:
            partitions = self.source.partitions(None)
            counts = running.run(methodcaller("count"), partitions, "counting")
            self._numbered = [*map(Numbered, partitions, accumulate(counts, initial=0), counts)]
        return self._numbered

    def known(self, keys: Keys) -> Statistics | None:
        """The statistics of these keys, if they take no pass."""
        if self._has_changed:
            raise changed_input()
        found = self._statistics or self.source.statistics(keys)
        if found is None:
            return None
        check_unchanged(self.source.files(keys))
        return (found if self._statistics else replace(found, schema=self._with_row(found.schema))).only(keys)

    def learn(self, found: Statistics, keys: Keys, detail: Detail) -> Statistics:
        """Take in a first pass, which counts all rows whatever their keys."""
        metadata = self.metadata(keys)
        found = replace(found, schema=columns.unify([metadata.schema, found.schema]))
        if not metadata.keyed:
            found = statistics.merge([found, Statistics.without_rows(metadata.width or 0)])
        if self.source.rejects and not self._rejects_are_saved:
            self.source.save_rejects(self.source.rejects, found.counters)
            self._rejects_are_saved = True
        found = self.source.complete(found)
        if detail != Detail.TOTALS:
            self._statistics = found
        return found.only(keys)

    def confirm(self, found: Statistics, known: Statistics) -> Statistics:
        """A file can change and keep its size and time, so a later pass must find what the first one did."""
        if not statistics.agree(found, known):
            self._has_changed = True
            raise changed_input()
        if not found.keys:
            return known
        return replace(known, keys=columns.with_column(found.keys, "width", known.keys["width"]), labels=found.labels)

    def note_one_key(self, keys: Keys) -> None:
        """A loop over the keys of text takes time in proportion to their number squared. Say so, once."""
        if keys and len(keys) == 1 and self.source.statistics(keys) is None and self.source.size(keys) > _WORTH_ADVICE:
            self._passes_for_one_key += 1
            if self._passes_for_one_key == 3:
                advice = "data.map_keys(function) reads it once for all keys, and so does data = data.persist()"
                warn_at_caller(f"each data[key] reads the whole input again; {advice}", UserWarning)


@dataclass
class Numbered(Partition):
    """A partition whose rows get their position in the input. `rows` is None if they were not counted."""

    partition: Partition
    first: int
    rows: int | None

    def blocks(self, request: Request) -> Iterator[Block]:
        row = self.first
        for block in self.partition.blocks(request):
            numbers = arrays.to_arrow(np.arange(row, row := row + len(block)))
            yield replace(block, table=block.table.append_column(ROW, numbers))
        if self.rows not in (None, row - self.first):
            raise changed_input()

    def bounds(self) -> tuple[int, int]:
        return self.partition.bounds()
