"""Writing buckets of rows as Parquet."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping.share import Share
from pipeline.dataset.grouping.spill import SortedRows
from pipeline.dataset.sources.source import Traits
from pipeline.formats.vectors import stored
from pipeline.formats.vectors.layout import folder_name
from pipeline.formats.vectors.stored import Footer, Schema
from pipeline.rows import block
from pipeline.rows import survey as surveys
from pipeline.rows.survey import COUNT_COLUMNS, Survey
from pipeline.scheduling import execution
from pipeline.storage import parquet
from pipeline.storage.publish import Staging, part_name

_INDICES, _VALUES = "features.indices.list.element", "features.values.list.element"
_FLAT_GROUP_BYTES = 1 << 20  # reading one key of a flat file decodes about this much of other keys
_FEW_INDICES = 512  # below this many distinct indices, a dictionary is smaller than deltas


def write_parquet(traits: Traits, layout: str, staged: Staging, survey: Survey, work: list[Share]) -> int:
    layout = layout if traits.keyed and work else "flat"
    files = sum(share.keys.num_rows for share in work) if layout == "folders" else max(len(work), 1)
    footer = Footer(_digest(survey), files, layout, traits.index_base, traits.labels, survey.num_labels, 0, 1, {})
    writer = _Writer(staged, Schema.of(traits, survey), footer)
    if work:
        return sum(execution.run(writer, work, "writing"))
    no_rows = pa.Table.from_batches([], writer.schema.arrow)
    return writer.write_file(
        "", [no_rows], replace(footer, keys=survey.keys.select(["key", *COUNT_COLUMNS]).to_pydict())
    )


def _digest(survey: Survey) -> str:
    digest = hashlib.sha256()
    ends, text = arrays.ragged(survey.names)
    for column in (text[ends[0] :], *map(survey.column, COUNT_COLUMNS)):
        digest.update(column.data)
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class _Writer:
    staged: Staging
    schema: Schema
    footer: Footer

    def __call__(self, share: Share) -> int:
        rows = share.read(self.staged.work)
        widths = arrays.numbers(share.keys["width"])
        table = self.schema.store(rows.table, np.repeat(widths, np.diff(rows.ends)))
        counts = {"key": rows.keys.to_pylist(), "width": widths.tolist()} | _counts(rows)
        if self.footer.layout == "flat":
            groups = [table[a:b] for a, b in _row_groups(rows)]
            return self.write_file("", groups, replace(self.footer, part=share.number, parts=share.count, keys=counts))
        size = 0
        for group, (start, stop) in enumerate(pairwise(rows.ends.tolist())):
            execution.stop_if_abandoned()
            key, own = counts["key"][group], {name: [column[group]] for name, column in counts.items()}
            part, parts = share.pieces.get(key, (0, 1))
            footer = replace(self.footer, part=part, parts=parts, keys=own)
            size += self.write_file(f"{folder_name(key)}/", [table[start:stop]], footer)
        return size

    def write_file(self, folder: str, row_groups: list[pa.Table], footer: Footer) -> int:
        metadata = {stored.FOOTER_KEY: footer.encode(), stored.SPARK_KEY: self.schema.for_spark}
        with self.staged.create(folder + part_name(footer.part, footer.parts, parquet.SUFFIX)) as sink:
            encodings = _encodings(row_groups[0])
            with parquet.open_writer(
                sink, self.schema.arrow, metadata, **encodings, statistics=["key", "label"]
            ) as file:
                for group in row_groups:
                    file.write_table(group, row_group_size=max(group.num_rows, 1))
            return sink.tell()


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
