"""Reading a bzip2 file from the middle, so that one archive can be many partitions.

A stream is `BZh9`, blocks that each inflate alone, and a trailer. A block or a trailer starts at any bit, with a
48-bit mark and a CRC. No block records the size of its text, so a first pass measures them. Offsets in the text,
and with them line numbers and samples, are then the same as if the file were read from its start.
"""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np

from pipeline.compiled.jit import kernel
from pipeline.compiled.primitives import Array, load_big_long
from pipeline.storage.compression import Chunks, DamagedError, inflate
from pipeline.storage.files import File, read_at
from pipeline.storage.ranges import ByteRange

Blocks: TypeAlias = list[tuple[int, int]]  # where each starts, in bits, and the bytes of its text

SCAN_BYTES = 4 << 20  # more than any block takes

_BLOCK, _TRAILER = 0x314159265359, 0x177245385090
_HEADER = b"BZh9"
_MARK_AND_CRC = 80  # bits
_AFTER_TRAILER = re.compile(rb"\0*(BZh[1-9])?")


class Section(NamedTuple):
    """A block, or a trailer, which has no text."""

    bit: int
    crc: int
    text_bytes: int | None
    ends_file: bool = False


@kernel
def _next_mark(content: Array, bit: int) -> int:
    """The first mark from `bit` on, or -1."""
    for byte in range(bit >> 3, len(content) - 7):
        word = load_big_long(content, byte)
        for shift in range(8):
            mark = word >> (16 - shift) & (1 << 48) - 1
            if ((mark == _BLOCK) | (mark == _TRAILER)) and 8 * byte + shift >= bit:
                return 8 * byte + shift
    return -1


def _from_mark_to_mark(source: BinaryIO, bit: int) -> Iterator[tuple[int, int, int]]:
    """For each mark from `bit` on: where it is, the bits up to the next or to the file's end, and their count."""
    while True:
        content, first = read_at(source, bit >> 3, SCAN_BYTES), bit & ~7
        array = np.frombuffer(content, np.uint8)
        start = _next_mark(array, bit - first)
        while start >= 0:
            stop = _next_mark(array, start + _MARK_AND_CRC)
            if stop < 0 and len(content) == SCAN_BYTES:
                break
            end = stop if stop >= 0 else 8 * len(content)
            bits = int.from_bytes(content[start >> 3 : (end + 7) >> 3]) >> (-end % 8)
            yield first + start, bits & (1 << end - start) - 1, end - start
            start = stop
        if len(content) < SCAN_BYTES:
            return
        if first + start <= bit:
            raise DamagedError("the bzip2 data is corrupt: a block has no end")
        bit = first + start


def _sections(marks: Iterable[tuple[int, int, int]]) -> Iterator[tuple[Section, bytes]]:
    for bit, bits, count in marks:
        if count < _MARK_AND_CRC:
            raise DamagedError("the bzip2 data is truncated")
        mark, crc = divmod(bits >> count - _MARK_AND_CRC, 1 << 32)
        if mark == _BLOCK:  # made into a stream of its own
            stream = (bits << _MARK_AND_CRC | _TRAILER << 32 | crc) << (-count % 8)
            alone = io.BytesIO(_HEADER + stream.to_bytes((count + _MARK_AND_CRC + 7) >> 3))
            text = b"".join(inflate("bzip2", alone, parallel=True))
            yield Section(bit, crc, len(text)), text
            continue
        whole_bytes = (count - _MARK_AND_CRC) >> 3
        if not (after := _AFTER_TRAILER.fullmatch((bits & (1 << 8 * whole_bytes) - 1).to_bytes(whole_bytes))):
            raise DamagedError("the bzip2 data is corrupt after a stream")
        yield Section(bit, crc, None, ends_file=not after[1]), b""


def inflate_from(source: BinaryIO, bit: int) -> Chunks:
    """The text from the block at `bit` on."""
    for _, text in _sections(_from_mark_to_mark(source, bit)):
        yield text


def measure(byte_range: ByteRange) -> list[Section] | None:
    """The sections that start in a range of the file, or None if one is not sound."""
    with byte_range.file.open() as source:
        marks = takewhile(lambda mark: mark[0] < 8 * byte_range.stop, _from_mark_to_mark(source, 8 * byte_range.start))
        try:
            return [section for section, _ in _sections(marks)]
        except DamagedError:
            return None


def _is_whole(sections: list[Section]) -> bool:
    """Whether these are whole streams from the file's start to its end, each with the CRC that its blocks add up to."""
    combined = 0
    for section in sections:
        if section.text_bytes is None and (section.crc != combined or section.ends_file != (section is sections[-1])):
            return False
        combined = 0 if section.text_bytes is None else (combined << 1 | combined >> 31) & 0xFFFFFFFF ^ section.crc
    return bool(sections) and sections[0].bit == 8 * len(_HEADER) and sections[-1].ends_file


def join(measured: list[list[Section] | None]) -> Blocks:
    """The blocks of a file, from all its ranges. None are given if it is not sound; reading it whole then says why."""
    sections = [section for found in measured for section in found or ()]
    is_sound = None not in measured and _is_whole(sections)
    return [(section.bit, section.text_bytes) for section in sections if is_sound and section.text_bytes]


def split(file: File, number: int, blocks: Blocks, blocksize: int) -> list[ByteRange]:
    """Ranges of the file's text. All but the first start a byte into a block, whose first byte may end a line."""
    starts, offset = {0: blocks[0][0]}, 0
    for bit, text_bytes in blocks:
        if offset - next(reversed(starts)) >= blocksize:
            starts[offset + 1] = bit
        offset += text_bytes
    return [ByteRange(file, number, start, stop, starts[start]) for start, stop in pairwise([*starts, offset])]
