"""A grid as a Dask array."""

from typing import Any

import numpy as np

from pipeline.arrays import Array
from pipeline.grid.model import Piece
from pipeline.grid.sources import Reading, open_grid
from pipeline.scheduling import execution
from pipeline.storage.listing import Paths
from pipeline.storage.places import PathLike, StorageOptions


def read_grid(
    path: Paths,
    *,
    transpose: bool = False,
    blocksize: int | str | None = None,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """The values of a Spark object file or a .npy file, in file order, as a 2-D Dask array of float64.

    One pass is made now, to count the rows. `transpose` reads a grid saved with a row for each year. If such
    rows are sparse or compressed, they are first unpacked into a folder inside `scratch`.

    >>> read_grid("examples/data/grid").shape
    (54, 36)
    """
    grid = open_grid(path, Reading(transpose, blocksize, scratch, storage_options)).counted()
    nothing = np.empty((0, grid.width or 0))
    if not grid.pieces:
        return execution.array_of(execution.delayed(np.copy, [nothing], "read grid"), [0], nothing)
    return execution.array_of(execution.delayed(_values, grid.pieces, "read grid"), grid.sizes, nothing)


def _values(piece: Piece) -> Array:
    return piece.whole().columns.T
