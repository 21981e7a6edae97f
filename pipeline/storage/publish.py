"""Output that appears whole or not at all: staged beside its target, then committed."""

import errno
import hashlib
import os
import random
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import cast

import pyarrow as pa

from pipeline.storage import staging
from pipeline.storage.files import SUCCESS, UNFINISHED
from pipeline.storage.places import Place, RemotePlace

_DATA, _OLD, _CLAIM = "data", "old", "committing"
_CLAIM_WAIT_SECONDS = 60

_DATASET_FILE = re.compile(
    r"([^/]+=[^/]*/)*"
    r"(part[-.][^/]*\.parquet|part-\d+\.libsvm|\.[^/]+\.crc|\.DS_Store|_SUCCESS|_UNFINISHED|_keys\.json|(_common)?_metadata)"
)


@dataclass(frozen=True)
class Staging:
    """Where tasks write. Names are fixed and files appear whole, so a task may safely run twice."""

    root: Place

    @property
    def work(self) -> Place:
        """For intermediate files, which are not published."""
        return self.root / staging.WORK

    def create(self, name: str) -> AbstractContextManager[pa.NativeFile]:
        place = self.root / _DATA / name
        if "/" in name:
            place.parent.make_folder()
        return place.create(self.work)


def part_name(number: int, count: int, suffix: str) -> str:
    """Padded to one length, so that readers which sort names as text keep the order."""
    return f"part-{number:0{max(len(str(count - 1)), 5)}}{suffix}"


@contextmanager
def publish(target: Place, inputs: Iterable[Place], overwrite: bool) -> Iterator[Staging]:
    """Give a place to write in, and make what was written the content of `target` if the block ends well."""
    target = target.resolve()
    _check_inputs_outside(target, inputs)
    _check_replaceable(target, overwrite)
    name = os.fsencode(target.name)
    prefix = f".{target.name if len(name) < 150 else hashlib.sha256(name).hexdigest()}.vecpipe-"
    _sweep(target, prefix, published=False)
    root = staging.create(target.parent, prefix)
    try:
        (root / _DATA).make_folder()
        yield (staged := Staging(root))
        (root / _DATA / SUCCESS).write(b"", staged.work)
        _claim(root, prefix)
        _check_replaceable(target, overwrite)
    except BaseException:
        with suppress(OSError):
            staging.discard(root)
        raise
    try:
        (_commit_by_rename if target.can_rename else _commit_by_copy)(root, target)
    finally:
        # If the commit broke off, the staged copy may be the only whole one: it stays until a run publishes.
        with suppress(OSError):
            (root / _CLAIM).remove()
            if (target / SUCCESS).entry():
                staging.discard(root)
    _sweep(target, prefix, published=True)


def _check_inputs_outside(target: Place, inputs: Iterable[Place]) -> None:
    if not target.name or (not target.is_local and not target.parent.path):
        raise OSError(errno.EINVAL, "output is staged beside its target, so name a folder inside this", str(target))
    if target.entry():
        for place in inputs:
            outer, inner = sorted([f"{place.resolve()}/", f"{target}/"], key=len)
            if inner.startswith(outer):
                raise FileExistsError(errno.EEXIST, f"the target holds input, from {place}", str(target))


def _check_replaceable(target: Place, overwrite: bool) -> None:
    entry = target.entry()
    if entry and not entry.is_folder:
        raise FileExistsError(errno.EEXIST, "the target is a file, and output is a folder", str(target))
    names = target.walk() if entry else {}
    if names and not overwrite and UNFINISHED not in names:
        raise FileExistsError(errno.EEXIST, "the target exists; use overwrite (--overwrite) to replace it", str(target))
    for name in names:
        if not _DATASET_FILE.fullmatch(name):
            raise FileExistsError(errno.EEXIST, f"will not overwrite: {name!r} is not part of a dataset", str(target))


def _sweep(target: Place, prefix: str, published: bool) -> None:
    for folder, alive in staging.others(target.parent, prefix).items():
        if not alive and (published or not (folder / _DATA / SUCCESS).entry()):
            with suppress(OSError):
                staging.discard(folder)


def _claim(root: Place, prefix: str) -> None:
    """Wait to be the only run that is committing: raise a flag, and back off if another's is up."""
    deadline = time.monotonic() + _CLAIM_WAIT_SECONDS
    while True:
        (root / _CLAIM).write(b"", root / staging.WORK)
        living = (folder for folder, alive in staging.others(root.parent, prefix).items() if alive and folder != root)
        rival = next((folder for folder in living if (folder / _CLAIM).entry()), None)
        if rival is None:
            return
        (root / _CLAIM).remove()
        if time.monotonic() > deadline:
            raise OSError(errno.EBUSY, "another run is publishing here; if it is dead, delete this", str(rival))
        time.sleep(random.SystemRandom().uniform(0.05, 0.5))


def _commit_by_rename(root: Place, target: Place) -> None:
    try:
        if target.entry():
            target.rename(root / _OLD)
        (root / _DATA).rename(target)
    except BaseException:
        if (root / _OLD).entry() and not target.entry():
            (root / _OLD).rename(target)
        raise


def _commit_by_copy(root: Place, target: Place) -> None:
    """An object store has no rename, so `_SUCCESS` is the commit mark: removed first and written last."""
    data, target = cast(RemotePlace, root / _DATA), cast(RemotePlace, target)
    (target / UNFINISHED).write(b"", root)
    target.remove_files([SUCCESS])
    target.remove_files([name for name in target.walk() if name != UNFINISHED])
    data.copy_files([name for name in data.walk() if name != SUCCESS], target)
    target.remove_files([UNFINISHED])
    (target / SUCCESS).write(b"", root)
