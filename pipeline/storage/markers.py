"""What the names in a folder say about its files: which are data, and whether the job that wrote them finished."""

import json
import re
from collections.abc import Mapping

from pipeline.errors import FormatError
from pipeline.storage.files import File
from pipeline.storage.places import Entry, Place

SUCCESS = "_SUCCESS"
UNFINISHED = "_UNFINISHED"  # stands in a target while its files are being replaced one by one
COPY_IN_PROGRESS = re.compile(r"\.(_COPYING_|crdownload|filepart)$")

_TEMPORARY = "_temporary"
_TABLE_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark streaming job",
}
_SIDE_FILE = re.compile(r"(.+)\.(query|group|weight|init)")
_TRANSACTION = re.compile(r"-tid-(\d+)-")


def is_data(name: str, is_folder: bool) -> bool:
    """As in Spark, a folder such as `_day=1` holds data though its name starts with an underscore."""
    hidden = name.startswith(".") or (name.startswith("_") and not (is_folder and "=" in name))
    return not hidden and not name.endswith("_$folder$") and name != "lost+found"


def check_folder(folder: Place, entries: Mapping[str, Entry]) -> None:
    """Refuse a folder whose job did not finish, or whose data files only a log can name."""
    for name in (UNFINISHED, _TEMPORARY):
        if name in entries and (name == UNFINISHED or SUCCESS not in entries):
            raise FormatError(str(folder / name), None, "the job that wrote this folder did not finish")
    logs = {name: table for name, table in _TABLE_LOGS.items() if name in entries}
    if "metadata" in entries and any(".metadata.json" in name for name in (folder / "metadata").names()):
        logs["metadata"] = "an Iceberg table"
    for name, table in logs.items():
        cause = f"this is {table}, and only its log ({name}) can say which files are current; export it as plain files"
        raise FormatError(str(folder), None, cause)


def check_parents(folder: Place) -> None:
    """Apply `check_folder` above a folder that is one partition of a larger output, without listing there."""
    while ("=" in folder.name or folder.name == "data") and (parent := folder.parent).name:
        names = [UNFINISHED, _TEMPORARY, SUCCESS, *_TABLE_LOGS] if "=" in folder.name else ["metadata"]
        try:
            entries = dict(zip(names, parent.each(lambda name: (parent / name).entry(), names), strict=True))
            check_folder(parent, {name: entry for name, entry in entries.items() if entry})
        except PermissionError:  # a user may be given one partition and not the table
            return
        folder = parent


def check_file(place: Place, beside: Mapping[str, Entry]) -> None:
    if COPY_IN_PROGRESS.search(place.name):
        raise FormatError(str(place), None, "this copy did not finish")
    if side := _SIDE_FILE.fullmatch(place.name):
        for name in {side[1] + suffix for suffix in ("", ".gz", ".bz2", ".xz", ".zst")} & beside.keys():
            cause = f"this is a side file of {place.parent / name}, and holds no rows; name the data files themselves"
            raise FormatError(str(place), None, cause)


def not_committed(folder: Place, entries: Mapping[str, Entry]) -> set[str]:
    """The files that Databricks' markers rule out: replaced by a later write, or written by one that did not commit."""
    added: dict[str, set[str]] = {name[9:]: set() for name in entries if name.startswith("_started_")}
    removed: set[str] = set()
    for name in (name for name in entries if name.startswith("_committed_")):
        file = File.listed(folder / name, entries[name])
        try:
            commit = json.loads(file.read(0, file.size))
            added[name[11:]], removed = set(commit["added"]), removed | set(commit["removed"])
        except (ValueError, KeyError, TypeError) as error:
            raise FormatError(str(file), None, f"this commit marker is damaged: {error!r}") from None
    for names in added.values():
        for lost in sorted(names - removed - entries.keys()) if names & entries.keys() else ():
            raise FormatError(str(folder / lost), None, "this file was committed, and is missing")
    matches = ((name, _TRANSACTION.search(name)) for name in (entries if added else ()))
    return removed | {name for name, match in matches if match and name not in added.get(match[1], {name})}
