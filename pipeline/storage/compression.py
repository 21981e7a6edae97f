"""Decompression as a stream, in bounded memory. Anything short of a whole, sound archive is an error."""

import bz2
import io
import lzma
import os
import re
import sys
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, BinaryIO, TypeAlias

import cramjam
from isal import igzip_lib

Chunks: TypeAlias = Generator[bytes, None, None]

CHUNK_BYTES = 1 << 20
SNIFF_BYTES = 64

_MAX_HADOOP_CHUNK = 64 << 20  # Hadoop's default is 256 KiB
_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_SUFFIXES = {".gz": "gzip", ".bz2": "bzip2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}
_SUFFIXES |= {".deflate": "deflate", ".snappy": "snappy", ".lz4": "lz4"}  # Hadoop's, which have no magic number
_OTHER_FRAMINGS = {b"\x04\x22\x4d\x18": "the lz4 command's", b"\xff\x06\x00\x00": "Snappy's own"}


class DamagedError(Exception):
    """Compressed data is corrupt or cut short."""


def codec_of(name: str, head: bytes) -> str | None:
    """Content decides, since browsers unpack downloads and keep the name; a name decides where content cannot."""
    by_content = next((codec for codec, magic in _MAGIC.items() if magic.match(head)), None)
    by_name = _SUFFIXES.get(os.path.splitext(name)[1].lower())
    is_text = re.fullmatch(rb"(?!BZ)(\xef\xbb\xbf)?[\x01\t\n\r -~]{2,}", head)
    return by_content or (None if is_text and by_name in _MAGIC else by_name)


def inflate(codec: str, source: BinaryIO, *, parallel: bool = False) -> Chunks:
    """The content, in chunks of bounded size. `parallel` suits whole files: it starts threads where they help."""
    if codec in ("snappy", "lz4"):
        return _hadoop_frames(codec, source)
    if codec == "bzip2" and parallel:
        return _parallel_bzip2(source)
    return _streams(codec, source)


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 30})


_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": partial(igzip_lib.IgzipDecompressor, flag=igzip_lib.DECOMP_GZIP),
    "deflate": partial(igzip_lib.IgzipDecompressor, flag=igzip_lib.DECOMP_ZLIB),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstd": _zstd,
}


def _decode(codec: str, step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except MemoryError:
        raise
    except Exception as error:  # each library has its own types
        raise DamagedError(f"the {codec} data is corrupt or truncated ({error})") from None


def _streams(codec: str, source: BinaryIO) -> Chunks:
    """One stream after another. The libraries' own file objects ignore a later stream whose start is damaged."""
    pending = source.read(CHUNK_BYTES)
    while True:
        decompressor = _DECOMPRESSORS[codec]()
        while not decompressor.eof:
            if decompressor.needs_input and not (pending := pending or source.read(CHUNK_BYTES)):
                raise DamagedError(f"the {codec} data is truncated")
            yield _decode(codec, decompressor.decompress, pending, CHUNK_BYTES)
            pending = b""
        pending = decompressor.unused_data
        while not (pending := pending.lstrip(b"\0")):  # tapes and xz pad with zeros
            if not (pending := source.read(CHUNK_BYTES)):
                return


def _parallel_bzip2(source: BinaryIO) -> Chunks:
    import indexed_bzip2

    threads = min(os.cpu_count() or 1, 4)
    with _decode("bzip2", indexed_bzip2.open, source, threads) as archive:
        while chunk := _decode("bzip2", archive.read, CHUNK_BYTES):
            yield chunk
        # The library takes a damaged stream for trailing garbage. Its last block is an end mark of 80 bits.
        end = _decode("bzip2", lambda: -(-max(archive.block_offsets(), default=0) // 8))
    source.seek(end)
    if end == 0 or any(rest.strip(b"\0") for rest in iter(partial(source.read, CHUNK_BYTES), b"")):
        raise DamagedError(f"the bzip2 data is corrupt or truncated after byte {end}")


def _hadoop_frames(codec: str, source: BinaryIO) -> Chunks:
    """A frame is its inflated length, then chunks that each start with their compressed length."""
    unpack = cramjam.snappy.decompress_raw_into if codec == "snappy" else cramjam.lz4.decompress_block_into

    def take(length: int) -> bytes:
        if length > _MAX_HADOOP_CHUNK:
            raise DamagedError(f"the {codec} data is corrupt: a chunk claims {length:,} bytes")
        if len(content := source.read(length)) < length:
            raise DamagedError(f"the {codec} data is truncated")
        return content

    header = take(4)  # even an empty file has a frame
    while header:
        if header in _OTHER_FRAMINGS:
            raise DamagedError(f"this {codec} file has {_OTHER_FRAMINGS[header]} framing, not Hadoop's; unpack it")
        remaining = int.from_bytes(header + take(4 - len(header)))
        while remaining:
            packed = take(int.from_bytes(take(4)))
            chunk = bytearray(min(remaining, _MAX_HADOOP_CHUNK, 256 * len(packed)))
            length = _decode(codec, unpack, packed, chunk, *([len(chunk)] if codec == "lz4" else []))
            if not length:
                raise DamagedError(f"the {codec} data is corrupt: a chunk is empty")
            remaining -= length
            yield bytes(memoryview(chunk)[:length])
        header = source.read(4)


class ChunkReader(io.RawIOBase):
    """A stream over chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            if (chunk := next(self._chunks, None)) is None:
                return 0
            self._rest = memoryview(chunk)
        length = min(len(buffer), len(self._rest))
        memoryview(buffer)[:length], self._rest = self._rest[:length], self._rest[length:]
        return length
