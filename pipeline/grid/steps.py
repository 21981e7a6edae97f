"""Steps between a source and a sink: naming and choosing columns, adding ids, and marking missing values."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from pipeline.errors import FormatError, OptionError
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.grid.model import ID_TYPES, MAX_COLUMNS, Block, Grid, Partition

Names = Iterable[Any] | None


def listed(names: Names, option: str) -> list[str] | None:
    if isinstance(names, str):
        raise OptionError(f"{option} must be a list of names, not the string {names!r}")
    found = None if names is None else [str(name) for name in islice(names, MAX_COLUMNS + 1)]
    if len(found or ()) > MAX_COLUMNS:
        raise OptionError(f"more columns were named than the limit of {MAX_COLUMNS:,}")
    return found


def column_names(columns: Names, width: int | None, ids: Iterable[str] = (), path: str = "the grid") -> list[str]:
    """`width` is None where there is no row to tell it."""
    if (width or 0) > MAX_COLUMNS:
        limit = f"past the limit of {MAX_COLUMNS:,} columns; if a row is a year, transpose"
        raise FormatError(path, None, f"the rows have {width:,} values, {limit}")
    names = listed(range(width or 0) if columns is None else columns, "columns") or []
    if width is not None and width != len(names):
        raise FormatError(path, None, f"the rows have {width} values, but {len(names)} columns were named")
    for name, count in Counter([*ids, *names]).items():
        if count > 1 or not name:
            raise OptionError(f"the column name {name!r} is empty or is used twice")
    return names


def named(grid: Grid, columns: Names) -> Grid:
    width = None if grid.positions is None else grid.width
    return replace(grid, names=column_names(grid.names if columns is None else columns, width, grid.ids, str(grid)))


def selected(grid: Grid, names: list[str]) -> Grid:
    known = grid.names or []
    for name in sorted({*names} - {*known})[:1]:
        some = ", ".join(known if len(known) <= 50 else [*known[:25], "...", *known[-25:]])
        raise FormatError(str(grid), None, f"there is no column {name!r} of numbers to select; there are {some}")
    return grid.only([*grid.ids, *column_names(names, None)])


@dataclass(frozen=True)
class _Joined(Partition):
    """Another partition with one more id: the integers in `index` from number `first`, or else a count from `first`."""

    inner: Partition
    rows: int
    name: str
    first: int
    index: Sequence[Partition] = ()

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        if self.name in ids and self.index:
            integers = [own.ids["index"] for partition in self.index for own in partition.blocks((), ["index"])]
            joined = np.concatenate(integers)[self.first :]
        else:
            joined = np.arange(self.first, self.first + self.rows)
        for block in self.inner.blocks(positions, [name for name in ids if name != self.name]):
            if self.name in ids:
                block.ids[self.name], joined = joined[: block.rows], joined[block.rows :]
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
    return replace(grid, partitions=partitions, ids={"index": ID_TYPES["index"], **grid.ids})


def with_positions(grid: Grid, name: str) -> Grid:
    """Add each row's position in a counted grid."""
    if name in grid.ids:
        raise FormatError(str(grid), None, f"the rows have a column {name!r} already")
    rows = zip(grid.partitions, grid.sizes, accumulate(grid.sizes), strict=True)
    partitions = [_Joined(inner, size, name, stop - size) for inner, size, stop in rows]
    return replace(grid, partitions=partitions, ids={**grid.ids, name: ID_TYPES[name]})


@dataclass(frozen=True)
class _Step(Partition):
    """Another partition's rows, changed."""

    inner: Partition

    rows = property(lambda self: self.inner.rows)

    def counted(self) -> list[Partition]:
        return [replace(self, inner=inner) for inner in self.inner.counted()]


@dataclass(frozen=True)
class _Missing(_Step):
    value: float

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        for block in self.inner.blocks(positions, ids):
            block.values[block.values == self.value] = np.nan
            yield block


def with_missing(grid: Grid, value: float) -> Grid:
    """Turn a value into NaN. In float32 data, it stands for the float32 that it rounds to."""
    if np.dtype(grid.dtype).name == "float32" and abs(value) <= 3.4028235e38:
        value = float(np.float32(value))
    return replace(grid, partitions=[_Missing(inner, value) for inner in grid.partitions])


@dataclass(frozen=True)
class _Located(_Step):
    georeference: Georeference
    path: str
    gives_centres: bool

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        centres = {"x", "y"}.intersection(ids if self.gives_centres else ())
        for block in self.inner.blocks(positions, list({*ids, "index"} - centres)):
            self.georeference.check_index(block.ids["index"], self.path)
            yield Block(block.values, block.ids | (self.georeference.centres(block.ids["index"]) if centres else {}))


def located(grid: Grid, georeference: Georeference, coordinates: bool) -> Grid:
    """Put the rows on a map, by their `index`, or by their order if they are all its cells."""
    if "index" not in grid.ids:
        grid = grid.counted()
        if sum(grid.sizes) != georeference.cells:
            counts = f"there are {sum(grid.sizes):,} rows for the raster's {georeference.cells:,} cells"
            raise FormatError(str(grid), None, f"{counts}, so give the cell of each row with index (--index)")
        grid = with_positions(grid, "index")
    partitions = [_Located(inner, georeference, str(grid), coordinates) for inner in grid.partitions]
    ids = {"index": ID_TYPES["index"]} | grid.ids | {name: ID_TYPES[name] for name in "xy" if coordinates}
    return replace(grid, partitions=partitions, ids=ids, georeference=georeference)
