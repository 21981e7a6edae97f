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
    """Row r's items lie between `ends[r]` and `ends[r + 1]`."""

    ends: Array
    items: Array


class Columns(NamedTuple):
    """Rows to write. A column that the rows lack is empty."""

    keys: Ragged
    label_kind: int
    labels: Ragged  # `ends` is empty where each row has one number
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
    length = column.ends[row + 1] - column.ends[row]
    copy_bytes(text, position, column.items, column.ends[row], length)
    return position + length


@kernel
def write_lines(columns: Columns, rows: int, index_base: int, pad_empty: bool, text: Array) -> int:
    """Write a line for each row, and return the length of the text."""
    position = 0
    for row in range(rows):
        if len(columns.keys.ends):
            position = _write_text(text, position, columns.keys, row) + 1
            put(text, position - 1, _CTRL_A)
        start = position
        if columns.label_kind == t.TEXT:
            position = _write_text(text, position, columns.label_text, row)
        elif columns.label_kind == t.MULTI:
            for item in range(columns.labels.ends[row], columns.labels.ends[row + 1]):
                put(text, position, COMMA)
                position = write_number(text, position + (position > start), columns.labels.items[item])
        elif columns.label_kind != t.NONE:
            position = write_number(text, position, columns.labels.items[row])
        if len(columns.weights):
            put(text, position, COLON)
            position = write_number(text, position + 1, columns.weights[row])
        if len(columns.has_qid) and columns.has_qid[row]:
            put_word(text, position, _QID)
            position = write_integer(text, position + 5, columns.qids[row])
        for item in range(columns.indices.ends[row], columns.indices.ends[row + 1]):
            put(text, position, SPACE)
            # A leading blank marks an empty label list; where there are no labels at all, none is needed.
            position += position > start or columns.label_kind != t.NONE
            position = write_integer(text, position, columns.indices.items[item] + index_base)
            put(text, position, COLON)
            position = write_number(text, position + 1, columns.values.items[item])
        if pad_empty and columns.indices.ends[row] == columns.indices.ends[row + 1]:
            put(text, position, SPACE)
            position += 1
        if len(columns.has_comment) and columns.has_comment[row]:
            put_word(text, position, SPACE | HASH << 8 | SPACE << 16)
            position = _write_text(text, position + 3, columns.comments, row)
            position -= at(text, position - 1) == SPACE
        put(text, position, NEWLINE)
        position += 1
    return position
