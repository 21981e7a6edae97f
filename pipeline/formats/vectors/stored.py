"""Format version 1 of the stored Parquet: its schema and its footer."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.source import Traits
from pipeline.errors import FormatError
from pipeline.formats.libsvm.kernels.parse_types import INT32_MAX
from pipeline.rows.block import OPTIONAL_COLUMNS, Grouping
from pipeline.rows.survey import COUNT_COLUMNS, Survey, reduce_by_key

VERSION = 1
FOOTER_KEY = "vecpipe"
SPARK_KEY = "org.apache.spark.sql.parquet.row.metadata"

_SPARK_TYPES = {pa.int8(): "byte", pa.int32(): "integer", pa.int64(): "long", pa.float64(): "double"}
_SPARK_VECTOR = {"class": "org.apache.spark.ml.linalg.VectorUDT", "pyClass": "pyspark.ml.linalg.VectorUDT"}


@dataclass(frozen=True)
class Footer:
    """The same in every file of a dataset, but for the last three fields."""

    dataset: str  # a digest of the counts per key, which tells one dataset's files from another's
    files: int
    layout: str
    index_base: int
    labels: str
    num_labels: int
    part: int  # of this key's folder, or of a flat dataset
    parts: int
    keys: dict[str, list[Any]]  # by column: each key in this file, in order, and its COUNT_COLUMNS in this file

    def encode(self) -> str:
        return json.dumps({"version": VERSION, **vars(self)}, separators=(",", ":"))

    @classmethod
    def decode(cls, text: bytes, path: str) -> "Footer":
        try:
            fields = json.loads(text)
            version = fields.pop("version")
            if version == VERSION:
                return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise FormatError(path, None, f"the footer is damaged: {error!r}") from None
        cause = f"format version {version} is newer than this vecpipe reads (version {VERSION}); upgrade vecpipe"
        raise FormatError(path, None, cause)


def survey_of(footers: list[Footer], optional_columns: frozenset[str]) -> Survey:
    """What a pass over these files' rows would find."""

    def joined(name: str) -> list[Any]:
        return [item for footer in footers for item in footer.keys[name]]

    counts = {name: np.array(joined(name), np.int64) for name in COUNT_COLUMNS}
    keys = reduce_by_key(Grouping(arrays.strings(joined("key")), 0), counts)
    return Survey(keys, optional_columns, max(footer.num_labels for footer in footers))


def _list_of(kind: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", kind, nullable=False))


@dataclass(frozen=True)
class Schema:
    """The columns of all files of a dataset."""

    keyed: bool
    labels: str
    optional_columns: frozenset[str]
    wide: bool  # some width is past int32, so `features` is no Spark vector

    @classmethod
    def of(cls, traits: Traits, survey: Survey) -> "Schema":
        return cls(traits.keyed, traits.labels, survey.optional_columns, survey.width > INT32_MAX)

    @cached_property
    def arrow(self) -> pa.Schema:
        index = pa.int64() if self.wide else pa.int32()
        vector = [pa.field("type", pa.int8(), nullable=False), ("size", index)]
        vector += [("indices", _list_of(index)), ("values", _list_of(pa.float64()))]
        label = {"multi": _list_of(pa.int32()), "text": pa.string()}.get(self.labels, pa.float64())
        fields = [("key", pa.string())] * self.keyed + [("label", label)] * (self.labels != "none")
        fields.append(("features", pa.struct(vector)))
        optional = OPTIONAL_COLUMNS | {"comment": pa.string()}
        return pa.schema(fields + [(name, kind) for name, kind in optional.items() if name in self.optional_columns])

    @cached_property
    def for_spark(self) -> str:
        """Spark hides any column that this leaves out. It reads one file's, so no key's width belongs here."""
        description = _spark_type(pa.struct(self.arrow))
        for field in description["fields"]:
            if field["name"] == "features" and not self.wide:
                field["type"] = {"type": "udt", **_SPARK_VECTOR, "sqlType": field["type"]}
        return json.dumps(description, separators=(",", ":"))

    def store(self, table: pa.Table, sizes: arrays.Array) -> pa.Table:
        """A block's rows as stored, given the width of each row's key."""
        vector = self.arrow.field("features").type
        batches, first = [], 0
        for batch in table.to_batches():
            rows = batch.num_rows
            parts = [arrays.to_arrow(np.zeros(rows, np.int8)), arrays.to_arrow(sizes[first : first + rows])]
            parts += [batch["indices"], batch["values"]]
            children = [_cast(part, field.type) for part, field in zip(parts, vector, strict=True)]
            columns = {name: batch[name] for name in batch.schema.names}
            columns["features"] = pa.StructArray.from_arrays(children, fields=list(vector))
            stored = [_cast(columns.get(field.name, pa.nulls(rows, field.type)), field.type) for field in self.arrow]
            batches.append(pa.RecordBatch.from_arrays(stored, schema=self.arrow))
            first += rows
        return pa.Table.from_batches(batches, self.arrow)


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array if array.type == kind else array.cast(kind)


def _spark_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        fields = [{"name": f.name, "type": _spark_type(f.type), "nullable": f.nullable, "metadata": {}} for f in kind]
        return {"type": "struct", "fields": fields}
    if pa.types.is_list(kind):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": False}
    return _SPARK_TYPES.get(kind, "string")
