"""Inflating many small zlib or gzip records in one call, where calling a library for each would hold the GIL.

This is only a fast path: it stops at any record that is damaged, unusual or too large, and the library reads that one.
Bits are taken from the low end of each byte. `bit` counts them from the start of the data.
"""

import numpy as np

from pipeline.compiled.jit import helper, inline, kernel
from pipeline.compiled.primitives import Array, at, load_big_int, load_word, put, put_word, shift_down

STOP = -1
SLACK = 32  # bytes that a copy may write past its end

# A decoding table maps the next bits to an entry: value << 16 | kind << 8 | extra bits << 4 | the code's length.
_INVALID, _LITERAL, _COPY, _END = range(4)
_LENGTH_EXTRAS = [0] * 8 + [1, 2, 3, 4, 5] * 4
_DISTANCES, _CODE_LENGTHS, _SYMBOLS = 288, 320, 339  # where the second and third alphabets start, and all of them end
_LONGEST_CODE = 15

# The parts of the work array: each symbol's code length, the symbols by length, and the two tables.
_SORTED, _FIRSTS, _FIRST_TABLE, _SECOND_TABLE, WORK_SIZE = 512, 1024, 1088, 1088 + 2**15, 1088 + 2**16


def _copies(first: int, extras: list[int]) -> list[int]:
    bases = first + np.cumsum([0, *(1 << extra for extra in extras[:-1])])
    return [base << 16 | _COPY << 8 | extra << 4 for base, extra in zip(bases, extras, strict=True)]


_ENTRIES = np.array(
    [byte << 16 | _LITERAL << 8 for byte in range(256)]
    + [_END << 8, *_copies(3, sorted(_LENGTH_EXTRAS)), *_copies(258, [0]), _INVALID, _INVALID]
    + [*_copies(1, [max(symbol // 2 - 1, 0) for symbol in range(30)]), _INVALID, _INVALID]
    + [symbol << 16 | _LITERAL << 8 for symbol in range(19)],
    np.int32,
)
_FIXED_LENGTHS = np.array([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8 + [5] * 32, np.int32)
_CODE_LENGTH_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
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
def copy_match(out: Array, position: int, distance: int, length: int) -> None:
    """Repeat earlier output, which may overlap what is written."""
    if distance < 8:
        for offset in range(length):
            put(out, position + offset, at(out, position + offset - distance))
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
            _set(work, _SORTED + place, _get(_ENTRIES, symbol) | length)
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
def _inflate(data: Array, bit: int, last_bit: int, out: Array, start: int, work: Array) -> tuple[int, int]:
    """One deflate stream into `out` from `start`. Gives the bit after it, and the end of what it wrote."""
    position, room, is_last = start, len(out) - SLACK - 258, 0
    while not is_last:
        if bit + 3 > last_bit:
            return STOP, 0
        is_last, block_type, bit = _peek(data, bit) & 1, _peek(data, bit) >> 1 & 3, bit + 3
        if block_type == 1:
            for symbol in range(_CODE_LENGTHS):
                _set(work, symbol, _get(_FIXED_LENGTHS, symbol))
        else:
            bit = _read_code_lengths(data, bit, last_bit, work) if block_type == 2 else STOP
        if bit == STOP:
            return STOP, 0
        first_mask = _build_table(work, 0, _DISTANCES, _FIRST_TABLE)
        second_mask = _build_table(work, _DISTANCES, _CODE_LENGTHS, _SECOND_TABLE)
        if first_mask == STOP or second_mask == STOP:
            return STOP, 0
        while True:
            if bit > last_bit or position > room:
                return STOP, 0
            bits = _peek(data, bit)
            entry = _get(work, _FIRST_TABLE + (bits & first_mask))
            kind, used = entry >> 8 & 3, entry & 15
            if kind == _LITERAL:
                put(out, position, entry >> 16)
                position, bit = position + 1, bit + used
                continue
            if kind == _END:
                bit += used
                break
            length = (entry >> 16) + (bits >> used & (1 << (entry >> 4 & 15)) - 1)
            used += entry >> 4 & 15
            entry = _get(work, _SECOND_TABLE + (bits >> used & second_mask))
            used += entry & 15
            distance = (entry >> 16) + (bits >> used & (1 << (entry >> 4 & 15)) - 1)
            if kind != _COPY or not 0 < distance <= position - start:
                return STOP, 0
            copy_match(out, position, distance, length)
            position, bit = position + length, bit + used + (entry >> 4 & 15)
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
    data: Array, bounds: Array, out: Array, offsets: Array, done: int, is_gzip: bool, work: Array
) -> int:
    """Inflate records from number `done`, each into `out` at its offset. Gives how many are then done.

    The caller checks a gzip record's CRC-32, which is in its last eight bytes.
    """
    header, trailer = (10, 8) if is_gzip else (2, 4)
    while done < len(bounds):
        start, stop = bounds[done, 0], bounds[done, 1] - trailer
        if start + header > stop or stop + 8 > len(data):
            break
        magic = load_big_int(data, start)
        if not (magic == 0x1F8B0800 if is_gzip else magic >> 16 & 0xFF20 == 0x7800 and (magic >> 16) % 31 == 0):
            break
        bit, end = _inflate(data, 8 * (start + header), 8 * stop, out, offsets[done], work)
        if bit == STOP or bit + 7 >> 3 != stop:
            break
        if is_gzip:
            is_sound = shift_down(load_word(data, stop), 32) == end - offsets[done]
        else:
            is_sound = load_big_int(data, stop) & 0xFFFFFFFF == _adler32(out, offsets[done], end)
        if not is_sound:
            break
        done += 1
        offsets[done] = end
    return done
