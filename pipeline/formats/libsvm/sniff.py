"""Reading the input's first data line, which says whether there are keys or a header."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import dropwhile, islice
from typing import NamedTuple

from pipeline.errors import ParseError
from pipeline.formats.libsvm.diagnose import NUMBER, header_numbers, other_format
from pipeline.formats.libsvm.dialect import Dialect, FileFacts, HeaderLine
from pipeline.formats.libsvm.options import Options
from pipeline.formats.libsvm.parse import Parsed, Workspace
from pipeline.storage import lines
from pipeline.storage.files import File
from pipeline.storage.ranges import ByteRange

CTRL_A = b"\x01"

_DATA_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?+[ \t\v\f\r]*+([^#\n][^\n]*|#[^\n\t\x01]*[\t\x01][^\n]*)", re.MULTILINE)
_TAB_KEY = re.compile(rb"#?[^\t#:]+\t[ \t]*[^\s#:]+(:?)(?(1)|(?![^\s#]))")  # and the colon of a weight, if any
_LABEL_AND_QID = re.compile(rf"{NUMBER} *\t+[+-]?\d+ *\t".encode(), re.IGNORECASE)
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
    head = _first_lines(ranges, options)
    if head and not keys and not options.key_sep and header_numbers(head[0].text, options):
        headers = _headers(ranges, options)
        dialect = Dialect(_with_header(options, next(iter(headers.values()))))
        facts = {number: FileFacts(header=header) for number, header in headers.items()}
    else:
        dialect = _dialect_of_rows(head, options)
    if keys:
        dialect = Dialect(options, dialect.separator or CTRL_A, keyed=True)
    if head and not dialect.keyed and isinstance(options.num_features, Mapping) and dialect.width is None:
        cause = "the line has no key, but num_features gives widths by key; give one width, or {None: width}"
        raise head[0].error(other_format(lines.read_head(head[0].byte_range.file)) or cause)
    return dialect, facts


def _first_lines(ranges: list[ByteRange], options: Options, count: int = _LINES_TO_TRY) -> list[_Line]:
    """The first data lines. One that starts with `#` counts only if it could be a keyed row, and comes last."""

    def is_data(line: _Line) -> bool:
        if not line.text.startswith(b"#"):
            return True
        may_be_row = options.comment_lines is False or (not options.comment_lines and not line.text[1:2].isspace())
        keyed = Dialect(replace(options, comment_lines=False), CTRL_A if CTRL_A in line.text else b"\t", keyed=True)
        return may_be_row and options.key_sep is None and _is_good(line, keyed)

    head: list[_Line] = []
    with closing(lines.read_lines(ranges, glance=True)) as batches:
        for line in islice((line for batch in batches for line in _data_lines(batch) if is_data(line)), count):
            head.append(line)
            if options.on_error == "raise" and b":" in line.text and not line.text.startswith(b"#"):
                break
    return sorted(head, key=lambda line: line.text.startswith(b"#"))


def _data_lines(batch: lines.Lines) -> Iterator[_Line]:
    for segment in batch.segments:
        for match in _DATA_LINE.finditer(batch.buffer, segment.start, segment.stop):
            yield _Line(segment.byte_range, segment.offset + match.start() - segment.start, bytes(match[1]))


def _dialect_of_rows(head: list[_Line], options: Options) -> Dialect:
    if options.key_sep is not None or not head:
        return Dialect(options, (options.key_sep or "").encode(), keyed=bool(options.key_sep))
    if options.on_error == "skip":  # a bad first line must not decide how the good ones are read
        head = [*dropwhile(lambda line: not _is_good(line, _guess(line, options)), head)] or head
    dialect = _guess(head[0], options)
    line = next((line for line in head if b":" in line.text), head[0])
    if dialect.separator == b"\t" and _is_ambiguous(line, dialect):
        raise line.error(
            'the first tab may end a key, or a label; say which with key_sep="\\t", or key_sep=False for plain input'
        )
    return dialect


def _guess(line: _Line, options: Options) -> Dialect:
    if CTRL_A in line.text:
        return Dialect(options, CTRL_A, keyed=True)
    match, keyed = _TAB_KEY.match(line.text), Dialect(options, b"\t", keyed=True)
    return keyed if match and (not match[1] or (options.weights and _is_good(line, keyed))) else Dialect(options)


def _is_ambiguous(line: _Line, keyed: Dialect) -> bool:
    """Whether a tab-keyed row is also a plain one, or looks like a label and a query id in columns of their own."""
    if line.text.startswith(b"#") or not _is_good(line, keyed):
        return False
    return bool(_LABEL_AND_QID.match(line.text)) or _is_good(line, Dialect(keyed.options))


def _is_good(line: _Line, dialect: Dialect) -> bool:
    batch = lines.Lines(bytearray(line.text + b"\n" + bytes(lines.PADDING)), [])
    batch.segments.append(lines.Segment(line.byte_range, line.offset, 0, len(line.text) + 1))
    unlimited = replace(dialect, options=replace(dialect.options, num_features=None))
    parsed = Parsed(batch, unlimited, {}, Workspace())
    return not any(parsed.faults()) and len(parsed.block()) == 1


def _headers(ranges: list[ByteRange], options: Options) -> dict[int, HeaderLine]:
    headers: dict[int, HeaderLine] = {}
    for line in (
        line for byte_range in ranges for line in _first_lines([byte_range], replace(options, comment_lines=True), 1)
    ):
        if not (numbers := header_numbers(line.text, options)):
            raise line.error("the first file has a header that gives its shape, and this one has none")
        header = HeaderLine(*numbers, line.offset)
        first = next(iter(headers.values()), header)
        if (header.features, header.labels) != (first.features, first.labels):
            raise line.error(
                f"the header differs from the first file's {first.features} features"
                + f", {first.labels} labels" * bool(first.labels)
            )
        headers[line.byte_range.number] = header
    return headers


def _with_header(options: Options, header: HeaderLine) -> Options:
    return replace(
        options,
        labels="multi" if options.labels == "number" else options.labels,
        num_features=header.features
        if options.num_features is None and not options.hash_features
        else options.num_features,
        num_labels=header.labels if options.num_labels is None else options.num_labels,
    )
