"""Parquet files, ours or Spark's, as a source of rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa

from pipeline.dataset.sources.catalog import Catalog, StoredFile
from pipeline.dataset.sources.source import FindSpace, Part, Source, Traits
from pipeline.errors import FormatError
from pipeline.formats.vectors import decode
from pipeline.formats.vectors.footer import survey_of
from pipeline.rows.block import Block, changed_input, select
from pipeline.rows.columns import with_constants
from pipeline.rows.survey import Survey
from pipeline.storage import parquet, ranges
from pipeline.storage.files import File, check_unchanged
from pipeline.storage.footers import Footer
from pipeline.storage.listing import Root
from pipeline.storage.markers import SUCCESS
from pipeline.storage.outputs import folder_name

_BATCH_BYTES = 2 << 20


class _RowGroup(NamedTuple):
    stored: StoredFile
    number: int
    first_row: int
    rows: int
    values: int  # stored values, plus one for each row that has none

    @property
    def size(self) -> int:
        return 12 * self.values + 32 * self.rows


@dataclass
class ParquetPart(Part):
    number: int
    groups: list[_RowGroup]
    schema: pa.Schema

    def blocks(self, key: str | None, space: FindSpace = None) -> Iterator[Block]:
        for stored, groups in groupby(self.groups, attrgetter("stored")):
            with parquet.open_reader(stored.file) as reader:
                for group in groups:
                    row, batch_rows = group.first_row, max(group.rows * _BATCH_BYTES // group.size, 1)
                    for batch in reader.iter_batches(min(batch_rows, group.rows), [group.number], use_threads=False):
                        yield Block(select(self._to_table(batch, stored, row), key))
                        row += batch.num_rows

    def _to_table(self, batch: pa.RecordBatch, stored: StoredFile, first_row: int) -> pa.Table:
        try:
            table = decode.to_table(batch, stored.names, self.schema)
        except decode.BadRowError as bad:
            raise FormatError(str(stored.file), None, f"in row {first_row + bad.row + 1}, {bad.cause}") from None
        return with_constants(table, stored.constants, str(stored.file))

    def bounds(self) -> tuple[int, int]:
        return sum(group.rows for group in self.groups), sum(group.values for group in self.groups)


class ParquetSource(Source):
    def __init__(self, roots: list[Root], blocksize: int | None) -> None:
        self.roots, self._blocksize = roots, blocksize
        self._last_key: tuple[str, Catalog] | None = None
        self._commit_mark = (roots[0].place / SUCCESS).entry() if roots[0].entry.is_folder else None

    @cached_property
    def _whole(self) -> Catalog:
        return self._checked(Catalog(self.roots))

    def _checked(self, catalog: Catalog) -> Catalog:
        """Folders are listed when they are first needed, by when the output may have been replaced."""
        if self._commit_mark and self._commit_mark != (self.roots[0].place / SUCCESS).entry():
            raise changed_input()
        return catalog

    def _catalog(self, key: str | None) -> Catalog:
        """Files that hold all of the key's rows. In the folder layout, no other file is opened or even listed."""
        root = self.roots[0]
        if key is None or len(self.roots) > 1 or root.pattern or "=" in root.place.name or "_whole" in vars(self):
            return self._whole
        if (last := self._last_key) and last[0] == key:
            return last[1]
        folder = root.place / folder_name(key)
        with suppress(FileNotFoundError):
            if (entry := folder.entry()) and (catalog := self._checked(Catalog([Root(folder, entry)]))).is_ours:
                self._last_key = key, catalog
                return catalog
        return self._whole

    @property
    def traits(self) -> Traits:
        catalog = self._last_key[1] if self._last_key else self._whole
        return Traits(catalog.schema, catalog.labels, catalog.index_base)

    def files(self, key: str | None) -> list[File]:
        return [stored.file for stored in self._catalog(key).files]

    def known(self, key: str | None) -> Survey | None:
        if self._survey is None and (catalog := self._catalog(key)).is_ours:
            survey = survey_of([footer.recorded for footer in catalog.footers], catalog.schema)
            if catalog is not vars(self).get("_whole"):
                check_unchanged(self.files(key))
                return survey.only(key)
            self._survey = survey
        return super().known(key)

    def parts(self, key: str | None) -> list[ParquetPart]:
        catalog = self._catalog(key)
        pairs = zip(catalog.footers, catalog.files, strict=True)
        groups = [group for footer, stored in pairs for group in _row_groups(footer, stored, key)]
        blocksize = self._blocksize or ranges.default_blocksize(sum(group.size for group in groups))
        packed = ranges.pack(groups, blocksize, lambda group: group.size)
        return [ParquetPart(number, own, catalog.schema) for number, own in enumerate(packed)]

    def size(self, key: str | None) -> int:
        return sum(group.size for part in self.parts(key) for group in part.groups)

    def has_bounds(self, key: str | None) -> bool:
        return key is None or all(f.own and len(f.own["keys"]["key"]) == 1 for f in self._catalog(key).footers)


def _row_groups(footer: Footer, stored: StoredFile, key: str | None) -> Iterator[_RowGroup]:
    offsets = footer.offsets
    start, stop = 0, offsets[-1]
    if key is not None and footer.own and "key" in footer.schema.names:
        keys, rows = footer.own["keys"]["key"], footer.own["keys"]["rows"]
        start, stop = sum(rows[: bisect_left(keys, key)]), sum(rows[: bisect_right(keys, key)])
    for number in range(bisect_right(offsets, start) - 1, bisect_left(offsets, stop) if stop > start else 0):
        if rows_here := offsets[number + 1] - offsets[number]:
            yield _RowGroup(stored, number, offsets[number], rows_here, footer.items[number])
