"""Folders that a run works in. A folder shows whether its run is alive, so a later run can clear those of the dead."""

import hashlib
import os
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from pipeline.storage.places import Place

WORK = "work"
HEARTBEAT_SECONDS = 10
LAPSE_SECONDS = 120  # without a heartbeat, after which another machine's run is taken for dead

_OWNER = r"(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-(?P<started>\d+)-[0-9a-f]{8}(-removed)?"

_heartbeats: dict[str, tuple[threading.Event, threading.Thread]] = {}  # of this process's folders, by name


def create(parent: Place, prefix: str) -> Place:
    """A new folder with a `work` folder inside, which counts as alive until `release` or `discard`."""
    folder = parent / f"{prefix}{_host()}-{os.getpid()}-{int(time.time())}-{uuid.uuid4().hex[:8]}"
    released = threading.Event()
    beating = threading.Thread(target=_beat, args=(folder, released), daemon=True, name="vecpipe-heartbeat")
    _heartbeats[folder.name] = released, beating
    beating.start()
    try:
        (folder / WORK).make_folder(parents=True)
        heartbeat(folder).write([], folder / WORK)
    except BaseException:
        discard(folder)
        raise
    return folder


def heartbeat(folder: Place) -> Place:
    """A file that a live run keeps writing. By it, too, workers can tell that they see the folder."""
    return folder / WORK / "started"


def _beat(folder: Place, released: threading.Event) -> None:
    while not released.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            heartbeat(folder).write([], folder / WORK)


def release(folder: Place) -> None:
    """Leave the folder where it is, as a dead run's."""
    if folder.name in _heartbeats:
        released, beating = _heartbeats.pop(folder.name)
        released.set()
        beating.join()


def discard(folder: Place) -> None:
    """Remove the folder if that is possible. If not, a later run does."""
    release(folder)
    if folder.is_local:  # out of the reach of cancelled tasks, which may still be writing
        with suppress(OSError):
            folder.rename(moved := folder.parent / f"{folder.name.removesuffix('-removed')}-removed")
            folder = moved
    with suppress(OSError):
        folder.remove()


def is_staging(name: str, prefix: str) -> bool:
    return bool(re.fullmatch(re.escape(prefix) + _OWNER, name))


def others(own: Place, parent: Place, prefix: str, lapse: float | None = None) -> dict[Place, bool]:
    """The other runs' folders in `parent` with this prefix, and for each whether its run may still be alive."""
    matches = (re.fullmatch(re.escape(prefix) + _OWNER, name) for name in parent.names() if name != own.name)
    return {parent / m[0]: _may_be_alive(m, parent / m[0], own, lapse or LAPSE_SECONDS) for m in matches if m}


def create_scratch(parent: Place, private: bool) -> Place:
    """A folder for temporary data. Nothing waits on another machine's, so it is given a day before it is cleared."""
    folder = create(parent, "vecpipe-")
    if private and folder.is_local:
        os.chmod(folder.path, 0o700)
    for other, alive in others(folder, parent, "vecpipe-", 24 * 3600).items():
        if not alive:
            discard(other)
    return folder


@cache
def _host() -> str:
    """Names the set of processes whose ids this one can look up. Containers may share a host name but not ids."""
    namespace = Path("/proc/self/ns/pid").resolve().name
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:8]


def _may_be_alive(owner: re.Match[str], folder: Place, own: Place, lapse: float) -> bool:
    if owner["host"] != _host():
        try:  # two heartbeats are both timed by the store, so no machine's clock matters
            theirs, ours = heartbeat(folder).entry() or folder.entry(), heartbeat(own).entry()
        except PermissionError:
            return True
        if theirs and theirs.modified and ours:
            return ours.modified - theirs.modified < lapse
        return time.time() - int(owner["started"]) < lapse
    if int(owner["pid"]) == os.getpid():
        return folder.name in _heartbeats
    try:
        process = psutil.Process(int(owner["pid"]))
        # A much younger process has only inherited the id. The margin allows for the clock being set.
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < int(owner["started"]) + 60
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)
