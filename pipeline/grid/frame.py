"""A grid as a Dask dataframe."""

from functools import partial
from itertools import accumulate
from typing import Any

import dask.dataframe
import numpy as np
import pandas as pd

from pipeline.grid import chunks
from pipeline.grid.identify import ID_TYPES, Columns, open_named
from pipeline.grid.model import Piece, Slab
from pipeline.grid.sources import Reading
from pipeline.storage.listing import Paths
from pipeline.storage.places import PathLike, StorageOptions


def grid_dataframe(grid: Any, columns: Columns = None) -> Any:
    """A 2-D Dask or NumPy array as a Dask dataframe of doubles. Columns are numbered from 0 unless named.

    >>> list(grid_dataframe(np.ones((4, 2)), columns=range(1980, 1982)).columns)
    ['1980', '1981']
    """
    array, names = chunks.by_rows(grid, columns)
    doubles = array.map_blocks(_as_doubles, len(names), meta=np.empty((0, 0)))
    return dask.dataframe.from_dask_array(doubles, columns=names)


def _as_doubles(chunk: Any, width: int) -> Any:
    return chunks.to_slab(chunk, width).columns.T


def read_grid_frame(
    path: Paths,
    columns: Columns = None,
    *,
    index: Paths | None = None,
    row_number: bool = False,
    transpose: bool = False,
    blocksize: int | str | None = None,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Like `read_grid`, but a Dask dataframe that keeps what identifies each row.

    A wrapper's index or label becomes an `index` or `label` column. `index` names an RDD[Long] of ids, joined by
    row position. `row_number` adds the position as `row`.

    >>> frame = read_grid_frame("examples/data/grid", columns=range(1980, 2016), row_number=True)
    >>> list(frame.columns[:3])
    ['row', '1980', '1981']
    """
    grid = open_named(
        path, Reading(transpose, blocksize, scratch, storage_options), columns, index, row_number
    ).counted()
    names = grid.names or []
    nothing = Slab(np.empty((len(names), 0)), {name: np.empty(0, ID_TYPES[name]) for name in grid.ids})
    meta = _to_pandas(nothing, names, 0)
    if not grid.pieces:
        return dask.dataframe.from_pandas(meta, npartitions=1)
    *firsts, total = 0, *accumulate(grid.sizes)
    return dask.dataframe.from_map(
        partial(_read, names), grid.pieces, firsts, meta=meta, divisions=(*firsts, total - 1), label="read-grid"
    )


def _read(names: list[str], piece: Piece, first: int) -> pd.DataFrame:
    return _to_pandas(piece.whole(), names, first)


def _to_pandas(slab: Slab, names: list[str], first: int) -> pd.DataFrame:
    frame = pd.DataFrame(slab.columns.T, pd.RangeIndex(first, first + slab.rows), names, copy=False)
    for position, (name, values) in enumerate(slab.ids.items()):
        frame.insert(position, name, values)
    return frame
