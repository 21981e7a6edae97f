"""Rows that are kept in the memory of this process, or of a cluster's workers."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.base import KeyRange, Metadata, Partition, Request, Source
from pipeline.rows import block
from pipeline.rows.block import Block, Keys
from pipeline.rows.grouping import Grouping
from pipeline.rows.statistics import Statistics
from pipeline.scheduling import cluster
from pipeline.storage.listing import Root


@dataclass
class MemoryPartition(Partition):
    table: pa.Table | None  # None if there are no rows
    rows: arrays.Array | None = None  # of the table, if not all

    def blocks(self, request: Request) -> Iterator[Block]:
        if self.table is not None:
            whole = self.table if self.rows is None else block.take(self.table, self.rows)
            yield from (Block(pa.Table.from_batches([batch])) for batch in whole.to_batches())

    def __sizeof__(self) -> int:
        return self.table.nbytes if self.table else 0


class MemorySource(Source):
    def __init__(self, partitions: list[Any], metadata: Metadata, found: Statistics, roots: list[Root]) -> None:
        self._partitions, self._metadata, self._statistics = partitions, metadata, found
        self.roots, self._token = roots, uuid.uuid4().hex

    def token(self, keys: Keys) -> object:
        return self._token

    def metadata(self, keys: Keys) -> Metadata:
        return self._metadata

    def statistics(self, keys: Keys) -> Statistics:
        return self._statistics

    def size(self, keys: Keys) -> int:
        return self._statistics.only(keys).size

    @cached_property
    def _grouped(self) -> tuple[pa.Table, Grouping] | None:
        """All rows and their order by key, if they are in this process."""
        tables = [partition.table for partition in self._partitions if getattr(partition, "table", None)]
        return (table := block.ready_to_take(arrays.concatenate(tables)), Grouping.of(table)) if tables else None

    def partitions(self, keys: Keys) -> list[Any]:
        if keys is None or not cluster.shares_memory() or not self._grouped:
            return self._partitions
        table, grouping = self._grouped
        return [MemoryPartition(table, np.sort(grouping.rows_of(grouping.groups_of(keys))))]

    def partitions_by_key(self, keys: Keys, size: int, whole_keys: bool) -> list[KeyRange] | None:
        if not whole_keys or not cluster.shares_memory() or not self._grouped:
            return None
        table, grouping = self._grouped
        groups = grouping.groups_of(keys)
        shares = (groups[start:stop] for start, stop in arrays.cut(self._statistics.only(keys).sizes, size))
        return [
            KeyRange(_partition_of(table, grouping.rows_of(own)), (grouping.key(own[0]), grouping.key(own[-1])))
            for own in shares
        ]


def _partition_of(table: pa.Table, rows: arrays.Array) -> MemoryPartition:
    """Rows that were read in order of key need no copy."""
    is_range = np.all(np.diff(rows) == 1)
    return MemoryPartition(table[rows[0] : rows[-1] + 1]) if is_range else MemoryPartition(table, rows)
