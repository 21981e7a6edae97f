"""Giving a grid its column names, and the columns that identify its rows."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from pipeline.errors import FormatError, OptionError
from pipeline.grid.model import ID_TYPES, MAX_COLUMNS, Block, Grid, Partition

Names = Iterable[Any] | None


def column_names(columns: Names, width: int | None, ids: Iterable[str] = (), path: str = "the grid") -> list[str]:
    """`width` is None where there is no row to tell it."""
    if isinstance(columns, str):
        raise OptionError(f"columns must be a list of names, not the string {columns!r}")
    if (width or 0) > MAX_COLUMNS:
        limit = f"past the limit of {MAX_COLUMNS:,} columns; if a row is a year, transpose"
        raise FormatError(path, None, f"the rows have {width:,} values, {limit}")
    names = [str(name) for name in islice(range(width or 0) if columns is None else columns, MAX_COLUMNS + 1)]
    if len(names) > MAX_COLUMNS:
        raise OptionError(f"more columns were named than the limit of {MAX_COLUMNS:,}")
    if width is not None and width != len(names):
        raise FormatError(path, None, f"the rows have {width} values, but {len(names)} columns were named")
    for name, count in Counter([*ids, *names]).items():
        if count > 1 or not name:
            raise OptionError(f"the column name {name!r} is empty or is used twice")
    return names


def named(grid: Grid, columns: Names) -> Grid:
    width = None if grid.positions is None else grid.width
    return replace(grid, names=column_names(grid.names if columns is None else columns, width, grid.ids, str(grid)))


@dataclass(frozen=True)
class _Joined(Partition):
    """Another partition with one more id: the integers in `index` from number `first`, or else a count from `first`."""

    inner: Partition
    rows: int
    name: str
    first: int
    index: Sequence[Partition] = ()

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        (block,) = self.inner.blocks(positions, [name for name in ids if name != self.name])
        if self.name in ids and self.index:
            integers = [own.ids["index"] for partition in self.index for own in partition.blocks((), ["index"])]
            block.ids[self.name] = np.concatenate(integers)[self.first :][: self.rows]
        elif self.name in ids:
            block.ids[self.name] = np.arange(self.first, self.first + self.rows)
        yield block


def with_index(grid: Grid, index: Grid) -> Grid:
    """Join a grid of integers by row position. Both are counted."""
    if "index" in grid.ids:
        raise FormatError(str(grid), None, "the rows have an index of their own, so they cannot be given one (index)")
    if sum(index.sizes) != sum(grid.sizes):
        cause = f"the grid has {sum(grid.sizes)} rows, but the index has {sum(index.sizes)} ids"
        raise FormatError(str(grid), None, cause)
    offsets, partitions = [0, *accumulate(index.sizes)], []
    for inner, (start, stop) in zip(grid.partitions, pairwise([0, *accumulate(grid.sizes)]), strict=True):
        low, high = bisect_right(offsets, start) - 1, bisect_left(offsets, stop)
        partitions.append(_Joined(inner, stop - start, "index", start - offsets[low], index.partitions[low:high]))
    return replace(
        grid, partitions=partitions, ids={"index": ID_TYPES["index"], **grid.ids}, roots=[*grid.roots, *index.roots]
    )


def with_row_numbers(grid: Grid) -> Grid:
    rows = zip(grid.partitions, grid.sizes, accumulate(grid.sizes), strict=True)
    partitions = [_Joined(inner, size, "row", stop - size) for inner, size, stop in rows]
    return replace(grid, partitions=partitions, ids={**grid.ids, "row": ID_TYPES["row"]})
