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

from pipeline.dataset.sources import catalog
from pipeline.dataset.sources.catalog import Described
from pipeline.dataset.sources.source import FindSpace, Part, Source, Traits
from pipeline.errors import FormatError
from pipeline.formats.vectors import read_stored, stored
from pipeline.formats.vectors.layout import folder_name
from pipeline.rows.block import Block, select
from pipeline.rows.survey import Survey
from pipeline.storage import parquet, ranges
from pipeline.storage.files import File
from pipeline.storage.places import Entry, Place

_BATCH_BYTES = 2 << 20


class _RowGroup(NamedTuple):
    file: File
    path_key: str | None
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
    labels: str

    def blocks(self, key: str | None, space: FindSpace = None) -> Iterator[Block]:
        for file, groups in groupby(self.groups, attrgetter("file")):
            with parquet.open_reader(file) as reader:
                columns = [name for name in read_stored.COLUMNS if name in reader.schema_arrow.names]
                for group in groups:
                    row, batch_rows = group.first_row, max(group.rows * _BATCH_BYTES // group.size, 1)
                    for batch in reader.iter_batches(
                        min(batch_rows, group.rows), [group.number], columns, use_threads=False
                    ):
                        yield Block(select(self._to_table(batch, group, row), key))
                        row += batch.num_rows

    def _to_table(self, batch: pa.RecordBatch, group: _RowGroup, first_row: int) -> pa.Table:
        try:
            return read_stored.to_table(batch, self.labels, group.path_key)
        except read_stored.BadRowError as bad:
            raise FormatError(str(group.file), None, f"in row {first_row + bad.row + 1}, {bad.cause}") from None

    def bounds(self) -> tuple[int, int]:
        return sum(group.rows for group in self.groups), sum(group.values for group in self.groups)


class ParquetSource(Source):
    def __init__(self, roots: list[tuple[Place, Entry]], blocksize: int | None) -> None:
        self.inputs = [root for root, _ in roots]
        self._roots, self._blocksize = roots, blocksize
        self._last_key: tuple[str, list[Described]] | None = None

    @cached_property
    def _all_files(self) -> list[Described]:
        return _alike([found for root in self._roots for found in catalog.read_root(*root)])

    def _files(self, key: str | None) -> list[Described]:
        """Files that hold all of the key's rows. In the folder layout, no other file is opened or even listed."""
        if key is None or len(self._roots) > 1 or "_all_files" in vars(self):
            return self._all_files
        if (last := self._last_key) and last[0] == key:
            return last[1]
        folder = self._roots[0][0] / folder_name(key)
        with suppress(FileNotFoundError):
            if entry := folder.entry():
                files = catalog.read_root(folder, entry)
                if all(found.footer for found in files):
                    self._last_key = key, _alike(files)
                    return files
        return self._all_files

    @property
    def traits(self) -> Traits:
        files = self._last_key[1] if self._last_key else self._all_files
        return files[0].traits if files else Traits(keyed=False, labels="number", index_base=0)

    def known(self, key: str | None) -> Survey | None:
        if self._survey is None:
            files = self._files(key)
            footers = [found.footer for found in files if found.footer]
            if not footers or len(footers) < len(files):
                return None
            survey = stored.survey_of(footers, frozenset().union(*{found.optional_columns for found in files}))
            if files is not vars(self).get("_all_files"):
                return survey.only(key)
            self._survey = survey
        return self._survey.only(key)

    def parts(self, key: str | None) -> list[ParquetPart]:
        groups = [group for found in self._files(key) for group in _row_groups(found, key)]
        blocksize = self._blocksize or ranges.default_blocksize(sum(group.size for group in groups))
        packed = ranges.pack(groups, blocksize, lambda group: group.size)
        return [ParquetPart(number, own, self.traits.labels) for number, own in enumerate(packed)]

    def size(self, key: str | None) -> int:
        return sum(group.size for part in self.parts(key) for group in part.groups)

    def has_bounds(self, key: str | None) -> bool:
        return key is None or all(found.footer and len(found.footer.keys["key"]) == 1 for found in self._files(key))


def _row_groups(found: Described, key: str | None) -> Iterator[_RowGroup]:
    ends = found.group_ends
    start, stop = 0, ends[-1]
    if key is not None and found.footer:
        keys, rows = found.footer.keys["key"], found.footer.keys["rows"]
        start, stop = sum(rows[: bisect_left(keys, key)]), sum(rows[: bisect_right(keys, key)])
    for number in range(bisect_right(ends, start) - 1, bisect_left(ends, stop) if stop > start else 0):
        if rows_here := ends[number + 1] - ends[number]:
            yield _RowGroup(found.file, found.path_key, number, ends[number], rows_here, found.group_values[number])


def _alike(files: list[Described]) -> list[Described]:
    kinds = [(found.traits, "weight" in found.optional_columns) for found in files]
    for found, kind in zip(files, kinds, strict=True):
        if kind != kinds[0]:
            cause = f"its keys, labels, weights or index base are not of the same kind as those of {files[0].file}"
            raise FormatError(str(found.file), None, cause)
    return files
