"""What a text output records about itself in `_vecpipe.json`, so that it reads back whole and with no options."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from isal.isal_zlib import crc32

from pipeline.errors import FormatError
from pipeline.storage import compression, lines, outputs, parquet
from pipeline.storage.files import File
from pipeline.storage.listing import Listing
from pipeline.storage.outputs import KEYS_FILE, MANIFEST, Part
from pipeline.storage.places import Place

_BY_NAME = "to read files that were changed on purpose, name them one by one or delete " + MANIFEST


@dataclass(frozen=True, eq=False)
class Manifest:
    index_base: int
    labels: str
    num_labels: int
    weights: bool
    keyed_lines: bool
    draws: int  # the splits and samples that made these rows
    widths: dict[str, int]  # plain rows have the empty key

    def encode(self, parts: list[Part]) -> bytes:
        checksums = {part.name: part.checksum for part in parts}
        return json.dumps({"version": parquet.VERSION, **vars(self), "parts": checksums}, indent=1).encode()


class Recorded(NamedTuple):
    """What is recorded of one file. Format version 1 has only the key."""

    key: str | None = None
    manifest: Manifest | None = None
    checksum: int | None = None


def read_recorded(listing: Listing) -> dict[File, Recorded]:
    """The record of each listed file that belongs to a text output, which must be whole."""
    by_home: dict[Place, list[File]] = {folder: [] for folder, names in listing.folders.items() if MANIFEST in names}
    for file in listing.files if listing.root.entry.is_folder else ():
        by_home.setdefault(outputs.home_of(file.place.parent), []).append(file)
    return {
        file: record for home, files in by_home.items() for file, record in _of_output(listing, home, files).items()
    }


def _of_output(listing: Listing, home: Place, files: list[File]) -> dict[File, Recorded]:
    manifest_file, keys_file = listing.beside(home, MANIFEST), listing.beside(home, KEYS_FILE)
    if not (manifest_file or keys_file):
        return {}
    outputs.check_finished(listing, home)
    names = {file: "/".join(file.place.names_below(home) or []) for file in files}
    if manifest_file:
        manifest, checksums = _decode(manifest_file)
        keys = {outputs.folder_name(key): key for key in ([] if manifest.keyed_lines else manifest.widths) if key}
    elif keys_file:
        manifest, checksums, keys = None, {}, {folder: key for key, folder in outputs.read_json(keys_file).items()}
    present = {name.partition("/")[0] for name in names.values()}
    for folder in sorted(keys.keys() - present) if listing.covers(home) else ():
        raise FormatError(str(home), None, f"the rows of the key {keys[folder]!r} are missing")
    # A part that was compressed afterwards keeps its name, and its text keeps its checksum.
    names = {file: name if name in checksums else name.rpartition(".")[0] or name for file, name in names.items()}
    for name in sorted(checksums.keys() - names.values()):
        if listing.covers((home / name).parent):
            raise FormatError(str(home / name), None, "this part of the output is missing")
    seen: dict[str, File] = {}
    for file, name in names.items() if manifest else ():
        if name not in checksums or seen.setdefault(name, file) != file:
            raise FormatError(str(file), None, f"this file is not one that was written here; {_BY_NAME}")
    return {file: Recorded(keys.get(file.place.parent.name), manifest, checksums.get(n)) for file, n in names.items()}


def _decode(file: File) -> tuple[Manifest, dict[str, int]]:
    fields = outputs.read_json(file)
    try:
        parquet.check_version(fields.pop("version"), file)
        checksums = dict(fields.pop("parts"))
        return Manifest(**fields), checksums
    except (KeyError, TypeError) as error:
        raise FormatError(str(file), None, f"the file is damaged: {error!r}") from None


def verify(file: File, checksum: int) -> None:
    """Line ends do not count, since Git and other tools change them."""
    found = 0
    with lines.open_text(file) as stream, suppress(compression.DamagedError):
        while text := stream.read(4 << 20):
            found = crc32(text.replace(b"\r", b""), found)
    if found != checksum:
        raise FormatError(str(file), None, f"this part is cut short, changed, or from another output; {_BY_NAME}")


def recorded_options(records: list[Recorded], files: list[File], given: Mapping[str, Any]) -> dict[str, Any]:
    """The reading options that the manifests call for. Those that are `given` win."""
    manifests = list({record.manifest: None for record in records if record.manifest})
    options: dict[str, Any] = {}
    for name, default in {"index_base": 0, "labels": "number", "weights": False}.items() if manifests else ():
        found = {getattr(r.manifest, name, default): file for r, file in zip(records, files, strict=True)}
        if name not in given and len(found) > 1:
            (one, file), (other, other_file), *_ = found.items()
            raise FormatError(str(file), None, f"this has {name}={one!r}, and {other_file} has {name}={other!r}")
        options[name] = next(iter(found))
    if manifests and all(record.manifest for record in records):
        options["key_sep"] = "\x01" if any(manifest.keyed_lines for manifest in manifests) else None
        options["num_labels"] = max(manifest.num_labels for manifest in manifests) or None
        widths = dict(sorted((pair for manifest in manifests for pair in manifest.widths.items()), key=lambda p: p[1]))
        if (
            given.get("index_base", options["index_base"]) == options["index_base"]
            and widths
            and "hash_features" not in given
        ):
            is_plain = "" in widths or given.get("key_sep") is False
            options["num_features"] = max(widths.values()) if is_plain else widths
    return options | dict(given)
