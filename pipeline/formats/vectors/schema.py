"""The columns that a dataset is stored with, as Arrow and as Spark describe them."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.rows import columns

SPARK_KEY = "org.apache.spark.sql.parquet.row.metadata"
VECTOR_FIELDS = ["type", "size", "indices", "values"]

_VECTOR_CLASS = {"class": "org.apache.spark.ml.linalg.VectorUDT", "pyClass": "pyspark.ml.linalg.VectorUDT"}
_SPARK_TYPES = {"int8": "byte", "int16": "short", "int32": "integer", "int64": "long", "bool": "boolean"}
_SPARK_TYPES |= {"uint8": "short", "uint16": "integer", "uint32": "long", "uint64": "decimal(20,0)"}
_SPARK_TYPES |= {"float": "float", "double": "double", "date32[day]": "date", "string": "string", "binary": "binary"}


def _list_of(kind: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", kind, nullable=False))


def _vector_of(index: pa.DataType) -> pa.DataType:
    kinds = [pa.int8(), index, _list_of(index), _list_of(pa.float64())]
    return pa.struct(pa.field(name, kind, name != "type") for name, kind in zip(VECTOR_FIELDS, kinds, strict=True))


SPARK_VECTOR = _vector_of(pa.int32())


@dataclass(frozen=True)
class StoredSchema:
    """The columns of all files of a dataset."""

    blocks: pa.Schema  # of its blocks, less the vector's columns
    width: int  # the largest; past int32, `features` is no Spark vector

    @cached_property
    def fields(self) -> dict[str, pa.Field]:
        """The stored field for each of a block's columns."""
        label = {"multi": _list_of(pa.int32()), "text": pa.string()}.get(columns.label_kind(self.blocks), pa.float64())
        own = {
            "key": pa.string(),
            "label": label,
            "features": _vector_of(pa.int64() if self.width >= 2**31 else pa.int32()),
        }
        own |= columns.OPTIONAL_COLUMNS | {"comment": pa.string()}
        fields = {
            name: pa.field(name, kind) for name, kind in own.items() if name == "features" or name in self.blocks.names
        }
        carried = columns.carried(self.blocks.names)
        for name, known_as in carried.items():
            while known_as in own or (known_as in carried.values() and known_as != carried[name]):
                known_as = f"original_{known_as}"
            kind = self.blocks.field(name).type
            fields[name] = pa.field(known_as, pa.string() if kind in (pa.large_string(), pa.null()) else kind)
        return fields

    @cached_property
    def arrow(self) -> pa.Schema:
        return pa.schema(self.fields.values())

    @cached_property
    def metadata(self) -> dict[str, str]:
        """What tells Spark that `features` holds vectors. It would hide a column that this left out."""
        try:
            return {SPARK_KEY: json.dumps(_spark_type(pa.struct(self.arrow)), separators=(",", ":"))}
        except KeyError:
            return {}

    def store(self, table: pa.Table, sizes: arrays.Array | None) -> pa.Table:
        """A block's rows as stored, given the width of each row's key. A column that the block lacks is null."""
        vector = self.fields["features"].type
        batches, first = [], 0
        for batch in table.to_batches():
            rows, found = batch.num_rows, dict(zip(batch.schema.names, batch.columns, strict=True))
            if sizes is not None:
                parts = [arrays.to_arrow(np.zeros(rows, np.int8)), arrays.to_arrow(sizes[first : first + rows])]
                parts += [batch["indices"], batch["values"]]
                children = [arrays.cast(part, field.type) for part, field in zip(parts, vector, strict=True)]
                found["features"] = pa.StructArray.from_arrays(children, fields=list(vector))
            stored = [
                arrays.cast(found[name], field.type) if name in found else pa.nulls(rows, field.type)
                for name, field in self.fields.items()
            ]
            batches.append(pa.RecordBatch.from_arrays(stored, schema=self.arrow))
            first += rows
        return pa.Table.from_batches(batches, self.arrow)


def _spark_type(kind: pa.DataType) -> Any:
    """Raises KeyError for a type that Spark lacks."""
    if pa.types.is_struct(kind):
        fields = [{"name": f.name, "type": _spark_type(f.type), "nullable": f.nullable, "metadata": {}} for f in kind]
        struct = {"type": "struct", "fields": fields}
        return {"type": "udt", **_VECTOR_CLASS, "sqlType": struct} if kind == SPARK_VECTOR else struct
    if pa.types.is_map(kind):
        types = {"keyType": _spark_type(kind.key_type), "valueType": _spark_type(kind.item_type)}
        return {"type": "map", **types, "valueContainsNull": True}
    if hasattr(kind, "value_field"):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": kind.value_field.nullable}
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pa.types.is_decimal128(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamp" if kind.tz else "timestamp_ntz"
    return _SPARK_TYPES[str(kind).removeprefix("large_")]
