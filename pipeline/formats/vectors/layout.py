"""The names in a stored dataset: a folder for each key, and `_keys.json` beside text."""

import hashlib
import json
import re

from pipeline.errors import FormatError
from pipeline.storage.files import SUCCESS, Listing

FOLDER_PREFIX = "partition="
KEYS_FILE = "_keys.json"
TEXT_SUFFIX = ".libsvm"

_PLAIN_KEY = re.compile(r"[a-z][a-z0-9_-]{0,63}|0|[1-9][0-9]{0,8}")


def folder_name(key: str) -> str:
    """Only a label: readers would merge `key=007` with `key=7`, and some filesystems `A` with `a`."""
    if _PLAIN_KEY.fullmatch(key):
        return FOLDER_PREFIX + key
    slug = re.sub("[^a-z0-9]+", "-", key.lower()).strip("-")[:24]
    return f"{FOLDER_PREFIX}{slug}~{hashlib.sha256(key.encode(errors='surrogatepass')).hexdigest()[:20]}"


def keys_of_text_files(listing: Listing) -> dict[str, str]:
    """By path, the key of each listed file that lies in a folder which a `_keys.json` names."""
    side_paths = {file.place.path for file in listing.side_files}
    with_data = {file.place.parent.path for file in listing.files}
    keys_by_folder: dict[str, str] = {}
    for index in (file for file in listing.side_files if file.place.name == KEYS_FILE):
        root = index.place.parent
        if (root / SUCCESS).path not in side_paths:
            raise FormatError(str(root), None, f"the write is unfinished: there is no {SUCCESS}")
        try:
            folders = {(root / name).path: key for key, name in json.loads(index.read(0, index.size)).items()}
        except (ValueError, AttributeError) as error:
            raise FormatError(str(index), None, f"expected a JSON object of keys and folders: {error}") from None
        for folder in folders.keys() - with_data:
            raise FormatError(str(root), None, f"the rows of the key {folders[folder]!r} are missing")
        keys_by_folder |= folders
    places = (file.place for file in listing.files)
    return {place.path: keys_by_folder[place.parent.path] for place in places if place.parent.path in keys_by_folder}
