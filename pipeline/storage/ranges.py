"""Planning byte ranges, and sharing them out as partitions."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TypeVar

from dask.utils import parse_bytes

from pipeline.errors import OptionError
from pipeline.storage.files import File

Item = TypeVar("Item")

_SMALLEST_DEFAULT, _LARGEST_DEFAULT = 1 << 20, 64 << 20
_WORTH_ANOTHER_TASK = 16 << 20
_OPENING_COST = 16 << 10  # opening a file takes about as long as reading this many bytes


@dataclass(frozen=True)
class ByteRange:
    """The lines or records that start in `start:stop` of the input's file `number`."""

    file: File
    number: int
    start: int
    stop: int


def bytes_in(blocksize: int | str | None) -> int | None:
    if blocksize is None:
        return None
    try:
        size = parse_bytes(blocksize) if isinstance(blocksize, str) else blocksize
    except ValueError:
        size = 0
    if not isinstance(size, Integral | float) or not 1 <= float(size) < 2**63:
        raise OptionError(f"blocksize must be a number of bytes, or text such as '64MiB', not {blocksize!r}")
    return int(size)


def default_blocksize(total_bytes: int) -> int:
    """An equal number of partitions for each core: up to four, so that a slow one matters less, if they are large."""
    cores = os.cpu_count() or 1
    rounds = min(max(total_bytes // (cores * _WORTH_ANOTHER_TASK), 1), 4)
    return min(max(-(-total_bytes // (cores * rounds)), _SMALLEST_DEFAULT), _LARGEST_DEFAULT)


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
