"""Places behind an fsspec URL."""

import errno
import glob
import io
import os
import posixpath
import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, BinaryIO, cast

import fsspec

from pipeline.errors import FormatError
from pipeline.storage import credentials
from pipeline.storage.places import Entry, Place

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "abfss": "azure", "az": "azure"}
_EXTRAS |= dict.fromkeys(["http", "https", "webhdfs"], "http")
_VERSIONS = ("ETag", "etag", "generation")
_TIMES = ("LastModified", "last_modified", "mtime", "modificationTime", "updated", "created")

# A driver that is not known to be safe on threads gets one call at a time. tar:// has one handle for all its files.
_ONE_AT_A_TIME = threading.RLock()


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
        is_safe = self.fs.async_impl or self.can_rename
        with credentials.hidden(str(self), self.secrets), nullcontext() if is_safe else _ONE_AT_A_TIME:
            self.fs.invalidate_cache()
            return getattr(self.fs, method)(*arguments, **options)

    def entry(self) -> Entry | None:
        with suppress(FileNotFoundError):
            return _entry(self._call("info", self.path))
        return None

    def children(self) -> dict[str, Entry]:
        """Only `ls` is used, since fsspec's `walk`, `find` and `glob` take any error for an empty folder."""
        prefix, found = self.path.rstrip("/") + "/" if self.path else "", dict[str, Entry]()
        for info in self._call("ls", self.path, detail=True):
            # An object store marks a folder with an empty object, whose name is the folder's or ends in a slash.
            name, entry = info["name"].removeprefix(prefix).rstrip("/"), _entry(info)
            if not name or not info["name"].startswith(prefix):
                continue
            twin = found.setdefault(name, entry)
            if twin.is_folder != entry.is_folder:
                found[name], file = (twin, entry) if twin.is_folder else (entry, twin)
                if file.size:
                    raise FormatError(str(self / name), None, "this name is both a file and a folder")
        return found

    def open(self, size: int) -> BinaryIO:
        return cast(BinaryIO, _RangedReads(self, size))

    def read(self, start: int, stop: int) -> bytes:
        return self._call("cat_file", self.path, start=start, end=stop)

    def write(self, chunks: Iterable[Any], drafts: Place) -> int:
        # An fsspec file commits when it is closed, even after an error, so nothing is sent until the end.
        self._call("pipe_file", self.path, content := b"".join(chunks))
        return len(content)

    def patch(self, offset: int, content: bytes) -> None:
        whole = memoryview(self._call("cat_file", self.path))
        self.write([whole[:offset], content, whole[offset + len(content) :]], self.parent)

    def make_folder(self, parents: bool = False) -> None:
        if not self.fs.async_impl:  # the object stores, where this would make a bucket
            self._call("makedirs", self.path, exist_ok=True)

    def rename(self, to: Place) -> None:
        self._call("mv", self.path, to.path)

    def copy_files(self, names: list[str], to: Place) -> None:
        """Copy within the store: no data passes through this process."""
        for folder in {(to / name).parent for name in names}:
            folder.make_folder()
        self.each(lambda name: self._call("cp_file", (self / name).path, (to / name).path), names)

    def remove_files(self, names: list[str]) -> None:
        def remove_file(name: str) -> None:
            with suppress(FileNotFoundError):
                self._call("rm_file", (self / name).path)

        self.each(remove_file, names)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.remove_files([name for name, entry in self.walk().items() if not entry.is_folder])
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


def _entry(info: dict[str, Any]) -> Entry:
    """Drivers spell one file's version and time differently in `ls` and in `info`."""
    name = next((name for name in _TIMES if info.get(name)), "")
    time = datetime.fromisoformat(info[name]) if isinstance(info.get(name), str) else info.get(name, 0)
    seconds = time.timestamp() if isinstance(time, datetime) else time / (1000 if name == "modificationTime" else 1)
    version = next((str(info[name]).strip('"') for name in _VERSIONS if info.get(name)), f"{seconds:.6f}")
    size = info.get("size")
    return Entry(info["type"] == "directory", -1 if size is None else size, version, seconds)


def locate_url(url: str, storage_options: Mapping[str, Any]) -> RemotePlace:
    secrets = credentials.find(url, storage_options)
    try:
        with credentials.hidden(credentials.hide_in_url(url), secrets):
            fs, path = fsspec.url_to_fs(re.sub("^s3n://", "s3://", url), **storage_options)
    except ImportError as error:
        protocol = url.partition("://")[0]
        extra = _EXTRAS.get(protocol)
        remedy = f"install vecpipe's {extra} extra, vecpipe[{extra}]" if extra else error
        raise ImportError(f"{protocol}:// needs a driver: {remedy}") from None
    if path and "://" not in path:  # as Hadoop does; some stores drop empty segments when writing but not when listing
        path = posixpath.normpath(re.sub("/+", "/", path))
    return RemotePlace(path.rstrip("/"), fs, secrets)
