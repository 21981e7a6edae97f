"""Folders that a run works in. A folder's name says whose it is, so a later run can clear those of the dead."""

import hashlib
import os
import re
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import dask
import psutil

from pipeline.storage.places import PathLike, Place, StorageOptions, locate

WORK = "work"

_OWNER = r"(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-(?P<started>\d+)-[0-9a-f]{8}(-removed)?"
_LONGEST_RUN_SECONDS = 7 * 24 * 3600  # after which another machine's run is taken for dead


def create(parent: Place, prefix: str) -> Place:
    """A new folder with a `work` folder inside."""
    folder = parent / f"{prefix}{_host()}-{os.getpid()}-{int(time.time())}-{uuid.uuid4().hex[:8]}"
    (folder / WORK).make_folder(parents=True)
    try:
        mark(folder).write(b"", folder / WORK)
    except BaseException:
        with suppress(OSError):
            discard(folder)
        raise
    return folder


def mark(folder: Place) -> Place:
    """A file by which workers can tell that they see the folder."""
    return folder / WORK / "started"


def others(parent: Place, prefix: str) -> dict[Place, bool]:
    """The folders with this prefix, and for each whether its run may still be alive."""
    matches = (re.fullmatch(re.escape(prefix) + _OWNER, name) for name in parent.names())
    return {parent / match[0]: _may_be_alive(match) for match in matches if match}


def discard(folder: Place) -> None:
    if folder.is_local:  # out of the reach of cancelled tasks, which may still be writing
        with suppress(OSError):
            folder.rename(moved := folder.parent / f"{folder.name.removesuffix('-removed')}-removed")
            folder = moved
    folder.remove()


def create_scratch(path: PathLike | None, storage_options: StorageOptions) -> Place:
    """A folder for temporary data. The default parent is Dask's `temporary-directory`, or else the system's."""
    parent = locate(path or dask.config.get("temporary-directory", None) or tempfile.gettempdir(), storage_options)
    for folder, alive in others(parent, "vecpipe-").items():
        if not alive:
            discard(folder)
    folder = create(parent, "vecpipe-")
    if folder.is_local and path is None:
        os.chmod(folder.path, 0o700)  # the default parent is open to every user
    return folder


@contextmanager
def scratch(path: PathLike | None, storage_options: StorageOptions) -> Iterator[Place]:
    folder = create_scratch(path, storage_options)
    try:
        yield folder
    finally:
        discard(folder)


@cache
def _host() -> str:
    """Names the set of processes whose ids this one can look up. Containers may share a host name but not ids."""
    namespace = Path("/proc/self/ns/pid").resolve().name
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:8]


def _may_be_alive(owner: re.Match[str]) -> bool:
    if owner["host"] != _host():
        return time.time() - int(owner["started"]) < _LONGEST_RUN_SECONDS
    try:
        process = psutil.Process(int(owner["pid"]))
        # A much younger process has only inherited the id. The margin allows for the clock being set.
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < int(owner["started"]) + 3600
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)
