"""Unpacking many small Snappy or LZ4 records in one call. Like `deflate`, this leaves any doubt to the library.

Both codecs are literal bytes and matches of earlier output. A decoder gives the end of what it wrote, or STOP.
It may write up to `room`, and need not go on past `enough`.
"""

from pipeline.compiled.jit import inline, kernel
from pipeline.compiled.primitives import Array, at, load_big_int, load_word, put_word
from pipeline.formats.objectfile.kernels.deflate import SLACK, STOP, copy_match


@inline
def _copy_literal(out: Array, position: int, data: Array, source: int, length: int) -> None:
    put_word(out, position, load_word(data, source))
    offset = 8
    while offset < length:
        put_word(out, position + offset, load_word(data, source + offset))
        offset += 8


@inline
def _snappy(data: Array, source: int, stop: int, out: Array, start: int, room: int, enough: int) -> int:
    declared, shift, more = 0, 0, True
    while more and shift < 35:
        declared, more = declared | (at(data, source) & 127) << shift, at(data, source) > 127
        source, shift = source + 1, shift + 7
    position = start
    while source < stop and position < enough:
        word = load_word(data, source)
        kind, length = word & 3, (word >> 2 & 63) + 1
        if kind == 0:
            length_bytes = max(length - 60, 0)
            length = (word >> 8 & (1 << 8 * length_bytes) - 1) + 1 if length_bytes else length
            source += 1 + length_bytes + length
            if source > stop or position + length > room:
                return STOP
            _copy_literal(out, position, data, source - length, length)
        else:
            length = (word >> 2 & 7) + 4 if kind == 1 else length
            distance = (word >> 5 & 7) << 8 | word >> 8 & 255 if kind == 1 else word >> 8 & 0xFFFF
            if kind == 3 or not 0 < distance <= position - start or position + length > room:
                return STOP
            copy_match(out, position, distance, length)
            source += 1 + kind
        position += length
    is_whole = source == stop and position - start == declared and not more
    return position if is_whole or position >= enough else STOP


@inline
def _lz4_length(data: Array, source: int, stop: int, length: int) -> tuple[int, int]:
    """A length of 15 goes on in the next bytes, until one is not 255."""
    more = length == 15
    while more and source <= stop:
        length, more, source = length + at(data, source), at(data, source) == 255, source + 1
    return length, source


@inline
def _lz4(data: Array, source: int, stop: int, out: Array, start: int, room: int, enough: int) -> int:
    position = start
    while source < stop and position < enough:
        token = at(data, source)
        length, source = _lz4_length(data, source + 1, stop, token >> 4)
        if source + length > stop or position + length > room:
            return STOP
        _copy_literal(out, position, data, source, length)
        source, position = source + length, position + length
        if source == stop:
            return position
        distance = load_word(data, source) & 0xFFFF
        length, source = _lz4_length(data, source + 2, stop, token & 15)
        if not 0 < distance <= position - start or position + length + 4 > room:
            return STOP
        copy_match(out, position, distance, length + 4)
        position += length + 4
    return position if position >= enough else STOP


@kernel
def unpack_records(data: Array, bounds: Array, out: Array, offsets: Array, done: int, wanted: int, is_lz4: bool) -> int:
    """Unpack records from number `done`, each into `out` at its offset. Gives how many are then done.

    A record is frames. A frame is its unpacked length, and then chunks that each start with their packed length.
    It is left unfinished once it has given `wanted` bytes.
    """
    while done < len(bounds):
        source, stop, position = bounds[done, 0], bounds[done, 1], offsets[done]
        enough = position + wanted
        if stop + 8 > len(data):
            break
        while source + 4 <= stop and position < enough:
            end, source = position + load_big_int(data, source), source + 4
            if not position <= end <= len(out) - SLACK:
                return done
            while position < min(end, enough):
                first, source = source + 4, source + 4 + load_big_int(data, source)
                if not first < source <= stop:
                    return done
                if is_lz4:
                    position = _lz4(data, first, source, out, position, end, enough)
                else:
                    position = _snappy(data, first, source, out, position, end, enough)
                if position == STOP:
                    return done
        if source != stop and position < enough:
            break
        done += 1
        offsets[done] = position
    return done
