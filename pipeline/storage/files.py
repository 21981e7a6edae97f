"""Reading files only as they were when they were listed."""

import errno
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from pipeline import arrays
from pipeline.storage.places import UNREADABLE, Entry, LocalPlace, Place


@dataclass(frozen=True)
class File:
    place: Place
    size: int
    version: str
    is_stream: bool = field(default=False, kw_only=True)

    is_local = property(lambda self: self.place.is_local)

    @classmethod
    def listed(cls, place: Place, entry: Entry) -> "File":
        if entry.size < 0:
            cause = "not a regular file of known size (a pipe, a device or a broken link); save it as a file first"
            raise OSError(errno.EINVAL, cause, str(place))
        return cls(place, entry.size, entry.version, is_stream=entry.is_stream)

    @classmethod
    def at(cls, place: Place) -> "File":
        return cls.listed(place, place.entry() or UNREADABLE)

    def __str__(self) -> str:
        return str(self.place)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream over the file. If the file has changed by the end, that is the error, whatever else went wrong."""
        try:
            with self.place.open_stream() if self.is_stream else self.place.open(self.size) as stream:
                yield stream
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()

    def check_unchanged(self) -> None:
        if (self.place.entry() or UNREADABLE)[:3] != (False, self.size, self.version):
            raise OSError(errno.EIO, "the file changed or was removed after it was listed", str(self))

    def read(self, start: int, stop: int) -> bytes:
        with self.open() as stream:
            return read_at(stream, start, min(stop, self.size) - start)


@dataclass(frozen=True)
class BytesFile(File):
    """Content that is already in memory, standing in for a file."""

    content: bytes = field(repr=False, compare=False)

    @classmethod
    def of(cls, name: str, content: bytes) -> "BytesFile":
        return cls(LocalPlace(name), len(content), "", content)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        yield io.BytesIO(self.content)


def check_unchanged(files: Sequence[File]) -> None:
    if files:
        files[0].place.each(File.check_unchanged, files)


def read_at(stream: BinaryIO, start: int, length: int) -> bytes:
    stream.seek(start)
    return stream.read(max(length, 0))


def read_array(stream: BinaryIO, start: int, length: int) -> arrays.Array:
    """Exactly these bytes, which the file was known to have."""
    content = np.empty(length, np.uint8)
    stream.seek(start)
    filled = 0
    while filled < length:
        if not (count := stream.readinto(content[filled:].data)):  # type: ignore[attr-defined]
            raise OSError(errno.EIO, "a file became shorter while it was being read")
        filled += count
    return content
