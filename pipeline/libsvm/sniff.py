"""Reading the input's first data line, which says whether there are keys or a header."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from pipeline.errors import ParseError
from pipeline.libsvm.diagnose import HEADER, other_format
from pipeline.libsvm.dialect import Dialect, FileFacts, Header
from pipeline.libsvm.options import Options
from pipeline.libsvm.parse import Parsed, Workspace
from pipeline.storage import lines
from pipeline.storage.files import File
from pipeline.storage.spans import Span

CTRL_A = b"\x01"

_DATA_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?+[ \t\v\f\r]*+([^#\n][^\n]*)", re.MULTILINE)
_TAB_KEY = re.compile(rb"[^\t#:]+\t[ \t]*[^\s#:]+(?![^\s#])")
_LINES_TO_TRY = 20


class _Line(NamedTuple):
    span: Span
    offset: int
    text: bytes

    def error(self, cause: str) -> ParseError:
        return lines.fault(self.span.file, self.offset, cause)


def sniff(files: list[File], options: Options, keys: Mapping[int, str]) -> tuple[Dialect, dict[int, FileFacts]]:
    """`keys` gives the key of each file, by number, that has one from `_keys.json`."""
    facts = {number: FileFacts(key=key) for number, key in keys.items()}
    spans = [Span(file, number, 0, file.size) for number, file in enumerate(files) if number not in keys]
    head = _first_lines(spans, _LINES_TO_TRY if options.on_error == "skip" else 1)
    if head and not keys and not options.key_sep and HEADER.fullmatch(head[0].text):
        headers = _headers(spans)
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
        raise head[0].error(other_format(lines.read_head(head[0].span.file)) or cause)
    return dialect, facts


def _first_lines(spans: list[Span], count: int) -> list[_Line]:
    with closing(lines.read_lines(spans, glance=True)) as batches:
        return list(islice((line for batch in batches for line in _data_lines(batch)), count))


def _data_lines(batch: lines.Lines) -> Iterator[_Line]:
    for piece in batch.pieces:
        for match in _DATA_LINE.finditer(batch.buffer, piece.start, piece.stop):
            yield _Line(piece.span, piece.offset + match.start() - piece.start, bytes(match[1]))


def _dialect_for(line: bytes, options: Options) -> Dialect:
    if options.key_sep is not None:
        separator = (options.key_sep or "").encode()
    else:
        separator = CTRL_A if CTRL_A in line else b"\t" if _TAB_KEY.match(line) else b""
    return Dialect(options, separator, keyed=bool(separator))


def _is_good(line: _Line, dialect: Dialect) -> bool:
    batch = lines.Lines(bytearray(line.text + b"\n" + bytes(lines.PADDING)), [])
    batch.pieces.append(lines.Piece(line.span, line.offset, 0, len(line.text) + 1))
    return not any(Parsed(batch, dialect, {}, Workspace()).faults())


def _headers(spans: list[Span]) -> dict[int, Header]:
    headers: dict[int, Header] = {}
    for line in (line for span in spans for line in _first_lines([span], 1)):
        match = HEADER.fullmatch(line.text)
        if not match:
            raise line.error("the first file has a header (rows features labels), and this one has none")
        header = Header(int(match[1]), int(match[2]), int(match[3]), line.offset)
        first = next(iter(headers.values()), header)
        if (header.features, header.labels) != (first.features, first.labels):
            raise line.error(
                f"the header differs from the first file's {first.features} features, {first.labels} labels"
            )
        headers[line.span.number] = header
    return headers


def _with_header(options: Options, header: Header) -> Options:
    return replace(
        options,
        labels="multi" if options.labels == "number" else options.labels,
        num_features=header.features if options.num_features is None else options.num_features,
        num_labels=header.labels if options.num_labels is None else options.num_labels,
    )
