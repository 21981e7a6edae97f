"""Writing buckets as LibSVM text files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal.isal_zlib import crc32

from pipeline import arrays
from pipeline.dataset.grouping.buckets import Bucket
from pipeline.dataset.plan import Plan
from pipeline.errors import warn_at_caller
from pipeline.formats.libsvm.format_text import format_lines
from pipeline.formats.libsvm.manifest import Manifest
from pipeline.rows.columns import carried
from pipeline.rows.statistics import Statistics
from pipeline.scheduling import running
from pipeline.scheduling.writing import Output
from pipeline.storage.outputs import KEYS_FILE, MANIFEST, TEXT_SUFFIX, Part, folder_name, part_name
from pipeline.storage.publishing.publish import Staging

# What would not read back as it was written. Only Parquet, or another key separator, can bring these in.
_UNWRITABLE = {
    "key": r"^[#\s\x{feff}]|\s$|[\x01\n\r]",
    "label": r"^$|^[#\x{feff}]|[\x00-\x20:]",
    "comment": r"[\r\n]",
}


def write_text(
    layout: str, index_base: int | None, plan: Plan, output: Output, found: Statistics, buckets: list[Bucket]
) -> None:
    """`layout` is "folders", "keyed lines" or "plain"."""
    if left_out := carried(found.schema.names):
        warn_at_caller(f"text cannot hold carried columns, so it leaves out {', '.join(map(repr, left_out.values()))}")
    if "weight" in found.schema.names and "label" not in found.schema.names:
        raise ValueError("text holds a weight as label:weight, and these rows have no label; drop('weight') first")
    keys = found.names.to_pylist()
    layout = "plain" if "key" not in found.schema.names else layout if keys else "keyed lines"
    manifest = Manifest(
        index_base=plan.metadata.index_base if index_base is None else int(index_base),
        labels=plan.labels(found),
        num_labels=found.num_labels,
        weights="weight" in found.schema.names,
        draws=plan.metadata.draws,
        keyed_lines=layout == "keyed lines",
        widths={"": found.width} if layout == "plain" else dict(zip(keys, found.column("width").tolist(), strict=True)),
    )
    writer = _Writer(output.staged, manifest.labels, manifest.index_base, manifest.keyed_lines, len(buckets))
    output.write(writer.write_folders if layout == "folders" else writer.write_flat, buckets)
    if not buckets:
        output.parts.append(writer.write_file(part_name(0, 1, TEXT_SUFFIX), None))
    records = {MANIFEST: manifest.encode(output.parts)}
    if layout == "folders":
        records[KEYS_FILE] = json.dumps({key: folder_name(key) for key in keys}, indent=1).encode()
    output.parts.extend(Part(name, output.staged.write(name, [content]), 0, 0) for name, content in records.items())


@dataclass(frozen=True)
class _Writer:
    staged: Staging
    labels: str
    index_base: int
    keyed_lines: bool
    buckets: int

    def write_flat(self, number: int, bucket: Bucket) -> list[Part]:
        return [self.write_file(part_name(number, self.buckets, TEXT_SUFFIX), bucket.read()[0].table)]

    def write_folders(self, number: int, bucket: Bucket) -> list[Part]:
        table, keys, offsets = bucket.read()[0]
        files = [
            (f"{folder_name(key)}/{part_name(*bucket.part_of(key), TEXT_SUFFIX)}", table[start:stop])
            for key, (start, stop) in zip(keys.to_pylist(), pairwise(offsets.tolist()), strict=True)
        ]
        return self.staged.root.each(lambda file: self.write_file(*file), files)

    def write_file(self, name: str, table: pa.Table | None) -> Part:
        checksum = 0

        def texts() -> Iterator[memoryview]:
            nonlocal checksum
            self._check(table)
            for text in format_lines(table, self.labels, self.index_base, self.keyed_lines):
                running.stop_if_abandoned()
                checksum = crc32(text.data, checksum)
                yield text.data

        return Part(name, self.staged.write(name, texts() if table else []), len(table or ()), checksum)

    def _check(self, table: pa.Table) -> None:
        for name, pattern in _UNWRITABLE.items():
            if (
                name in table.column_names
                and table[name].type == pa.large_string()
                and (name != "key" or self.keyed_lines)
            ):
                texts = table[name] if name == "comment" else table[name].unique()
                for text in texts.filter(pc.match_substring_regex(texts, pattern))[:1].to_pylist():
                    raise ValueError(f"the {name} {text!r} cannot be written in a line of LibSVM text")
        if self.labels in ("multi", "none") and not self.keyed_lines:
            items = arrays.numbers(pc.list_value_length(table["indices"]))
            if self.labels == "multi":
                items = items + arrays.numbers(pc.list_value_length(table["label"]))
            if "qid" in table.column_names:
                items = items + arrays.validity(table["qid"])
            if not np.all(items):
                raise ValueError(
                    "a row has no label and no features, and as an empty line it would be lost; "
                    "write Parquet, or keyed lines (keyed=True)"
                )
