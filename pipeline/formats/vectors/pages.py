"""A column chunk of lists, decoded from its pages straight into the arrays where it is wanted.

pyarrow expands two levels for every item and builds arrays of its own, which takes twice as long. This reads
only lists with no nulls, in the usual encodings. It leaves all else to pyarrow, damage included.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cramjam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal.isal_zlib import crc32

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.vectors.encodings import BAD, PADDING, add_deltas, find_levels, look_up

# The numbers in parquet.thrift: of page types, of encodings, and of the fields of a page's header and its parts.
_DATA_V1, _DICTIONARY, _DATA_V2 = 0, 2, 3
_PLAIN, _OLD_LOOKUP, _RLE, _DELTAS, _LOOKUP = 0, 2, 3, 5, 8
_TYPE, _SIZE, _STORED_SIZE, _CRC = 1, 2, 3, 4
_PART = {_DATA_V1: 5, _DICTIONARY: 7, _DATA_V2: 8}
_COUNT, _ENCODING, _DEFINITION_ENCODING, _REPETITION_ENCODING = 1, 2, 3, 4
_V2_ENCODING, _V2_DEFINITION_BYTES, _V2_REPETITION_BYTES, _V2_IS_COMPRESSED = 4, 5, 6, 7
# And of the types of fields in Thrift's compact protocol.
_TRUE, _FALSE, _INT32, _INT64, _BYTES, _STRUCT = 1, 2, 5, 6, 8, 12

_DEEPEST = 3  # structs within structs


class UnusualError(Exception):
    """The chunk is for pyarrow to read, or to refuse."""


class _Range(NamedTuple):
    """Bytes that are followed by PADDING more."""

    content: Array
    start: int
    stop: int

    def numbers(self, dtype: np.dtype[Any], count: int) -> Array:
        require(self.stop - self.start == count * dtype.itemsize)
        return self.content[self.start : self.stop].view(dtype)

    def split(self, length: int) -> tuple["_Range", "_Range"]:
        require(0 <= length <= self.stop - self.start)
        return _Range(self.content, self.start, self.start + length), _Range(
            self.content, self.start + length, self.stop
        )

    def split_by_prefix(self) -> tuple["_Range", "_Range"]:
        length = int.from_bytes(self.content[self.start : self.start + 4].data, "little")
        return self.split(4)[1].split(length)


class _Page(NamedTuple):
    count_: int  # of its levels or, in a dictionary, of its numbers
    encoding: int
    numbers: _Range
    levels: tuple[_Range, _Range] | None  # of repetition and of definition; a dictionary has none


def require(condition: object) -> None:
    if not condition:
        raise UnusualError


def read_lists(source: pa.NativeFile, chunk: pq.ColumnChunkMetaData, full: int, rows: int, out: Array) -> Array:
    """Put the lists' items at the start of `out`, and give their offsets.

    A row starts at each repetition level of 0. The definition level is `full` for an item, and one less for an empty
    list. So `[7, 8], [], [9]` has the repetition levels 0 1 0 0, and the definition levels full, full, full - 1, full.
    """
    require(chunk.compression in ("SNAPPY", "UNCOMPRESSED") and 0 < full <= 3 and chunk.num_values <= len(out))
    first = chunk.dictionary_page_offset or chunk.data_page_offset
    starts, empties = np.empty(rows + 1, np.int64), np.empty(rows + 1, np.int64)
    dictionary, total, levels, started, empty = out[:0].copy(), chunk.num_values, 0, 0, 0
    for count, encoding, numbers, both in _pages(source, first, chunk.total_compressed_size, chunk.compression, total):
        if both is None:
            require(encoding in (_PLAIN, _OLD_LOOKUP) and not len(dictionary))
            dictionary = numbers.numbers(out.dtype, count).copy()
            continue
        require(0 <= count <= total - levels)
        new_starts = find_levels(*both[0], 1, 0, levels, levels + count, starts[started:])
        new_empties = find_levels(*both[1], full, full - 1, levels, levels + count, empties[empty:])
        require(BAD not in (new_starts, new_empties))
        _decode(encoding, numbers, dictionary, out[levels - empty : levels - empty + count - new_empties])
        levels, started, empty = levels + count, started + new_starts, empty + new_empties
    starts[rows] = levels
    require(levels == total and started == rows and starts[0] == 0)
    if empty:
        starts -= np.searchsorted(empties[:empty], starts)
        require(np.count_nonzero(starts[1:] == starts[:-1]) == empty)
    return starts


def _decode(encoding: int, numbers: _Range, dictionary: Array, out: Array) -> None:
    if not len(out):
        return
    if encoding == _PLAIN:
        out[:] = numbers.numbers(out.dtype, len(out))
    elif encoding in (_LOOKUP, _OLD_LOOKUP):
        require(look_up(*numbers, dictionary, out) != BAD)
    else:
        require(encoding == _DELTAS and out.dtype == np.int32 and add_deltas(*numbers, out) != BAD)


def _pages(source: pa.NativeFile, first: int, size: int, codec: str, total: int) -> Iterator[_Page]:
    require(first >= 0 and 0 <= size <= source.size() - PADDING - first)  # a footer follows the last chunk
    content = source.read_at(size + PADDING, first)
    require(len(content) == size + PADDING)
    rest, largest = _Range(np.frombuffer(content, np.uint8), 0, size), 16 * total + 1024
    try:
        while rest.start < size:
            header, end = _read_struct(content, rest.start, _DEEPEST)
            body, rest = rest.split(end - rest.start)[1].split(header[_STORED_SIZE])
            require(_CRC not in header or crc32(body.content[body.start : body.stop]) == header[_CRC] & 0xFFFFFFFF)
            require(0 <= header[_SIZE] <= largest)
            yield _open_page(header, body, codec == "SNAPPY")
    except (LookupError, TypeError, cramjam.DecompressionError):  # a field is missing, cut short, or of another type
        raise UnusualError from None


def _open_page(header: dict[int, Any], body: _Range, is_compressed: bool) -> _Page:
    part, size = header[_PART[header[_TYPE]]], header[_SIZE]
    if header[_TYPE] == _DATA_V2:  # whose levels are never compressed
        repetition, rest = body.split(part[_V2_REPETITION_BYTES])
        definition, rest = rest.split(part[_V2_DEFINITION_BYTES])
        numbers = _inflate(rest, size - (rest.start - body.start), is_compressed and part.get(_V2_IS_COMPRESSED, True))
        return _Page(int(part[_COUNT]), part[_V2_ENCODING], numbers, (repetition, definition))
    numbers, levels = _inflate(body, size, is_compressed), None
    if header[_TYPE] == _DATA_V1:
        require(part[_REPETITION_ENCODING] == part[_DEFINITION_ENCODING] == _RLE)
        repetition, rest = numbers.split_by_prefix()
        definition, numbers = rest.split_by_prefix()
        levels = repetition, definition
    return _Page(int(part[_COUNT]), part[_ENCODING], numbers, levels)


def _inflate(stored: _Range, size: int, is_compressed: bool) -> _Range:
    require(size >= 0 and (is_compressed or size == stored.stop - stored.start))
    if not is_compressed:
        return stored
    content = np.empty(size + PADDING, np.uint8)
    require(cramjam.snappy.decompress_raw_into(stored.content[stored.start : stored.stop], content) == size)
    return _Range(arrays.frozen(content), 0, size)


def _read_struct(content: bytes, position: int, depth: int) -> tuple[dict[int, Any], int]:
    """The fields by number, and the position after them. Each starts with a byte: a step in number, and a type."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := content[position]:
        require(byte >> 4 and depth)
        number, kind, position = number + (byte >> 4), byte & 15, position + 1
        if kind in (_TRUE, _FALSE):
            fields[number] = kind == _TRUE
        elif kind == _STRUCT:
            fields[number], position = _read_struct(content, position, depth - 1)
        else:
            value = shift = 0
            while content[position] > 0x7F and shift < 63:
                value, position, shift = value | (content[position] & 0x7F) << shift, position + 1, shift + 7
            value, position = value | content[position] << shift, position + 1
            if kind == _BYTES:  # a page's statistics, which are of no use here
                position += value
            else:
                require(kind in (_INT32, _INT64))
                fields[number] = value >> 1 ^ -(value & 1)
    return fields, position + 1
