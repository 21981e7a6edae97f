"""Files of rows sorted by key, in pages that can be read on their own."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows import block
from pipeline.rows.block import Grouping
from pipeline.storage.files import read_array
from pipeline.storage.places import Place


@dataclass(frozen=True)
class Spill:
    """A file's index. Page p lies between `ends[p]` and `ends[p + 1]`, and is one Arrow stream."""

    name: str
    ends: Array
    first_keys: pa.Array
    last_keys: pa.Array


class Cut(NamedTuple):
    """A place in the sorted rows: before the rows of `key` that are on page `page` or later."""

    key: str
    page: int


@dataclass(frozen=True)
class Bucket:
    """The rows from one cut up to the next. Pages are numbered across all spills, in input order."""

    names: list[str]
    ranges: Array  # for each name: the first byte, the end, and the first page's number
    start: Cut | None
    stop: Cut | None


class SortedRows(NamedTuple):
    """Key k's rows lie between `ends[k]` and `ends[k + 1]`."""

    table: pa.Table
    keys: pa.Array
    ends: Array


def sort(table: pa.Table) -> SortedRows:
    grouping = Grouping.of(table)
    return SortedRows(grouping.sorted(table), grouping.keys, grouping.ends)


def write(rows: SortedRows, folder: Place, name: str, page_bytes: int) -> Spill:
    pages = block.cut_by_size(rows.table, page_bytes)
    ends = [0]

    def streams() -> Iterator[pa.Buffer]:
        for start, stop in pages:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.table.schema) as stream:
                stream.write_table(rows.table[start:stop])
            ends.append(ends[-1] + sink.tell())
            yield sink.getvalue()

    (folder / name).write(streams(), folder)
    firsts, lasts = np.searchsorted(rows.ends, np.transpose(pages) - [[0], [1]], "right") - 1
    return Spill(name, np.array(ends), rows.keys.take(arrays.to_arrow(firsts)), rows.keys.take(arrays.to_arrow(lasts)))


def read(bucket: Bucket, folder: Place) -> SortedRows:
    pages: list[pa.Table] = []
    numbers: list[int] = []
    for name, (start, stop, first_page) in zip(bucket.names, bucket.ranges.tolist(), strict=True):
        found = _read_pages(folder / name, start, stop)
        pages += found
        numbers += range(first_page, first_page + len(found))
    table = arrays.concatenate(pages)
    grouping = Grouping.of(table)
    page_starts = arrays.offsets_of(np.array([page.num_rows for page in pages]))

    def rows_before(cut: Cut) -> int:
        group, found = arrays.search(grouping.keys, cut.key)
        if not (found and cut.page):
            return int(grouping.ends[group])
        rows = grouping.order[grouping.ends[group] : grouping.ends[group + 1]]
        return int(grouping.ends[group] + np.searchsorted(rows, page_starts[np.searchsorted(numbers, cut.page)]))

    # The pages at either edge also hold rows of the neighbouring buckets.
    start = rows_before(bucket.start) if bucket.start else 0
    stop = rows_before(bucket.stop) if bucket.stop else table.num_rows
    counts = np.diff(grouping.ends.clip(start, stop))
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
