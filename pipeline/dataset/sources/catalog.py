"""A set of Parquet files as one dataset: the columns that they share, and which file column gives each."""

from dataclasses import dataclass

import pyarrow as pa

from pipeline.errors import FormatError
from pipeline.formats.vectors.footer import stored_types
from pipeline.formats.vectors.schema import VECTOR_FIELDS
from pipeline.rows import columns
from pipeline.storage.files import File
from pipeline.storage.footers import Footer, read_footers
from pipeline.storage.listing import Root

_ROLES = {name: name for name in ("features", "key", "label", *columns.OPTIONAL_COLUMNS)}


@dataclass(frozen=True, eq=False)
class StoredFile:
    """What a task needs to read a file."""

    file: File
    names: dict[str, str]  # for each column of the file, the block's column that it gives
    constants: pa.Table  # one row, from the folders' names


class Catalog:
    def __init__(self, roots: list[Root]) -> None:
        self.footers = [footer for root in roots for footer in read_footers(root.list(), "features")]
        folders = {
            str(footer.file.place.parent): footer.folder_columns for footer in self.footers if footer.folder_columns
        }
        if folders:
            folders = {str(footer.file.place.parent): footer.folder_columns for footer in self.footers}
        constants, none = columns.from_folders(folders, _ROLES), pa.table({})
        self.files = [
            StoredFile(footer.file, _block_names(footer), constants.get(str(footer.file.place.parent), none))
            for footer in self.footers
        ]
        schemas: list[pa.Schema] = []
        kinds: dict[tuple[bool, bool, str, int], File] = {}
        by_columns: dict[tuple[pa.Schema, str | None], pa.Schema] = {}
        for footer, stored in zip(self.footers, self.files, strict=True):
            own = footer.own or {}
            if (schema := by_columns.get(alike := (footer.schema, own.get("types")))) is None:
                schemas.append(schema := by_columns.setdefault(alike, _block_schema(footer, stored)))
            labels = own["labels"] if own.get("labels") == "binary" else columns.label_kind(schema)
            base = footer.recorded.get("index_base", 0)
            kinds.setdefault(("key" in schema.names, "weight" in schema.names, labels, base), footer.file)
        for file in list(kinds.values())[1:]:
            cause = f"its keys, labels, weights or index base are not of the same kind as those of {self.files[0].file}"
            raise FormatError(str(file), None, cause)
        *_, self.labels, self.index_base = next(iter(kinds), (False, False, "number", 0))
        self.schema = columns.unify(schemas or [pa.schema([("label", pa.float64())])])

    @property
    def is_ours(self) -> bool:
        """Whether the footers say each key's counts."""
        return bool(self.footers) and all(
            f.own and "key" not in s.constants.column_names for f, s in zip(self.footers, self.files, strict=True)
        )


def _block_names(footer: Footer) -> dict[str, str]:
    names = footer.schema.names
    features = footer.schema.field("features").type if "features" in names else pa.null()
    if not pa.types.is_struct(features) or [field.name for field in features] != VECTOR_FIELDS:
        raise FormatError(str(footer.file), None, f"there is no `features` column of Spark vectors among {names[:9]}")
    return {name: _ROLES.get(name) or columns.carried_name(name) for name in names}


def _block_schema(footer: Footer, stored: StoredFile) -> pa.Schema:
    kinds = {
        stored.names[name]: kind for name, kind in stored_types(footer).items() if stored.names[name] != "features"
    }
    kinds |= {field.name: field.type for field in stored.constants.schema if field.name not in kinds}
    label = columns.LABEL_TYPES.get(columns.label_kind(pa.schema(kinds)))
    own = {"key": pa.large_string(), "label": label, **columns.OPTIONAL_COLUMNS}
    return pa.schema(
        (name, own.get(name, pa.large_string() if kind == pa.string() else kind)) for name, kind in kinds.items()
    )
