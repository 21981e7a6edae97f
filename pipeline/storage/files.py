"""Finding input files, and reading them only as they were when found."""

import errno
import glob
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike as OsPath
from typing import BinaryIO, TypeAlias

import numpy as np

from pipeline import arrays
from pipeline.errors import FormatError, OptionError
from pipeline.storage.places import UNREADABLE, Entry, LocalPlace, PathLike, Place, StorageOptions, locate

Paths: TypeAlias = PathLike | Iterable[PathLike]

SUCCESS = "_SUCCESS"
UNFINISHED = "_UNFINISHED"  # stands in a target on an object store while its files are being replaced
_HADOOP_UNFINISHED = "_temporary"


@dataclass(frozen=True)
class File:
    place: Place
    size: int
    version: str

    is_local = property(lambda self: self.place.is_local)

    @classmethod
    def listed(cls, place: Place, entry: Entry) -> "File":
        if entry.size < 0:
            cause = "not a regular file of known size (a pipe, a device or a broken link); save it as a file first"
            raise OSError(errno.EINVAL, cause, str(place))
        return cls(place, entry.size, entry.version)

    @classmethod
    def at(cls, place: Place) -> "File":
        return cls.listed(place, place.entry() or UNREADABLE)

    def __str__(self) -> str:
        return str(self.place)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream over the file. If the file has changed by the end, that is the error, whatever else went wrong."""
        try:
            with self.place.open(self.size) as stream:
                yield stream
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()

    def check_unchanged(self) -> None:
        if self.place.entry() != (False, self.size, self.version):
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


def is_data(name: str) -> bool:
    return not name.startswith(("_", "."))


def natural_order(path: str) -> tuple[list[list[int | str]], str]:
    """A sort key that puts part-2 before part-10."""
    names = (re.split("([0-9]+)", name) for name in path.split("/"))
    return [[int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)] for pieces in names], path


def find_roots(paths: Paths, storage_options: StorageOptions) -> list[tuple[Place, Entry]]:
    """The files and folders that the paths name."""
    given = [paths] if isinstance(paths, str | OsPath) else list(paths)
    if not given:
        raise OptionError("no input path was given")
    return [root for path in given for root in _expand(path, storage_options)]


def _expand(path: PathLike, storage_options: StorageOptions) -> list[tuple[Place, Entry]]:
    place = locate(path, storage_options)
    if entry := place.entry():
        return [(place, entry)]
    base = place
    while glob.has_magic(base.path) and not base.entry():  # a folder that exists is meant literally
        base = base.parent
    if base == place:
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", str(place))
    pattern = replace(place, path=glob.escape(base.path) + place.path.removeprefix(base.path))
    names, fixed = place.path.split("/"), len(base.path.rstrip("/").split("/"))
    roots: dict[str, tuple[Place, Entry]] = {}
    for match in sorted(pattern.glob(), key=natural_order):
        parts = match.rstrip("/").split("/")
        inside_another = any("/".join(parts[:depth]) in roots for depth in range(fixed, len(parts) + 1))
        if not inside_another and all(is_data(name) or name in names for name in parts[fixed:]):
            root = replace(place, path="/".join(parts))
            roots[root.path] = root, root.entry() or UNREADABLE
    if not roots:
        raise FileNotFoundError(errno.ENOENT, "the pattern matches nothing", str(place))
    return list(roots.values())


@dataclass(frozen=True)
class Listing:
    """The data files at one root, in natural order, and the side files beside them."""

    files: list[File]
    side_files: list[File]


def list_root(root: Place, entry: Entry) -> Listing:
    if not entry.is_folder:
        return Listing([File.listed(root, entry)], [])
    found = root.walk(lambda name: is_data(name) or name == _HADOOP_UNFINISHED)
    listing = Listing([], [])
    for name in sorted(found, key=natural_order):
        folder, unfinished, _ = f"/{name}".partition(f"/{_HADOOP_UNFINISHED}/")
        place = root / name
        if place.name == UNFINISHED or (unfinished and f"{folder}/{SUCCESS}"[1:] not in found):
            raise FormatError(str(place), None, "the job that wrote this folder did not finish")
        if is_data(place.name) and not unfinished:
            listing.files.append(File.listed(place, found[name]))
        elif found[name].size >= 0:
            listing.side_files.append(File.listed(place, found[name]))
    if not listing.files and SUCCESS not in found:
        raise FileNotFoundError(errno.ENOENT, "the folder has no data files", str(root))
    return listing


def data_files(roots: list[tuple[Place, Entry]]) -> list[File]:
    return [file for root in roots for file in list_root(*root).files]


def first_file(root: Place, entry: Entry) -> File | None:
    """Some data file that is not empty, found without listing all of a large folder."""
    if not entry.is_folder:
        return File.listed(root, entry) if entry.size else None
    children = (root / name for name in sorted(filter(is_data, root.names())))
    found = (first_file(child, inner) for child in children if (inner := child.entry()))
    return next(filter(None, found), None)
