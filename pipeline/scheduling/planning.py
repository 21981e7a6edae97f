"""Choosing the size of partitions, and sharing work out among them."""

from numbers import Integral

from dask.utils import parse_bytes

from pipeline.errors import OptionError
from pipeline.scheduling import cluster

_SMALLEST_DEFAULT, _LARGEST_DEFAULT = 1 << 20, 64 << 20
_WORTH_ANOTHER_TASK = 16 << 20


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
    cores = cluster.thread_count()
    rounds = min(max(total_bytes // (cores * _WORTH_ANOTHER_TASK), 1), 4)
    return min(max(-(-total_bytes // (cores * rounds)), _SMALLEST_DEFAULT), _LARGEST_DEFAULT)
