"""What every source provides: a grid is a list of partitions, and a partition is read as blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Array
from pipeline.scheduling import running
from pipeline.storage.listing import Root

MAX_COLUMNS = 100_000
BLOCK_BYTES = 32_000_000  # not a power of two, or a block's columns would compete for the same cache lines
ID_TYPES = {"index": np.dtype(np.int64), "label": np.dtype(np.float64), "row": np.dtype(np.int64)}


class Block(NamedTuple):
    """Consecutive rows. `values` is float64 with a row for each column, as Parquet and pandas want it."""

    values: Array
    ids: dict[str, Array]

    @property
    def rows(self) -> int:
        return self.values.shape[1]


def rows_per_block(width: int, blocksize: int | None = None) -> int:
    return max((blocksize or BLOCK_BYTES) // (8 * max(width, 1)), 1)


class Partition(ABC):
    """The rows that one task reads. `rows` is None until they are counted, and from then on they are one block."""

    rows: int | None

    @abstractmethod
    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        """The values at these positions in each row, and these id columns."""

    def counted(self) -> Sequence["Partition"]:
        """The same rows, as partitions that know their sizes and each fit in memory."""
        return [self]


@dataclass(frozen=True)
class Grid:
    """`positions` says which of the stored values are wanted; it is None for an empty RDD, whose width is unknown."""

    partitions: Sequence[Partition]
    positions: Sequence[int] | None
    element: str
    codec: str = "none"
    files: int = 1
    is_integer: bool = False  # one column of integers, which the id `index` gives exactly
    ids: dict[str, np.dtype] = field(default_factory=dict)
    names: Sequence[str] | None = None
    roots: Sequence[Root] = ()

    def __str__(self) -> str:
        return str(self.roots[0]) if self.roots else "the grid"

    @property
    def width(self) -> int:
        return len(self.positions or self.names or ())

    @property
    def sizes(self) -> list[int]:
        """The rows in each partition of a counted grid."""
        return [partition.rows or 0 for partition in self.partitions]

    @property
    def reader(self) -> "Grid":
        """What a task needs beside its own partition."""
        return replace(self, partitions=())

    def blocks(self, partition: Partition) -> Iterator[Block]:
        return partition.blocks(self.positions or (), list(self.ids))

    def counted(self) -> "Grid":
        if all(partition.rows is not None for partition in self.partitions):
            return self
        found = running.run(methodcaller("counted"), self.partitions, "counting")
        return replace(self, partitions=[partition for several in found for partition in several])

    def only(self, wanted: Sequence[str]) -> "Grid":
        """The same rows, with just these values and ids."""
        known = dict(zip(self.names or (), self.positions or range(self.width), strict=True))
        names, ids = [name for name in wanted if name in known], {n: self.ids[n] for n in wanted if n in self.ids}
        return replace(self, positions=[known[name] for name in names], names=names, ids=ids)


def take(values: Array, positions: Sequence[int]) -> Array:
    """Some columns of a block's values, with no copy if that is all of them."""
    return values if positions == range(len(values)) else values[list(positions)]
