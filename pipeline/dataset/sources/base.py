"""What every source of a dataset provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline.rows.block import Block, Counters, Keys
from pipeline.rows.matrices import Buffers
from pipeline.rows.statistics import Statistics
from pipeline.storage.files import File
from pipeline.storage.listing import Root
from pipeline.storage.places import Place


class Metadata(NamedTuple):
    """What is true of all of a source's rows, and known without reading them."""

    schema: pa.Schema  # text may turn out to have qids and comments too
    labels: str
    index_base: int
    width: int | None = None  # if one was given for all rows
    draws: int = 0  # the splits and samples that made these rows, so that the next one is independent of them

    @property
    def keyed(self) -> bool:
        return "key" in self.schema.names


class Request(NamedTuple):
    """What a task needs of a partition. A partition may give more."""

    columns: frozenset[str] | None = None  # by their names in a block; None means all
    values: bool = True  # if not, the stored values are checked but need not be decoded
    positions: bool = False
    glance: bool = False  # only the first few rows may be wanted
    buffers: Callable[[], Buffers] | None = None  # where indices and values may be put, to save a copy


class Partition(ABC):
    """The rows that one task reads. It is small enough to send to a worker."""

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]: ...

    def count(self) -> int:
        return sum(map(len, self.blocks(Request(values=False))))

    def bounds(self) -> tuple[int, int]:
        """At least as many rows and stored values as there are. Called only if the source `has_bounds`."""
        raise NotImplementedError


@dataclass
class Chain(Partition):
    """Some partitions in a row, read by one task."""

    partitions: list[Partition]

    def blocks(self, request: Request) -> Iterator[Block]:
        for partition in self.partitions:
            yield from partition.blocks(request)


class KeyRange(NamedTuple):
    partition: Partition
    edges: tuple[str, str] | None  # its first and last key, if they are known


class Source(ABC):
    """Lists partitions, and says what it knows without a pass. Given `keys`, it may pass over other keys' rows."""

    roots: list[Root]
    rejects: Place | None = None
    reads_columns_apart = False

    @abstractmethod
    def token(self, keys: Keys) -> object:
        """Names the partitions, so that two readings of them can share Dask tasks."""

    @abstractmethod
    def metadata(self, keys: Keys) -> Metadata: ...

    @abstractmethod
    def partitions(self, keys: Keys) -> list[Any]:
        """Partitions in input order, or Futures of them."""

    @abstractmethod
    def size(self, keys: Keys) -> int:
        """Roughly the bytes of the rows in those partitions."""

    def partitions_by_key(self, keys: Keys, size: int, whole_keys: bool) -> list[KeyRange] | None:
        """If the rows are already grouped: partitions of about `size` bytes, each a range of the sorted keys."""
        return None

    def statistics(self, keys: Keys) -> Statistics | None:
        """Those of at least these keys, if they take no pass."""
        return None

    def files(self, keys: Keys) -> list[File]:
        return []

    def has_bounds(self, keys: Keys) -> bool:
        """Whether partitions can cheaply and closely bound the rows of these keys."""
        return False

    def may_leave_out(self) -> bool:
        """Whether only a whole pass can tell that rows are missing or left out."""
        return False

    def complete(self, found: Statistics) -> Statistics:
        """Check what a pass over all the input found, and add what the rows do not show."""
        return found

    def save_rejects(self, place: Place, counters: Counters) -> None:
        """Called only if there is a place for `rejects`."""
        raise NotImplementedError
