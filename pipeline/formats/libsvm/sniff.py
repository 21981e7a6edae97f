"""Reading the input's first data line, which says whether there are keys or a header."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from pipeline.errors import ParseError
from pipeline.formats.libsvm.diagnose import HEADER, other_format
from pipeline.formats.libsvm.dialect import Dialect, FileFacts, Header
from pipeline.formats.libsvm.options import Options
from pipeline.formats.libsvm.parse import Parsed, Workspace
from pipeline.storage import lines
from pipeline.storage.files import File
from pipeline.storage.ranges import ByteRange

CTRL_A = b"\x01"

_DATA_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?+[ \t\v\f\r]*+([^#\n][^\n]*)", re.MULTILINE)
_TAB_KEY = re.compile(rb"[^\t#:]+\t[ \t]*[^\s#:]+(?![^\s#])")
_LINES_TO_TRY = 20


class _Line(NamedTuple):
    byte_range: ByteRange
    offset: int
    text: bytes

    def error(self, cause: str) -> ParseError:
        return lines.fault(self.byte_range.file, self.offset, cause)


def sniff(files: list[File], options: Options, keys: Mapping[int, str]) -> tuple[Dialect, dict[int, FileFacts]]:
    """`keys` gives the key of each file, by number, that has one from `_keys.json`."""
    facts = {number: FileFacts(key=key) for number, key in keys.items()}
    ranges = [ByteRange(file, number, 0, file.size) for number, file in enumerate(files) if number not in keys]
    head = _first_lines(ranges, _LINES_TO_TRY if options.on_error == "skip" else 1)
    if head and not keys and not options.key_sep and HEADER.fullmatch(head[0].text):
        headers = _headers(ranges)
        dialect = Dialect(_with_header(options, next(iter(headers.values()))))
        facts = {number: FileFacts(header=header) for number, header in headers.items()}
    else:
        # When bad lines are skipped, a bad first line must not decide how the good ones are read.
        good = (line for line in head if _is_good(line, _dialect_for(line.text, options)))
        deciding = next(good, head[0]) if len(head) > 1 else next(iter(head), None)
        dialect = _dialect_for(deciding.text if deciding else b"", options)
    if keys:
        dialect = Dialect(options, dialect.separator or CTRL_A, keyed=True)
    if head and not dialect.keyed and isinstance(options.num_features, Mapping) and dialect.width is None:
        cause = "the line has no key, but num_features gives widths by key; give one width, or {None: width}"
        raise head[0].error(other_format(lines.read_head(head[0].byte_range.file)) or cause)
    return dialect, facts


def _first_lines(ranges: list[ByteRange], count: int) -> list[_Line]:
    with closing(lines.read_lines(ranges, glance=True)) as batches:
        return list(islice((line for batch in batches for line in _data_lines(batch)), count))


def _data_lines(batch: lines.Lines) -> Iterator[_Line]:
    for segment in batch.segments:
        for match in _DATA_LINE.finditer(batch.buffer, segment.start, segment.stop):
            yield _Line(segment.byte_range, segment.offset + match.start() - segment.start, bytes(match[1]))


def _dialect_for(line: bytes, options: Options) -> Dialect:
    if options.key_sep is not None:
        separator = (options.key_sep or "").encode()
    else:
        separator = CTRL_A if CTRL_A in line else b"\t" if _TAB_KEY.match(line) else b""
    return Dialect(options, separator, keyed=bool(separator))


def _is_good(line: _Line, dialect: Dialect) -> bool:
    batch = lines.Lines(bytearray(line.text + b"\n" + bytes(lines.PADDING)), [])
    batch.segments.append(lines.Segment(line.byte_range, line.offset, 0, len(line.text) + 1))
    return not any(Parsed(batch, dialect, {}, Workspace()).faults())


def _headers(ranges: list[ByteRange]) -> dict[int, Header]:
    headers: dict[int, Header] = {}
    for line in (line for byte_range in ranges for line in _first_lines([byte_range], 1)):
        match = HEADER.fullmatch(line.text)
        if not match:
            raise line.error("the first file has a header (rows features labels), and this one has none")
        header = Header(int(match[1]), int(match[2]), int(match[3]), line.offset)
        first = next(iter(headers.values()), header)
        if (header.features, header.labels) != (first.features, first.labels):
            raise line.error(
                f"the header differs from the first file's {first.features} features, {first.labels} labels"
            )
        headers[line.byte_range.number] = header
    return headers


def _with_header(options: Options, header: Header) -> Options:
    return replace(
        options,
        labels="multi" if options.labels == "number" else options.labels,
        num_features=header.features if options.num_features is None else options.num_features,
        num_labels=header.labels if options.num_labels is None else options.num_labels,
    )
