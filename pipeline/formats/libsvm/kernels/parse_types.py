"""What the LibSVM parser is given, and what it reports."""

from typing import NamedTuple

from pipeline.compiled.primitives import Array

MAX_KEY_BYTES = 4096
INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1
NO_WIDTH = -1

LABEL_KINDS = ("number", "binary", "multi", "text", "none")
NUMBER, BINARY, MULTI, TEXT, NONE = range(5)

REPEATS = ("error", "sum", "last")
REFUSE, SUM, LAST = range(3)

COMMENT_LINES = (None, True, False)
ASK, COMMENT, ROW = range(3)  # for a line that starts with `#` and could be a row

# A line's status. With each fault comes one number: the position of the token at fault, unless noted.
(
    OK,
    NO_KEY,
    EMPTY_KEY,
    LONG_KEY,
    KEY_NOT_UTF8,
    KEY_WITHOUT_WIDTH,
    COMMENT_OR_ROW,
    BAD_LABEL,
    LABEL_PAST_WIDTH,
    BAD_QID,
    SECOND_QID,
    BAD_PAIR,
    STRAY_RETURN,
    UNSORTED,
    INDEX_ZERO,
    REPEATED_INDEX,  # the column
    INDEX_PAST_WIDTH,  # the column
    NEEDS_INT64,  # from here on, no fault of the line: parse again into wider arrays
    NEEDS_EXTRAS,  # or with Extras
) = range(19)

# Slots of `Output.counts`.
ROWS, FAULTS, DROPPED = range(3)


class Rules(NamedTuple):
    """The reading options, in a form that compiled code can use."""

    separator: Array  # bytes; empty for plain input
    separator_is_guessed_tab: bool
    fixed_key: Array  # bytes: the key of every line, where the lines have none of their own
    comment_lines: int
    empty_rows_from: int  # the position from which an empty line is a row
    labels: int
    num_labels: int  # or NO_WIDTH
    weights: bool
    index_base: int
    repeated: int
    bare_indices: bool
    scikit_learn: bool
    width: int  # of every key, or NO_WIDTH
    width_by_key: bool
    drop_extra: bool
    skip_faults: bool
    convert: bool  # False only checks the values, and leaves garbage for them


class Output(NamedTuple):
    """Columns to fill. Row r's items in a ragged column lie between `offsets[r]` and `offsets[r + 1]`.

    A line is written at the next free row, which is counted only if all of the line is good.
    """

    counts: Array
    faults: Array  # three numbers each: the line's position, the status, and the status's number
    line_starts: Array
    offsets: Array
    indices: Array
    values: Array
    widths: Array
    key_offsets: Array
    keys: Array
    labels: Array  # one a row, or ragged for label lists
    weights: Array
    has_qid: Array
    qids: Array
    has_comment: Array
    comment_offsets: Array
    comments: Array
    scratch: Array  # the pair decoder's


class Extras(NamedTuple):
    """What only the less usual input needs. Given None instead, the parser is compiled without those parts."""

    label_offsets: Array  # into `Output.labels` for label lists, or into `label_text`
    label_text: Array
    known_keys: Array  # those that `num_features` has, sorted and joined
    known_key_offsets: Array
    known_widths: Array
    spare_indices: Array  # these three for sorting a row
    spare_values: Array
    bins: Array
