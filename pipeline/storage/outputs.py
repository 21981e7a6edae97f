"""The names in an output of ours, and telling such an output from anything else."""

import errno
import hashlib
import json
import re
from typing import Any, NamedTuple

from pipeline.errors import FormatError
from pipeline.storage import markers, parquet
from pipeline.storage.files import File
from pipeline.storage.listing import Listing
from pipeline.storage.places import Entry, Place

FOLDER_PREFIX = "partition="
MANIFEST = "_vecpipe.json"  # beside text; Parquet has footers, since a side file that is not empty breaks Polars
KEYS_FILE = "_keys.json"
TEXT_SUFFIX = ".libsvm"

_PLAIN_KEY = re.compile(r"[a-z][a-z0-9_-]{0,63}|0|[1-9][0-9]{0,8}")
_PART = re.compile(r"(partition=[^/]+/)?part-\d+\.(parquet|libsvm)")
_HARMLESS = re.compile(r"(partition=[^/]+/)?(\.[^/]+\.crc|\.DS_Store|\._[^/]+)|partition=[^/]+_\$folder\$")
_MARKS = {markers.SUCCESS, markers.UNFINISHED, MANIFEST, KEYS_FILE}


class Part(NamedTuple):
    """One file of an output. `name` is relative to the output, and `checksum` is a CRC-32."""

    name: str
    size: int
    rows: int
    checksum: int


def part_name(number: int, count: int, suffix: str) -> str:
    """Padded to one length, so that readers which sort names as text keep the order."""
    return f"part-{number:0{max(len(str(count - 1)), 5)}}{suffix}"


def folder_name(key: str) -> str:
    """Only a label: readers would merge `key=007` with `key=7`, and some filesystems `A` with `a`."""
    if _PLAIN_KEY.fullmatch(key):
        return FOLDER_PREFIX + key
    slug = re.sub("[^a-z0-9]+", "-", key.lower()).strip("-")[:24]
    return f"{FOLDER_PREFIX}{slug}~{hashlib.sha256(key.encode(errors='surrogatepass')).hexdigest()[:20]}"


def home_of(folder: Place) -> Place:
    """The top of the output that this folder's files would belong to."""
    return folder.parent if folder.name.startswith(FOLDER_PREFIX) else folder


def check_finished(listing: Listing, home: Place) -> None:
    if not listing.beside(home, markers.SUCCESS):
        raise FormatError(str(home), None, f"the write is unfinished: there is no {markers.SUCCESS}")


def read_json(file: File) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read(0, file.size)).items())
    except (ValueError, AttributeError) as error:
        raise FormatError(str(file), None, f"expected a JSON object: {error}") from None


def check_ours(target: Place, top: dict[str, Entry]) -> bool:
    """Refuse a target that holds anything but one output of ours. Gives whether that output has rows."""

    def refusal(name: str) -> FileExistsError:
        cause = (
            f"will not overwrite: {name!r} is not part of one vecpipe output; delete it yourself, or write elsewhere"
        )
        return FileExistsError(errno.EEXIST, cause, str(target))

    files = {name: entry for name, entry in top.items() if not (entry.is_folder and name.startswith(FOLDER_PREFIX))}
    folders = sorted(top.keys() - files.keys())
    for folder, entries in zip(folders, target.each(lambda name: (target / name).children(), folders), strict=True):
        files |= {f"{folder}/{name}": entry for name, entry in entries.items()}
    for name, entry in sorted(files.items()):
        if entry.is_folder or not (name in _MARKS or _PART.fullmatch(name) or _HARMLESS.fullmatch(name)):
            raise refusal(name)
    parts = {name: File.listed(target / name, entry) for name, entry in files.items() if _PART.fullmatch(name)}
    if markers.UNFINISHED in files:  # a commit of ours broke off, after this same check
        return bool(parts)
    if MANIFEST in files or KEYS_FILE in files:
        index = read_json(File.at(target / (MANIFEST if MANIFEST in files else KEYS_FILE)))
        known = set(map(str, index.get("parts", ()) if MANIFEST in files else index.values()))
        for name in parts:
            if not name.endswith(TEXT_SUFFIX) or not {name, name.partition("/")[0]} & known:
                raise refusal(name)
        return any(file.size for file in parts.values())
    footers = dict(zip(parts, target.each(_footer_of, list(parts.values())), strict=True))
    sound = {name: found for name, found in footers.items() if found}  # a damaged part among ours may be replaced
    if parts and not sound:
        raise refusal(min(parts))
    first = next(iter(sound.values()), ({}, 0))[0]
    for name, (footer, _) in sound.items():
        in_place = (footer.get("layout") == "folders") == ("/" in name)
        if not footer or not in_place or footer.get("dataset") != first.get("dataset"):
            raise refusal(name)
    return any(rows for _, rows in sound.values())


def _footer_of(file: File) -> tuple[dict[str, Any], int] | None:
    """Our footer, which is empty for another program's file, and the rows. None if the Parquet is damaged."""
    if not file.place.name.endswith(parquet.SUFFIX):
        return {}, 0
    try:
        metadata = parquet.read_metadata(file)
    except FormatError:
        return None
    footer, is_ours = parquet.own_footer(file, metadata)
    return footer if is_ours else {}, metadata.num_rows
