"""What the footers of the listed Parquet files say, and whether those of ours form whole outputs."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from pipeline.errors import FormatError
from pipeline.storage import outputs, parquet
from pipeline.storage.files import File
from pipeline.storage.listing import Listing
from pipeline.storage.places import Place


@dataclass(frozen=True)
class Footer:
    """One Parquet file, as known without reading its rows."""

    file: File
    schema: pa.Schema
    offsets: list[int]  # rows before each row group, and before the end
    items: list[int]  # in each row group's lists, counting one for an empty list
    recorded: dict[str, Any]  # by vecpipe, even if another program has since rewritten the rows
    is_ours: bool
    folder_columns: dict[str, str | None] = field(default_factory=dict)

    @property
    def own(self) -> dict[str, Any] | None:
        return self.recorded if self.is_ours else None


def read_footers(listing: Listing, lists: str | None = None) -> list[Footer]:
    """The footers in row order. `lists` names a column of vectors or lists whose items are counted."""
    if not listing.files:  # even an output with no rows has a file, for its columns
        raise FormatError(str(listing.root), None, "there is no Parquet file here: its parts are missing")
    by_home: dict[Place, list[Footer]] = {}
    for footer in listing.root.place.each(partial(_read_footer, lists, []), listing.files):
        folder = footer.file.place.parent
        columns = listing.columns(outputs.home_of(folder) if footer.own else folder)
        by_home.setdefault(outputs.home_of(folder), []).append(replace(footer, folder_columns=columns))
    if not listing.root.entry.is_folder:  # one file, asked for by name
        return [footer for footers in by_home.values() for footer in footers]
    return [footer for home, footers in by_home.items() for footer in _checked(listing, home, footers)]


def _read_footer(lists: str | None, seen: list[tuple[Any, pa.Schema, list[int]]], file: File) -> Footer:
    """Most files have the columns of the one before, which `seen` holds, and then share its schema."""
    metadata = parquet.read_metadata(file)
    columns = metadata.schema, (metadata.metadata or {}).get(b"ARROW:schema")
    if not (last := seen[-1:]) or last[0][0] != columns:
        paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns if lists else 0)]
        leaves = [leaf for leaf, path in enumerate(paths) if path.startswith(f"{lists}.")]
        seen[:] = last = [(columns, parquet.arrow_schema(metadata), leaves)]
    _, schema, leaves = last[0]
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    items = [group.column(leaves[-1]).num_values if leaves else 0 for group in groups]
    offsets = [0, *accumulate(group.num_rows for group in groups)]
    return Footer(file, schema, offsets, items, *parquet.own_footer(file, metadata))


def _checked(listing: Listing, home: Place, footers: list[Footer]) -> list[Footer]:
    first = next((footer for footer in footers if footer.own), None)
    if not first or not first.own:
        return footers
    by_key: dict[str, list[tuple[dict[str, Any], Footer]]] = {}
    for footer in footers:
        if not (own := footer.own) or own.get("dataset") != first.own.get("dataset"):
            raise FormatError(str(footer.file), None, f"this file and {first.file} are not of one dataset")
        by_key.setdefault(own["keys"]["key"][0] if own.get("layout") == "folders" else "", []).append((own, footer))
    outputs.check_finished(listing, home)
    for parts in by_key.values():
        parts.sort(key=lambda part: part[0]["part"])
        numbers, folder = [own["part"] for own, _ in parts], parts[0][1].file.place.parent
        if len({*numbers}) < len(numbers):
            raise FormatError(str(folder), None, "a part is there twice")
        for missing in sorted({*range(parts[0][0].get("parts", 0))} - {*numbers}) if listing.covers(folder) else ():
            raise FormatError(str(folder), None, f"part {missing} of {parts[0][0]['parts']} is missing")
    if listing.covers(home):
        if (count := first.own.get("files", len(footers))) != len(footers):
            cause = f"it was written as {count} files and has {len(footers)}: a part is missing or extra"
            raise FormatError(str(home), None, cause)
        parquet.check_seal(home, [own for parts in by_key.values() for own, _ in parts])
    return [footer for key in sorted(by_key) for _, footer in by_key[key]]
