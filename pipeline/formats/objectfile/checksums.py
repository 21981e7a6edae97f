"""Reading ranges of a part file, verified against Hadoop's `.crc` side file where there is one."""

from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO

import numpy as np
from isal.isal_zlib import crc32

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats.objectfile.kernels.hadoop import join_checksums
from pipeline.storage.files import File, read_array, read_at

_CRC_MAGIC, _CRC_HEADER_BYTES = b"crc\0", 8
_LARGEST_CHUNK = 1 << 20


class CheckedReader:
    """Reads ahead a window at a time, and verifies each window before it gives out any of it."""

    def __init__(self, file: File, stream: BinaryIO, checksums: tuple[File, BinaryIO] | None) -> None:
        self.file, self.stream = file, stream
        self.window = (4 if file.is_local else 16) << 20
        self.expected_stop = file.size  # reads run ahead, but not past this
        self._held_at, self._held = 0, arrays.frozen(np.zeros(0, np.uint8))
        self._checksums = checksums[1] if checksums else None
        self._chunk = self._chunk_size(*checksums) if checksums else 1

    def _chunk_size(self, side_file: File, stream: BinaryIO) -> int:
        header = read_at(stream, 0, _CRC_HEADER_BYTES)
        chunk = int.from_bytes(header[4:])
        if not header.startswith(_CRC_MAGIC) or not 0 < chunk <= _LARGEST_CHUNK:
            raise FormatError(str(side_file), 0, "this is not a Hadoop checksum (.crc) file")
        chunks = (side_file.size - _CRC_HEADER_BYTES) / 4
        if chunks != -(-self.file.size // chunk):
            cause = f"the part or its checksum file is truncated or altered: {side_file.place.name} covers about"
            raise self.error(
                self.file.size, f"{cause} {int(chunks * chunk):,} bytes, and the part has {self.file.size:,}"
            )
        return chunk

    def error(self, offset: int, cause: str) -> FormatError:
        return FormatError(str(self.file), offset, cause)

    def ahead(self, start: int, at_least: int) -> Array:
        """The bytes at hand from `start`: fewer than `at_least` only at the file's end."""
        stop = min(start + at_least, self.file.size)
        if start < self._held_at or stop > self._held_at + len(self._held):
            stop = max(stop, min(start + self.window, self.expected_stop))
            self._held_at = start - start % self._chunk
            self._held = self._read(self._held_at, min(stop + -stop % self._chunk, self.file.size))
        return self._held[start - self._held_at :]

    def take(self, start: int, length: int, what: str) -> bytes:
        self.require(start, length, what)
        return self.ahead(start, length)[:length].tobytes()

    def require(self, start: int, length: int, what: str) -> None:
        if not 0 <= length <= self.file.size - start:
            left = self.file.size - start
            raise self.error(
                start, f"the part is truncated or corrupt: {what} takes {length:,} bytes, and {left:,} are left"
            )

    def chunks(self, start: int, stop: int) -> Iterator[bytes]:
        while start < stop:
            chunk = self.ahead(start, 1)[: stop - start]
            start += len(chunk)
            yield chunk.data  # type: ignore[misc]

    def _read(self, start: int, stop: int) -> Array:
        content = arrays.frozen(read_array(self.stream, start, stop - start))
        if self._checksums:
            first, count = start // self._chunk, -(-len(content) // self._chunk)
            stored = read_array(self._checksums, _CRC_HEADER_BYTES + 4 * first, 4 * count)
            self._verify(start, content, arrays.frozen(stored))
        return content

    def _verify(self, start: int, content: Array, stored: Array) -> None:
        """One long CRC runs ten times as fast as many short ones, and the stored ones join up to it."""
        size = self._chunk
        whole = len(content) // size
        agree = crc32(content[: whole * size].data) == join_checksums(stored[: 4 * whole], _advance_table(size))
        for chunk in range(whole if agree else 0, len(stored) // 4):
            if crc32(content[chunk * size :][:size].data) != int.from_bytes(stored[4 * chunk :][:4].data):
                cause = f"the checksum (.crc) of the {size} bytes here does not match: the part is corrupt or truncated"
                raise self.error(start + chunk * size, cause)


@lru_cache(maxsize=4)
def _advance_table(chunk: int) -> Array:
    """What each byte of a CRC becomes after `chunk` more bytes. The map is linear, so each bit's image settles it."""
    zeros = bytes(chunk)
    images = np.array([crc32(zeros, 1 << bit) ^ crc32(zeros) for bit in range(32)]).reshape(4, 1, 8)
    return np.bitwise_xor.reduce(images * (np.arange(256)[:, None] >> np.arange(8) & 1), axis=2)
