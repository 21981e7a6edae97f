"""The LibSVM parser: whole lines in, columns out."""

from pipeline.compiled.jit import inline, kernel
from pipeline.compiled.primitives import Array, at, copy_bytes, load_word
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
from pipeline.formats.libsvm.kernels.decode_pairs import reset_decoder, take_run
from pipeline.formats.libsvm.kernels.named_pairs import end_of_name, read_named_pair
from pipeline.formats.libsvm.kernels.parse_head import read_key, read_label, width_of_key
from pipeline.formats.libsvm.kernels.read_numbers import NO_NUMBER, ends_well, read_integer, read_number
from pipeline.formats.libsvm.kernels.sort_row import merge_repeats, sort_row

_QID = int.from_bytes(b"qid:", "little")
_BYTE_ORDER_MARK = int.from_bytes("\ufeff".encode(), "little")


@inline
def _read_pair(text: Array, start: int, base: int, bare_indices: bool, allow_na: bool) -> tuple[int, float, int]:
    """The column, the value, and the position after them or NO_NUMBER."""
    index, end = read_integer(text, start)
    value, has_value = 1.0, end != NO_NUMBER and at(text, end) == COLON
    if has_value:
        value, end = read_number(text, end + 1, allow_na)
    is_good = (has_value or bare_indices) and at(text, start) != MINUS and index != t.INT64_MAX and ends_well(text, end)
    return index - base, value, end if is_good else NO_NUMBER


@inline
def _may_be_feature(text: Array, position: int, rules: t.Rules, hashed: int | None) -> bool:
    """Whether this `#` could be the first letter of a feature's name."""
    if hashed is None:
        return False
    if rules.comment_lines == t.COMMENT or at(text, position + 1) <= SPACE:
        return False
    return read_named_pair(text, position, hashed, rules.bare_indices)[2] != NO_NUMBER


@inline
def _read_pairs(
    text: Array, position: int, stop: int, rules: t.Rules, hashed: int | None, out: t.Output, row: int
) -> tuple[int, int, bool]:
    """Read up to a comment or the line's end. Returns the status, the position, and whether the pairs are sorted."""
    indices, values, base = out.indices, out.values, rules.index_base
    first = filled = out.offsets[row]
    status, ascending = t.OK, True
    while at(text, position) != NEWLINE:
        position = skip_blanks(text, position + (at(text, position) == SPACE))
        if at(text, position) == NEWLINE:
            break
        if at(text, position) == HASH:
            if not _may_be_feature(text, position, rules, hashed):
                break
            if rules.comment_lines == t.ASK:
                status = t.COMMENT_OR_ROW
                break
        run, end, is_qid = 0, position, load_word(text, position) & 0xFFFFFFFF == _QID
        if hashed is not None:
            is_qid = is_qid and end_of_name(text, position)[0] == position + 3
        elif not is_qid:
            run, end, rising = take_run(text, position, stop, base, rules.convert, out.scratch, indices, values, filled)
            ascending &= rising
        if is_qid:
            out.qids[row], end = read_integer(text, skip_blanks(text, position + 4))
            status = t.SECOND_QID if out.has_qid[row] else t.OK if ends_well(text, end) else t.BAD_QID
            out.has_qid[row] = True
        elif not run:
            if hashed is None:
                column, value, end = _read_pair(text, position, base, rules.bare_indices, not rules.scikit_learn)
            else:
                column, value, end = read_named_pair(text, position, hashed, rules.bare_indices)
            status = t.BAD_PAIR
            if end != NO_NUMBER:
                indices[filled], values[filled], run = column, value, 1
                status = t.OK if indices[filled] == column else t.NEEDS_INT64
        if status != t.OK:
            break
        if run and filled > first:
            ascending &= indices[filled] > indices[filled - 1]
        position, filled = end, filled + run
    out.offsets[row + 1] = filled
    return status, position, ascending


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
def _may_be_row(text: Array, position: int, rules: t.Rules, hashed: int | None) -> bool:
    """Whether the `#` that starts a line could be the first letter of its key, its text label or its first feature."""
    has_key, following = len(rules.separator) > 0, at(text, position + 1)
    if is_blank(following) or following == NEWLINE:
        return has_key and rules.comment_lines == t.ROW
    if has_key or rules.labels == t.TEXT:
        return rules.comment_lines != t.COMMENT
    may_lack_label = rules.labels == t.NONE or (rules.labels == t.MULTI and not rules.weights)
    return may_lack_label and _may_be_feature(text, position, rules, hashed)


@kernel
def parse_lines(
    text: Array, position: int, stop: int, rules: t.Rules, hashed: int | None, extras: t.Extras | None, out: t.Output
) -> None:
    """Append the lines between `position` and `stop` to `out`.

    `hashed` is the width that names are hashed to. Numba compiles only one side of a test for None, so input pays
    only for its own way of reading pairs, and for the extras only if it needs them.
    """
    row = out.counts[t.ROWS]
    reset_decoder(out.scratch)
    while position < stop:
        line = position
        if load_word(text, position) & 0xFFFFFF == _BYTE_ORDER_MARK:  # on any line, since files get joined
            position += 3
        start = position = skip_blanks(text, position)
        is_row = at(text, start) != NEWLINE or line >= rules.empty_rows_from
        if at(text, start) == HASH:
            is_row = _may_be_row(text, start, rules, hashed)
        status, width, ascending = t.OK, rules.width, True
        if is_row and (len(rules.separator) or len(rules.fixed_key)):
            status, position = read_key(text, position, rules, extras, out, row)
            position = skip_blanks(text, position)
        if is_row and status == t.OK:
            status, position = read_label(text, position, rules, extras, out, row)
        if is_row and status == t.OK:
            status, position, ascending = _read_pairs(text, position, stop, rules, hashed, out, row)
        if is_row and status == t.OK:
            status, position = _read_comment(text, position, out, row)
        detail = position
        if is_row and status == t.OK:
            first, last = out.offsets[row], out.offsets[row + 1]
            if not ascending:
                status = t.UNSORTED if rules.scikit_learn else t.NEEDS_EXTRAS
            if extras is not None and status == t.NEEDS_EXTRAS:
                indices, values = out.indices[first:last], out.values[first:last]
                sort_row(indices, values, extras.spare_indices, extras.spare_values, extras.bins)
                out.offsets[row + 1], detail = merge_repeats(out.indices, out.values, first, last, rules.repeated)
                status = t.REPEATED_INDEX if detail >= 0 and rules.repeated == t.REFUSE else t.OK
            if (status == t.OK or status == t.REPEATED_INDEX) and last > first and out.indices[first] < 0:
                status = t.INDEX_ZERO
        if is_row and at(text, start) == HASH and status < t.NEEDS_INT64:
            if rules.comment_lines == t.ROW:
                is_row = status != t.NO_KEY
            elif status != t.COMMENT_OR_ROW:
                is_row = status == t.OK and (len(rules.separator) > 0 or out.offsets[row + 1] > out.offsets[row])
                status, detail = t.COMMENT_OR_ROW, start
        if not is_row:
            out.has_qid[row] = out.has_comment[row] = False
            status, position = _end_of_comment(text, start)
        elif status == t.OK:
            if extras is not None and rules.width_by_key:
                width = width_of_key(out.keys, out.key_offsets[row], out.key_offsets[row + 1], extras)
            if rules.width_by_key and width == t.NO_WIDTH:
                status = t.KEY_WITHOUT_WIDTH
            else:
                status, detail = _fit_width(width, rules.drop_extra, out, row)
        if status != t.OK:
            fault = 3 * out.counts[t.FAULTS]
            out.faults[fault], out.faults[fault + 1], out.faults[fault + 2] = line, status, detail
            out.counts[t.FAULTS] += 1
            if not rules.skip_faults or status >= t.NEEDS_INT64:
                break
            out.has_qid[row] = out.has_comment[row] = False
            position = find(text, line, NEWLINE)
        elif is_row:
            out.line_starts[row] = line
            row += 1
        position += 1
    out.counts[t.ROWS] = row
