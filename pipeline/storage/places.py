"""A path on this machine or behind a URL, with the few operations that vecpipe needs. Names are taken literally."""

import contextvars
import errno
import io
import os
import posixpath
import re
import shutil
import stat
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self, TypeAlias, TypeVar, cast

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None
Result = TypeVar("Result")


class Entry(NamedTuple):
    """What a listing says of a name. `version` changes when the content does."""

    is_folder: bool
    size: int
    version: str
    modified: float = 0  # in seconds, by the store's clock
    inode: tuple[int, int] | None = None
    is_stream: bool = False  # it can be read only from its start, and `size` may be a guess


UNREADABLE = Entry(False, -1, "")  # for a name that leads nowhere, so that reading it is an error and not a silent gap


@dataclass(frozen=True)
class Place(ABC):
    path: str

    is_local: ClassVar[bool] = False

    def __truediv__(self, name: str) -> Self:
        return self._at(f"{self.path.rstrip('/')}/{name}")

    def _at(self, path: str) -> Self:
        return replace(self, path=path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return self._at(posixpath.dirname(self.path))

    @property
    def can_rename(self) -> bool:
        """Whether a folder moves in one step."""
        return True

    def __str__(self) -> str:
        return self.path

    def resolve(self) -> Self:
        return self

    def names_below(self, folder: "Place") -> list[str] | None:
        """The names that lead here from `folder`, or None if this is outside it."""
        inner, outer = f"{self}/", f"{str(folder).rstrip('/')}/"
        return inner.removeprefix(outer).split("/")[:-1] if inner.startswith(outer) else None

    @abstractmethod
    def entry(self) -> Entry | None:
        """None if there is nothing here."""

    @abstractmethod
    def children(self) -> dict[str, Entry]:
        """What a folder holds. A listing that fails raises. So does a missing folder, but for an object store."""

    def names(self) -> list[str]:
        """The names in a folder, or none if it is not there."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.path) if self.is_local else list(self.children())
        return []

    @abstractmethod
    def open(self, size: int) -> BinaryIO:
        """An unbuffered stream over a file of this size."""

    def open_stream(self) -> BinaryIO:
        """The content of a file whose entry says `is_stream`."""
        raise NotImplementedError

    @abstractmethod
    def write(self, chunks: Iterable[Any], drafts: "Place") -> int:
        """Write a file that appears whole or not at all, and give its size. `drafts` is a folder on its filesystem."""

    @abstractmethod
    def patch(self, offset: int, content: bytes) -> None:
        """Change some bytes of a file."""

    @abstractmethod
    def make_folder(self, parents: bool = False) -> None: ...

    @abstractmethod
    def rename(self, to: "Place") -> None: ...

    @abstractmethod
    def remove(self) -> None:
        """Delete the file or the whole folder, if it is there."""

    def sync(self) -> None:  # noqa: B027
        """Put a file, or a folder's list of names, on disk. A store has done so when it answers a write."""

    def each(self, action: Callable[[Any], Result], items: Iterable[Any], waits: bool = False) -> list[Result]:
        """`action` of each item: many at once if each is a request to a store, or otherwise `waits`."""
        if (isinstance(items, Sized) and len(items) < 2) or (self.is_local and not waits):
            return [action(item) for item in items]
        with ThreadPoolExecutor(16) as requests:
            context = contextvars.copy_context()
            return list(requests.map(lambda item: context.copy().run(action, item), items))

    def walk(self) -> dict[str, Entry]:
        """The files and folders below this folder, by relative path."""
        found = level = self.children()
        while folders := [name for name, entry in level.items() if entry.is_folder]:
            inside = zip(folders, self.each(lambda name: (self / name).children(), folders), strict=True)
            level = {f"{folder}/{name}": entry for folder, entries in inside for name, entry in entries.items()}
            found = found | level
        return found

    def remove_files(self, names: list[str]) -> None:
        self.each(lambda name: (self / name).remove(), names)


class LocalPlace(Place):
    """Goes straight to the operating system, which lists folders several times faster than fsspec does."""

    is_local = True

    def _at(self, path: str) -> Self:
        return type(self)(path)

    @property
    def parent(self) -> Self:
        return replace(self, path=os.path.dirname(self.path))  # on Windows, that of C:/a is C:/ and not C:

    def resolve(self) -> Self:
        return replace(self, path=Path(self.path).resolve().as_posix())

    def entry(self) -> Entry | None:
        return _local_entry(self.path)

    def children(self) -> dict[str, Entry]:
        return {name: _local_entry(f"{self.path}/{name}") or UNREADABLE for name in os.listdir(self.path)}

    def open(self, size: int) -> BinaryIO:
        return cast(BinaryIO, io.FileIO(self.path))

    def write(self, chunks: Iterable[Any], drafts: Place) -> int:
        draft = drafts / f".draft-{uuid.uuid4().hex}"
        try:
            with open(draft.path, "xb") as file:
                file.writelines(chunks)
                size = file.tell()
            os.replace(draft.path, self.path)
        except BaseException:
            draft.remove()
            raise
        return size

    def patch(self, offset: int, content: bytes) -> None:
        with open(self.path, "r+b") as file:
            file.seek(offset)
            file.write(content)

    def make_folder(self, parents: bool = False) -> None:
        with suppress(FileExistsError):
            (os.makedirs if parents else os.mkdir)(self.path)

    def rename(self, to: Place) -> None:
        os.rename(self.path, to.path)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            os.unlink(self.path)

    def sync(self) -> None:
        is_folder = os.path.isdir(self.path)
        if not is_folder or os.name == "posix":  # Windows cannot open a folder
            descriptor = os.open(self.path, os.O_RDONLY if is_folder else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _local_entry(path: str) -> Entry | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    size = status.st_size if stat.S_ISREG(status.st_mode) else -1
    inode = (status.st_dev, status.st_ino) if status.st_ino else None
    return Entry(stat.S_ISDIR(status.st_mode), size, str(status.st_mtime_ns), status.st_mtime, inode)


def locate(path: PathLike, storage_options: StorageOptions = None) -> Place:
    """Local paths become absolute, so that they mean the same to a worker in another folder."""
    url = os.fspath(path)
    if not url:
        raise FileNotFoundError(errno.ENOENT, "the path is empty", url)
    local = re.sub(r"^file:(//localhost(?=/)|//|(?=/))", "", url)
    if local != url and os.path.splitdrive(local[1:])[0]:  # file:///C:/a
        local = local[1:]
    if local != url or not ("://" in url or url.startswith("hdfs:/")):
        return LocalPlace(Path(os.path.expanduser(local)).absolute().as_posix())
    from pipeline.storage.remote import locate_url

    return locate_url(url, storage_options or {})
