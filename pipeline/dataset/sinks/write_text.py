"""Writing buckets of rows as LibSVM text files."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.dataset.grouping.share import Share
from pipeline.formats.libsvm.format_text import format_lines
from pipeline.formats.vectors.layout import KEYS_FILE, TEXT_SUFFIX, folder_name
from pipeline.rows.survey import Survey
from pipeline.scheduling import execution
from pipeline.storage.publish import Staging, part_name

# What would not read back as it was written. Only Parquet, or another key separator, can bring these in.
_UNWRITABLE = {
    "key": r"^[#\s\x{feff}]|\s$|[\x01\n]",
    "label": r"^$|^[#\x{feff}]|[\x00-\x20:]",
    "comment": r"[\r\n]",
}


@dataclass(frozen=True)
class TextWriter:
    labels: str
    index_base: int
    keyed_lines: bool
    folders: bool

    def __call__(self, staged: Staging, survey: Survey, work: list[Share]) -> int:
        if not work:
            return self._write_file(staged, part_name(0, 1, TEXT_SUFFIX), None)
        size = sum(execution.run(lambda share: self._write_share(staged, share), work, "writing"))
        if self.folders:
            with staged.create(KEYS_FILE) as sink:
                sink.write(json.dumps({key: folder_name(key) for key in survey.names.to_pylist()}, indent=1).encode())
        return size

    def _write_share(self, staged: Staging, share: Share) -> int:
        if not self.folders:
            name = part_name(share.number, share.count, TEXT_SUFFIX)
            return self._write_file(staged, name, share.read(staged.work).table)
        size = 0
        for key, table in share.rows_by_key(staged.work):
            execution.stop_if_abandoned()
            name = part_name(*share.pieces.get(key, (0, 1)), TEXT_SUFFIX)
            size += self._write_file(staged, f"{folder_name(key)}/{name}", table)
        return size

    def _write_file(self, staged: Staging, name: str, table: pa.Table | None) -> int:
        with staged.create(name) as sink:
            if table is not None:
                self._check(table)
                for text in format_lines(table, self.labels, self.index_base, self.keyed_lines):
                    sink.write(text.data)
            return sink.tell()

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
