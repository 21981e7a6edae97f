"""Output that appears whole or not at all: staged, then committed, then seen to be there."""

import errno
import hashlib
import os
import random
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pipeline.storage.markers import SUCCESS, UNFINISHED
from pipeline.storage.outputs import Part
from pipeline.storage.places import Entry, Place
from pipeline.storage.publishing import staging, targets

_DATA, _OLD, _CLAIM = "data", "old", "committing"
_CLAIM_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Staging:
    """Where tasks write. Names are fixed and files appear whole, so a task may safely run twice."""

    root: Place
    suffix: str  # for staging inside the target, where other programs would take the files for data

    @property
    def work(self) -> Place:
        """For intermediate files, which are not published."""
        return self.root / staging.WORK

    def place(self, name: str) -> Place:
        return self.root / f"{_DATA}/{name}{self.suffix}"

    def write(self, name: str, chunks: Iterable[Any]) -> int:
        place = self.place(name)
        if "/" in name:
            place.parent.make_folder()
        return place.write(chunks, self.work)


@contextmanager
def publish(target: Place, overwrite: bool) -> Iterator[tuple[Staging, list[Part]]]:
    """Give a place to write in, and a list for what is written. If the block ends well, that becomes the target."""
    if not target.name or (not target.is_local and not target.parent.path):
        raise OSError(errno.EINVAL, "output is staged beside its target, so name a folder inside this", str(target))
    name = os.fsencode(target.name)
    prefix = f".{target.name if len(name) < 150 else hashlib.sha256(name).hexdigest()}.vecpipe-"
    held = targets.contents(target, prefix)
    had_rows = targets.check_replaceable(target, held, overwrite)
    inside = targets.must_stay(target, held)
    root = staging.create(target if inside else target.parent, prefix)
    staged, parts = Staging(root, ".staged" * inside), list[Part]()
    try:
        _prepare(root, target, prefix)
        yield staged, parts
        parts.append(Part(SUCCESS, staged.write(SUCCESS, []), 0, 0))
        root.each(lambda part: staged.place(part.name).rename(root / _DATA / part.name), parts if inside else ())
        _verify(root / _DATA, parts, prefix)
        _claim(root, target, prefix)
        if (now := targets.contents(target, prefix)) != held:
            held, had_rows = now, targets.check_replaceable(target, now, overwrite)
        if had_rows and not any(part.rows for part in parts):
            raise FileExistsError(errno.EEXIST, "will not replace an output that has rows with no rows", str(target))
        if replaces := bool(held or _others(root, target, prefix)):
            _sync(root / _DATA, parts)
    except BaseException:
        staging.discard(root)
        raise
    try:
        _commit(root, target, held, parts, inside or any(staging.is_staging(name, prefix) for name in target.names()))
        _verify(target, parts, prefix)
        target.remove_files([UNFINISHED])
        for folder in [target, root.parent] if replaces else []:
            folder.sync()
    except BaseException:
        # The staged copy may now be the only whole one. If so, it stays until a run publishes.
        staging.release(root)
        with suppress(OSError):
            root.remove_files([_CLAIM])
            if (target / SUCCESS).entry() and not (target / UNFINISHED).entry() and not (root / _OLD).names():
                staging.discard(root)
        raise
    for folder in [*(other for other, alive in _others(root, target, prefix).items() if not alive), root]:
        staging.discard(folder)


def _prepare(root: Place, target: Place, prefix: str) -> None:
    (root / _DATA).make_folder()
    if root.parent != target:
        targets.check_writable(target, root.name)
        if target.is_local and target.entry():  # the new output is as private as the old, from its first byte
            with suppress(PermissionError, AttributeError):
                shutil.chown((root / _DATA).path, group=os.stat(target.path).st_gid)
            for folder in (root / _DATA, root / staging.WORK):
                shutil.copystat(target.path, folder.path)
    for folder, alive in _others(root, target, prefix).items():
        if not alive and not {SUCCESS, _OLD} & {*(folder / _DATA).names(), *folder.names()}:
            staging.discard(folder)


def _others(root: Place, target: Place, prefix: str) -> dict[Place, bool]:
    """Other runs' staging for this target, and whether each is alive."""
    found = staging.others(root, target, prefix)
    with suppress(*[PermissionError] * (root.parent == target)):
        found |= staging.others(root, target.parent, prefix)
    return found


def _claim(root: Place, target: Place, prefix: str) -> None:
    """Wait to be the only run that is committing: raise a flag, and back off if a live run's is up."""
    deadline = time.monotonic() + _CLAIM_WAIT_SECONDS
    while True:
        (root / _CLAIM).write([], root / staging.WORK)
        living = (folder for folder, alive in _others(root, target, prefix).items() if alive)
        if not (rival := next((folder for folder in living if (folder / _CLAIM).entry()), None)):
            return
        root.remove_files([_CLAIM])
        if time.monotonic() > deadline:
            raise OSError(errno.EBUSY, "another run is still publishing here", str(rival))
        time.sleep(random.SystemRandom().uniform(0.05, 0.5))


def _verify(folder: Place, parts: list[Part], prefix: str) -> None:
    top = targets.contents(folder, prefix)
    found = {name: entry.size for name, entry in top.items() if not entry.is_folder and name != UNFINISHED}
    inner = [name for name, entry in top.items() if entry.is_folder]
    for name, entries in zip(inner, folder.each(lambda name: (folder / name).children(), inner), strict=True):
        found |= {f"{name}/{child}": entry.size for child, entry in entries.items() if not child.startswith(".")}
    for name, _ in sorted(found.items() ^ {(part.name, part.size) for part in parts}):
        raise OSError(errno.EIO, f"the files here are not those that were written: see {name!r}", str(folder))


def _sync(data: Place, parts: list[Part]) -> None:
    if data.is_local:
        files = [data / part.name for part in parts]
        data.each(lambda place: place.sync(), [*files, *{file.parent for file in files}], waits=True)


def _commit(root: Place, target: Place, held: dict[str, Entry], parts: list[Part], in_place: bool) -> None:
    data, old = root / _DATA, root / _OLD
    if not target.can_rename:
        _commit_by_copy(data, target, [part.name for part in parts if part.name != SUCCESS])
    elif in_place:
        # `_SUCCESS` leaves first and arrives last, and `_UNFINISHED` stands in between.
        old.make_folder()
        (mark := root / UNFINISHED).write([], root)
        leaving = sorted(held.keys() - {UNFINISHED}, key=lambda name: name != SUCCESS)
        moves = [(mark, target / UNFINISHED)] * (UNFINISHED not in held) + [(target / n, old / n) for n in leaving]
        moves += [(data / name, target / name) for name in data.names() if name != SUCCESS]
        _rename_all([*moves, (data / SUCCESS, target / SUCCESS)])
    else:
        _rename_all([(target, old)] * bool(target.entry()) + [(data, target)])


def _rename_all(moves: list[tuple[Place, Place]]) -> None:
    """All or, as far as it can be undone, none."""
    started = 0
    try:
        for source, destination in moves:
            started += 1
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves[:started]):
            if destination.entry() and not source.entry():
                destination.rename(source)
        raise


def _commit_by_copy(data: Any, target: Place, names: list[str]) -> None:
    """An object store has no rename, so `_SUCCESS` is the commit mark: removed first and written last."""
    (target / UNFINISHED).write([], target)
    target.remove_files([SUCCESS])
    target.remove_files([name for name, entry in target.walk().items() if not entry.is_folder and name != UNFINISHED])
    data.copy_files(names, target)
    (target / SUCCESS).write([], target)
