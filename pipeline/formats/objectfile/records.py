"""The records of a SequenceFile, inflated if need be, a batch at a time."""

import io
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
from isal.isal_zlib import crc32

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.objectfile.checksums import CheckedReader
from pipeline.formats.objectfile.header import decode_vint, read_header, read_vint
from pipeline.formats.objectfile.kernels import java_types as j
from pipeline.formats.objectfile.kernels.deflate import WORK_SIZE, inflate_records
from pipeline.formats.objectfile.kernels.hadoop import RECORD_HEAD_BYTES, SYNC_BYTES, find_values
from pipeline.formats.objectfile.kernels.snappy_lz4 import unpack_records
from pipeline.storage import compression

MAX_RECORD_BYTES = 1536 << 20  # as stored, and inflated; also for a block
MAX_BLOCK_RECORDS = 1 << 22

_IN_MEMORY_BYTES = 32 << 20  # a larger record is mapped from a temporary file
_BATCH_BYTES = 4 << 20
_OVERRUN_BYTES = 256 << 10  # the next sync marker is usually within this
_BAD_SYNC = "the sync marker is damaged: the part is corrupt"
_TOO_LARGE = "takes {:,} bytes, past the limit of 1.5 GiB"


@dataclass
class Records:
    """Consecutive records, from bytes `start:stop` of the file. `bounds` has each value's start and stop in `data`."""

    data: Array
    bounds: Array
    start: int
    stop: int
    data_offset: int | None  # of `data` in the file, unless it was inflated
    record_offsets: Array | None = None

    def offset_of(self, position: int) -> int:
        """The offset in the file of a position in `data`; in compressed data, that of its record or block."""
        if self.data_offset is not None:
            return self.data_offset + position
        record = int(np.searchsorted(self.bounds[:, 0], position, "right")) - 1
        return self.start if self.record_offsets is None else int(self.record_offsets[record])

    def forget_pages(self) -> None:
        if isinstance(self.data.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self.data.base.madvise(mmap.MADV_DONTNEED)


class RecordReader:
    """Reads the header at once, and then any range of records.

    A compressed record may be given in part, but with at least its first `wanted` bytes.
    """

    def __init__(self, reader: CheckedReader, wanted: int = MAX_RECORD_BYTES) -> None:
        self._wanted = wanted
        self._reader, self._size = reader, reader.file.size
        reader.expected_stop = 0
        self.header = read_header(reader)

    def in_range(self, start: int, stop: int) -> Iterator[Records]:
        """From the first sync marker at or after `start`, to the first at or after `stop`."""
        self._reader.expected_stop = stop + _OVERRUN_BYTES
        position = self._find_sync(max(start, self.header.size), stop) if start else self.header.size
        return iter(()) if position is None else self._read(position, stop, self._size)

    def between(self, start: int, stop: int) -> Iterator[Records]:
        """From one record boundary to another."""
        self._reader.expected_stop = stop
        return self._read(start, stop, stop)

    def _find_sync(self, position: int, stop: int) -> int | None:
        while position < stop:
            content = self._reader.ahead(position, SYNC_BYTES)[: min(stop - position, _OVERRUN_BYTES) + SYNC_BYTES - 1]
            if (found := content.tobytes().find(self.header.sync)) >= 0:
                return position + found
            position += max(len(content) - SYNC_BYTES + 1, 1)
        return None

    def _read(self, position: int, range_stop: int, end: int) -> Iterator[Records]:
        return self._blocks(position, range_stop) if self.header.in_blocks else self._records(position, range_stop, end)

    def _records(self, position: int, range_stop: int, end: int) -> Iterator[Records]:
        reader, sync = self._reader, np.frombuffer(self.header.sync, np.uint8)
        wanted = SYNC_BYTES
        while position < end:
            data = reader.ahead(position, wanted)[: end - position]
            bounds = np.empty(2 * (len(data) // RECORD_HEAD_BYTES), np.int64).reshape(-1, 2)
            status, reached, count = find_values(data, sync, range_stop - position, bounds)
            if count:
                stored = Records(data, bounds[:count], position, position + reached, position)
                yield from self._inflate_each(stored) if self.header.codec else [stored]
            position += reached
            if status == j.RANGE_DONE:
                return
            if status != j.OK:
                raise reader.error(
                    position, _BAD_SYNC if status == j.BAD_SYNC else "the part is corrupt: bad record length"
                )
            wanted = SYNC_BYTES
            if position > range_stop:
                reader.expected_stop = position + _OVERRUN_BYTES
            if not reached:
                length = int.from_bytes(reader.take(position, 4, "a record"), signed=True)
                wanted = SYNC_BYTES if length == -1 else RECORD_HEAD_BYTES + max(length, 0)
                reader.require(position, wanted, "a record")
                if position + wanted > end:
                    raise OSError(f"{reader.file} changed while it was being read")
                if wanted > reader.window:
                    yield self._one_large(position, position + wanted)
                    position, wanted = position + wanted, SYNC_BYTES

    def _inflate_each(self, stored: Records) -> Iterator[Records]:
        """In batches. A kernel inflates what it can, and the codec's library inflates or refuses any other record."""
        bounds = stored.bounds
        while len(bounds):
            starts = stored.start + np.append(bounds[:, 0] - RECORD_HEAD_BYTES, stored.stop - stored.start)
            out, offsets = np.empty(_BATCH_BYTES, np.uint8), np.zeros(len(bounds) + 1, np.int64)
            inflate, done = (
                partial(_inflate_many, self.header.codec, stored.data, bounds, out, offsets, self._wanted),
                0,
            )
            while (done := inflate(done)) < len(bounds):
                value = self._inflate(io.BytesIO(stored.data[slice(*bounds[done])].data), int(starts[done]), None)
                if offsets[done] + len(value) > len(out):
                    break
                offsets[done + 1] = offsets[done] + len(value)
                out[offsets[done] : offsets[done + 1]], done = value, done + 1
            if done:
                values = arrays.frozen(out), _bounds(offsets[: done + 1])
                yield Records(*values, int(starts[0]), int(starts[done]), None, starts)
            else:
                yield _one(value, int(starts[0]), int(starts[1]), None)
            bounds = bounds[max(done, 1) :]

    def _one_large(self, start: int, stop: int) -> Records:
        reader, value_start = self._reader, start + RECORD_HEAD_BYTES
        if stop - value_start > MAX_RECORD_BYTES:
            raise reader.error(start, "the record " + _TOO_LARGE.format(stop - value_start))
        reader.expected_stop = max(stop, reader.expected_stop)
        if self.header.codec:
            return _one(self._inflate(self._stream(value_start, stop), start, None), start, stop, None)
        return _one(_hold(reader.chunks(value_start, stop)), start, stop, value_start)

    def _blocks(self, position: int, range_stop: int) -> Iterator[Records]:
        """A block is a sync marker, a count, then the compressed key lengths, keys, value lengths and values."""
        reader = self._reader
        while position < self._size:
            start = position
            if reader.take(position, SYNC_BYTES, "a block") != self.header.sync:
                raise reader.error(position, _BAD_SYNC)
            if start >= range_stop:
                return
            count, position = read_vint(reader, position + SYNC_BYTES, "a block")
            if count > MAX_BLOCK_RECORDS:
                raise reader.error(start, f"a block claims {count:,} records, past the limit of {MAX_BLOCK_RECORDS:,}")
            sections = []
            for _ in range(4):
                length, position = read_vint(reader, position, "a block")
                reader.require(position, length, "a block")
                sections.append((position, position := position + length))
            reader.expected_stop = max(position + SYNC_BYTES, reader.expected_stop)
            lengths = self._inflate(self._stream(*sections[2]), start, 5 * count)
            offsets = self._value_offsets(lengths.tobytes(), count, start)
            data = self._inflate(self._stream(*sections[3]), start, int(offsets[-1]))
            if len(data) != offsets[-1]:
                raise reader.error(start, "the block is corrupt: it inflates to less than its records' lengths")
            yield Records(data, _bounds(offsets), start, position, None)

    def _value_offsets(self, encoded: bytes, count: int, offset: int) -> Array:
        lengths, position = [], 0
        for _ in range(count):
            length, position = decode_vint(encoded, position)
            if length < 0:
                break
            lengths.append(length)
        if len(lengths) < count or position < len(encoded):
            raise self._reader.error(offset, "the block is corrupt: its record count and lengths disagree")
        return arrays.offsets_of(np.array([min(length, 2**32) for length in lengths], np.int64))

    def _stream(self, start: int, stop: int) -> io.BufferedReader:
        return io.BufferedReader(compression.ChunkReader(self._reader.chunks(start, stop)))

    def _inflate(self, source: io.BufferedIOBase, offset: int, most: int | None) -> Array:
        """No more than `most` bytes are inflated; by default, what the value's own length says."""

        def bounded() -> Iterator[bytes]:
            chunks = compression.inflate(self.header.codec or "", source)  # type: ignore[arg-type]
            head = b""
            while most is None and len(head) < 4 and (chunk := next(chunks, None)) is not None:
                head += chunk
            left = 4 + int.from_bytes(head[:4]) if most is None else most
            if left > MAX_RECORD_BYTES:
                raise self._reader.error(offset, "inflated, the record or block " + _TOO_LARGE.format(left))
            for chunk in chain([head], chunks):
                if (left := left - len(chunk)) < 0:
                    raise self._reader.error(
                        offset, "the data is corrupt: it inflates to more than its declared length"
                    )
                yield chunk

        try:
            return _hold(bounded())
        except compression.DamagedError as damage:
            raise self._reader.error(offset, str(damage)) from None


def _inflate_many(
    codec: str | None, data: Array, bounds: Array, out: Array, offsets: Array, wanted: int, first: int
) -> int:
    """How many records are done once a kernel has gone on from number `first`."""
    if codec in ("snappy", "lz4"):
        return unpack_records(data, bounds, out, offsets, first, wanted, codec == "lz4")
    if codec not in ("deflate", "gzip"):
        return first
    done = inflate_records(data, bounds, out, offsets, first, wanted, codec == "gzip", np.empty(WORK_SIZE, np.int32))
    if codec == "gzip" and wanted >= len(out):
        stored = data[bounds[first:done, 1:] - np.arange(8, 4, -1)].view("<u4").ravel()
        content = out.data
        found = [crc32(content[start:stop]) for start, stop in pairwise(offsets[first : done + 1].tolist())]
        return first + int(np.argmax(np.append(stored != found, True)))
    return done


def _one(value: Array, start: int, stop: int, data_offset: int | None) -> Records:
    return Records(value, np.array([[0, len(value)]]), start, stop, data_offset)


def _bounds(offsets: Array) -> Array:
    return np.column_stack([offsets[:-1], offsets[1:]])


def _hold(chunks: Iterable[bytes]) -> Array:
    """All the chunks as one read-only array, which is mapped from a temporary file if it is large.

    The input itself is never mapped: if it were truncated meanwhile, touching the lost pages would kill the process.
    """
    held, size, rest = [], 0, iter(chunks)
    for chunk in rest:
        held.append(chunk)
        if (size := size + len(chunk)) > _IN_MEMORY_BYTES:
            with tempfile.TemporaryFile() as file:
                file.writelines(chain(held, rest))
                file.flush()
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return np.ndarray(len(mapping), np.uint8, mapping)
    return np.frombuffer(b"".join(held), np.uint8)
