"""Saying what is wrong with a line that the kernel refused."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from pipeline.formats.libsvm.dialect import Dialect
from pipeline.formats.libsvm.kernels import parse_types as t
from pipeline.formats.libsvm.options import Options
from pipeline.storage.ranges import ByteRange

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d{1,18}) +(\d{1,18})(?: +(\d{1,9}))?\s*")
NUMBER = r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity|(?-i:NA))"
_TOKEN = re.compile(rb"^[^ \t\r]*(?:(?<=[:,])[ \t]+[^\s:#]+(?![^\s#]))?")  # with what a blank after : or , leads to
_BLANKS_AFTER_COLON = re.compile(rb":\s+")
_EXCERPT = 200
_BARE_CR = "lines end in a bare CR (carriage return), as on old Macs; convert the line ends to LF or CRLF"
_OTHER_FORMATS = {
    rb"PAR1[^\x01\t -~]": "a Parquet file; read it with read_parquet",
    rb"SEQ[\x01-\x06][^\n]{1,3}org\.": "a Hadoop SequenceFile; read a Spark object file with read_grid (vecpipe grid)",
    rb"\x93NUMPY": "a NumPy .npy file; read it with read_grid (vecpipe grid)",
    rb"II[*+]\0|MM\0[*+]": "a TIFF image; read a GeoTIFF with read_grid (vecpipe grid)",
    rb"\x89HDF\r\n|CDF[\x01\x02\x05]\0": "an HDF5 or NetCDF file",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32 text; save it as UTF-8",
    rb"\xff\xfe|\xfe\xff|\0?(?:[^\0]\0){3}": "UTF-16 text; save it as UTF-8",
    rb"PK\x03\x04": "a zip archive or a spreadsheet; unpack it",
    rb"(?s:.{257})ustar[ \0]": "a tar archive; unpack it",
    rb"\x04\x22\x4d\x18": "an archive of the lz4 command; unpack it",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file itself",
    rb"(?i:\s*<(?:!doctype|html|\?xml))": "an HTML or XML page",
}


class Fault(NamedTuple):
    """A bad line. `detail` is the status's number; positions are counted from the line's start."""

    byte_range: ByteRange
    offset: int
    line: bytes
    status: int
    detail: int
    fixed_key: str | None


def header_numbers(line: bytes, options: Options) -> tuple[int, int, int | None] | None:
    """The rows, features and labels that a header gives. With bare indices, such a line is a row."""
    match = _HEADER.fullmatch(line)
    if not match or options.bare_indices or not (match[3] or options.labels == "none"):
        return None
    return int(match[1]), int(match[2]), int(match[3]) if match[3] else None


def other_format(head: bytes) -> str | None:
    """The cause, if the start of a file shows that none of it is LibSVM text."""
    for pattern, name in _OTHER_FORMATS.items():
        if re.match(pattern, head):
            return f"this is not LibSVM text but {name}"
    return _BARE_CR if b"\n" not in head.rstrip() and b"\r" in head.strip() else None


def explain(fault: Fault, dialect: Dialect) -> str:
    line, status = fault.line, fault.status
    if b"\r" in line.rstrip() or status == t.STRAY_RETURN:
        return _BARE_CR
    if status in (t.INDEX_ZERO, t.REPEATED_INDEX, t.INDEX_PAST_WIDTH):
        return _index_cause(fault, dialect)
    if status <= t.KEY_WITHOUT_WIDTH:
        return _key_cause(fault, dialect)
    token = _text(next(_TOKEN.finditer(line[fault.detail : fault.detail + _EXCERPT]))[0])
    if status in (t.BAD_LABEL, t.BAD_PAIR):
        kind, hint = ("label", _label_hint) if status == t.BAD_LABEL else ("index:value pair", _pair_hint)
        return f"bad {kind} '{token}': {_line_hint(line, dialect) or hint(token, dialect)}"
    return {
        t.COMMENT_OR_ROW: f"'{_text(line[line.find(b'#', fault.detail) :][:40].strip())}' starts with '#', "
        "and is also good data: comment_lines=True reads such text as a comment, and comment_lines=False as data",
        t.UNSORTED: "feature indices should be sorted and unique",
        t.LABEL_PAST_WIDTH: f"label in '{token}' is too large for num_labels={dialect.options.num_labels}",
        t.BAD_QID: f"bad query id '{token}': expected a whole number that fits in 64 bits",
        t.SECOND_QID: f"a second query id, '{token}'",
    }[status]


def _text(content: bytes) -> str:
    return content[:_EXCERPT].decode(errors="backslashreplace") + "..." * (len(content) >= _EXCERPT)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _is(pattern: str, token: str) -> bool:
    return bool(_compiled(pattern).fullmatch(token))


def _split_key(fault: Fault, dialect: Dialect) -> tuple[bytes, bytes]:
    line = fault.line.removeprefix("\ufeff".encode()).lstrip()
    if fault.fixed_key or not dialect.separator:
        return (fault.fixed_key or "").encode(), line
    key, _, rest = line.partition(dialect.separator)
    return key.strip(), rest


def _key_cause(fault: Fault, dialect: Dialect) -> str:
    key = _text(_split_key(fault, dialect)[0])
    separator = {b"\x01": "Ctrl-A", b"\t": "a tab"}.get(dialect.separator, f"'{_text(dialect.separator)}'")
    return {
        t.NO_KEY: f"'{_text(fault.line.strip()[:40])}' has no key: in keyed input every line starts with a key and "
        f"{separator}. Keyed and plain lines cannot be mixed (key_sep=False reads plain input)",
        t.EMPTY_KEY: "the key is empty",
        t.LONG_KEY: f"the key '{key[:40]}...' is longer than the limit of {t.MAX_KEY_BYTES} bytes (4 KiB)",
        t.KEY_NOT_UTF8: f"the key '{key}' is not UTF-8; save the file as UTF-8",
        t.KEY_WITHOUT_WIDTH: f"num_features has no width for the key '{key}'",
    }[fault.status]


def _index_cause(fault: Fault, dialect: Dialect) -> str:
    options = dialect.options
    key, rest = _split_key(fault, dialect)
    index = 0 if fault.status == t.INDEX_ZERO else fault.detail + options.index_base
    if options.labels != "none":  # a label could pass for a bare index, and `label:weight` for a pair
        rest = re.sub(rb"^\s*\S+" if options.weights else rb"^\s*[^\s:]+(?!\S)", b"", rest)
    digits, tokens = (b"%d" % index).lstrip(b"0"), _BLANKS_AFTER_COLON.sub(b":", rest.partition(b"#")[0]).split()
    pairs = [_text(token) for token in tokens if digits in token and token.partition(b":")[0].lstrip(b"+0") == digits]
    if fault.status == t.INDEX_ZERO:
        return f"index 0 in '{pairs[0]}', but index_base=1 says that indices start at 1; use index_base=0"
    if fault.status == t.REPEATED_INDEX:
        return f"index {index} is repeated, in '{pairs[0]}' and '{pairs[1]}'; repeated=\"sum\" adds such values up"
    width = options.num_features[key.decode()] if isinstance(options.num_features, Mapping) and key else dialect.width
    return (
        f"index {index} in '{pairs[0]}' is past the {width} features that num_features or a header gives, with "
        f'index_base={options.index_base}; extra_features="drop" leaves such values out'
    )


def _line_hint(line: bytes, dialect: Dialect) -> str | None:
    start = line[:_EXCERPT]
    if not dialect.keyed and (b"\x01" in line or re.match(rb"[^\t#:]+\t[-+.\d]+(\s|$)", start)) and b":" in line:
        return "the line has a key, but the input is read as plain; keyed and plain lines cannot be mixed (see key_sep)"
    if header_numbers(line, dialect.options):
        return "such a header must be the first line of every file; if this is a row, bare_indices=True reads 7 as 7:1"
    if re.match(rb"\s*[\[{]\s*[\"\[{]", start):
        return "this looks like JSON, not LibSVM"
    if re.match(rb"\s*\"[^\"]*:", start):
        return "the line is in quotes, as in a CSV file"
    if (b"," in start or b";" in start) and re.search(rb":[^\s:,;]+[,;]\d+:", start):
        return "pairs are separated by blanks, not by commas or semicolons as in CSV"
    if b":" not in line and re.search(rb"[,;]|\t.*\t", start):
        multi = ' (labels="multi" reads label lists)' if re.fullmatch(rb"[\d,\s]+", start) else ""
        return f"this looks like CSV or TSV, not LibSVM{multi}"
    if b"\0" in start:
        return "the line has NUL bytes, as binary data and UTF-16 text do"
    return None


def _label_hint(token: str, dialect: Dialect) -> str:
    labels = dialect.options.labels
    if not token or token.startswith("#"):
        return 'the row has no label; labels="none" reads rows without labels'
    if token.startswith("qid:") or (_is(f"{NUMBER}: *{NUMBER}", token) and not dialect.options.weights):
        return 'use weights=True if this is label:weight, or labels="none" if the rows have no labels'
    if labels == "binary" and _is(r"[+-]?nan?(:.*)?", token):
        return (
            'a missing label (NaN) is neither class; labels="number" keeps it, and on_error="skip" leaves the row out'
        )
    if dialect.options.weights and ":" in token:
        return "expected label:weight" + (", with a decimal point and not a comma" if "," in token else "")
    if labels == "multi":
        return f"expected whole numbers from 0 to {t.INT32_MAX - 1}, separated by commas"
    if labels == "text":
        return "a text label must be UTF-8, with no colon or control character"
    if _is(r"[-+\d.]+(, *[-+\d.]+)+,?", token):
        return 'use labels="multi" for a list of labels; if this is a decimal comma, write a point'
    keyed = "" if dialect.keyed else ", and key_sep=... reads a key before the label"
    return f'expected a number; labels="text" reads text labels{keyed}'


def _pair_hint(token: str, dialect: Dialect) -> str:
    index, colon, value = token.partition(":")
    if dialect.options.hash_features:
        name, colon, value = token.rpartition(":")
        if colon and not _is(f" *{NUMBER}(#.*)?", value):
            return _value_hint(value)
        if colon or dialect.options.bare_indices or not token.isprintable():
            return "a name must be UTF-8, with no control character" if name or not colon else "the name is missing"
        return "it has no colon; bare_indices=True reads a name alone as name:1"
    if not colon:
        return "it has no colon" + ("; bare_indices=True reads 7 as 7:1" if _is(r"\d+", token) else "")
    if _is(rf"\d+:\d+:{NUMBER}", token):
        return "this looks like the libffm format (field:index:value), not LibSVM"
    if _is(r"-\d+", index):
        return "the index is negative; hash_features=N reads ids of any sign"
    if not _is(r"\+?\d+", index):
        return "the index must be a whole number; hash_features=N reads named features"
    if int(index) > 2**63 - 2:
        return "the index is past the limit of 2^63 - 2; hash_features=N reads ids of any size"
    return _value_hint(value)


def _value_hint(value: str) -> str:
    if not value:
        return "the value is missing"
    if _is(r"[+-]?[\d.]*,\d[\d.]*(e[+-]?\d+)?", value.strip()):
        return "the value has a decimal comma; write a point"
    return "the value is not a number"
