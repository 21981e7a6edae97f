"""Reading byte ranges of text files, compressed or not, as batches of whole lines."""

import io
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import ParseError
from pipeline.storage import bzip2, compression
from pipeline.storage.files import File, read_at
from pipeline.storage.ranged import in_windows
from pipeline.storage.ranges import ByteRange, pack, split

MAX_LINE_BYTES = 256 << 20
PADDING = 128  # readable bytes after the text, for kernels that look at many bytes at once

_LOCAL_BATCH = 4 << 20  # stays in the processor's cache between reading and parsing
_REMOTE_BATCH = 16 << 20
_STEP = 16 << 10  # first guess at how far a line runs on
_USUAL_RATIO = 4

_spare_buffers: deque[bytearray] = deque(maxlen=8)  # for later tasks: a new one costs as much as filling it


class Segment(NamedTuple):
    """Lines from one byte range: `start:stop` of the buffer, which came from `offset` in the file's text."""

    byte_range: ByteRange
    offset: int
    start: int
    stop: int


@dataclass
class Lines:
    """Whole lines, each with its newline. The buffer is reused for the next batch."""

    buffer: bytearray
    segments: list[Segment]

    @property
    def size(self) -> int:
        return self.segments[-1].stop if self.segments else 0

    @property
    def array(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.buffer, np.uint8)


def codec_of(file: File) -> str | None:
    return compression.codec_of(file.place.name, file.read(0, compression.SNIFF_BYTES))


def text_bytes(file: File) -> int:
    """A guess from the file's name and size alone."""
    return file.size * (_USUAL_RATIO if compression.codec_of(file.place.name, b"") else 1)


def plan(files: dict[int, File], blocksize: int, measured: Mapping[File, bzip2.Blocks] = {}) -> list[list[ByteRange]]:
    """Partitions of about `blocksize` bytes, from files by their numbers. Only a measured archive is split."""

    def cost(byte_range: ByteRange) -> int:
        size, file = byte_range.stop - byte_range.start, byte_range.file
        return size if byte_range.block_bit else text_bytes(file) * size // max(file.size, 1)

    ranges: list[ByteRange] = []
    for number, file in files.items():
        if blocks := measured.get(file):
            ranges += bzip2.split(file, number, blocks, blocksize)
        elif file.size > blocksize and not file.is_stream and not codec_of(file):
            ranges += split(file, number, blocksize)
        else:
            ranges.append(ByteRange(file, number, 0, file.size))
    return pack(ranges, blocksize, cost)


@contextmanager
def open_text(file: File, glance: bool = False) -> Iterator[Any]:
    """A stream of the file's text, seekable unless the file is compressed. A `glance` reads nothing ahead."""
    with file.open() as stream:
        codec = compression.codec_of(file.place.name, read_at(stream, 0, compression.SNIFF_BYTES))
        stream.seek(0)
        if codec is None:
            yield stream
            return
        source: Any = stream
        if not (file.is_local or file.is_stream or glance):  # bzip2's threads read behind one another
            source = in_windows(stream, file.size, _REMOTE_BATCH, kept=4 if codec == "bzip2" else 1)
        large = file.size > compression.CHUNK_BYTES and not glance
        chunks = compression.inflate(codec, source, parallel=large and not file.is_stream)
        with closing(chunks), closing(_read_ahead(chunks) if large else chunks) as ready:
            yield compression.ChunkReader(ready)


def _read_ahead(chunks: Iterator[bytes], depth: int = 8) -> compression.Chunks:
    """Inflate the next chunks while the caller parses, since one archive can be only one task."""
    with ThreadPoolExecutor(1) as inflater:
        coming = [inflater.submit(next, chunks, None) for _ in range(depth)]
        while (chunk := coming.pop(0).result()) is not None:
            coming.append(inflater.submit(next, chunks, None))
            yield chunk


def read_lines(ranges: list[ByteRange], glance: bool = False) -> Generator[Lines, None, None]:
    """The lines that start in these ranges. Small files share a batch. A `glance` expects to want only the first."""
    if ranges:
        batcher = _Batcher(ranges, glance)
        for byte_range in ranges:
            yield from batcher.read(byte_range)
        if batcher.lines.segments:
            yield batcher.lines
        if len(batcher.lines.buffer) == _LOCAL_BATCH + PADDING:
            _spare_buffers.append(batcher.lines.buffer)


def _buffer_of(size: int) -> bytearray:
    if size == _LOCAL_BATCH:
        with suppress(IndexError):
            return _spare_buffers.pop()
    return bytearray(size + PADDING)


class _Batcher:
    def __init__(self, ranges: list[ByteRange], glance: bool) -> None:
        self._glance = glance
        self._batch_bytes = _STEP if glance else _LOCAL_BATCH if ranges[0].file.is_local else _REMOTE_BATCH
        expected_bytes = sum(byte_range.stop - byte_range.start for byte_range in ranges) + _STEP
        size = self._batch_bytes if expected_bytes > self._batch_bytes // 8 else expected_bytes
        self.lines = Lines(_buffer_of(size), [])

    def read(self, byte_range: ByteRange) -> Iterator[Lines]:
        if byte_range.block_bit:
            with byte_range.file.open() as source:
                text = io.BufferedReader(compression.ChunkReader(bzip2.inflate_from(source, byte_range.block_bit)))
                start, stop = byte_range.start, byte_range.stop
                offset = start and start - 1 + len(text.readline(stop - start + 1))
                yield from self._fill(text, byte_range, offset, stop) if offset < stop else ()
            return
        with open_text(byte_range.file, self._glance) as stream:
            if stream.seekable():
                offset = _first_line(stream, byte_range)
                if offset < byte_range.stop:
                    stream.seek(offset)
                    yield from self._fill(stream, byte_range, offset, byte_range.stop)
            else:
                yield from self._fill(stream, byte_range, 0, 2**63)

    def _fill(self, stream: Any, byte_range: ByteRange, offset: int, stop: int) -> Iterator[Lines]:
        """`offset` is where in the file's text the bytes at `start:filled` of the buffer come from."""
        start = filled = self.lines.size
        while True:
            buffer = self.lines.buffer
            room = len(buffer) - PADDING
            left = stop - offset - (filled - start)
            wanted = min(left + _STEP if left > 0 else max(_STEP, filled - start), room - filled)
            try:
                count = stream.readinto(memoryview(buffer)[filled : filled + wanted]) if wanted > 0 else 0
            except compression.DamagedError as damage:
                yield from self._flush()
                raise fault(byte_range.file, offset + filled - start, str(damage)) from None
            filled += count
            end = buffer.find(b"\n", min(start + stop - offset - 1, filled), filled) + 1
            if not end and wanted > 0 and not count:
                end = filled + (filled > start and buffer[filled - 1] != 10)
                buffer[filled] = 10
            if end or (wanted > 0 and not count):
                self._keep(byte_range, offset, start, end)
                return
            if filled < room:
                continue
            end = max(buffer.rfind(b"\n", start, filled) + 1, start)
            if end and room >= self._batch_bytes:
                self._keep(byte_range, offset, start, end)
                rest = buffer[end:filled]
                yield from self._flush()
                buffer[: len(rest)] = rest
                offset, start, filled = offset + end - start, 0, len(rest)
            elif room > MAX_LINE_BYTES:
                hint = "; its lines end in a bare CR, not LF or CRLF" if buffer.count(b"\r", 0, _STEP) else ""
                raise fault(byte_range.file, offset, f"the line is longer than the limit of 256 MiB{hint}")
            else:
                self.lines.buffer = bytearray(min(4 * room, MAX_LINE_BYTES + 1) + PADDING)
                memoryview(self.lines.buffer)[:filled] = memoryview(buffer)[:filled]

    def _keep(self, byte_range: ByteRange, offset: int, start: int, stop: int) -> None:
        if stop > start:
            self.lines.segments.append(Segment(byte_range, offset, start, stop))

    def _flush(self) -> Iterator[Lines]:
        if self.lines.segments:
            yield self.lines
            self.lines = Lines(self.lines.buffer, [])


def _first_line(stream: Any, byte_range: ByteRange) -> int:
    """The first offset in the range at which a line starts, or one past the range."""
    position, step = byte_range.start - 1, _STEP
    while 0 <= position < byte_range.stop:
        found = read_at(stream, position, step).find(b"\n")
        if found >= 0:
            return position + found + 1
        position, step = position + step, min(2 * step, _LOCAL_BATCH)
    return max(position, 0)


class LineCounter(ExitStack):
    """Turns rising offsets in a file's text into line numbers. Only bad input pays for this second reading."""

    def __init__(self, file: File) -> None:
        super().__init__()
        self._stream = self.enter_context(open_text(file))
        self._offset, self._line = 0, 1
        self._text, self._counted = b"", 0  # what was read last, and how much of it lies before `_offset`
        self.damage: str | None = None

    def line_at(self, offset: int) -> int:
        try:
            while self._offset < offset:
                if self._counted == len(self._text):
                    self._text, self._counted = self._stream.read(_LOCAL_BATCH), 0
                if not (step := min(offset - self._offset, len(self._text) - self._counted)):
                    break
                self._line += self._text.count(b"\n", self._counted, self._counted + step)
                self._offset, self._counted = self._offset + step, self._counted + step
        except compression.DamagedError as damage:
            self.damage = str(damage)
        return self._line

    def look_for_damage(self, distance: int) -> None:
        if not self._stream.seekable() and not self.damage:
            self.line_at(self._offset + distance)


def fault(file: File, offset: int, cause: str) -> ParseError:
    """The error for the line at `offset`. A corrupt archive gives garbage before its checksum fails, so look on."""
    with LineCounter(file) as counter:
        line = counter.line_at(offset)
        counter.look_for_damage(64 << 20)
    return ParseError(str(file), line, counter.damage or cause)


def read_head(file: File) -> bytes:
    with open_text(file, glance=True) as stream, suppress(compression.DamagedError):
        return stream.read(_STEP)
    return b""
