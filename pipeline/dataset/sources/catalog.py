"""What the footers of a set of Parquet files say, and whether they form whole datasets."""

from dataclasses import dataclass
from itertools import accumulate
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.dataset.sources.source import Traits
from pipeline.errors import FormatError
from pipeline.formats.vectors import stored
from pipeline.formats.vectors.layout import FOLDER_PREFIX
from pipeline.formats.vectors.stored import Footer
from pipeline.rows.block import OPTIONAL_COLUMNS
from pipeline.scheduling import execution
from pipeline.storage import parquet
from pipeline.storage.files import SUCCESS, File, list_root
from pipeline.storage.places import Entry, Place

_FOOTERS_PER_TASK = 256
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Described:
    """One file. `footer` is None unless vecpipe wrote it."""

    file: File
    traits: Traits
    optional_columns: frozenset[str]
    group_ends: list[int]  # rows before each row group, and before the end
    group_values: list[int]
    footer: Footer | None
    path_key: str | None  # from a `key=...` folder, as Spark's `partitionBy` writes


def describe(file: File) -> Described:
    with parquet.open_reader(file) as reader:
        metadata, schema = reader.metadata, reader.schema_arrow
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    features = schema.field("features").type if "features" in schema.names else pa.null()
    if not pa.types.is_struct(features) or [field.name for field in features] != ["type", "size", "indices", "values"]:
        raise FormatError(str(file), None, f"there is no `features` column of Spark vectors among {schema.names[:9]}")
    text = (metadata.metadata or {}).get(stored.FOOTER_KEY.encode())
    footer = Footer.decode(text, str(file)) if text else None
    index_base = footer.index_base if footer else 0
    # pyarrow carries the footer along when it rewrites the rows, and adds its schema, which vecpipe never stores.
    if footer and (b"ARROW:schema" in metadata.metadata or sum(footer.keys["rows"]) != metadata.num_rows):
        footer = None
    path_key = None if footer or "key" in schema.names else _path_key(file)
    traits = Traits(
        keyed="key" in schema.names or path_key is not None,
        labels=footer.labels if footer else _label_kind(schema),
        index_base=index_base,
    )
    ends = [0, *accumulate(group.num_rows for group in groups)]
    sizes = [_stored_values(group) for group in groups]
    return Described(file, traits, frozenset(schema.names) & {*OPTIONAL_COLUMNS}, ends, sizes, footer, path_key)


def _stored_values(group: pq.RowGroupMetaData) -> int:
    columns = map(group.column, range(group.num_columns))
    return next(column.num_values for column in columns if column.path_in_schema.startswith("features.values"))


def _label_kind(schema: pa.Schema) -> str:
    if "label" not in schema.names:
        return "none"
    kind = schema.field("label").type
    return "multi" if pa.types.is_nested(kind) else "text" if "string" in str(kind) else "number"


def _path_key(file: File) -> str | None:
    folders = [name for name in file.place.parent.path.split("/") if name.startswith("key=")]
    key = unquote(folders[-1].removeprefix("key=")) if folders else None
    if key in ("", _HIVE_NULL):
        raise FormatError(str(file), None, "the rows in this folder have a null or empty key")
    return key


def _describe_each(files: list[File]) -> list[Described]:
    return [describe(file) for file in files]


def read_root(root: Place, entry: Entry) -> list[Described]:
    """The files at a root, in row order. A root is a dataset, one key's folder, a file, or a folder of datasets."""
    listing = list_root(root, entry)
    step = _FOOTERS_PER_TASK if root.is_local else 16
    if len(listing.files) <= step:
        described = _describe_each(listing.files)
    else:
        execution.require_visible(root)
        batches = [listing.files[start : start + step] for start in range(0, len(listing.files), step)]
        described = [found for batch in execution.run(_describe_each, batches, "reading footers") for found in batch]
    datasets: dict[Place, list[Described]] = {}
    for found in described:
        folder = found.file.place.parent
        datasets.setdefault(folder.parent if folder.name.startswith(FOLDER_PREFIX) else folder, []).append(found)
    return [found for home, files in datasets.items() for found in _checked(home, files, root)]


def _checked(home: Place, files: list[Described], root: Place) -> list[Described]:
    ours = [(found, found.footer) for found in files if found.footer]
    if not ours:
        return files
    first = ours[0][1]
    for found in files:
        if not found.footer or found.footer.dataset != first.dataset:
            raise FormatError(str(found.file), None, f"this file and {ours[0][0].file} are not of one dataset")
    if root == files[0].file.place:  # one file, asked for by name
        return files
    if not (home / SUCCESS).entry():
        raise FormatError(str(home), None, f"the write is unfinished: there is no {SUCCESS}")
    by_key: dict[str, list[tuple[Described, Footer]]] = {}
    for found, footer in ours:
        key = footer.keys["key"][0] if footer.layout == "folders" else ""
        by_key.setdefault(key, []).append((found, footer))
    for parts in by_key.values():
        parts.sort(key=lambda part: part[1].part)
        _check_parts(parts[0][0].file.place.parent, [footer.part for _, footer in parts], parts[0][1].parts)
    if len(home.path) >= len(root.path) and len(files) != first.files:
        cause = f"the dataset was written as {first.files} files and has {len(files)}: a part is missing or extra"
        raise FormatError(str(home), None, cause)
    return [found for key in sorted(by_key) for found, _ in by_key[key]]


def _check_parts(folder: Place, numbers: list[int], expected: int) -> None:
    if numbers != list(range(expected)):
        missing = sorted({*range(expected)} - {*numbers})
        cause = f"part {missing[0]} of {expected} is missing" if missing else "a part is there twice"
        raise FormatError(str(folder), None, cause)
