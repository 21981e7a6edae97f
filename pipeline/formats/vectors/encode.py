"""A dataset's Parquet files: what their footers record, and how their columns are encoded."""

import base64
import hashlib
from typing import Any

import pyarrow as pa

from pipeline import arrays
from pipeline.formats.vectors.schema import StoredSchema
from pipeline.rows import columns
from pipeline.rows.statistics import COUNT_COLUMNS, Statistics
from pipeline.storage import parquet

_INDICES, _VALUES = "features.indices.list.element", "features.values.list.element"
_FEW_INDICES = 512  # below this many distinct indices, a dictionary is smaller than deltas


def common_footer(found: Statistics, schema: StoredSchema, index_base: int, labels: str) -> dict[str, Any]:
    """What all files of a dataset record alike. `dataset` is a digest of the counts per key."""
    digest = hashlib.sha256()
    offsets, text = arrays.ragged(found.names)
    for column in (text[offsets[0] :], *map(found.column, COUNT_COLUMNS)):
        digest.update(column.data)
    fields = {"dataset": digest.hexdigest()[:16], "index_base": index_base, "labels": labels}
    if carried := [schema.fields[name] for name in columns.carried(schema.blocks.names)]:
        fields["types"] = base64.b64encode(pa.schema(carried).serialize()).decode()  # Parquet has fewer than Arrow
    return fields | {"num_labels": found.num_labels}


def choose_encodings(table: pa.Table) -> dict[str, list[str]]:
    """For rows as they are stored, and from a sample of them: the columns that get a dictionary, and deltas."""
    dictionary = ["label.list.element", "features.type", "features.size", "weight", "qid"]
    dictionary += [field.name for field in table.schema if field.type == pa.string() and field.name != "comment"]
    delta: list[str] = []
    if batch := max(table.to_batches(), key=len, default=None):
        indices, values = (arrays.numbers(batch["features"].field(name).flatten()) for name in ("indices", "values"))
        if columns.label_kind(batch.schema) == "number" and parquet.is_repetitive(arrays.numbers(batch["label"])):
            dictionary.append("label")
        dictionary += [_VALUES] * parquet.is_repetitive(values)
        (dictionary if parquet.is_repetitive(indices, _FEW_INDICES) else delta).append(_INDICES)
    return {"dictionary": dictionary, "delta": delta, "statistics": ["key", "label"]}
