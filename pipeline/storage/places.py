"""A path on this machine or behind an fsspec URL, with the few operations that vecpipe needs.

Names are always taken literally: only `Place.glob` treats `*`, `?` and `[` as patterns.
"""

import errno
import glob
import io
import os
import posixpath
import re
import shutil
import stat
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self, TypeAlias, cast

import pyarrow as pa

from pipeline.storage import credentials

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "abfss": "azure", "az": "azure"}
_EXTRAS |= dict.fromkeys(["http", "https", "webhdfs"], "http")


class Entry(NamedTuple):
    """What a listing says of a name. `version` changes when the content does."""

    is_folder: bool
    size: int
    version: str


UNREADABLE = Entry(False, -1, "")  # for a name that leads nowhere, so that reading it is an error and not a silent gap


@dataclass(frozen=True)
class Place(ABC):
    path: str

    is_local: ClassVar[bool] = False

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def can_rename(self) -> bool:
        """Whether a folder moves in one step."""
        return True

    def __str__(self) -> str:
        return self.path

    def resolve(self) -> Self:
        return self

    @abstractmethod
    def entry(self) -> Entry | None:
        """None if there is nothing here."""

    @abstractmethod
    def children(self) -> dict[str, Entry]:
        """Empty if there is nothing here."""

    def names(self) -> list[str]:
        return list(self.children())

    @abstractmethod
    def glob(self) -> list[str]: ...

    @abstractmethod
    def open(self, size: int) -> BinaryIO:
        """An unbuffered stream over a file of this size."""

    @abstractmethod
    def create(self, drafts: "Place") -> AbstractContextManager[pa.NativeFile]:
        """Write a file that appears whole, if the block ends well. `drafts` is a folder on the same filesystem."""

    @abstractmethod
    def make_folder(self, parents: bool = False) -> None: ...

    @abstractmethod
    def rename(self, to: "Place") -> None: ...

    @abstractmethod
    def remove(self) -> None:
        """Delete the file or the whole folder, if it is there."""

    def walk(self, enter: Callable[[str], bool] = lambda name: True) -> dict[str, Entry]:
        """The files below this folder, by relative path. `enter` says which subfolders, by name."""
        files = {}
        for name, entry in self.children().items():
            if not entry.is_folder:
                files[name] = entry
            elif enter(name):
                files |= {f"{name}/{inner}": found for inner, found in (self / name).walk(enter).items()}
        return files

    def remove_files(self, names: list[str]) -> None:
        for name in names:
            (self / name).remove()

    def write(self, content: bytes, drafts: "Place") -> None:
        with self.create(drafts) as sink:
            sink.write(content)


class LocalPlace(Place):
    """Goes straight to the operating system, which lists folders several times faster than fsspec does."""

    is_local = True

    def resolve(self) -> Self:
        return replace(self, path=Path(self.path).resolve().as_posix())

    def entry(self) -> Entry | None:
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        size = status.st_size if stat.S_ISREG(status.st_mode) else -1
        return Entry(stat.S_ISDIR(status.st_mode), size, str(status.st_mtime_ns))

    def names(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.path)
        return []

    def children(self) -> dict[str, Entry]:
        return {name: (self / name).entry() or UNREADABLE for name in self.names()}

    def glob(self) -> list[str]:
        return glob.glob(self.path, recursive=True)

    def open(self, size: int) -> BinaryIO:
        return cast(BinaryIO, io.FileIO(self.path))

    @contextmanager
    def create(self, drafts: Place) -> Iterator[pa.NativeFile]:
        draft = drafts / f".draft-{uuid.uuid4().hex}"
        try:
            with pa.OSFile(os.fsencode(draft.path), "wb") as sink:
                yield sink
            os.replace(draft.path, self.path)
        except BaseException:
            draft.remove()
            raise

    def make_folder(self, parents: bool = False) -> None:
        Path(self.path).mkdir(parents=parents, exist_ok=True)

    def rename(self, to: Place) -> None:
        os.rename(self.path, to.path)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            os.unlink(self.path)


@dataclass(frozen=True)
class RemotePlace(Place):
    fs: Any = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return credentials.hide_in_url(self.fs.unstrip_protocol(self.path))

    __repr__ = __str__

    @property
    def can_rename(self) -> bool:
        return self.fs.protocol in ("hdfs", "webhdfs") or bool({"hdfs", "webhdfs"} & set(self.fs.protocol))

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with credentials.hidden(str(self), self.secrets):
            self.fs.invalidate_cache()
            return getattr(self.fs, method)(*arguments, **options)

    def entry(self) -> Entry | None:
        with suppress(FileNotFoundError):
            return _remote_entry(self._call("info", self.path))
        return None

    def children(self) -> dict[str, Entry]:
        with suppress(FileNotFoundError):
            return self._relative(self._call("ls", self.path, detail=True))
        return {}

    def walk(self, enter: Callable[[str], bool] = lambda name: True) -> dict[str, Entry]:
        found = self._relative(self._call("find", self.path, detail=True).values())
        return {name: entry for name, entry in found.items() if all(map(enter, name.split("/")[:-1]))}

    def _relative(self, listing: Any) -> dict[str, Entry]:
        prefix = self.path.rstrip("/") + "/"
        # Object stores mark folders with empty objects whose names end in a slash.
        inside = (info for info in listing if info["name"].startswith(prefix) and not info["name"].endswith("/"))
        return {info["name"].removeprefix(prefix): _remote_entry(info) for info in inside}

    def glob(self) -> list[str]:
        return self._call("glob", self.path)

    def open(self, size: int) -> BinaryIO:
        return cast(BinaryIO, _RangedReads(self, size))

    def read(self, start: int, stop: int) -> bytes:
        return self._call("cat_file", self.path, start=start, end=stop)

    @contextmanager
    def create(self, drafts: Place) -> Iterator[pa.NativeFile]:
        # An fsspec file commits when it is closed, even after an error, so nothing is sent until the end.
        sink = pa.BufferOutputStream()
        yield sink
        self._call("pipe_file", self.path, sink.getvalue().to_pybytes())

    def make_folder(self, parents: bool = False) -> None:
        if not self.fs.async_impl:  # the object stores, where this would make a bucket
            self._call("makedirs", self.path, exist_ok=True)

    def rename(self, to: Place) -> None:
        self._call("mv", self.path, to.path)

    def copy_files(self, names: list[str], to: Place) -> None:
        """Copy within the store: no data passes through this process."""
        for folder in {(to / name).parent for name in names}:
            folder.make_folder()
        _each(lambda name: self._call("cp_file", (self / name).path, (to / name).path), names)

    def remove_files(self, names: list[str]) -> None:
        def remove_file(name: str) -> None:
            with suppress(FileNotFoundError):
                self._call("rm_file", (self / name).path)

        _each(remove_file, names)

    def remove(self) -> None:
        self.parent.remove_files([f"{self.name}/{name}" for name in self.walk()])
        if self.entry():
            with suppress(FileNotFoundError):
                self._call("rm", glob.escape(self.path), recursive=True)


class _RangedReads(io.RawIOBase):
    """One request for each read, of exactly the bytes asked for."""

    def __init__(self, place: RemotePlace, size: int) -> None:
        self._place, self._size, self._position = place, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0:
            return 0
        content = self._place.read(self._position, self._position + length)
        if len(content) != length:
            raise OSError(errno.EIO, f"asked for a range of {length} bytes and got {len(content)}", str(self._place))
        memoryview(buffer).cast("B")[:length] = content
        self._position += length
        return length


def _each(action: Callable[[str], Any], names: list[str]) -> None:
    with ThreadPoolExecutor(16) as requests:
        list(requests.map(action, names))


def _remote_entry(info: dict[str, Any]) -> Entry:
    marks = ("ETag", "etag", "generation", "mtime", "modificationTime", "last_modified", "created")
    version = next((str(info[mark]) for mark in marks if info.get(mark)), "")
    size = info.get("size")
    return Entry(info["type"] == "directory", -1 if size is None else size, version)


def locate(path: PathLike, storage_options: StorageOptions = None) -> Place:
    """Local paths become absolute, so that they mean the same to a worker in another folder."""
    url = os.fspath(path)
    if not url:
        raise FileNotFoundError(errno.ENOENT, "the path is empty", url)
    if "://" not in url or url.startswith("file://"):
        return LocalPlace(Path(os.path.expanduser(url.removeprefix("file://"))).absolute().as_posix())
    import fsspec

    secrets = credentials.find(url, storage_options or {})
    try:
        with credentials.hidden(credentials.hide_in_url(url), secrets):
            fs, inner = fsspec.url_to_fs(re.sub("^s3n://", "s3://", url), **(storage_options or {}))
    except ImportError as error:
        protocol = url.partition("://")[0]
        extra = (
            f"install vecpipe's {_EXTRAS[protocol]} extra, vecpipe[{_EXTRAS[protocol]}]"
            if protocol in _EXTRAS
            else error
        )
        raise ImportError(f"{protocol}:// needs a driver: {extra}") from None
    return RemotePlace(inner.rstrip("/"), fs, secrets)
