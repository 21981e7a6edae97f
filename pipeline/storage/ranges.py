"""Planning byte ranges, and sharing them out as partitions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from pipeline.storage.files import File

Item = TypeVar("Item")

_OPENING_COST = 16 << 10  # opening a file takes about as long as reading this many bytes


@dataclass(frozen=True)
class ByteRange:
    """The lines or records that start in `start:stop` of the input's file `number`."""

    file: File
    number: int
    start: int
    stop: int
    block_bit: int | None = None  # for a range of a bzip2 file's text: the block to inflate from


def split(file: File, number: int, blocksize: int) -> list[ByteRange]:
    """Equal ranges of at most `blocksize`."""
    count = max(-(-file.size // blocksize), 1)
    return [ByteRange(file, number, *ends) for ends in pairwise(file.size * cut // count for cut in range(count + 1))]


def pack(ranges: Iterable[Item], blocksize: int, cost: Callable[[Item], int]) -> list[list[Item]]:
    """Put small neighbours together. There is always at least one partition."""
    partitions: list[list[Item]] = [[]]
    filled = 0
    for byte_range in ranges:
        size = cost(byte_range) + _OPENING_COST
        if partitions[-1] and filled + size > blocksize:
            partitions.append([])
            filled = 0
        partitions[-1].append(byte_range)
        filled += size
    return partitions
