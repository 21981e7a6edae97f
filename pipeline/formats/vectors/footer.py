"""What a dataset's files record in their footers: see docs/datasets.md."""

import base64
import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.formats.vectors.schema import StoredSchema
from pipeline.rows import columns
from pipeline.rows.block import Grouping
from pipeline.rows.survey import COUNT_COLUMNS, Survey, reduce_by_key
from pipeline.storage.footers import Footer


def common_fields(survey: Survey, schema: StoredSchema, index_base: int, labels: str) -> dict[str, Any]:
    """What all files of a dataset have alike. `dataset` is a digest of the counts per key."""
    digest = hashlib.sha256()
    offsets, text = arrays.ragged(survey.names)
    for column in (text[offsets[0] :], *map(survey.column, COUNT_COLUMNS)):
        digest.update(column.data)
    fields = {"dataset": digest.hexdigest()[:16], "index_base": index_base, "labels": labels}
    if carried := [schema.fields[name] for name in columns.carried(schema.blocks.names)]:
        fields["types"] = base64.b64encode(pa.schema(carried).serialize()).decode()  # Parquet has fewer than Arrow
    return fields | {"num_labels": survey.num_labels}


def stored_types(footer: Footer) -> dict[str, pa.DataType]:
    """Each column's type, as it was before it was stored."""
    text = (footer.own or {}).get("types")
    recorded = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) if text else []
    return {field.name: field.type for field in [*footer.schema, *recorded]}


def survey_of(footers: list[dict[str, Any]], schema: pa.Schema) -> Survey:
    """What a pass over these files' rows would find."""

    def joined(name: str) -> list[Any]:
        return [item for footer in footers for item in footer["keys"][name]]

    counts = {name: np.array(joined(name), np.int64) for name in COUNT_COLUMNS}
    keys = reduce_by_key(Grouping(arrays.strings(joined("key")), 0), counts)
    return Survey(keys, schema, max(footer["num_labels"] for footer in footers))
