"""Giving a grid its column names, and the columns that identify its rows."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import Any

import numpy as np

from pipeline.errors import FormatError, OptionError
from pipeline.grid.model import MAX_COLUMNS, Grid, Piece, Slab
from pipeline.grid.sources import Reading, open_grid
from pipeline.storage.listing import Paths

Columns = Iterable[Any] | None
ID_TYPES = {"index": np.int64, "label": np.float64, "row": np.int64}


def column_names(columns: Columns, width: int | None, ids: Iterable[str] = (), path: str = "the grid") -> list[str]:
    """`width` is None where there is no row to tell it."""
    if isinstance(columns, str):
        raise OptionError(f"columns must be a list of names, not the string {columns!r}")
    names = [str(name) for name in islice(range(width or 0) if columns is None else columns, MAX_COLUMNS + 1)]
    if (width or 0) > MAX_COLUMNS:
        cause = (
            f"the rows have {width:,} values, past the limit of {MAX_COLUMNS:,} columns; if a row is a year, transpose"
        )
        raise FormatError(path, None, cause)
    if len(names) > MAX_COLUMNS:
        raise OptionError(f"more columns were named than the limit of {MAX_COLUMNS:,}")
    if width is not None and width != len(names):
        raise FormatError(path, None, f"the rows have {width} values, but {len(names)} columns were named")
    for name, count in Counter([*ids, *names]).items():
        if count > 1 or not name:
            raise OptionError(f"the column name {name!r} is empty or is used twice")
    return names


@dataclass
class _Identified(Piece):
    piece: Piece
    first: int
    index_pieces: list[Piece]
    index_skip: int
    row_number: bool
    rows: int = 0

    def slabs(self) -> Iterator[Slab]:
        ids = [piece.whole().ids["index"] for piece in self.index_pieces]
        index = np.concatenate(ids)[self.index_skip :] if ids else None
        done = 0
        for slab in self.piece.slabs():
            added = {} if index is None else {"index": index[done : done + slab.rows]}
            row = {"row": np.arange(self.first + done, self.first + done + slab.rows)} if self.row_number else {}
            yield Slab(slab.columns, added | slab.ids | row)
            done += slab.rows


def open_named(path: Paths, reading: Reading, columns: Columns, index: Paths | None, row_number: bool) -> Grid:
    """The grid that `read_grid_frame` and `vecpipe grid` give. Rows are counted first only if their ids need it."""
    grid = open_grid(path, reading, keep_ids=True)
    where = str(grid.inputs[0].parent if len(grid.inputs) > 1 else grid.inputs[0]) if grid.inputs else "the grid"
    if index is not None and "index" in grid.ids:
        raise FormatError(where, None, "the rows have an index of their own, so they cannot also be given one (index)")
    ids = ("index",) * (index is not None) + grid.ids + ("row",) * row_number
    grid = replace(grid, ids=ids, names=column_names(columns, grid.width, ids, where))
    if index is None and not row_number:
        return grid
    grid = grid.counted()
    cells = None if index is None else open_grid(index, reading, as_index=True).counted()
    if cells and sum(cells.sizes) != sum(grid.sizes):
        raise FormatError(where, None, f"the grid has {sum(grid.sizes)} rows, but the index has {sum(cells.sizes)} ids")
    starts = [0, *accumulate(cells.sizes if cells else [])]
    pieces: list[Piece] = []
    for piece, first, rows in zip(grid.pieces, [0, *accumulate(grid.sizes)], grid.sizes, strict=False):
        low, high = bisect_right(starts, first) - 1, bisect_left(starts, first + rows)
        own = cells.pieces[low:high] if cells else []
        pieces.append(_Identified(piece, first, own, first - starts[low], row_number, rows))
    return replace(grid, pieces=pieces, inputs=grid.inputs + (cells.inputs if cells else []))
