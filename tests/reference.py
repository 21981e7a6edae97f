"""A slow, plain LibSVM parser: the oracle for the kernel. It shares no code with the product."""

import io
import math
import re
from typing import NamedTuple

from sklearn.utils import murmurhash3_32

BLANKS = b" \t\v\f\r"
B = rb"[ \t\v\f]"
NUMBER = rb"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|infinity|inf)"
NUMBER = rb"(?:%b|(?-i:NA))" % NUMBER
END = rb"(?=[ \t\v\f#]|\Z)"


class Row(NamedTuple):
    key: str | None
    label: object
    weight: float | None
    qid: int | None
    pairs: list
    comment: str | None


class BadLine(Exception):
    pass


class Ambiguous(BadLine):
    """A `#` that may start a comment or a feature."""


def _match(pattern, text):
    found = re.match(pattern, text, re.IGNORECASE)
    if not found:
        raise BadLine
    return found, text[found.end() :]


def _utf8(text):
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise BadLine from None


def _float(text):
    return float("nan" if text.strip() == b"NA" else text)


def _label(text, labels, weights):
    if labels == "none":
        return None, None, text
    if labels == "multi" and not weights and re.match(rb"[^ \t\v\f#,:]*:|#|\Z", text):
        return [], None, text
    first = {"text": rb"[^\x00-\x20:]++", "multi": rb"%b(?:,%b*%b)*" % (NUMBER, B, NUMBER)}
    weight = rb"(?::%b*(%b))?" % (B, NUMBER) if weights else b"()"
    found, rest = _match(rb"(%b)%b%b" % (first.get(labels, NUMBER), weight, END), text)
    if labels == "text":
        label = _utf8(found[1])
    elif labels == "multi":
        label = [_float(item) for item in found[1].split(b",")]
        if not all(0 <= item < 2**31 - 1 and item.is_integer() for item in label):
            raise BadLine
    else:
        label = _float(found[1])
        if labels == "binary" and math.isnan(label):
            raise BadLine
        label = float(label > 0) if labels == "binary" else label
    return label, _float(found[2] or b"1") if weights else None, rest


def _named_pair(text, width, bare_indices):
    """The column, the value and the rest of the line."""
    token = re.match(rb"[^\x00-\x20]*", text)[0]
    name = token.rpartition(b":")[0] if b":" in token else token
    found, rest = _match(rb"(?::%b*(%b))%b%b" % (B, NUMBER, b"?" * bare_indices, END), text[len(name) :])
    if not name:
        raise BadLine
    return abs(murmurhash3_32(_utf8(name))) % width, _float(found[1] or b"1"), rest


def _starts_feature(text, hash_features=None, bare_indices=False, comment_lines=None, **_):
    """Of text that starts with `#`."""
    if not hash_features or comment_lines or text[1:2] <= b" ":
        return False
    try:
        _named_pair(text.rstrip(BLANKS), hash_features, bare_indices)
    except BadLine:
        return False
    if comment_lines is None:
        raise Ambiguous
    return True


def _row(text, key_sep=False, index_base=0, labels="number", weights=False, repeated="error", **options):
    hashed, bare_indices = options.get("hash_features"), options.get("bare_indices", False)
    key = None
    if key_sep:
        key, found, text = text.partition(key_sep.encode())
        key = key.rstrip(BLANKS)
        if not found or not 0 < len(key) <= 4096:
            raise BadLine
        key, text = _utf8(key), text.lstrip(b" \t\v\f")
    text = text.rstrip(BLANKS)
    if b"\r" in text or (key and labels == "text" and text.startswith(b"#")):
        raise BadLine
    label, weight, text = _label(text, labels, weights)
    qid, pairs = None, {}
    while (text := text.lstrip(BLANKS)) and (not text.startswith(b"#") or _starts_feature(text, **options)):
        if re.match(rb"qid:[^\x00-\x20:]*+(?!:)" if hashed else b"qid:", text):
            found, text = _match(rb"qid:%b*([+-]?\d+)%b" % (B, END), text)
            if qid is not None or not -(2**63) <= (qid := int(found[1])) < 2**63:
                raise BadLine
            continue
        if hashed:
            column, value, text = _named_pair(text, hashed, bare_indices)
            pairs[column] = pairs[column] + value if column in pairs else value
            continue
        found, text = _match(rb"(\+?\d+)(?::%b*(%b))%b%b" % (B, NUMBER, b"?" * bare_indices, END), text)
        column, value = int(found[1]) - index_base, _float(found[2] or b"1")
        if (column in pairs and repeated == "error") or column < 0 or int(found[1]) > 2**63 - 2:
            raise BadLine
        pairs[column] = pairs[column] + value if column in pairs and repeated == "sum" else value
    comment = text[1:].strip(BLANKS).decode(errors="replace") if text else None
    return Row(key, label, weight, qid, sorted(pairs.items()), comment)


def _is_comment(text, options):
    """Of a line that starts with `#`."""
    key_sep, has_blank = options.get("key_sep"), not text[1:2].strip(BLANKS)
    comment_lines, labels = options.get("comment_lines"), options.get("labels")
    if comment_lines or not (key_sep or labels == "text"):
        return not (labels in ("multi", "none") and not options.get("weights") and _starts_feature(text, **options))
    if comment_lines is False:
        return key_sep.encode() not in text if key_sep else has_blank
    try:
        if has_blank or not (_row(text, **options).pairs or key_sep):
            return True
    except Ambiguous:
        raise
    except BadLine:
        return True
    raise BadLine


def parse_line(line, num_features=None, extra_features="error", **options):
    """A Row, or None for a comment or an empty line."""
    text = line.removeprefix(b"\xef\xbb\xbf").lstrip(b" \t\v\f")
    if not text.strip(BLANKS) or (text.startswith(b"#") and _is_comment(text, options)):
        if b"\r" in text.rstrip(BLANKS):
            raise BadLine
        return None
    row = _row(text, **options)
    width = num_features.get(row.key, -1) if isinstance(num_features, dict) else num_features
    kept = [pair for pair in row.pairs if width is None or pair[0] < width]
    if width == -1 or (len(kept) < len(row.pairs) and extra_features != "drop"):
        raise BadLine
    return row._replace(pairs=kept)


def parse(text, empty_rows=False, **options):
    """The good rows, and the numbers of the bad lines. `empty_rows` is for the text after a header `rows columns`."""
    rows, bad = [], []
    for number, line in enumerate(io.BytesIO(text), 1):
        line = line.removesuffix(b"\n")
        if empty_rows and not line.removeprefix(b"\xef\xbb\xbf").strip(BLANKS):
            rows.append(Row(None, None, None, None, [], None))
            continue
        try:
            rows += filter(None, [parse_line(line, **options)])
        except BadLine:
            bad.append(number)
    return rows, bad
