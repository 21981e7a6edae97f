"""A slow, plain LibSVM parser: the oracle for the kernel. It shares no code with the product."""

import re
from typing import NamedTuple

BLANKS = b" \t\v\f\r"
B = rb"[ \t\v\f]"
NUMBER = rb"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|infinity|inf)"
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


def _label(text, labels, weights):
    if labels == "none":
        return None, None, text
    if labels == "multi" and not weights and re.match(rb"[^ \t\v\f#,:]*:|#|\Z", text):
        return [], None, text
    first = {"text": rb"[^\x00-\x20:#][^\x00-\x20:]*+", "multi": rb"%b(?:,%b*%b)*" % (NUMBER, B, NUMBER)}
    weight = rb"(?::%b*(%b))?" % (B, NUMBER) if weights else b"()"
    found, rest = _match(rb"(%b)%b%b" % (first.get(labels, NUMBER), weight, END), text)
    if labels == "text":
        label = _utf8(found[1])
    elif labels == "multi":
        label = [float(item) for item in found[1].split(b",")]
        if not all(0 <= item < 2**31 - 1 and item.is_integer() for item in label):
            raise BadLine
    else:
        label = float(found[1]) if labels == "number" else float(float(found[1]) > 0)
    return label, float(found[2] or 1) if weights else None, rest


def parse_line(line, key_sep=False, index_base=0, labels="number", weights=False, num_features=None, extra_features=""):
    """A Row, or None for a comment or an empty line."""
    line = line.removeprefix(b"\xef\xbb\xbf")
    text = line.lstrip(b" \t\v\f")
    if not text.strip(BLANKS):
        return None
    key = None
    if key_sep and not text.startswith(b"#"):
        key, found, text = text.partition(key_sep.encode())
        key = key.rstrip(BLANKS)
        if not found or not 0 < len(key) <= 4096:
            raise BadLine
        key, text = _utf8(key), text.lstrip(b" \t\v\f")
    text = text.rstrip(BLANKS)
    if b"\r" in text:
        raise BadLine
    if key is None and text.startswith(b"#"):
        return None
    label, weight, text = _label(text, labels, weights)
    qid, pairs = None, {}
    while (text := text.lstrip(BLANKS)) and not text.startswith(b"#"):
        if text.startswith(b"qid:") and qid is None:
            found, text = _match(rb"qid:%b*([+-]?\d+)%b" % (B, END), text)
            if not -(2**63) <= (qid := int(found[1])) < 2**63:
                raise BadLine
            continue
        found, text = _match(rb"(\+?\d+):%b*(%b)%b" % (B, NUMBER, END), text)
        column = int(found[1]) - index_base
        if column in pairs or column < 0 or int(found[1]) > 2**63 - 2:
            raise BadLine
        pairs[column] = float(found[2])
    width = num_features.get(key, -1) if isinstance(num_features, dict) else num_features
    kept = sorted(pair for pair in pairs.items() if width is None or pair[0] < width)
    if width == -1 or (len(kept) < len(pairs) and extra_features != "drop"):
        raise BadLine
    return Row(key, label, weight, qid, kept, text[1:].strip(BLANKS).decode(errors="replace") if text else None)


def parse(text, **options):
    """The good rows, and the numbers of the bad lines."""
    rows, bad = [], []
    for number, line in enumerate(text.split(b"\n"), 1):
        try:
            rows += filter(None, [parse_line(line, **options)])
        except BadLine:
            bad.append(number)
    return rows, bad
