"""Runs: rows that are sorted by key, in pages that can be read on their own."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows import block
from pipeline.rows.grouping import Grouping
from pipeline.scheduling.graphs import Gathered
from pipeline.storage.files import read_array
from pipeline.storage.places import Place


class SortedRows(NamedTuple):
    """Key k's rows lie between `offsets[k]` and `offsets[k + 1]`."""

    table: pa.Table
    keys: pa.Array
    offsets: Array


def sort(table: pa.Table) -> SortedRows:
    grouping = Grouping.of(table)
    return SortedRows(grouping.sorted(table), grouping.keys, grouping.offsets)


class HeldByWorker(NamedTuple):
    """Stands for the rows of one of the runs in a Future."""

    future: Any
    number: int


@dataclass(frozen=True)
class Run:
    """Page p lies between `offsets[p]` and `offsets[p + 1]`: rows of a table, or bytes of a spilled file."""

    rows: pa.Table | Place | HeldByWorker
    offsets: Array
    sizes: Array  # of each page in memory
    first_keys: pa.Array
    last_keys: pa.Array

    def __sizeof__(self) -> int:
        return int(self.sizes.sum()) if isinstance(self.rows, pa.Table) else self.first_keys.nbytes


def to_run(rows: SortedRows, page_bytes: int, spill_to: Place | None) -> Run:
    sizes = block.row_sizes(rows.table)
    offsets = np.array([0, *(stop for _, stop in arrays.cut(sizes, page_bytes))])
    edges = (np.searchsorted(rows.offsets, row, "right") - 1 for row in (offsets[:-1], offsets[1:] - 1))
    run = Run(
        rows.table, offsets, np.add.reduceat(sizes, offsets[:-1]), *(rows.keys.take(arrays.to_arrow(e)) for e in edges)
    )
    if spill_to is None:
        return run
    lengths: list[int] = []
    spill_to.write(_encode(_slices(rows.table, offsets), lengths), spill_to.parent)
    return replace(run, rows=spill_to, offsets=arrays.offsets_of(np.array(lengths)))


class Boundary(NamedTuple):
    """A place in the sorted rows: before the rows of `key` that are on page `page` or later."""

    key: str
    page: int


@dataclass(frozen=True)
class Merge:
    """Reads the rows from one boundary up to the next. Pages are numbered across all runs, in input order."""

    reads: list[tuple[Any, Array, int]]  # a run's rows, the offsets of the pages wanted, and the first one's number
    start: Boundary | None
    stop: Boundary | None

    def __call__(self) -> SortedRows:
        tables, page_rows = zip(*(_pages(rows, offsets) for rows, offsets, _ in self.reads), strict=True)
        numbers = [first + page for _, offsets, first in self.reads for page in range(len(offsets) - 1)]
        table, page_starts = arrays.concatenate(tables), arrays.offsets_of(np.concatenate(page_rows))
        grouping = Grouping.of(table)

        def rows_before(boundary: Boundary) -> int:
            rows = grouping.rows_of(grouping.groups_of((boundary.key,)))
            first_row = page_starts[np.searchsorted(numbers, boundary.page)]
            return int(
                grouping.offsets[arrays.search(grouping.keys, boundary.key)[0]] + np.searchsorted(rows, first_row)
            )

        # The pages at either edge also hold rows of the neighbouring buckets.
        start = rows_before(self.start) if self.start else 0
        stop = rows_before(self.stop) if self.stop else table.num_rows
        counts = np.diff(grouping.offsets.clip(start, stop))
        present = np.flatnonzero(counts)
        keys = grouping.keys.take(arrays.to_arrow(present))
        return SortedRows(grouping.sorted(table, start, stop), keys, arrays.offsets_of(counts[present]))

    def as_item(self, wrap: Callable[["Merge"], Any] = lambda merge: merge) -> Any:
        """`wrap` of this, as an item for a task. Pages that workers hold are cut out there, and Dask brings them."""
        if not any(isinstance(rows, HeldByWorker) for rows, _, _ in self.reads):
            return wrap(self)
        inputs = [(partial(_cut_out, held.number, offsets), held.future) for held, offsets, _ in self.reads]
        return Gathered(
            partial(replace(self, reads=[(None, *read[1:]) for read in self.reads])._with_pages, wrap), inputs
        )

    def _with_pages(self, wrap: Callable[["Merge"], Any], contents: list[Array]) -> Any:
        return wrap(replace(self, reads=[(own, *read[1:]) for own, read in zip(contents, self.reads, strict=True)]))


def _cut_out(number: int, offsets: Array, runs: list[Run]) -> Array:
    return np.concatenate([np.frombuffer(page, np.uint8) for page in _encode(_slices(runs[number].rows, offsets), [])])


def _slices(table: pa.Table, offsets: Array) -> list[pa.Table]:
    return [table[start:stop] for start, stop in pairwise(offsets.tolist())]


def _encode(pages: list[pa.Table], lengths: list[int]) -> Iterator[pa.Buffer]:
    """Each page as an Arrow stream, whose length is noted."""
    for page in pages:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), page.schema) as stream:
            stream.write_table(page)
        lengths.append(sink.tell())
        yield sink.getvalue()


def _pages(rows: pa.Table | Place | Array, offsets: Array) -> tuple[pa.Table, Array]:
    """The rows of some pages, and how many each page has."""
    if isinstance(rows, pa.Table):
        return rows[offsets[0] : offsets[-1]], np.diff(offsets)
    start, length = int(offsets[0]), int(offsets[-1] - offsets[0])
    if not isinstance(rows, Place):
        content = pa.py_buffer(rows)
    elif rows.is_local:  # mapping is safe here, unlike for input: a spill is never changed, only replaced
        with pa.memory_map(os.fsencode(rows.path)) as mapped:
            mapped.seek(start)
            content = mapped.read_buffer(length)
    else:
        with rows.open(start + length) as stream:
            content = pa.py_buffer(read_array(stream, start, length))
    reader = pa.BufferReader(content)
    pages = [pa.ipc.open_stream(reader).read_all() for _ in offsets[1:]]
    return pa.concat_tables(pages), np.array([page.num_rows for page in pages])
