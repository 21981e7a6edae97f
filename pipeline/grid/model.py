"""What every source of a grid provides: pieces that a task can read, as slabs of columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Array
from pipeline.scheduling import execution
from pipeline.storage.places import Place

MAX_COLUMNS = 100_000
SLAB_BYTES = 32 << 20


class Slab(NamedTuple):
    """Some rows. `columns` has a row for each column, as Parquet and pandas want it."""

    columns: Array
    ids: dict[str, Array]

    @property
    def rows(self) -> int:
        return self.columns.shape[1]

    def room_for(self, rows: int) -> "Slab":
        """An unfilled slab with the same columns."""
        ids = {name: np.empty(rows, values.dtype) for name, values in self.ids.items()}
        return Slab(np.empty((len(self.columns), rows)), ids)

    def put(self, first: int, other: "Slab") -> None:
        rows = slice(first, first + other.rows)
        self.columns[:, rows] = other.columns
        for name, values in other.ids.items():
            self.ids[name][rows] = values


def rows_in(size: int, width: int) -> int:
    """How many rows of doubles fill `size` bytes; at least one."""
    return max(size // (8 * max(width, 1)), 1)


class Piece(ABC):
    """Consecutive rows. `rows` is None until they are counted."""

    rows: int | None = None

    @abstractmethod
    def slabs(self) -> Iterator[Slab]: ...

    def counted(self) -> list["Piece"]:
        """The same rows, as pieces that know their sizes and each fit in memory."""
        return [self]

    def whole(self) -> Slab:
        """All rows of a counted piece."""
        whole, filled = None, 0
        for slab in self.slabs():
            if slab.rows == self.rows:
                whole = slab
            else:
                whole = whole or slab.room_for(self.rows or 0)
                whole.put(filled, slab)
            filled += slab.rows
        if whole is None or filled != self.rows:
            raise OSError("the input changed after its rows were counted")
        return whole


@dataclass(frozen=True)
class Grid:
    """`width` is None for an empty RDD, which has no row to tell it."""

    pieces: list[Piece]
    width: int | None
    inputs: list[Place]
    element: str
    codec: str = "none"
    ids: tuple[str, ...] = ()
    names: list[str] | None = None

    def counted(self) -> "Grid":
        if all(piece.rows is not None for piece in self.pieces):
            return self
        found = execution.run(_counted, self.pieces, "counting")
        return replace(self, pieces=[piece for pieces in found for piece in pieces])

    @property
    def sizes(self) -> list[int]:
        """The rows of each piece of a counted grid."""
        return [piece.rows or 0 for piece in self.pieces]


def _counted(piece: Piece) -> list[Piece]:
    return piece.counted()
