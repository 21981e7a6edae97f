"""Writing and opening one Parquet file, and the footer by which it says that it is ours."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from pipeline.errors import FormatError
from pipeline.storage.files import File
from pipeline.storage.places import Place

MAGIC = b"PAR1"
SUFFIX = ".parquet"
VERSION = 2  # of everything that vecpipe stores
FOOTER_KEY = "vecpipe"

_NO_CHECKSUM, _NO_SEAL = "-" * 8, "-" * 27
_READ_AT_ONCE, _USUAL_FOOTER = 4 << 20, 16 << 10
_READING = {"page_checksum_verification": True, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
_SCATTER = np.arange(2048) * 2_654_435_761  # a prime stride, which cannot fall in step with the rows


def is_repetitive(values: NDArray[Any], most_distinct: int = 50_000) -> bool:
    """Whether a dictionary would pay. Trying one on values that are mostly distinct doubles the time to write.

    A sample of n from d equally likely values repeats about n * n / 2d times, which gives an estimate of d.
    """
    sample = np.sort(values if len(values) <= len(_SCATTER) else values[_SCATTER % len(values)])
    repeats = np.count_nonzero((sample[1:] == sample[:-1]) | (sample[1:] != sample[1:]))
    seen = len(sample) - repeats
    return bool(repeats and max(seen, seen * seen / (2 * repeats)) < min(len(values) / 2, most_distinct))


def encode(
    row_groups: Iterable[pa.Table],
    schema: pa.Schema,
    footer: Mapping[str, Any],
    *,
    metadata: Mapping[str, str] | None = None,
    dictionary: Sequence[str],
    delta: Sequence[str] = (),
    statistics: Sequence[str] | bool = True,
) -> tuple[memoryview, int]:
    """A file's bytes, and the checksum that its footer holds.

    Columns are named by leaf path, such as `features.indices.list.element`: pyarrow ignores other names.
    """
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema,
        compression="snappy",
        use_dictionary=list(dictionary),
        column_encoding=dict.fromkeys(delta, "DELTA_BINARY_PACKED") or None,
        write_statistics=statistics,
        write_page_checksum=True,
        write_batch_size=8192,
        store_schema=False,
    ) as writer:
        for table in row_groups:
            writer.write_table(table, row_group_size=max(table.num_rows, 1))
        own = {"version": VERSION, **footer, "checksum": _NO_CHECKSUM, "seal": _NO_SEAL}
        writer.add_key_value_metadata({**(metadata or {}), FOOTER_KEY: json.dumps(own, separators=(",", ":"))})
    content = memoryview(sink.getvalue()).cast("B")
    checksum, start = crc32(content), _find_blank(lambda a, b: content[a:b], len(content), "checksum")
    content[start : start + len(_NO_CHECKSUM)] = b"%08x" % checksum
    return content, checksum


def _find_blank(read: Callable[[int, int], Any], size: int, field: str) -> int:
    """Where the value of one of our footer's fields starts in a file."""
    start, label = size - 8 - int.from_bytes(read(size - 8, size - 4), "little"), b'"%b":"' % field.encode()
    return start + bytes(read(start, size)).rindex(label) + len(label)


def _seal_of(checksums: Iterable[int]) -> str:
    ordered = np.sort(np.fromiter(checksums, "<u4"))
    return f"{len(ordered):010} {hashlib.sha256(ordered.data).hexdigest()[:16]}"


def seal(checksums: list[int], place: Place) -> None:
    """Record in one file's footer which files make up its output. That is known only once all are written."""
    file = File.at(place)
    place.patch(_find_blank(file.read, file.size, "seal"), _seal_of(checksums).encode())


def check_seal(home: Place, footers: list[dict[str, Any]]) -> None:
    """Given the footers of all the files in an output, refuse it if they are not the files that were written."""
    seals = [footer["seal"] for footer in footers if footer.get("seal", _NO_SEAL) != _NO_SEAL]
    expected = _seal_of(int(footer.get("checksum", "0"), 16) for footer in footers)
    if seals != [expected] and any(footer["version"] > 1 for footer in footers):
        count = int(seals[0].split()[0]) if seals else len(footers)
        written = f"it was written as {count} files and has {len(footers)}: " * (count != len(footers))
        raise FormatError(str(home), None, f"{written}a part is missing, extra, or from another output")


def own_footer(file: File, metadata: pq.FileMetaData) -> tuple[dict[str, Any], bool]:
    """What vecpipe recorded in a file, if anything, and whether the file is still as vecpipe wrote it."""
    found = metadata.metadata or {}
    if FOOTER_KEY.encode() not in found:
        return {}, False
    try:
        footer = json.loads(found[FOOTER_KEY.encode()])
        check_version(footer["version"], file)
        rows = sum(footer["keys"]["rows"]) if "keys" in footer else metadata.num_rows
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise FormatError(str(file), None, f"the footer is damaged: {error!r}") from None
    # pyarrow carries our footer along when it rewrites the rows, and adds its schema, which vecpipe never stores.
    return footer, b"ARROW:schema" not in found and rows == metadata.num_rows


def check_version(version: int, file: File) -> None:
    if version > VERSION:
        cause = f"format version {version} is newer than this vecpipe reads (version {VERSION}); upgrade vecpipe"
        raise FormatError(str(file), None, cause)


def read_metadata(file: File) -> pq.FileMetaData:
    """A file's footer alone, which usually takes one read."""
    with _naming(file):
        tail = file.read(max(file.size - _USUAL_FOOTER, 0), file.size)
        if tail.endswith(MAGIC) and (length := int.from_bytes(tail[-8:-4], "little") + 8) > len(tail):
            tail = file.read(max(file.size - length, 0), file.size)
        (reader := pq.ParquetReader()).open(pa.BufferReader(tail))
        return reader.metadata


def arrow_schema(metadata: pq.FileMetaData) -> pa.Schema:
    (reader := pq.ParquetReader()).open(pa.BufferReader(b""), metadata=metadata, **_READING)
    return reader.schema_arrow.remove_metadata()


class Reader(pq.ParquetFile):
    """Verifies checksums, and keeps its `source` at hand."""

    def __init__(self, source: pa.NativeFile, buffering: int) -> None:
        super().__init__(source, buffer_size=buffering, **_READING)
        self.source = source


@contextmanager
def open_reader(file: File) -> Iterator[Reader]:
    buffering = 256 << 10 if file.is_local and file.size > _READ_AT_ONCE else 0  # 0 reads a column chunk at once
    with (
        file.open() as stream,
        _naming(file),
        pa.OSFile(os.fsencode(file.place.path)) if file.is_local else pa.PythonFile(stream, "r") as source,
    ):
        yield Reader(source, buffering)


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise FormatError(str(file), None, f"not Parquet, or damaged: {error}") from None
