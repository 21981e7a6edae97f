"""The columns of a block. All lists and strings are Arrow's large kinds.

    indices  list of int32 or int64: zero-based columns, ascending
    values   list of double
    width    int64: the width that was given for the row, or else the least that holds it before sampling
    key      string, for keyed input
    label    double, string, or a list of doubles; absent with labels="none"
    weight, qid, comment   only where the input has them
    position int64, only where it is asked for: tells the row from all others in the input, at any block size

Any other column is carried: it has no meaning to vecpipe, and travels with its rows.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.errors import FormatError

OPTIONAL_COLUMNS = {"weight": pa.float64(), "qid": pa.int64(), "comment": pa.large_string()}
LABEL_TYPES = {
    "number": pa.float64(),
    "binary": pa.float64(),
    "multi": pa.large_list(pa.float64()),
    "text": pa.large_string(),
}
VECTOR_COLUMNS = ("indices", "values", "width")

NO_COLUMNS = pa.schema([])

_ROLES = ("key", "label", *OPTIONAL_COLUMNS)
_OWN = (*_ROLES, *VECTOR_COLUMNS, "features", "position")
_ESCAPE = "carried."


def carried_name(name: str) -> str:
    """What a block calls a carried column, whose own name may be one of the block's."""
    return _ESCAPE + name if name in _OWN or name.startswith(_ESCAPE) else name


def carried(names: Iterable[str]) -> dict[str, str]:
    """For each carried column among a block's, the name that users know it by."""
    return {name: name.removeprefix(_ESCAPE) for name in names if name not in _OWN}


def label_kind(schema: pa.Schema) -> str:
    if "label" not in schema.names:
        return "none"
    kind = schema.field("label").type
    return "multi" if pa.types.is_nested(kind) else "text" if "string" in str(kind) else "number"


def unify(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The columns, other than the vector's, that any of the schemas has."""
    distinct: list[pa.Schema] = []
    for schema in schemas:  # comparing is far quicker than hashing, and there are few kinds
        distinct += [schema] * (schema is not NO_COLUMNS and schema not in distinct)
    if not distinct:
        return NO_COLUMNS
    try:
        joined = pa.unify_schemas(distinct, promote_options="permissive") if distinct[1:] else distinct[0]
    except pa.ArrowException as error:
        raise ValueError(f"a column is not of one type in all rows: {error}") from None
    return pa.schema(joined.field(name) for name in [*(n for n in _ROLES if n in joined.names), *carried(joined.names)])


def from_folders(folders: Mapping[str, Mapping[str, str | None]], roles: Mapping[str, str]) -> dict[str, pa.Table]:
    """For each path, the values of its `name=value` folders as a table of one row.

    `roles` says which names give the key, label and so on. The rest are carried, as strings.
    """
    if not any(folders.values()):
        return dict.fromkeys(folders, pa.table({}))
    columns = {}
    for name in dict.fromkeys(name for values in folders.values() for name in values):
        texts, role = [values.get(name) for values in folders.values()], roles.get(name)
        column = pa.concat_arrays([pa.nulls(1, pa.large_string()) if t is None else arrays.strings([t]) for t in texts])
        for path, text in zip(folders, texts, strict=True):
            if not text and role in ("key", "label", "weight"):
                raise FormatError(
                    path, None, f"other rows have their {role} in a folder {name}=..., and these have none"
                )
        try:
            column = column.cast({"label": pa.float64(), **OPTIONAL_COLUMNS}.get(role or "", pa.large_string()))
        except pa.ArrowInvalid as error:
            if role != "label":
                raise FormatError(next(iter(folders)), None, f"a folder {name}=... is no {role}: {error}") from None
        columns[role or carried_name(name)] = column
    return {
        path: pa.table({n: c.take(arrays.to_arrow(np.array([row]))) for n, c in columns.items()})
        for row, path in enumerate(folders)
    }


def with_column(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, column)
    return table.append_column(name, column)


def with_nulls(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with a null column for each of the schema's that it lacks."""
    for name in {*schema.names} - {*table.column_names}:
        table = table.append_column(name, pa.nulls(table.num_rows, schema.field(name).type))
    return table


def with_constants(table: pa.Table, constants: pa.Table, path: str) -> pa.Table:
    """Add the one row of `constants` to each row. Where the rows have such a column already, the two must agree."""
    for name, (value,) in zip(constants.column_names, constants.columns, strict=True):
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(value, table.num_rows))
        elif value.is_valid and not _all_equal(table[name], value):
            raise FormatError(path, None, f"the folder says that {name} is {value.as_py()!r}, and a row says otherwise")
    return table


def _all_equal(column: pa.ChunkedArray, value: pa.Scalar) -> bool:
    try:
        return bool(pc.all(pc.equal(column, value.cast(column.type)), skip_nulls=False, min_count=0).as_py())
    except pa.ArrowException:
        return False
