"""The LibSVM parser: whole lines in, columns out."""

from pipeline.compiled.jit import helper, inline, kernel
from pipeline.compiled.primitives import Array, at, copy_bytes, load_word, never_inline, shift_down, wrapping_add
from pipeline.formats.libsvm.kernels import parse_types as t
from pipeline.formats.libsvm.kernels.characters import (
    COLON,
    HASH,
    MINUS,
    NEWLINE,
    RETURN,
    SPACE,
    find,
    is_blank,
    skip_blanks,
    trim_blanks,
)
from pipeline.formats.libsvm.kernels.parse_head import read_key, read_label, width_of_key
from pipeline.formats.libsvm.kernels.read_numbers import NO_NUMBER, ends_well, read_integer, read_number
from pipeline.formats.libsvm.kernels.sort_row import merge_repeats, sort_row
from pipeline.formats.libsvm.kernels.usual_pairs import start_pairs, take_usual_pairs

KEEP_ALL = 2**53

_QID = int.from_bytes(b"qid:", "little")
_BYTE_ORDER_MARK = int.from_bytes("\ufeff".encode(), "little")


@inline
def _read_pairs(
    text: Array, position: int, stop: int, rules: t.Rules, out: t.Output, row: int
) -> tuple[int, int, bool]:
    """Read up to a comment or the line's end. Returns the status, the position, and whether the pairs are sorted."""
    indices, values, base = out.indices, out.values, rules.index_base
    first = filled = out.offsets[row]
    status, ascending = t.OK, True
    while True:
        position = skip_blanks(text, position + (at(text, position) == SPACE))
        if at(text, position) == NEWLINE or at(text, position) == HASH:
            break
        run, end, rising = take_usual_pairs(text, position, stop, base, out.scratch, indices, values, filled)
        if not run and load_word(text, position) & 0xFFFFFFFF == _QID:
            out.qids[row], end = read_integer(text, skip_blanks(text, position + 4))
            status = t.SECOND_QID if out.has_qid[row] else t.OK if ends_well(text, end) else t.BAD_QID
            out.has_qid[row] = True
        elif not run:
            index, end = read_integer(text, position)
            status = t.BAD_PAIR
            if end != NO_NUMBER and at(text, position) != MINUS and index != t.INT64_MAX:
                value, has_value = 1.0, at(text, end) == COLON
                if has_value:
                    value, end = read_number(text, end + 1, not rules.scikit_learn)
                if ends_well(text, end) and (has_value or rules.bare_indices):
                    indices[filled], values[filled], run = index - base, value, 1
                    status = t.OK if indices[filled] == index - base else t.NEEDS_INT64
        if status != t.OK:
            break
        if run and filled > first:
            ascending &= indices[filled] > indices[filled - 1]
        ascending &= rising
        position, filled = end, filled + run
        if at(text, position) == NEWLINE:
            break
    out.offsets[row + 1] = filled
    return status, position, ascending


@inline
def _mix(word: int) -> int:
    """SplitMix64's finaliser."""
    word = (word ^ shift_down(word, 30)) * (0xBF58476D1CE4E5B9 - 2**64)
    word = (word ^ shift_down(word, 27)) * (0x94D049BB133111EB - 2**64)
    return word ^ shift_down(word, 31)


@helper
def _sample(indices: Array, values: Array, start: int, stop: int, salt: int, keep_below: int) -> int:
    """Thin a row by a hash of its place in its file and of each index, so that partitions do not matter."""
    never_inline()
    kept = start
    salt = _mix(salt)
    for item in range(start, stop):
        indices[kept], values[kept] = indices[item], values[item]
        kept += shift_down(_mix(salt ^ _mix(indices[item])), 11) < keep_below
    return kept


@inline
def _fit_width(width: int, drop_extra: bool, out: t.Output, row: int) -> tuple[int, int]:
    """Record a sorted row's width, or hold it to the given one."""
    start, stop = out.offsets[row], out.offsets[row + 1]
    if width == t.NO_WIDTH:
        width = out.indices[stop - 1] + 1 if stop > start else 0
    while stop > start and out.indices[stop - 1] >= width:
        stop -= 1
    if stop < out.offsets[row + 1]:
        if not drop_extra:
            return t.INDEX_PAST_WIDTH, out.indices[stop]
        out.counts[t.DROPPED] += out.offsets[row + 1] - stop
        out.offsets[row + 1] = stop
    out.widths[row] = width
    return t.OK, 0


@inline
def _end_of_comment(text: Array, position: int) -> tuple[int, int]:
    """A carriage return inside a comment is a fault, since it may be hiding whole rows."""
    stop = find(text, position, RETURN)
    end = skip_blanks(text, stop)
    return (t.OK, end) if at(text, end) == NEWLINE else (t.STRAY_RETURN, stop)


@inline
def _read_comment(text: Array, position: int, out: t.Output, row: int) -> tuple[int, int]:
    out.comment_offsets[row + 1] = out.comment_offsets[row]
    if at(text, position) != HASH:
        return t.OK, position
    start = skip_blanks(text, position + 1)
    status, end = _end_of_comment(text, start)
    length = trim_blanks(text, start, end) - start
    copy_bytes(out.comments, out.comment_offsets[row], text, start, length)
    out.comment_offsets[row + 1] += length
    out.has_comment[row] = True
    return status, end


@inline
def _may_be_row(text: Array, position: int, rules: t.Rules) -> bool:
    """Whether the `#` that starts a line could be the first letter of its key or its text label."""
    has_key, following = len(rules.separator) > 0, at(text, position + 1)
    if is_blank(following) or following == NEWLINE:
        return has_key and rules.comment_lines == t.ROW
    return (has_key or rules.labels == t.TEXT) and rules.comment_lines != t.COMMENT


@kernel
def parse_lines(text: Array, position: int, stop: int, salt: int, rules: t.Rules, out: t.Output) -> None:
    """Append the lines between `position` and `stop` to `out`. For sampling, `salt + position` identifies a line.

    One function holds all the steps of a line, since each further level of calls adds to the time to compile.
    """
    row = out.counts[t.ROWS]
    start_pairs(out.scratch)
    while position < stop:
        line = position
        if load_word(text, position) & 0xFFFFFF == _BYTE_ORDER_MARK:  # on any line, since files get joined
            position += 3
        start = position = skip_blanks(text, position)
        is_row = at(text, start) != NEWLINE or line >= rules.empty_rows_from
        if at(text, start) == HASH:
            is_row = _may_be_row(text, start, rules)
        status, width, ascending = t.OK, rules.width, True
        if is_row and (len(rules.separator) or len(rules.fixed_key)):
            status, position = read_key(text, position, rules, out, row)
            position = skip_blanks(text, position)
        if is_row and status == t.OK:
            status, position = read_label(text, position, rules, out, row)
        if is_row and status == t.OK:
            status, position, ascending = _read_pairs(text, position, stop, rules, out, row)
        if is_row and status == t.OK:
            status, position = _read_comment(text, position, out, row)
        detail = position
        if is_row and status == t.OK:
            first, last = out.offsets[row], out.offsets[row + 1]
            if not ascending:
                indices, values = out.indices[first:last], out.values[first:last]
                sort_row(indices, values, out.spare_indices, out.spare_values, out.bins)
                out.offsets[row + 1], detail = merge_repeats(out.indices, out.values, first, last, rules.repeated)
                status = t.REPEATED_INDEX if detail >= 0 and rules.repeated == t.REFUSE else t.OK
            if not ascending and rules.scikit_learn:
                status = t.UNSORTED
            elif last > first and out.indices[first] < 0:
                status = t.INDEX_ZERO
        if is_row and at(text, start) == HASH and status != t.NEEDS_INT64:
            if rules.comment_lines == t.ROW:
                is_row = status != t.NO_KEY
            else:
                is_row = status == t.OK and (len(rules.separator) > 0 or out.offsets[row + 1] > out.offsets[row])
                status = t.COMMENT_OR_ROW
        if not is_row:
            out.has_qid[row] = out.has_comment[row] = False
            status, position = _end_of_comment(text, start)
        elif status == t.OK:
            if rules.width_by_key:
                first, last = out.key_offsets[row], out.key_offsets[row + 1]
                width = width_of_key(
                    out.keys, first, last, rules.known_keys, rules.known_key_offsets, rules.known_widths
                )
            if rules.width_by_key and width == t.NO_WIDTH:
                status = t.KEY_WITHOUT_WIDTH
            else:
                status, detail = _fit_width(width, rules.drop_extra, out, row)
        if status != t.OK:
            fault = 3 * out.counts[t.FAULTS]
            out.faults[fault], out.faults[fault + 1], out.faults[fault + 2] = line, status, detail
            out.counts[t.FAULTS] += 1
            if not rules.skip_faults or status == t.NEEDS_INT64:
                break
            out.has_qid[row] = out.has_comment[row] = False
            position = find(text, line, NEWLINE)
        elif is_row:
            if rules.keep_below != KEEP_ALL:
                first, last, place = out.offsets[row], out.offsets[row + 1], wrapping_add(salt, line)
                out.offsets[row + 1] = _sample(out.indices, out.values, first, last, place, rules.keep_below)
            out.line_starts[row] = line
            row += 1
        position += 1
    out.counts[t.ROWS] = row
