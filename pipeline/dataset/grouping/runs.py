"""Runs: rows that are sorted by key, in pages that can be read on their own."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows import block
from pipeline.rows.grouping import Grouping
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


@dataclass(frozen=True)
class Run:
    """A spilled run, and the index of its pages. Page p lies between `offsets[p]` and `offsets[p + 1]` of the file."""

    place: Place
    offsets: Array
    first_keys: pa.Array
    last_keys: pa.Array


class Boundary(NamedTuple):
    """A place in the sorted rows: before the rows of `key` that are on page `page` or later."""

    key: str
    page: int


def spill(rows: SortedRows, place: Place, page_bytes: int) -> Run:
    pages, offsets = block.cut_by_size(rows.table, page_bytes), [0]

    def streams() -> Iterator[pa.Buffer]:
        for start, stop in pages:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.table.schema) as stream:
                stream.write_table(rows.table[start:stop])
            offsets.append(offsets[-1] + sink.tell())
            yield sink.getvalue()

    place.write(streams(), place.parent)
    firsts, lasts = np.searchsorted(rows.offsets, np.transpose(pages) - [[0], [1]], "right") - 1
    return Run(place, np.array(offsets), *(rows.keys.take(arrays.to_arrow(edges)) for edges in (firsts, lasts)))


@dataclass(frozen=True)
class Merge:
    """Reads the rows from one boundary up to the next. Pages are numbered across all runs, in input order."""

    places: list[Place]
    ranges: Array  # for each place: the first byte, the end, and the first page's number
    start: Boundary | None
    stop: Boundary | None

    def __call__(self) -> SortedRows:
        pages: list[pa.Table] = []
        numbers: list[int] = []
        for place, (start, stop, first_page) in zip(self.places, self.ranges.tolist(), strict=True):
            pages += (found := _read_pages(place, start, stop))
            numbers += range(first_page, first_page + len(found))
        table = arrays.concatenate(pages)
        grouping = Grouping.of(table)
        page_starts = arrays.offsets_of(np.array([page.num_rows for page in pages]))

        def rows_before(boundary: Boundary) -> int:
            group, found = arrays.search(grouping.keys, boundary.key)
            rows = grouping.rows_of(np.array([group] if found else [], np.int64))
            return int(
                grouping.offsets[group] + np.searchsorted(rows, page_starts[np.searchsorted(numbers, boundary.page)])
            )

        # The pages at either edge also hold rows of the neighbouring buckets.
        start = rows_before(self.start) if self.start else 0
        stop = rows_before(self.stop) if self.stop else table.num_rows
        counts = np.diff(grouping.offsets.clip(start, stop))
        present = np.flatnonzero(counts)
        keys = grouping.keys.take(arrays.to_arrow(present))
        return SortedRows(grouping.sorted(table, start, stop), keys, arrays.offsets_of(counts[present]))


def _read_pages(place: Place, start: int, stop: int) -> list[pa.Table]:
    if place.is_local:  # mapping is safe here, unlike for input: a spill is never changed, only replaced
        with pa.memory_map(os.fsencode(place.path)) as mapped:
            mapped.seek(start)
            content = mapped.read_buffer(stop - start)
    else:
        with place.open(stop) as stream:
            content = pa.py_buffer(read_array(stream, start, stop - start))
    reader, pages = pa.BufferReader(content), []
    while reader.tell() < len(content):
        pages.append(pa.ipc.open_stream(reader).read_all())
    return pages
