"""Rows as SciPy and NumPy hold them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows import columns, matrices
from pipeline.rows.block import take


def _absent() -> Any:
    """A default of None that leaves no class attribute, so that `Examples.__getattr__` is asked for the field."""
    return field(default_factory=lambda: None)


@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """Rows in memory. A field is None where the input has no such thing.

    `y` is an array of floats or of strings, or with multi-labels a sparse 0/1 matrix. `qid` is a masked array if
    some rows lack one, and `comment` holds None for a row without a comment. `key` has each row's key, and
    `columns` the carried columns.

    >>> examples = pipeline.read_libsvm("examples/data/train.libsvm").compute()
    >>> examples[examples.key == "toys"].replace(y=None)
    <Examples of 100 rows x 20 features, with key>
    """

    X: "scipy.sparse.csr_array"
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

    def __len__(self) -> int:
        return self.X.shape[0] if "X" in vars(self) else vars(self)["_stored"].rows

    def __getitem__(self, rows: Any) -> "Examples":
        """The rows that a mask, a slice or some positions choose."""
        chosen = np.asarray(np.ma.filled(rows, False)) if not isinstance(rows, slice) else np.arange(len(self))[rows]
        if chosen.dtype == bool and chosen.shape != (len(self),):
            raise ValueError(f"a mask must have one boolean for each of the {len(self)} rows, not shape {chosen.shape}")
        if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "biu"):
            raise TypeError(
                f"rows are chosen by a mask, a slice or positions, not by {type(rows).__name__} {rows!r:.60}"
            )
        chosen = np.arange(len(self))[chosen.ravel() if chosen.size else []]
        return _with({name: _rows_of(value, chosen) for name, value in vars(self).items()})

    def replace(self, **fields: Any) -> "Examples":
        """A copy with other values for some fields. `columns` replaces all the carried columns."""
        for name in fields.keys() - FIELDS:
            raise TypeError(f"Examples has no field {name!r}; its fields are {', '.join(FIELDS)}")
        for name, value in {**fields, **(fields.get("columns") or {})}.items():
            if name != "columns" and value is not None and (shape := _shape_of(value))[:1] != (len(self),):
                raise ValueError(f"{name} must have a value for each of the {len(self)} rows, not shape {shape}")
        return _with(vars(self) | fields)

    def __repr__(self) -> str:
        present = [name for name in FIELDS[1:-1] if getattr(self, name) is not None] + list(self.columns)
        others = f", with {', '.join(present)}" * bool(present)
        return f"<Examples of {len(self):,} rows x {self.X.shape[1]:,} features{others}>"

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Examples, (*(getattr(self, name) for name in FIELDS[:-1]), dict(self.columns))


FIELDS = tuple(field.name for field in fields(Examples))


def _with(state: dict[str, Any]) -> Examples:
    examples = object.__new__(Examples)
    vars(examples).update(state)
    return examples


def _shape_of(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, list) else np.shape(value)


def _rows_of(value: Any, rows: Array) -> Any:
    if isinstance(value, _Stored):
        return _Stored(value.converter, take(value.table, rows) if value.table.num_columns else value.table, len(rows))
    if isinstance(value, CarriedColumns):
        taken = CarriedColumns({name: column.take(arrays.to_arrow(rows)) for name, column in value.stored.items()})
        taken.converted = _rows_of(value.converted, rows)
        return taken
    if isinstance(value, Mapping):
        return {name: _rows_of(column, rows) for name, column in value.items()}
    if scipy.sparse.issparse(value):
        return value.tocsr()[rows]
    return value if value is None else value.iloc[rows] if hasattr(value, "iloc") else np.asanyarray(value)[rows]


class StatisticsNeeded(BaseException):
    """A user's function has asked for what only a pass over all rows can tell. Its own `except` must not catch this."""


@dataclass(frozen=True)
class Converter:
    """Turns tables into Examples that all have the same fields, whichever columns each table happens to have."""

    dtype: np.dtype[Any]
    schema: pa.Schema
    width: int | None
    num_labels: int | None
    is_provisional: bool = False  # no pass has been made, so other blocks may have columns that the schema lacks

    def require(self, size: str) -> int:
        if getattr(self, size) is None:
            raise StatisticsNeeded
        return getattr(self, size)

    def examples(self, tables: list[pa.Table]) -> Examples:
        table = arrays.concatenate(tables) if tables else matrices.NO_ROWS
        rest = table.select([name for name in table.column_names if name not in columns.VECTOR_COLUMNS])
        return self.wrap(rest, table.num_rows, X=matrices.to_matrix(table, self.require("width"), self.dtype))

    def wrap(self, table: pa.Table, rows: int, **converted: Any) -> Examples:
        return _with(converted | {"_stored": _Stored(self, table, rows)})


@dataclass(frozen=True)
class _Stored:
    converter: Converter
    table: pa.Table
    rows: int

    def column(self, name: str) -> pa.ChunkedArray | pa.Array | None:
        if name in self.table.column_names:
            return self.table[name]
        if self.converter.is_provisional and name in ("qid", "comment"):
            raise StatisticsNeeded
        schema = self.converter.schema
        return pa.nulls(self.rows, schema.field(name).type) if name in schema.names else None

    def convert(self, name: str) -> Any:
        converter = self.converter
        if name == "X":
            return matrices.to_matrix(self.table, converter.require("width"), converter.dtype)
        if name == "columns":
            names = columns.carried([*converter.schema.names, *self.table.column_names])
            return CarriedColumns({known_as: self.column(own) for own, known_as in names.items()})
        if (column := self.column("label" if name == "y" else name)) is None:
            return None
        if pa.types.is_nested(column.type):
            return matrices.to_indicators(column, converter.require("num_labels"))
        return arrays.to_numpy(column, few_values=name != "comment")


class CarriedColumns(Mapping[str, Array]):
    """Arrow columns, each of which becomes a NumPy array when it is first used."""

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

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __len__(self) -> int:
        return len(self.stored)

    def __or__(self, other: Mapping[str, Array]) -> dict[str, Array]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(dict(self))
