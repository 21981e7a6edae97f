"""A set of Parquet files as one dataset: the columns that they share, and where each key's rows lie."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.base import Metadata
from pipeline.errors import FormatError
from pipeline.formats.vectors.decode import stored_types
from pipeline.formats.vectors.schema import VECTOR_FIELDS
from pipeline.rows import columns
from pipeline.rows.block import Keys
from pipeline.rows.grouping import Grouping
from pipeline.rows.statistics import COUNT_COLUMNS, Statistics, bytes_in_memory, reduce_by_key
from pipeline.storage.files import File
from pipeline.storage.footers import Footer, read_footers
from pipeline.storage.listing import Root

RowRanges = list[tuple[int, int, int]]  # each a file's number, and the start and stop of rows in it

_ROLES = {name: name for name in ("features", "key", "label", *columns.OPTIONAL_COLUMNS)}
_NO_CONSTANTS = pa.table({})


@dataclass(frozen=True, eq=False)
class StoredFile:
    """What a task needs to read a file."""

    file: File
    names: dict[str, str]  # for each column of the file, the block's column that it gives
    constants: pa.Table  # one row, from the folders' names


class Catalog:
    def __init__(self, roots: list[Root]) -> None:
        self.footers = [footer for root in roots for footer in read_footers(root.list(), "features")]
        folders = [str(footer.file.place.parent) for footer in self.footers]
        constants = columns.from_folders(
            {f: x.folder_columns for f, x in zip(folders, self.footers, strict=True)}, _ROLES
        )
        self.files: list[StoredFile] = []
        schemas: dict[tuple[pa.Schema, str | None], tuple[dict[str, str], pa.Schema]] = {}
        kinds: dict[tuple[bool, bool, str, int], File] = {}
        for footer, folder in zip(self.footers, folders, strict=True):
            own, alike = constants.get(folder, _NO_CONSTANTS), (footer.schema, footer.recorded.get("types"))
            names, schema = schemas.get(alike) or schemas.setdefault(alike, _block_columns(footer, own))
            self.files.append(StoredFile(footer.file, names, own))
            labels = "binary" if (footer.own or {}).get("labels") == "binary" else columns.label_kind(schema)
            base = footer.recorded.get("index_base", 0)
            kinds.setdefault(("key" in schema.names, "weight" in schema.names, labels, base), footer.file)
        for file in list(kinds.values())[1:]:
            cause = f"its keys, labels, weights or index base are not of the same kind as those of {self.files[0].file}"
            raise FormatError(str(file), None, cause)
        self.metadata = Metadata(columns.unify(schema for _, schema in schemas.values()), *next(iter(kinds))[2:])
        # Whether the footers say where each key's rows lie.
        self.is_ours = all(x.own and ("key" in x.schema.names) == self.metadata.keyed for x in self.footers)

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
        keys = reduce_by_key(grouping, {name: entries[name] for name in COUNT_COLUMNS})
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


def _block_columns(footer: Footer, constants: pa.Table) -> tuple[dict[str, str], pa.Schema]:
    """The block's name for each of a file's columns, and the schema of its blocks."""
    stored = stored_types(footer)
    features = stored.get("features", pa.null())
    if not pa.types.is_struct(features) or [field.name for field in features] != VECTOR_FIELDS:
        raise FormatError(
            str(footer.file), None, f"there is no `features` column of Spark vectors among {[*stored][:9]}"
        )
    names = {name: _ROLES.get(name) or columns.carried_name(name) for name in stored}
    kinds = {names[name]: kind for name, kind in stored.items() if names[name] != "features"}
    kinds |= {field.name: field.type for field in constants.schema if field.name not in kinds}
    label = columns.LABEL_TYPES.get(columns.label_kind(pa.schema(kinds)))
    own = {"key": pa.large_string(), "label": label, **columns.OPTIONAL_COLUMNS}
    return names, pa.schema(
        (n, own.get(n, pa.large_string() if kind == pa.string() else kind)) for n, kind in kinds.items()
    )
