"""Writing buckets of rows as Parquet."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping.share import Share
from pipeline.dataset.grouping.spill import SortedRows
from pipeline.dataset.sources.source import Traits
from pipeline.formats.vectors.footer import common_fields
from pipeline.formats.vectors.schema import StoredSchema
from pipeline.rows import block
from pipeline.rows import survey as surveys
from pipeline.rows.survey import COUNT_COLUMNS, Survey
from pipeline.scheduling import execution
from pipeline.scheduling.writing import Output
from pipeline.storage import parquet
from pipeline.storage.outputs import Part, folder_name, part_name
from pipeline.storage.publish import Staging

_INDICES, _VALUES = "features.indices.list.element", "features.values.list.element"
_FLAT_GROUP_BYTES = 1 << 20  # reading one key of a flat file decodes about this much of other keys
_FEW_INDICES = 512  # below this many distinct indices, a dictionary is smaller than deltas


def write_parquet(traits: Traits, layout: str, output: Output, survey: Survey, work: list[Share]) -> None:
    layout = layout if traits.keyed and work else "flat"
    schema = StoredSchema(survey.schema, survey.width >= 2**31)
    if layout == "folders" and "partition" in schema.arrow.names:
        raise ValueError("other readers would confuse the column `partition` with the folders; use the flat layout")
    files = sum(share.keys.num_rows for share in work) if layout == "folders" else max(len(work), 1)
    footer = common_fields(survey, schema, traits.index_base, traits.labels) | {"layout": layout, "files": files}
    writer = _Writer(output.staged, schema, footer)
    output.write(writer, work)
    if not work:
        counts = survey.keys.select(["key", *COUNT_COLUMNS]).to_pydict()
        output.parts.append(writer.write_file("", [pa.Table.from_batches([], schema.arrow)], 0, 1, counts))


@dataclass(frozen=True)
class _Writer:
    staged: Staging
    schema: StoredSchema
    footer: dict[str, Any]

    def __call__(self, number: int, share: Share) -> list[Part]:
        rows = share.read(self.staged.work)
        widths = arrays.numbers(share.keys["width"])
        table = self.schema.store(rows.table, np.repeat(widths, np.diff(rows.ends)))
        counts = {"key": rows.keys.to_pylist(), "width": widths.tolist()} | _counts(rows)
        if self.footer["layout"] == "flat":
            return [self.write_file("", [table[a:b] for a, b in _row_groups(rows)], number, share.count, counts)]
        parts = []
        for group, (start, stop) in enumerate(pairwise(rows.ends.tolist())):
            execution.stop_if_abandoned()
            key, own = counts["key"][group], {name: [column[group]] for name, column in counts.items()}
            parts.append(
                self.write_file(f"{folder_name(key)}/", [table[start:stop]], *share.pieces.get(key, (0, 1)), own)
            )
        return parts

    def write_file(self, folder: str, groups: list[pa.Table], part: int, parts: int, keys: dict[str, Any]) -> Part:
        footer, name = (
            self.footer | {"part": part, "parts": parts, "keys": keys},
            folder + part_name(part, parts, parquet.SUFFIX),
        )
        options: dict[str, Any] = {
            "metadata": self.schema.metadata,
            "statistics": ["key", "label"],
            **_encodings(groups[0]),
        }
        content, checksum = parquet.encode(groups, self.schema.arrow, footer, **options)
        return Part(name, self.staged.write(name, [content]), sum(keys["rows"]), checksum)


def _counts(rows: SortedRows) -> dict[str, list[Any]]:
    by_row = [surveys.row_counts(batch["indices"]) for batch in rows.table.to_batches()]
    joined = {name: np.concatenate([counts[name] for counts in by_row]) for name in by_row[0]}
    return {name: surveys.REDUCERS[name].reduceat(values, rows.ends[:-1]).tolist() for name, values in joined.items()}


def _row_groups(rows: SortedRows) -> list[tuple[int, int]]:
    """Whole keys, so that a reader of one key can skip nearly all the rest."""
    starts = rows.ends[:-1]
    opening = starts[np.diff(block.bytes_before(rows.table)[starts] // _FLAT_GROUP_BYTES, prepend=-1) > 0]
    return list(pairwise([*opening.tolist(), rows.table.num_rows]))


def _encodings(table: pa.Table) -> dict[str, list[str]]:
    dictionary = ["key", "label.list.element", "features.type", "features.size", "weight", "qid"]
    dictionary += [f.name for f in table.schema if f.type == pa.string() and f.name not in ("key", "label", "comment")]
    if not table.num_rows:
        return {"dictionary": dictionary}
    batch = max(table.to_batches(), key=len)
    indices, values = (arrays.numbers(batch["features"].field(name).flatten()) for name in ("indices", "values"))
    if "label" in table.column_names:
        varied = batch["label"].type == pa.float64() and not parquet.is_repetitive(arrays.numbers(batch["label"]))
        dictionary += [] if varied else ["label"]
    dictionary += [_VALUES] if parquet.is_repetitive(values) else []
    if parquet.is_repetitive(indices, _FEW_INDICES):
        return {"dictionary": [*dictionary, _INDICES]}
    return {"dictionary": dictionary, "delta": [_INDICES]}
