"""The header of a Hadoop SequenceFile, and its variable-length integers."""

from typing import NamedTuple

from pipeline.formats.objectfile import MAGIC
from pipeline.formats.objectfile.checksums import CheckedReader

_VERSION = 6
_KEY, _VALUE = "org.apache.hadoop.io.NullWritable", "org.apache.hadoop.io.BytesWritable"
_CODEC_PACKAGE = "org.apache.hadoop.io.compress."
_CODECS = {"DefaultCodec": "deflate", "DeflateCodec": "deflate", "GzipCodec": "gzip", "BZip2Codec": "bzip2"}
_CODECS |= {"SnappyCodec": "snappy", "Lz4Codec": "lz4", "ZStandardCodec": "zstd"}
_LONGEST_TEXT, _MOST_METADATA = 1 << 16, 1024


class SequenceHeader(NamedTuple):
    codec: str | None
    in_blocks: bool
    sync: bytes  # the sync marker, after the four bytes that announce it
    size: int

    def describe_codec(self) -> str:
        return f"{self.codec} ({'block' if self.in_blocks else 'record'})" if self.codec else "none"


def decode_vint(data: bytes, position: int) -> tuple[int, int]:
    """A value and the position after it. A length is never negative, so a negative or missing value gives -1."""
    first = data[position] if position < len(data) else 0xFF
    if first < 0x80:
        return first, position + 1
    stop = position + 1 + 0x90 - first
    is_sound = 0x88 <= first < 0x90 and stop <= len(data)
    return (int.from_bytes(data[position + 1 : stop]), stop) if is_sound else (-1, position)


def read_vint(reader: CheckedReader, position: int, what: str) -> tuple[int, int]:
    value, length = decode_vint(reader.ahead(position, 9)[:9].tobytes(), 0)
    if value < 0:
        raise reader.error(position, f"the part is truncated or corrupt: bad length of {what}")
    return value, position + length


def _read_text(reader: CheckedReader, start: int) -> tuple[str, int]:
    length, position = read_vint(reader, start, "a name in the header")
    if length > _LONGEST_TEXT:
        raise reader.error(start, f"the header is corrupt: a name claims {length:,} bytes")
    return reader.take(position, length, "the header").decode(errors="replace"), position + length


def read_header(reader: CheckedReader) -> SequenceHeader:
    start = reader.ahead(0, 4)[:4].tobytes()
    if MAGIC.startswith(start):
        raise reader.error(len(start), "the part is truncated: even an empty part has a header")
    if not start.startswith(MAGIC):
        kind = "a Spark object file (a Hadoop SequenceFile), Parquet or .npy"
        raise reader.error(0, f"this is not {kind}, but a file that starts with {start!r}")
    if start[3] != _VERSION:
        raise reader.error(3, f"SequenceFile version {start[3]} is not supported; Spark writes version {_VERSION}")
    key, position = _read_text(reader, 4)
    value, position = _read_text(reader, position)
    if (key, value) != (_KEY, _VALUE):
        kind = f"a SequenceFile of {key[:200]} and {value[:200]}"
        raise reader.error(4, f"this is {kind}, not a Spark object file, which holds NullWritable and BytesWritable")
    compressed, in_blocks = reader.take(position, 2, "the header")
    if not in_blocks <= compressed <= 1:
        raise reader.error(position, "the header is corrupt: bad compression flags")
    codec, position = None, position + 2
    if compressed:
        name, after = _read_text(reader, position)
        if not (codec := _CODECS.get(name.removeprefix(_CODEC_PACKAGE))):
            raise reader.error(position, f"the codec {name[:200]} is not supported")
        position = after
    entries = int.from_bytes(reader.take(position, 4, "the header"))
    if entries > _MOST_METADATA:
        raise reader.error(position, f"the header is corrupt: it claims {entries:,} metadata entries")
    position += 4
    for _ in range(2 * entries):
        position = _read_text(reader, position)[1]
    sync = b"\xff" * 4 + reader.take(position, 16, "the header")
    return SequenceHeader(codec, bool(in_blocks), sync, position + 16)
