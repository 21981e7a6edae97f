"""A stream over a file in a store that serves byte ranges."""

import errno
import io
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, BinaryIO

from pipeline.storage.files import read_at


class RangedReads(io.RawIOBase):
    """One request for each read, of exactly the bytes asked for: `read(start, stop)`."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, name: str) -> None:
        self._read, self._size, self._name, self._position = read, size, name, 0
        self._failure: OSError | None = None

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        """A decoder may report a read that failed as damage to the file. The store's answer is the cause."""
        self.close()
        if self._failure and isinstance(error, Exception):
            raise self._failure from None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")
        length = min(len(room), self._size - self._position)
        if length <= 0:
            return 0
        try:
            content = self._read(self._position, self._position + length)
        except OSError as error:
            self._failure = error
            raise
        if len(content) != length:
            raise OSError(errno.EIO, f"asked for a range of {length} bytes and got {len(content)}", self._name)
        room[:length] = content
        self._position += length
        return length


def in_windows(stream: BinaryIO, size: int, window: int, kept: int) -> RangedReads:
    """The same bytes, fetched a window at a time. Going back into one of the last `kept` fetches nothing again."""
    fetch = lru_cache(kept)(lambda first: memoryview(read_at(stream, first, window)))

    def read(start: int, stop: int) -> bytes:
        firsts = range(start - start % window, stop, window)
        return b"".join(fetch(first)[max(start - first, 0) : stop - first] for first in firsts)

    return RangedReads(read, size, "")
