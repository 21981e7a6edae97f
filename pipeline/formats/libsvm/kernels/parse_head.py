"""Parsing what comes before a line's features: its key, label and weight.

Each reader returns a status, and the position after what it read or else the position at fault.
"""

from pipeline.compiled.jit import helper, inline
from pipeline.compiled.primitives import Array, at, copy_bytes
from pipeline.formats.libsvm.kernels import parse_types as t
from pipeline.formats.libsvm.kernels.characters import (
    COLON,
    COMMA,
    HASH,
    NEWLINE,
    SPACE,
    ends_token,
    find,
    is_utf8,
    trim_blanks,
)
from pipeline.formats.libsvm.kernels.read_numbers import NO_NUMBER, ends_well, read_number, read_small_number


@inline
def _compare(text: Array, start: int, length: int, other: Array, other_start: int, other_length: int) -> int:
    offset = 0
    while offset < length and offset < other_length:
        difference = at(text, start + offset) - at(other, other_start + offset)
        if difference:
            return difference
        offset += 1
    return length - other_length


@inline
def _is_plain_row(text: Array, start: int, stop: int) -> bool:
    """Whether what stands before a tab is itself a row, as in `1 2:3 # doc<tab>7`, and so is no key."""
    if min(find(text, start, COLON), find(text, start, HASH)) >= stop:
        return False
    end = read_number(text, start, True)[1]
    return end != NO_NUMBER and (at(text, end) == SPACE or at(text, end) == COMMA)


@inline
def read_key(
    text: Array, start: int, rules: t.Rules, extras: t.Extras | None, out: t.Output, row: int
) -> tuple[int, int]:
    separator = rules.separator
    if len(rules.fixed_key):
        copy_bytes(out.keys, out.key_offsets[row], rules.fixed_key, 0, len(rules.fixed_key))
        out.key_offsets[row + 1] = out.key_offsets[row] + len(rules.fixed_key)
        return t.OK, start
    stop = find(text, start, at(separator, 0))
    while at(text, stop) != NEWLINE and _compare(text, stop, len(separator), separator, 0, len(separator)):
        stop = find(text, stop + 1, at(separator, 0))
    if at(text, stop) == NEWLINE:
        return t.NO_KEY, start
    if extras is not None and rules.separator_is_guessed_tab and _is_plain_row(text, start, stop):
        return t.NO_KEY, start
    length = trim_blanks(text, start, stop) - start
    if length == 0:
        return t.EMPTY_KEY, start
    if length > t.MAX_KEY_BYTES:
        return t.LONG_KEY, start
    if not is_utf8(text, start, stop):
        return t.KEY_NOT_UTF8, start
    copy_bytes(out.keys, out.key_offsets[row], text, start, length)
    out.key_offsets[row + 1] = out.key_offsets[row] + length
    return t.OK, stop + len(separator)


@helper
def width_of_key(keys: Array, start: int, stop: int, extras: t.Extras) -> int:
    known_keys, known_offsets, widths = extras.known_keys, extras.known_key_offsets, extras.known_widths
    low, high = 0, len(widths)
    while low < high:
        middle = (low + high) >> 1
        known = known_offsets[middle]
        order = _compare(keys, start, stop - start, known_keys, known, known_offsets[middle + 1] - known)
        if order == 0:
            return widths[middle]
        low, high = (low, middle) if order < 0 else (middle + 1, high)
    return t.NO_WIDTH


@inline
def _has_no_label_list(text: Array, position: int) -> bool:
    """Whether the row goes straight to its features, or has none."""
    start = position
    while not ends_token(at(text, position)) and at(text, position) != COMMA and at(text, position) != COLON:
        position += 1
    return at(text, position) == COLON or (position == start and at(text, position) != COMMA)


@inline
def _read_label_text(text: Array, start: int, extras: t.Extras, row: int) -> int:
    stop = start
    while at(text, stop) > SPACE and at(text, stop) != COLON:
        stop += 1
    if stop == start or not is_utf8(text, start, stop):
        return NO_NUMBER
    copy_bytes(extras.label_text, extras.label_offsets[row], text, start, stop - start)
    extras.label_offsets[row + 1] = extras.label_offsets[row] + stop - start
    return stop


@inline
def _read_label_list(
    text: Array, start: int, rules: t.Rules, offsets: Array, labels: Array, row: int
) -> tuple[int, int]:
    position, offsets[row + 1] = start, offsets[row]
    if not rules.weights and _has_no_label_list(text, start):
        return t.OK, start
    while True:
        label, position = read_small_number(text, position, not rules.scikit_learn)
        if position == NO_NUMBER or not (rules.scikit_learn or (0 <= label < t.INT32_MAX and label == int(label))):
            return t.BAD_LABEL, start
        if rules.num_labels != t.NO_WIDTH and label >= rules.num_labels:
            return t.LABEL_PAST_WIDTH, start
        labels[offsets[row + 1]] = label
        offsets[row + 1] += 1
        if at(text, position) != COMMA:
            return t.OK, position
        position += 1


@inline
def read_label(
    text: Array, start: int, rules: t.Rules, extras: t.Extras | None, out: t.Output, row: int
) -> tuple[int, int]:
    """The label in any of its kinds, and its weight."""
    position = NO_NUMBER
    if rules.labels == t.NONE:
        return t.OK, start
    if rules.labels <= t.BINARY:
        label, position = read_small_number(text, start, not rules.scikit_learn)
        if rules.labels == t.BINARY and label != label:
            return t.BAD_LABEL, start
        out.labels[row] = label if rules.labels == t.NUMBER else 1.0 if label > 0 else 0.0
    elif extras is not None:
        if rules.labels == t.MULTI:
            status, position = _read_label_list(text, start, rules, extras.label_offsets, out.labels, row)
            if position == start:
                return status, start
        elif at(text, start) != HASH or not len(rules.separator):  # after a key, `#` starts the row's comment
            position = _read_label_text(text, start, extras, row)
    if position != NO_NUMBER and rules.weights:
        out.weights[row] = 1.0
        if at(text, position) == COLON:
            out.weights[row], position = read_number(text, position + 1, True)
    return (t.OK, position) if ends_well(text, position) else (t.BAD_LABEL, start)
