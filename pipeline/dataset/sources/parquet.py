"""Parquet files, ours or Spark's, as a source of rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from pipeline import arrays
from pipeline.dataset.sources.base import KeyRange, Metadata, Source
from pipeline.dataset.sources.catalog import Catalog
from pipeline.dataset.sources.parquet_partition import ParquetPartition, RowGroup
from pipeline.rows.block import Keys, changed_input
from pipeline.rows.statistics import Statistics
from pipeline.scheduling.planning import default_blocksize
from pipeline.storage.files import File
from pipeline.storage.listing import Root
from pipeline.storage.markers import SUCCESS
from pipeline.storage.outputs import folder_name


class ParquetSource(Source):
    reads_columns_apart = True

    def __init__(self, roots: list[Root], roles: dict[str, str], blocksize: int | None) -> None:
        """`roles` names the columns that the user chose for the features, label, key or weight."""
        self.roots, self._roles, self._blocksize = roots, roles, blocksize
        self._last_selection: tuple[Keys, Catalog] | None = None
        self._commit_mark = (roots[0].place / SUCCESS).entry() if roots[0].entry.is_folder else None

    def token(self, keys: Keys) -> object:
        return self.roots, self.files(keys), self._roles, self._blocksize

    def _read_catalog(self, roots: list[Root]) -> Catalog:
        """Folders are listed when they are first needed, by when the output may have been replaced."""
        catalog = Catalog(roots, self._roles, self.roots)
        if self._commit_mark and self._commit_mark != (self.roots[0].place / SUCCESS).entry():
            raise changed_input()
        return catalog

    @cached_property
    def _whole(self) -> Catalog:
        return self._read_catalog(self.roots)

    def _catalog(self, keys: Keys) -> Catalog:
        """Files that hold all rows of the keys. In the folder layout, no other file is opened or even listed."""
        root = self.roots[0]
        if (
            not keys
            or self._roles
            or len(self.roots) > 1
            or root.pattern
            or "=" in root.place.name
            or "_whole" in vars(self)
        ):
            return self._whole
        if (last := self._last_selection) and last[0] == keys:
            return last[1]
        folders = [root.place / folder_name(key) for key in keys]
        roots = [Root(folder, entry) for folder in folders if (entry := folder.entry())]
        with suppress(FileNotFoundError):
            if len(roots) == len(keys) and (catalog := self._read_catalog(roots)).is_ours:
                self._last_selection = keys, catalog
                return catalog
        return self._whole

    def metadata(self, keys: Keys) -> Metadata:
        return self._catalog(keys).metadata

    def statistics(self, keys: Keys) -> Statistics | None:
        return self._catalog(keys).statistics

    def files(self, keys: Keys) -> list[File]:
        catalog = self._catalog(keys)
        return [catalog.files[number].file for number in dict.fromkeys(number for number, _, _ in catalog.find(keys))]

    def partitions(self, keys: Keys) -> list[ParquetPartition]:
        catalog = self._catalog(keys)
        groups = _row_groups(catalog, catalog.find(keys))
        blocksize = self._blocksize or default_blocksize(sum(group.size for group in groups))
        shares = arrays.cut(np.array([group.size for group in groups], np.int64), blocksize) or [(0, 0)]
        return [ParquetPartition(groups[start:stop], catalog.metadata.schema) for start, stop in shares]

    def partitions_by_key(self, keys: Keys, size: int, whole_keys: bool) -> list[KeyRange] | None:
        if not (catalog := self._catalog(keys)).is_ours:
            return None
        found = catalog.key_ranges(keys, size, whole_keys)
        return [
            KeyRange(ParquetPartition(_row_groups(catalog, rows), catalog.metadata.schema), edges)
            for rows, edges in found
        ]

    def size(self, keys: Keys) -> int:
        return sum(group.size for partition in self.partitions(keys) for group in partition.groups)

    def has_bounds(self, keys: Keys) -> bool:
        return keys is None or self._catalog(keys).is_ours


def _row_groups(catalog: Catalog, rows: Iterable[tuple[int, int, int]]) -> list[RowGroup]:
    """The row groups that hold these ranges of rows, each given as its file's number, start and stop."""
    groups = []
    for file, start, stop in rows:
        footer = catalog.footers[file]
        for number in range(bisect_right(footer.offsets, start) - 1, bisect_left(footer.offsets, stop)):
            first, end = footer.offsets[number : number + 2]
            if end > first and stop > start:
                groups.append(
                    RowGroup(catalog.files[file], number, first, end - first, footer.items[number], start, stop)
                )
    return groups
