"""Rows as SciPy and NumPy hold them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows import columns, matrices


def _absent() -> Any:
    """A default of None that leaves no class attribute, so that `Examples.__getattr__` is asked for the field."""
    return field(default_factory=lambda: None)


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows in memory. A field is None where the input has no such thing.

    `y` is an array of floats or of strings, or with multi-labels a sparse 0/1 matrix. `qid` is a masked array if
    some rows lack one, and `comment` holds None for a row without a comment. `columns` has the carried columns.
    """

    X: scipy.sparse.csr_array
    y: Any = _absent()
    weight: Array | None = _absent()
    qid: Array | None = _absent()
    comment: Array | None = _absent()
    key: Array | None = _absent()
    columns: Mapping[str, Array] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        """Examples that were read hold Arrow columns, and convert each when it is first used."""
        if name not in FIELDS:
            raise AttributeError(f"Examples has no attribute {name!r}; its fields are {', '.join(FIELDS)}")
        return vars(self).setdefault(name, vars(self)["_stored"].convert(name))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Examples, (*(getattr(self, name) for name in FIELDS[:-1]), dict(self.columns))


FIELDS = tuple(field.name for field in fields(Examples))


@dataclass(frozen=True)
class Converter:
    """Turns tables into Examples that all have the same fields, whichever columns each table happens to have."""

    dtype: np.dtype[Any]
    schema: pa.Schema
    num_labels: int | None  # None leaves multi-labels as Arrow lists

    def examples(self, tables: list[pa.Table], width: int) -> Examples:
        table = arrays.concatenate(tables) if tables else matrices.NO_ROWS
        return self.wrap(table, table.num_rows, X=matrices.to_matrix(table, width, self.dtype))

    def wrap(self, table: pa.Table, rows: int, **converted: Any) -> Examples:
        examples = object.__new__(Examples)
        vars(examples).update(converted, _stored=_Stored(self, table, rows))
        return examples


@dataclass(frozen=True)
class _Stored:
    converter: Converter
    table: pa.Table
    rows: int

    def column(self, name: str) -> pa.ChunkedArray | pa.Array | None:
        if name in self.table.column_names:
            return self.table[name]
        schema = self.converter.schema
        return pa.nulls(self.rows, schema.field(name).type) if name in schema.names else None

    def convert(self, name: str) -> Any:
        if name == "columns":
            names = columns.carried([*self.converter.schema.names, *self.table.column_names])
            return _Carried({known_as: self.column(own) for own, known_as in names.items()})
        if (column := self.column("label" if name == "y" else name)) is None:
            return None
        if pa.types.is_nested(column.type):
            return column if (width := self.converter.num_labels) is None else matrices.to_indicators(column, width)
        return arrays.to_numpy(column, few_values=name != "comment")


class _Carried(Mapping[str, Array]):
    def __init__(self, stored: dict[str, Any]) -> None:
        self.stored, self.converted = stored, dict[str, Array]()

    def __getitem__(self, name: str) -> Array:
        if name not in self.stored:
            raise KeyError(f"no column {name!r}; the carried columns are {[*self.stored]}")
        if name not in self.converted:
            self.converted[name] = arrays.to_numpy(self.stored[name], few_values=True)
        return self.converted[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def __or__(self, other: Mapping[str, Array]) -> dict[str, Array]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(dict(self))
