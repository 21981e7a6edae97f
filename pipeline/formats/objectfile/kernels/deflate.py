"""Inflating many small zlib or gzip records in one call, where calling a library for each would hold the GIL.

This is only a fast path: it stops at any record that is damaged, unusual or too large, and the library reads that one.
Bits are taken from the low end of each byte. `bit` counts them from the start of the data.
"""

import numpy as np

from pipeline.compiled.jit import helper, inline, kernel
from pipeline.compiled.primitives import Array, at, below, load_big_int, load_word, put, put_word, shift_down

STOP = -1
SLACK = 32  # bytes that a copy may write past its end

# A decoding table maps the next bits to an entry: value << 16 | kind | code length << 8 | bits used, with any extra.
_INVALID, _LITERAL, _COPY, _END = 0, 1 << 12, 1 << 13, 1 << 14
_LENGTH_EXTRAS = [0] * 8 + [1, 2, 3, 4, 5] * 4
_DISTANCES, _CODE_LENGTHS, _SYMBOLS = 288, 320, 339  # where the second and third alphabets start, and all of them end
_LONGEST_CODE = 15

# The parts of the work array: each symbol's code length, the symbols by length, and the two tables.
_SORTED, _FIRSTS, _FIRST_TABLE, _SECOND_TABLE, WORK_SIZE = 512, 1024, 1088, 1088 + 2**15, 1088 + 2**16


def _copies(first: int, extras: list[int]) -> list[int]:
    bases = first + np.cumsum([0, *(1 << extra for extra in extras[:-1])])
    return [base << 16 | _COPY | extra for base, extra in zip(bases, extras, strict=True)]


_ENTRIES = np.array(
    [byte << 16 | _LITERAL for byte in range(256)]
    + [_END, *_copies(3, sorted(_LENGTH_EXTRAS)), *_copies(258, [0]), _INVALID, _INVALID]
    + [*_copies(1, [max(symbol // 2 - 1, 0) for symbol in range(30)]), _INVALID, _INVALID]
    + [symbol << 16 | _LITERAL for symbol in range(19)],
    np.int32,
)
_FIXED_LENGTHS = np.array([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8 + [5] * 32, np.int32)
_CODE_LENGTH_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
_REPEATERS = np.array([0, *(sum(1 << 8 * byte for byte in range(0, 8, size)) for size in range(1, 8))])
_WHOLE_PATTERNS = np.array([0, *(8 - 8 % size for size in range(1, 8))])  # their bytes in a word
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)])


@inline
def _peek(data: Array, bit: int) -> int:
    """At least 56 bits."""
    return shift_down(load_word(data, bit >> 3), bit & 7)


@inline
def _get(work: Array, position: int) -> int:
    return np.int64(work[np.uint64(position)])  # type: ignore[return-value]


@inline
def _set(work: Array, position: int, value: int) -> None:
    work[np.uint64(position)] = value


@inline
def _value(entry: int, bits: int) -> int:
    """A length or distance: the entry's value, plus the extra bits that follow its code."""
    return (entry >> 16) + ((bits & (1 << (entry & 63)) - 1) >> (entry >> 8 & 15))


@inline
def copy_match(out: Array, position: int, distance: int, length: int) -> None:
    """Repeat earlier output, which may overlap what is written."""
    if distance < 8:  # a pattern of a few bytes, which is repeated to fill a word
        pattern = (load_word(out, position - distance) & (1 << 8 * distance) - 1) * _get(_REPEATERS, distance)
        offset = 0
        while offset < length:
            put_word(out, position + offset, pattern)
            offset += _get(_WHOLE_PATTERNS, distance)
        return
    put_word(out, position, load_word(out, position - distance))
    put_word(out, position + 8, load_word(out, position + 8 - distance))
    offset = 16
    while offset < length:
        put_word(out, position + offset, load_word(out, position + offset - distance))
        offset += 8


@helper
def _build_table(work: Array, first: int, stop: int, table: int) -> int:
    """The table for symbols `first:stop`, from their code lengths. Gives the mask of the bits that index it.

    Codes are handed out in order of length, and are stored bit-reversed. So the table for one more bit is two copies
    of the table so far, plus the codes of that length.
    """
    for length in range(_LONGEST_CODE + 2):
        _set(work, _FIRSTS + length, 0)
    for symbol in range(first, stop):
        if _get(work, symbol):
            _set(work, _FIRSTS + _get(work, symbol) + 1, _get(work, _FIRSTS + _get(work, symbol) + 1) + 1)
    for length in range(1, _LONGEST_CODE + 2):
        _set(work, _FIRSTS + length, _get(work, _FIRSTS + length) + _get(work, _FIRSTS + length - 1))
    for symbol in range(first, stop):
        length = _get(work, symbol)
        if length:
            place = _get(work, _FIRSTS + length)
            _set(work, _SORTED + place, _get(_ENTRIES, symbol) + (length << 8 | length))
            _set(work, _FIRSTS + length, place + 1)
    _set(work, table, _INVALID)
    size, length, code, done = 1, 0, 0, 0
    while done < _get(work, _FIRSTS + _LONGEST_CODE + 1):
        for entry in range(size):
            _set(work, table + size + entry, _get(work, table + entry))
        size, length, code = 2 * size, length + 1, 2 * code
        last = _get(work, _FIRSTS + length)
        if code + last - done > size:
            return STOP
        while done < last:
            reversed_code = (_get(_REVERSED, code & 255) << 8 | _get(_REVERSED, code >> 8)) >> 16 - length
            _set(work, table + reversed_code, _get(work, _SORTED + done))
            code, done = code + 1, done + 1
    return size - 1


@inline
def _read_code_lengths(data: Array, bit: int, last_bit: int, work: Array) -> int:
    """A dynamic block's header, which has the code lengths in a code of their own. Gives the bit after it."""
    bits = _peek(data, bit)
    literals, distances, stated = 257 + (bits & 31), 1 + (bits >> 5 & 31), 4 + (bits >> 10 & 15)
    if bit + 14 > last_bit:
        return STOP
    bits, bit = _peek(data, bit + 14), bit + 14 + 3 * stated
    for symbol in range(_SYMBOLS):
        _set(work, symbol, 0)
    for place in range(stated):
        _set(work, _CODE_LENGTHS + _get(_CODE_LENGTH_ORDER, place), bits >> 3 * place & 7)
    mask, done, length = _build_table(work, _CODE_LENGTHS, _SYMBOLS, _FIRST_TABLE), 0, STOP
    while done < literals + distances:
        if mask == STOP or bit > last_bit:
            return STOP
        bits = _peek(data, bit)
        entry = _get(work, _FIRST_TABLE + (bits & mask))
        symbol, bits, bit, repeats = entry >> 16, bits >> (entry & 15), bit + (entry & 15), 1
        if symbol < 16:
            length = symbol
        elif symbol == 16:
            repeats, bit = 3 + (bits & 3), bit + 2
        elif symbol == 17:
            length, repeats, bit = 0, 3 + (bits & 7), bit + 3
        else:
            length, repeats, bit = 0, 11 + (bits & 127), bit + 7
        if entry == _INVALID or length == STOP or done + repeats > literals + distances:
            return STOP
        stop, done = done + repeats, done if length else done + repeats
        while done < stop:
            _set(work, done if done < literals else done - literals + _DISTANCES, length)
            done += 1
    return bit


@inline
def _read_symbols(
    data: Array, bit: int, last_bit: int, out: Array, start: int, position: int, enough: int, work: Array
) -> tuple[int, int]:
    """A block's literals and matches. Gives the bit after them, and the end of what they wrote.

    `bits` holds `count` unread bits, and is topped up without waiting to know how many the next symbol takes.
    """
    masks = (
        _build_table(work, 0, _DISTANCES, _FIRST_TABLE),
        _build_table(work, _DISTANCES, _CODE_LENGTHS, _SECOND_TABLE),
    )
    if masks[0] == STOP or masks[1] == STOP:
        return STOP, 0
    bits, count, source = _peek(data, bit), 56 - (bit & 7), (bit >> 3) + 7
    entry = _get(work, _FIRST_TABLE + (bits & masks[0]))
    limit = min(enough, len(out) - SLACK - 258)
    while source <= (last_bit >> 3) + 8 and position < limit:
        bits, count, source = bits | load_word(data, source) << count, count | 56, source + (63 - count >> 3)
        symbol, unread = entry, bits
        bits, count = shift_down(bits, symbol & 63), count - (symbol & 63)
        entry, match = _get(work, _FIRST_TABLE + (bits & masks[0])), _get(work, _SECOND_TABLE + (bits & masks[1]))
        if symbol & _LITERAL:
            put(out, position, symbol >> 16)
            position += 1
            continue
        if not symbol & _COPY:
            return 8 * source - count if symbol & _END else STOP, position
        length, distance = _value(symbol, unread), _value(match, bits)
        bits, count = shift_down(bits, match & 63), count - (match & 63)
        entry = _get(work, _FIRST_TABLE + (bits & masks[0]))
        if not below(distance - 1, position - start):
            break
        copy_match(out, position, distance, length)
        position += length
    return STOP, position


@inline
def _inflate(data: Array, bit: int, last_bit: int, out: Array, start: int, enough: int, work: Array) -> tuple[int, int]:
    """One deflate stream into `out` from `start`. Gives the bit after it, and the end of what it wrote."""
    position, is_last = start, 0
    while not is_last and position < enough:
        if bit == STOP or bit + 3 > last_bit:
            return STOP, 0
        is_last, block_type, bit = _peek(data, bit) & 1, _peek(data, bit) >> 1 & 3, bit + 3
        if block_type == 1:
            for symbol in range(_CODE_LENGTHS):
                _set(work, symbol, _get(_FIXED_LENGTHS, symbol))
        else:
            bit = _read_code_lengths(data, bit, last_bit, work) if block_type == 2 else STOP
        if bit == STOP or bit > last_bit:
            return STOP, 0
        bit, position = _read_symbols(data, bit, last_bit, out, start, position, enough, work)
    return bit, position


@inline
def _adler32(out: Array, start: int, stop: int) -> int:
    """Its two running sums, written so that the loop can use vector instructions. They fit for up to 256 MB."""
    plain, weighted = 1, stop - start
    for position in range(start, stop):
        plain += at(out, position)
        weighted += at(out, position) * (stop - position & 0xFFFFFFF)
    return weighted % 65521 << 16 | plain % 65521


@kernel
def inflate_records(
    data: Array, bounds: Array, out: Array, offsets: Array, done: int, wanted: int, is_gzip: bool, work: Array
) -> int:
    """Inflate records from number `done`, each into `out` at its offset. Gives how many are then done.

    A record is left unfinished once it has given `wanted` bytes. The caller checks a gzip record's CRC-32.
    """
    header, trailer = (10, 8) if is_gzip else (2, 4)
    while done < len(bounds):
        start, stop = bounds[done, 0], bounds[done, 1] - trailer
        if start + header > stop or stop + 16 > len(data):
            break
        magic = load_big_int(data, start)
        if not (magic == 0x1F8B0800 if is_gzip else magic >> 16 & 0xFF20 == 0x7800 and (magic >> 16) % 31 == 0):
            break
        bit, end = _inflate(data, 8 * (start + header), 8 * stop, out, offsets[done], offsets[done] + wanted, work)
        if end >= offsets[done] + wanted:
            is_sound = True
        elif bit == STOP or bit + 7 >> 3 != stop:
            is_sound = False
        elif is_gzip:
            is_sound = shift_down(load_word(data, stop), 32) == end - offsets[done]
        else:
            is_sound = load_big_int(data, stop) & 0xFFFFFFFF == _adler32(out, offsets[done], end)
        if not is_sound:
            break
        done += 1
        offsets[done] = end
    return done
