"""A set of Parquet files as one dataset: the columns that they share, and where each key's rows lie."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.base import Metadata
from pipeline.errors import FormatError
from pipeline.formats.vectors.decode import holds_vectors, stored_types
from pipeline.formats.vectors.schema import SPARK_VECTOR
from pipeline.rows import columns
from pipeline.rows.block import Keys
from pipeline.rows.grouping import Grouping
from pipeline.rows.statistics import COUNT_COLUMNS, Statistics, bytes_in_memory, reduce_by_key
from pipeline.storage.files import File
from pipeline.storage.footers import Footer, read_footers
from pipeline.storage.listing import Root

RowRanges = list[tuple[int, int, int]]  # each a file's number, and the start and stop of rows in it

_ROLES = ("features", "key", "label", *columns.OPTIONAL_COLUMNS)


@dataclass(frozen=True, eq=False)
class StoredFile:
    """What a task needs to read a file."""

    file: File
    names: dict[str, str]  # for each column of the file, the block's column that it gives
    sparse: str | None  # the column of features, if it has the very type of Spark's vectors
    constants: pa.Table  # one row, from the folders' names
    position: int  # of its first row


class Catalog:
    def __init__(self, roots: list[Root], chosen: dict[str, str], given: list[Root]) -> None:
        """`roots` are the `given` ones, or some of the first one's folders. `chosen` names some roles' columns."""
        roles = {role: role for role in _ROLES if role not in chosen} | {name: role for role, name in chosen.items()}
        by_root = [read_footers(root.list(), chosen.get("features", "features")) for root in roots]
        self.footers = [footer for footers in by_root for footer in footers]
        constants = columns.from_folders({str(x.file.place.parent): x.folder_columns for x in self.footers}, roles)
        self.files: list[StoredFile] = []
        schemas: dict[tuple[int, str | None], tuple[dict[str, str], str | None, pa.Schema]] = {}
        kinds: dict[tuple[bool, bool, str, int], File] = {}
        for number, footer in ((n * (roots is given), footer) for n, own in enumerate(by_root) for footer in own):
            own, alike = constants[str(footer.file.place.parent)], (id(footer.schema), footer.recorded.get("types"))
            if alike not in schemas:
                schemas[alike] = _block_columns(footer, own, roles, chosen)
            names, sparse, schema = schemas[alike]
            position = _position(number, given[number], footer.file)
            self.files.append(StoredFile(footer.file, names, sparse, own, position))
            is_binary = (footer.own or {}).get("labels") == "binary" and "label" not in chosen
            labels, base = "binary" if is_binary else columns.label_kind(schema), footer.recorded.get("index_base", 0)
            kinds.setdefault(("key" in schema.names, "weight" in schema.names, labels, base), footer.file)
        for file in list(kinds.values())[1:]:
            cause = f"its keys, labels, weights or index base are not of the same kind as those of {self.files[0].file}"
            raise FormatError(str(file), None, cause)
        schema, draws = (
            columns.unify(s for *_, s in schemas.values()),
            max(x.recorded.get("draws", 0) for x in self.footers),
        )
        self.metadata = Metadata(schema, *next(iter(kinds))[2:], draws=draws)
        # Whether the footers say where each key's rows lie.
        is_as_written = all(chosen.get(role, role) == role == roles.get(role) for role in ("features", "key", "label"))
        self.is_ours = is_as_written and all(
            "keys" in (x.own or ()) and ("key" in x.schema.names) == self.metadata.keyed for x in self.footers
        )

    @cached_property
    def _entries(self) -> tuple[Grouping, dict[str, arrays.Array]]:
        """The footers' entries, one for each key in each file: their keys, and their counts and places."""
        by_file = [footer.recorded["keys"] for footer in self.footers]
        entries = {name: np.array([n for own in by_file for n in own[name]], np.int64) for name in COUNT_COLUMNS}
        file = np.repeat(np.arange(len(by_file)), [len(own["key"]) for own in by_file])
        starts = arrays.offsets_of(entries["rows"])[:-1]
        entries |= {"file": file, "start": starts - starts[np.searchsorted(file, file)]}
        return Grouping(arrays.strings([key for own in by_file for key in own["key"]])), entries

    @cached_property
    def statistics(self) -> Statistics | None:
        if not self.is_ours:
            return None
        grouping, entries = self._entries
        keys = reduce_by_key(grouping, ((name, entries[name]) for name in COUNT_COLUMNS))
        return Statistics(keys, self.metadata.schema, max(footer.recorded["num_labels"] for footer in self.footers))

    def find(self, keys: Keys) -> RowRanges:
        """Ranges that hold all the rows of these keys, in input order."""
        if keys is None or not self.is_ours:
            return [(number, 0, footer.offsets[-1]) for number, footer in enumerate(self.footers)]
        grouping = self._entries[0]
        return self._row_ranges(grouping.rows_of(grouping.groups_of(keys)))

    def key_ranges(self, keys: Keys, size: int, whole_keys: bool) -> list[tuple[RowRanges, tuple[str, str]]]:
        """The rows in order of key, about `size` bytes at a time, with the first and last key of each."""
        grouping, entries = self._entries
        order = grouping.rows_of(grouping.groups_of(keys))
        starts = np.array(
            [start for start, _ in arrays.cut(bytes_in_memory(entries["rows"], entries["values"])[order], size)],
            np.int64,
        )
        ranks = grouping.groups[order]
        if whole_keys:  # move each cut back to its key's first entry
            starts = np.unique(np.searchsorted(ranks, ranks[starts]))
        return [
            (self._row_ranges(order[start:stop]), (grouping.key(ranks[start]), grouping.key(ranks[stop - 1])))
            for start, stop in pairwise([*starts, len(order)])
        ]

    def _row_ranges(self, chosen: arrays.Array) -> RowRanges:
        """Neighbouring entries of a file are joined."""
        entries, chosen = self._entries[1], np.sort(chosen)
        files, starts = entries["file"][chosen], entries["start"][chosen]
        opens = (np.diff(chosen, prepend=-2) > 1) | (np.diff(files, prepend=-1) > 0)
        stops = (starts + entries["rows"][chosen])[np.roll(opens, -1)]
        return list(zip(files[opens].tolist(), starts[opens].tolist(), stops.tolist(), strict=True))


def _position(number: int, root: Root, file: File) -> int:
    """From the file's name below its root, which stays the same when other files are added or are not listed."""
    name = os.fsencode(f"{number} {file.place.path.removeprefix(root.place.path)}")
    return int.from_bytes(hashlib.sha256(name).digest()[:8]) >> 2


def _block_columns(
    footer: Footer, constants: pa.Table, roles: dict[str, str], chosen: dict[str, str]
) -> tuple[dict[str, str], str | None, pa.Schema]:
    """A StoredFile's `names` and `sparse`, and the schema of its blocks."""
    stored = stored_types(footer)
    for role, name in ({"features": "features"} | chosen).items():
        if name not in stored and (role == "features" or role not in constants.column_names):
            listed = ", ".join(map(repr, [*stored, *footer.folder_columns][:50]))
            cause = f"there is no column {name!r} for the {role}; choose one with {role}=... among {listed}"
            raise FormatError(str(footer.file), None, cause)
    if not holds_vectors(kind := stored[name := chosen.get("features", "features")]):
        raise FormatError(str(footer.file), None, f"the column {name!r} holds {kind}, not vectors or lists of numbers")
    sparse = name if footer.schema.field(name).type == SPARK_VECTOR else None
    if not pa.types.is_integer(stored.get("qid", pa.int64())):  # not a query id as LibSVM has them
        roles = {name: role for name, role in roles.items() if role != "qid"}
    names = {name: roles.get(name) or columns.carried_name(name) for name in stored}
    kinds = {names[name]: kind for name, kind in stored.items() if names[name] != "features"}
    kinds |= {field.name: field.type for field in constants.schema if field.name not in kinds}
    label = columns.LABEL_TYPES.get(columns.label_kind(pa.schema(kinds)))
    own = {"key": pa.large_string(), "label": label, **columns.OPTIONAL_COLUMNS}
    large = {name: pa.large_string() if kind == pa.string() else kind for name, kind in kinds.items()}
    return names, sparse, pa.schema((name, own.get(name, kind)) for name, kind in large.items())
