"""Writing buckets of rows as LibSVM text files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal.isal_zlib import crc32

from pipeline import arrays
from pipeline.dataset.grouping.share import Share
from pipeline.errors import warn_left_out
from pipeline.formats.libsvm.format_text import format_lines
from pipeline.formats.libsvm.manifest import Manifest
from pipeline.rows.columns import carried
from pipeline.rows.survey import Survey
from pipeline.scheduling import execution
from pipeline.scheduling.writing import Output
from pipeline.storage.outputs import KEYS_FILE, MANIFEST, TEXT_SUFFIX, Part, folder_name, part_name
from pipeline.storage.publish import Staging

# What would not read back as it was written. Only Parquet, or another key separator, can bring these in.
_UNWRITABLE = {
    "key": r"^[#\s\x{feff}]|\s$|[\x01\n\r]",
    "label": r"^$|^[#\x{feff}]|[\x00-\x20:]",
    "comment": r"[\r\n]",
}


@dataclass(frozen=True)
class TextWriter:
    labels: str
    index_base: int
    keyed_lines: bool
    folders: bool

    def __call__(self, output: Output, survey: Survey, work: list[Share]) -> None:
        if left_out := carried(survey.schema.names):
            warn_left_out(
                f"text cannot hold carried columns, so it leaves out {', '.join(map(repr, left_out.values()))}"
            )
        staged, keys = output.staged, survey.names.to_pylist()
        output.write(partial(self._write_share, staged), work)
        if not work:
            output.parts.append(self._write_file(staged, part_name(0, 1, TEXT_SUFFIX), None))
        is_keyed = self.keyed_lines or self.folders
        widths = dict(zip(keys, survey.column("width").tolist(), strict=True)) if is_keyed else {"": survey.width}
        keyed_lines, weights = is_keyed and not (self.folders and work), "weight" in survey.schema.names
        manifest = Manifest(self.index_base, self.labels, survey.num_labels, weights, keyed_lines, widths)
        records = {MANIFEST: manifest.encode(output.parts)}
        if self.folders:
            records[KEYS_FILE] = json.dumps({key: folder_name(key) for key in keys}, indent=1).encode()
        output.parts.extend(Part(name, staged.write(name, [content]), 0, 0) for name, content in records.items())

    def _write_share(self, staged: Staging, number: int, share: Share) -> list[Part]:
        if not self.folders:
            return [
                self._write_file(staged, part_name(number, share.count, TEXT_SUFFIX), share.read(staged.work).table)
            ]
        return [
            self._write_file(
                staged, f"{folder_name(key)}/{part_name(*share.pieces.get(key, (0, 1)), TEXT_SUFFIX)}", table
            )
            for key, table in share.rows_by_key(staged.work)
        ]

    def _write_file(self, staged: Staging, name: str, table: pa.Table | None) -> Part:
        checksum = 0

        def texts() -> Iterator[memoryview]:
            nonlocal checksum
            self._check(table)
            for text in format_lines(table, self.labels, self.index_base, self.keyed_lines):
                execution.stop_if_abandoned()
                checksum = crc32(text.data, checksum)
                yield text.data

        return Part(name, staged.write(name, texts() if table else []), len(table or ()), checksum)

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
