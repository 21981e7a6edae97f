"""A block's rows as LibSVM text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.libsvm.kernels.parse_types import LABEL_KINDS
from pipeline.formats.libsvm.kernels.write_lines import LineFields, Ragged, write_lines
from pipeline.formats.libsvm.kernels.write_numbers import LONGEST_NUMBER, SLACK
from pipeline.rows import block

CHUNK_BYTES = 2 << 20  # of rows, formatted at once
_ROW_TEXT_BYTES = 96  # the most for a label, a weight, a qid and the separators


def format_lines(
    table: pa.Table, labels: str, index_base: int, keyed: bool, pad_empty: bool = False
) -> Iterator[Array]:
    """The text, in chunks of whole lines. `pad_empty` ends a row with no features in a blank, as scikit-learn does."""
    for start, stop in block.cut_by_size(table, CHUNK_BYTES):
        for batch in table[start:stop].to_batches():
            yield _format(_fields(batch, labels, keyed), batch.num_rows, index_base, pad_empty)


def _format(fields: LineFields, rows: int, index_base: int, pad_empty: bool) -> Array:
    def items(column: Ragged) -> int:
        return int(column.offsets[-1] - column.offsets[0]) if len(column.offsets) else 0

    numbers = items(fields.indices) + items(fields.values) + items(fields.labels)
    text_bytes = items(fields.keys) + items(fields.label_text) + items(fields.comments)
    text = np.empty(numbers * (LONGEST_NUMBER + 1) + text_bytes + rows * _ROW_TEXT_BYTES + SLACK, np.uint8)
    return text[: write_lines(fields, rows, index_base, pad_empty, text)]


def _fields(batch: pa.RecordBatch, labels: str, keyed: bool) -> LineFields:
    names = batch.schema.names

    def nothing(dtype: type) -> Array:
        return arrays.frozen(np.zeros(0, dtype))

    def ragged(name: str, dtype: type, wanted: bool = True) -> Ragged:
        if not wanted or name not in names:
            return Ragged(nothing(np.int64), nothing(dtype))
        offsets, items = arrays.ragged(batch[name])
        return Ragged(
            arrays.frozen(offsets - offsets[0]),
            arrays.frozen(items[offsets[0] : offsets[-1]].astype(dtype, copy=False)),
        )

    def numbers(name: str, dtype: type) -> Array:
        return arrays.numbers(batch[name]) if name in names else nothing(dtype)

    def present(name: str) -> Array:
        return arrays.frozen(arrays.validity(batch[name])) if name in names else nothing(bool)

    label_lists = ragged("label", np.float64, labels == "multi")
    return LineFields(
        keys=ragged("key", np.uint8, keyed),
        label_kind=LABEL_KINDS.index(labels),
        labels=label_lists._replace(items=numbers("label", np.float64))
        if labels in ("number", "binary")
        else label_lists,
        label_text=ragged("label", np.uint8, labels == "text"),
        weights=numbers("weight", np.float64),
        has_qid=present("qid"),
        qids=numbers("qid", np.int64),
        indices=ragged("indices", np.int64),
        values=ragged("values", np.float64),
        has_comment=present("comment"),
        comments=ragged("comment", np.uint8),
    )
