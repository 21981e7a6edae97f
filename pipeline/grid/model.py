"""What every source provides: a grid is a list of partitions, and a partition is read as blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.arrays import Array
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.scheduling import cluster, planning, running
from pipeline.storage.listing import Root

MAX_COLUMNS = 100_000
BLOCK_BYTES = 32_000_000  # not a power of two, or a block's columns would compete for the same cache lines
ID_TYPES = {"index": pa.int64(), "row": pa.int64(), "label": pa.float64(), "x": pa.float64(), "y": pa.float64()}

_WIDE_ROWS, _WIDE_BYTES = 1000, 10 * BLOCK_BYTES


class Block(NamedTuple):
    """Consecutive rows. `values` is float64 with a row for each column, as Parquet and pandas want it.

    `ids` has the columns that are not values. They are NumPy arrays, or Arrow's if Parquet may have put nulls in them.
    """

    values: Array
    ids: dict[str, Any]

    @property
    def rows(self) -> int:
        return self.values.shape[1]


def new_values(width: int, rows: int) -> Array:
    """Unfilled. Arrow's pool reuses its memory, where NumPy would have the system clear new pages for each block."""
    return np.frombuffer(pa.allocate_buffer(8 * width * rows)).reshape(width, rows)


def rows_per_block(width: int, blocksize: int | None = None) -> int:
    """A column of a block has a fixed cost in Arrow and Parquet, so by default a wide grid gets larger blocks."""
    row_bytes = 8 * max(width, 1)
    return max((blocksize or min(max(BLOCK_BYTES, _WIDE_ROWS * row_bytes), _WIDE_BYTES)) // row_bytes, 1)


def rows_per_partition(rows: int, width: int, blocksize: int | None, usual_bytes: int | None = None) -> int:
    """By default, few enough of the grid's `rows` that every thread of a cluster gets some."""
    most = rows_per_block(width, blocksize or usual_bytes)
    if blocksize or not cluster.client():
        return most
    return min(most, rows_per_block(width, planning.default_blocksize(8 * rows * width)))


class Partition(ABC):
    """The rows that one task reads. `rows` is None until they are counted."""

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
    dtype: str = "float64"  # of the values as stored
    ids: dict[str, pa.DataType] = field(default_factory=dict)
    names: Sequence[str] | None = None
    is_index: bool = False  # one column of integers, which the id `index` gives exactly
    georeference: Georeference | None = None  # of the cells that `index` counts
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

    def read(self, partition: Partition) -> Block:
        """All the rows of a counted partition."""
        return join(list(self.blocks(partition)))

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


def join(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    columns = {name: [block.ids[name] for block in blocks] for name in blocks[0].ids}
    ids = {
        name: (np.concatenate if isinstance(own[0], np.ndarray) else pa.concat_arrays)(own)
        for name, own in columns.items()
    }
    return Block(np.hstack([block.values for block in blocks]), ids)


def take(values: Array, positions: Sequence[int]) -> Array:
    """Some columns of a block's values, with no copy if that is all of them."""
    return values if positions == range(len(values)) else values[list(positions)]
