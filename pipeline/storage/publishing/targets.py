"""Whether an output may be written at a target, and where it must be staged."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

import psutil

from pipeline.storage import markers, outputs, parquet
from pipeline.storage.files import File
from pipeline.storage.listing import Root
from pipeline.storage.places import Entry, Place
from pipeline.storage.publishing import staging


def check_apart(target: Place, roots: Iterable[Root], files: Iterable[File]) -> None:
    """Refuse a target that holds input, or whose files the next reading of the input would take for more of it."""
    folders = "", f"{outputs.folder_name('0')}/"
    parts = [
        folder + outputs.part_name(0, 1, end) for folder in folders for end in (parquet.SUFFIX, outputs.TEXT_SUFFIX)
    ]
    for file in files if target.entry() else ():
        if file.place.resolve().names_below(target) is not None:
            raise FileExistsError(errno.EEXIST, f"the target holds input, from {file}", str(target))
    for root in roots:
        if any(root.would_read(target / part) for part in parts):
            cause = f"the target is inside the input, {root}, and would be read as part of it next time"
            raise FileExistsError(errno.EEXIST, cause, str(target))


def contents(target: Place, prefix: str) -> dict[str, Entry]:
    """What the target holds, apart from staging and what an empty disk or folder may come with."""
    entry = target.entry()
    if entry and not entry.is_folder:
        raise FileExistsError(errno.EEXIST, "the target is a file, and output is a folder", str(target))
    found = target.children() if entry or (not target.is_local and target.names()) else {}
    ignored = {name for name in found if name in ("lost+found", ".DS_Store") or staging.is_staging(name, prefix)}
    return {name: found[name] for name in found.keys() - ignored}


def check_replaceable(target: Place, held: dict[str, Entry], overwrite: bool) -> bool:
    """Gives whether there are rows to lose."""
    if held and not overwrite and markers.UNFINISHED not in held:
        raise FileExistsError(errno.EEXIST, "the target exists; use overwrite (--overwrite) to replace it", str(target))
    return bool(held) and outputs.check_ours(target, held)


def check_writable(target: Place, probe_name: str) -> None:
    """Try what the commit will do, since a store may grant the staging folder's prefix and not the target's."""
    if not target.can_rename or target.entry():
        (target / probe_name).write([], target)
        target.remove_files([probe_name])


def must_stay(target: Place, held: dict[str, Entry]) -> bool:
    """Whether the target is a folder that is filled where it stands, and not replaced by another of its name."""
    if not target.can_rename or not target.entry():
        return False
    if not held or not target.is_local:  # on HDFS a folder has a quota, an ACL and perhaps an encryption zone to keep
        return True
    mounts = {mount.mountpoint for mount in psutil.disk_partitions(all=True)}  # `ismount` misses bind mounts
    is_fixed = target.path in mounts or os.path.ismount(target.path) or not os.access(target.parent.path, os.W_OK)
    return is_fixed or Path.cwd().is_relative_to(target.path)
