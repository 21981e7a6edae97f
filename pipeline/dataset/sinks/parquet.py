"""Writing buckets as Parquet."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping.buckets import Bucket
from pipeline.dataset.grouping.runs import SortedRows
from pipeline.dataset.plan import Plan
from pipeline.formats.vectors import encode
from pipeline.formats.vectors.schema import StoredSchema
from pipeline.rows import block
from pipeline.rows.statistics import COUNT_COLUMNS, REDUCERS, Statistics, row_counts
from pipeline.scheduling import running
from pipeline.scheduling.writing import Output
from pipeline.storage import parquet
from pipeline.storage.outputs import Part, folder_name, part_name
from pipeline.storage.publishing.publish import Staging

_FLAT_GROUP_BYTES = 1 << 20  # reading one key of a flat file decodes about this much of other keys


def write_parquet(layout: str, plan: Plan, output: Output, found: Statistics, buckets: list[Bucket]) -> None:
    schema = StoredSchema(found.schema, found.width)
    layout = layout if "key" in schema.fields and buckets else "flat"
    if layout == "folders" and "partition" in schema.fields:
        raise ValueError("other readers would confuse the column `partition` with the folders; use the flat layout")
    files = sum(bucket.keys.num_rows for bucket in buckets) if layout == "folders" else max(len(buckets), 1)
    footer = encode.common_footer(found, schema, plan.metadata.index_base, plan.labels(found))
    writer = _Writer(output.staged, schema, footer | {"draws": plan.metadata.draws, "layout": layout, "files": files})
    output.write(writer, buckets)
    if not buckets:
        counts = found.keys.select(["key", *COUNT_COLUMNS]).to_pydict()
        nothing = pa.Table.from_batches([], schema.arrow)
        output.parts.append(writer.write_flat([nothing], encode.choose_encodings(nothing), 0, counts))


@dataclass(frozen=True)
class _Writer:
    staged: Staging
    schema: StoredSchema
    footer: dict[str, Any]

    def __call__(self, number: int, bucket: Bucket) -> list[Part]:
        rows, widths = bucket.read()
        table = self.schema.store(rows.table, np.repeat(widths, np.diff(rows.offsets)))
        counts = {"key": rows.keys.to_pylist(), "width": widths.tolist()} | _counts(rows)
        encodings = encode.choose_encodings(table)
        if self.footer["layout"] == "flat":
            return [self.write_flat(_row_groups(table, rows), encodings, number, counts)]

        def files() -> Iterator[tuple[Part, memoryview]]:
            for group, (start, stop) in enumerate(pairwise(rows.offsets.tolist())):
                key, own = counts["key"][group], {name: [column[group]] for name, column in counts.items()}
                yield self._encode(f"{folder_name(key)}/", [table[start:stop]], encodings, bucket.part_of(key), own)

        # Files are encoded here and sent to a store many at once: closing one on HDFS takes half a second.
        return self.staged.root.each(self._save, files())

    def write_flat(self, groups: list[pa.Table], encodings: dict[str, Any], number: int, keys: dict[str, Any]) -> Part:
        return self._save(self._encode("", groups, encodings, (number, self.footer["files"]), keys))

    def _encode(
        self, folder: str, groups: list[pa.Table], encodings: dict[str, Any], of: tuple[int, int], keys: dict[str, Any]
    ) -> tuple[Part, memoryview]:
        running.stop_if_abandoned()
        (part, parts), schema = of, self.schema
        footer = self.footer | {"part": part, "parts": parts, "keys": keys}
        content, checksum = parquet.encode(groups, schema.arrow, footer, metadata=schema.metadata, **encodings)
        name = folder + part_name(part, parts, parquet.SUFFIX)
        return Part(name, len(content), sum(keys["rows"]), checksum), content

    def _save(self, file: tuple[Part, memoryview]) -> Part:
        running.stop_if_abandoned()
        part, content = file
        self.staged.write(part.name, [content])
        return part


def _counts(rows: SortedRows) -> dict[str, list[Any]]:
    by_row = row_counts(rows.table["indices"])
    return {name: REDUCERS[name].reduceat(values, rows.offsets[:-1]).tolist() for name, values in by_row.items()}


def _row_groups(table: pa.Table, rows: SortedRows) -> list[pa.Table]:
    """Whole keys, so that a reader of one key can skip nearly all the rest."""
    key_sizes = np.add.reduceat(block.row_sizes(rows.table), rows.offsets[:-1])
    return [table[rows.offsets[start] : rows.offsets[stop]] for start, stop in arrays.cut(key_sizes, _FLAT_GROUP_BYTES)]
