"""Places that are reached through an fsspec driver, and what some drivers need put right."""

import errno
import glob
import posixpath
import re
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, BinaryIO, cast

import fsspec
from fsspec.asyn import sync

from pipeline.errors import FormatError
from pipeline.storage.places import Entry, Place
from pipeline.storage.ranged import RangedReads
from pipeline.storage.remote import credentials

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
        return False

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
        try:
            listed = self._call("ls", self.path, detail=True)
        except FileNotFoundError:
            if not self.fs.async_impl:
                raise
            return {}  # an object store may name a folder with nothing in it, which its driver then calls missing
        for info in listed:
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
        return cast(BinaryIO, RangedReads(self.read, size, str(self)))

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
        self.each(lambda name: (self / name)._copy_file(to / name), names)

    def _copy_file(self, to: Place) -> None:
        self._call("cp_file", self.path, to.path)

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


class WebHdfsPlace(RemotePlace):
    @property
    def can_rename(self) -> bool:
        return True

    def read(self, start: int, stop: int) -> bytes:
        return self._call("cat_file", self.path, start=start, end=stop, block_size=1)  # or it reads megabytes ahead

    def rename(self, to: Place) -> None:
        super().rename(to)
        if self.entry():  # the driver discards the answer
            raise OSError(errno.EIO, f"the rename to {to} was refused", str(self))


class AzurePlace(RemotePlace):
    def _copy_file(self, to: Place) -> None:
        """Azure copies in the background, and adlfs does not wait."""
        super()._copy_file(to)
        with credentials.hidden(str(to), self.secrets):
            blob = self.fs.service_client.get_blob_client(*to.path.split("/", 1))
            while (copy := sync(self.fs.loop, blob.get_blob_properties).copy).status == "pending":
                time.sleep(0.2)
            if copy.status != "success":
                raise OSError(f"the copy ended as {copy.status}: {copy.status_description}")


def _entry(info: dict[str, Any]) -> Entry:
    """Drivers spell one file's version and time differently in `ls` and in `info`."""
    name = next((name for name in _TIMES if info.get(name)), "")
    when = datetime.fromisoformat(info[name]) if isinstance(info.get(name), str) else info.get(name, 0)
    seconds = when.timestamp() if isinstance(when, datetime) else when / (1000 if name == "modificationTime" else 1)
    version = next((str(info[name]).strip('"') for name in _VERSIONS if info.get(name)), f"{seconds:.6f}")
    size = info.get("size")
    return Entry(info["type"] == "directory", -1 if size is None else size, version, seconds)


def locate_with_driver(url: str, options: Mapping[str, Any], secrets: tuple[str, ...]) -> RemotePlace:
    fs, path = fsspec.url_to_fs(re.sub("^s3n://", "s3://", url), **options)
    if path and "://" not in path:  # as Hadoop does; some stores drop empty segments when writing but not when listing
        path = posixpath.normpath(re.sub("/+", "/", path))
    kind = {"AzureBlobFileSystem": AzurePlace, "WebHDFS": WebHdfsPlace}.get(type(fs).__name__, RemotePlace)
    return kind(path.rstrip("/"), fs, secrets)
