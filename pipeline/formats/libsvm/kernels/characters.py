"""Scanning text. Every line ends in a newline, and 128 readable bytes follow the last."""

from pipeline.compiled.jit import helper, inline, kernel
from pipeline.compiled.primitives import WINDOW, Array, at, below, count_ones, mask_between, trailing_zeros

TAB, NEWLINE, RETURN, SPACE, HASH, PLUS, COMMA, MINUS, POINT, ZERO, NINE, COLON, E = b"\t\n\r #+,-.09:e"
LOWER_CASE = 0x20  # or-ed into a letter

_BLANKS = sum(1 << byte for byte in b" \t\v\f\r")
_TOKEN_ENDS = _BLANKS | 1 << NEWLINE | 1 << HASH


@inline
def is_digit(byte: int) -> bool:
    return below(byte - ZERO, 10)


@inline
def is_blank(byte: int) -> bool:
    return (byte < 64) & (_BLANKS >> (byte & 63) & 1 != 0)


@inline
def ends_token(byte: int) -> bool:
    return (byte < 64) & (_TOKEN_ENDS >> (byte & 63) & 1 != 0)


@inline
def after_sign(text: Array, position: int) -> int:
    return position + ((at(text, position) == MINUS) | (at(text, position) == PLUS))


@inline
def skip_blanks(text: Array, position: int) -> int:
    """A carriage return is a blank only at the end of a line: elsewhere, stop on it."""
    first_return = -1
    while is_blank(at(text, position)):
        if first_return < 0 and at(text, position) == RETURN:
            first_return = position
        position += 1
    return position if first_return < 0 or at(text, position) == NEWLINE else first_return


@inline
def trim_blanks(text: Array, start: int, stop: int) -> int:
    while stop > start and is_blank(at(text, stop - 1)):
        stop -= 1
    return stop


@inline
def find(text: Array, position: int, byte: int) -> int:
    """The next `byte` or newline, whichever comes first."""
    while True:
        found = mask_between(text, position, byte, byte) | mask_between(text, position, NEWLINE, NEWLINE)
        if found:
            return position + trailing_zeros(found)
        position += WINDOW


@helper
def is_utf8(text: Array, position: int, stop: int) -> bool:
    while position < stop:
        lead = at(text, position)
        position += 1
        if lead < 0x80:
            continue
        following = 1 + (lead >= 0xE0) + (lead >= 0xF0)
        if lead < 0xC2 or lead > 0xF4 or position + following > stop:
            return False
        code = lead & (0x3F >> following)
        end = position + following
        while position < end:
            if at(text, position) & 0xC0 != 0x80:
                return False
            code = code << 6 | at(text, position) & 0x3F
            position += 1
        overlong = following > 1 and code < 1 << (5 * following + 1)
        if overlong or code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
            return False
    return True


@inline
def _white_space(text: Array, position: int) -> int:
    return mask_between(text, position, TAB, RETURN) | mask_between(text, position, SPACE, SPACE)


@kernel
def count_marks(text: Array, stop: int, any_token: bool) -> tuple[int, int]:
    """Bounds on the rows and the stored values before `stop`: newlines, and colons after a digit or else all tokens."""
    lines = pairs = 0
    for position in range(0, stop, WINDOW):
        wanted = (1 << min(stop - position, WINDOW)) - 1
        if any_token:
            marks = ~_white_space(text, position) & _white_space(text, position + 1)
        else:
            marks = mask_between(text, position, ZERO, NINE) & mask_between(text, position + 1, COLON, COLON)
        lines += count_ones(mask_between(text, position, NEWLINE, NEWLINE) & wanted)
        pairs += count_ones(marks & wanted)
    return lines, pairs
