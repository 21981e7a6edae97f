"""The row groups of Parquet files that one task reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.base import Partition, Request
from pipeline.dataset.sources.catalog import StoredFile
from pipeline.errors import FormatError
from pipeline.formats.vectors import decode
from pipeline.formats.vectors.groups import SparseGroups
from pipeline.formats.vectors.pages import UnusualError
from pipeline.rows.block import Block
from pipeline.rows.columns import with_constants
from pipeline.rows.matrices import Buffers, room_for
from pipeline.rows.statistics import bytes_in_memory
from pipeline.storage import parquet

_BATCH_BYTES = 2 << 20
_JOINED_BYTES = 8 << 20  # small row groups share the fixed cost of a block
_LARGEST_JOINED = 48 << 20  # a larger row group is read a batch at a time


class RowGroup(NamedTuple):
    """A row group, of whose file the rows `start:stop` are wanted."""

    stored: StoredFile
    number: int
    first_row: int
    rows: int
    values: int  # stored values, plus one for each row that has none
    start: int
    stop: int

    @property
    def size(self) -> int:
        return bytes_in_memory(self.rows, self.values)

    @property
    def wanted(self) -> tuple[int, int]:
        """The start and stop among its own rows."""
        return max(self.start - self.first_row, 0), min(self.stop - self.first_row, self.rows)


@dataclass
class ParquetPartition(Partition):
    groups: list[RowGroup]
    schema: pa.Schema

    def blocks(self, request: Request) -> Iterator[Block]:
        for _, (*alike,) in groupby(self.groups, _kind):
            for start, stop in arrays.cut(np.array([group.size for group in alike]), _JOINED_BYTES):
                joined = self._read_joined(alike[start:stop], request)
                yield from [joined] if joined else self._read_apart(alike[start:stop], request)

    def _read_joined(self, groups: list[RowGroup], request: Request) -> Block | None:
        """The quick way, for sparse vectors. None leaves the groups, and any fault in them, to `_read_apart`."""
        first, last = groups[0], groups[-1]
        features, wanted = first.stored.sparse, _wanted(first.stored, request)
        if request.glance or not features or features not in wanted or max(g.size for g in groups) > _LARGEST_JOINED:
            return None
        if any(before.wanted[1] < before.rows or after.wanted[0] for before, after in pairwise(groups)):
            return None
        start, stop = first.wanted[0], sum(group.rows for group in groups[:-1]) + last.wanted[1]
        free_indices, free_values = request.buffers() if request.buffers and not start else (None, None)
        count = sum(group.values for group in groups)
        room = Buffers(room_for(count, np.int32, free_indices), room_for(count, np.float64, free_values))
        joined = SparseGroups(wanted, features, room)
        try:
            for stored, own in groupby(groups, attrgetter("stored")):
                with parquet.open_reader(stored.file) as reader:
                    joined.read(reader, [group.number for group in own])
            table = decode.to_table(joined.batch()[start:stop], first.stored.names, self.schema)
        except (UnusualError, decode.BadRowError):
            return None
        positions = (group.stored.position + group.first_row + np.arange(*group.wanted) for group in groups)
        return _completed(table, first.stored, np.concatenate([*positions]) if request.positions else None)

    def _read_apart(self, groups: list[RowGroup], request: Request) -> Iterator[Block]:
        for stored, own in groupby(groups, attrgetter("stored")):
            wanted = _wanted(stored, request)
            with parquet.open_reader(stored.file) as reader:
                for group in own:
                    row, batch_rows = group.first_row, max(min(group.rows * _BATCH_BYTES // group.size, group.rows), 1)
                    for batch in reader.iter_batches(batch_rows, [group.number], wanted, use_threads=False):
                        start, stop, row = max(group.start - row, 0), group.stop - row, row + len(batch)
                        if rows := batch[start:stop]:
                            yield self._decode(rows, stored, row - len(batch) + start, request.positions)
                        if row >= group.stop:
                            break

    def _decode(self, batch: pa.RecordBatch, stored: StoredFile, first_row: int, positions: bool) -> Block:
        try:
            table = decode.to_table(batch, stored.names, self.schema)
        except decode.BadRowError as bad:
            raise FormatError(str(stored.file), None, f"in row {first_row + bad.row + 1}, {bad.cause}") from None
        return _completed(table, stored, stored.position + first_row + np.arange(len(table)) if positions else None)

    def count(self) -> int:
        return self.bounds()[0]

    def bounds(self) -> tuple[int, int]:
        return sum(group.rows for group in self.groups), sum(group.values for group in self.groups)


def _kind(group: RowGroup) -> object:
    """Groups can be joined if their files have the same columns, and their folders add the same ones."""
    stored = group.stored
    return id(stored.names), id(stored.constants) if stored.constants.num_columns else None


def _wanted(stored: StoredFile, request: Request) -> list[str]:
    return [name for name, role in stored.names.items() if request.columns is None or role in request.columns]


def _completed(table: pa.Table, stored: StoredFile, positions: arrays.Array | None) -> Block:
    table = table if positions is None else table.append_column("position", arrays.to_arrow(positions))
    return Block(with_constants(table, stored.constants, str(stored.file)))
