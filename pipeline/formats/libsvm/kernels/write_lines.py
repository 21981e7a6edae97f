"""The LibSVM writer: columns in, lines out."""

from typing import NamedTuple

from pipeline.compiled.jit import helper, kernel
from pipeline.compiled.primitives import Array, at, copy_bytes, put, put_word
from pipeline.formats.libsvm.kernels import parse_types as t
from pipeline.formats.libsvm.kernels.characters import COLON, COMMA, HASH, NEWLINE, SPACE
from pipeline.formats.libsvm.kernels.write_numbers import write_integer, write_number

_QID = int.from_bytes(b" qid:", "little")
_CTRL_A = 1


class Ragged(NamedTuple):
    """Row r's items lie between `offsets[r]` and `offsets[r + 1]`."""

    offsets: Array
    items: Array


class LineFields(NamedTuple):
    """Rows to write. A column that the rows lack is empty."""

    keys: Ragged
    label_kind: int
    labels: Ragged  # `offsets` is empty where each row has one number
    label_text: Ragged
    weights: Array
    has_qid: Array
    qids: Array
    indices: Ragged
    values: Ragged
    has_comment: Array
    comments: Ragged


@helper
def _write_text(text: Array, position: int, column: Ragged, row: int) -> int:
    length = column.offsets[row + 1] - column.offsets[row]
    copy_bytes(text, position, column.items, column.offsets[row], length)
    return position + length


@kernel
def write_lines(fields: LineFields, rows: int, index_base: int, pad_empty: bool, text: Array) -> int:
    """Write a line for each row, and return the length of the text."""
    position = 0
    for row in range(rows):
        if len(fields.keys.offsets):
            position = _write_text(text, position, fields.keys, row) + 1
            put(text, position - 1, _CTRL_A)
        start = position
        if fields.label_kind == t.TEXT:
            position = _write_text(text, position, fields.label_text, row)
        elif fields.label_kind == t.MULTI:
            for item in range(fields.labels.offsets[row], fields.labels.offsets[row + 1]):
                put(text, position, COMMA)
                position = write_number(text, position + (position > start), fields.labels.items[item])
        elif fields.label_kind != t.NONE:
            position = write_number(text, position, fields.labels.items[row])
        if len(fields.weights):
            put(text, position, COLON)
            position = write_number(text, position + 1, fields.weights[row])
        if len(fields.has_qid) and fields.has_qid[row]:
            put_word(text, position, _QID)
            position = write_integer(text, position + 5, fields.qids[row])
        for item in range(fields.indices.offsets[row], fields.indices.offsets[row + 1]):
            put(text, position, SPACE)
            # A leading blank marks an empty label list; where there are no labels at all, none is needed.
            position += position > start or fields.label_kind != t.NONE
            position = write_integer(text, position, fields.indices.items[item] + index_base)
            put(text, position, COLON)
            position = write_number(text, position + 1, fields.values.items[item])
        if pad_empty and fields.indices.offsets[row] == fields.indices.offsets[row + 1]:
            put(text, position, SPACE)
            position += 1
        if len(fields.has_comment) and fields.has_comment[row]:
            put_word(text, position, SPACE | HASH << 8 | SPACE << 16)
            position = _write_text(text, position + 3, fields.comments, row)
            position -= at(text, position - 1) == SPACE
        put(text, position, NEWLINE)
        position += 1
    return position
