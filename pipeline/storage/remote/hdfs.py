"""Places on HDFS, through hdfs-native, which needs no JVM.

Its fsspec driver is passed over: that cuts names at `#` and `?`, and writes files that are seen before they are whole.
"""

import errno
import os
import posixpath
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast
from xml.etree import ElementTree

import hdfs_native

from pipeline.errors import OptionError
from pipeline.storage.places import Entry, Place
from pipeline.storage.ranged import RangedReads
from pipeline.storage.remote import credentials

_URL = re.compile(r"(\w+):(?://([^/]*))?(.*)", re.DOTALL)
_NAMENODE_PORT = 8020
_WRITE_BYTES = 4 << 20
_WRITE_ATTEMPTS = 20
_UMASK = "fs.permissions.umask-mode"
_JAVA_EXCEPTION = re.compile(r'\w+\("[\w.]+\.(\w+)", "(.*?)(?:\\n|"\)$)')
_ERRNOS = {
    "AccessControlException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
    "ParentNotDirectoryException": errno.ENOTDIR,
}


class _Connection(NamedTuple):
    client: hdfs_native.Client
    umask: int


@dataclass(frozen=True)
class HdfsPlace(Place):
    address: str  # hdfs://host:port, hdfs://nameservice, or hdfs:// for the configured default
    settings: tuple[tuple[str, str], ...] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return self.address + self.path

    __repr__ = __str__

    @contextmanager
    def _connected(self) -> Iterator[_Connection]:
        with credentials.hidden(str(self), self.secrets):
            try:
                environment = tuple(map(os.getenv, ["HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_USER_NAME"]))
                yield _connect(self.address, self.settings, environment)
            except (RuntimeError, OSError) as error:
                raise _without_java_trace(error) from None

    def names_below(self, folder: Place) -> list[str] | None:
        """One cluster has several addresses. A folder that looks the same through two, to the millisecond, is one."""
        if not isinstance(folder, HdfsPlace):
            return None
        twin = replace(self, path=folder.path)
        names = super().names_below(twin)
        return names if names is None or twin == folder or twin.entry() == folder.entry() else None

    def entry(self) -> Entry | None:
        with suppress(FileNotFoundError, NotADirectoryError), self._connected() as (client, _):
            return _entry(client.get_file_info(self.path))
        return None

    def children(self) -> dict[str, Entry]:
        with self._connected() as (client, _):
            found = client.list_status(self.path)
            return {posixpath.basename(status.path): _entry(status) for status in found if status.path != self.path}

    def open(self, size: int) -> BinaryIO:
        with self._connected() as (client, _):
            return cast(BinaryIO, RangedReads(partial(self._read, client.read(self.path)), size, str(self)))

    def _read(self, reader: hdfs_native.FileReader, start: int, stop: int) -> bytes:
        with self._connected():
            length = min(stop, len(reader)) - start  # a read past the end would panic
            return reader.read_range(start, length) if length > 0 else b""

    def write(self, chunks: Iterable[Any], drafts: Place) -> int:
        return self._write(chunks, drafts / f".draft-{uuid.uuid4().hex}")

    def _write(self, chunks: Iterable[Any], draft: Place) -> int:
        """The NameNode hands out a dead DataNode for minutes, and the client gives up on it: so ask again."""
        content = [view.cast("B") for chunk in chunks if (view := memoryview(chunk)).nbytes]
        try:
            for attempts_left in reversed(range(_WRITE_ATTEMPTS)):
                with self._connected() as (client, umask):
                    options = hdfs_native.WriteOptions(permission=0o666 & ~umask, overwrite=True, create_parent=False)
                    file = client.create(draft.path, options)
                try:
                    self._send(content, file)
                    break
                except OSError as error:
                    if error.errno != errno.EIO or not attempts_left:
                        raise
                    draft.remove()
                    time.sleep(0.25)
            with self._connected():
                client.rename(draft.path, self.path, overwrite=True)
        except BaseException:
            with suppress(OSError):
                draft.remove()
            raise
        return sum(map(len, content))

    def _send(self, content: list[memoryview], file: hdfs_native.FileWriter) -> None:
        with self._connected():
            for chunk in content:
                for start in range(0, len(chunk), _WRITE_BYTES):
                    file.write(chunk[start : start + _WRITE_BYTES].tobytes())  # other buffers are read byte by byte
            file.close()

    def patch(self, offset: int, content: bytes) -> None:
        with self._connected() as (client, _):
            whole = memoryview(client.read(self.path).read())
        # The draft's name is fixed, so that a task that runs again takes over what its first run left.
        self._write([whole[:offset], content, whole[offset + len(content) :]], self.parent / f".draft-{self.name}")

    def make_folder(self, parents: bool = False) -> None:
        with self._connected() as (client, umask):
            client.mkdirs(self.path, 0o777 & ~umask, create_parent=parents)

    def rename(self, to: Place) -> None:
        with self._connected() as (client, _):
            client.rename(self.path, to.path)

    def remove(self) -> None:
        with self._connected() as (client, _):
            client.delete(self.path, recursive=True)


def _entry(status: hdfs_native.FileStatus) -> Entry:
    return Entry(status.isdir, status.length, str(status.modification_time), status.modification_time / 1000)


def _without_java_trace(error: Exception) -> OSError:
    if match := _JAVA_EXCEPTION.match(str(error)):
        return OSError(_ERRNOS.get(match[1], errno.EIO), match[2].replace('\\"', '"'))
    return (type(error) if isinstance(error, OSError) else OSError)(str(error).partition("\n")[0])


@cache
def _connect(address: str, given: tuple[tuple[str, str], ...], environment: tuple[str | None, ...]) -> _Connection:
    """`environment` is what the client reads as it is made, and so is part of the cache's key."""
    settings = dict(given)
    if re.search(r":\d+$", address):  # no other NameNode can take over, and the default would wait for minutes
        settings.setdefault("dfs.client.failover.max.attempts", "3")
    try:
        client = hdfs_native.Client(address, settings)
    except RuntimeError as error:
        if "No NameNode hosts" in str(error) and re.fullmatch("hdfs://[^:]+", address):  # a host, not a nameservice
            return _connect(f"{address}:{_NAMENODE_PORT}", given, environment)
        if "fs.defaultFS" in str(error):
            raise OSError("no NameNode is known: write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR") from None
        raise
    umask = settings.get(_UMASK) or _configured_umask(*environment[:2])
    return _Connection(client, int(umask, 8) if umask.isdigit() else 0o077)


def _configured_umask(conf_dir: str | None, home: str | None) -> str:
    """Hadoop leaves the umask to its clients, and this one does not apply it."""
    folder = conf_dir or (home and f"{home}/etc/hadoop")
    for path in (Path(folder, name) for name in ("hdfs-site.xml", "core-site.xml") if folder):
        if path.exists() and (umask := ElementTree.parse(path).findtext(f"property[name='{_UMASK}']/value")):
            return umask.strip()
    return "022"


def locate_hdfs(url: str, options: Mapping[str, Any], secrets: tuple[str, ...]) -> HdfsPlace:
    scheme, authority, path = cast(re.Match[str], _URL.match(url)).groups("")
    if "@" in authority or options.keys() & {"host", "port", "user", "kerb_ticket", "extra_conf"}:
        raise OptionError(
            "for HDFS, name the NameNode as hdfs://HOST:PORT/PATH, and the user by HADOOP_USER_NAME or kinit; "
            "storage_options are Hadoop's settings, such as dfs.replication"
        )
    settings = tuple(sorted((name, str(value)) for name, value in options.items() if "." in name))
    return HdfsPlace(posixpath.normpath("/" + path.lstrip("/")), f"{scheme}://{authority}", settings, secrets)
