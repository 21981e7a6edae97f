"""Fuzz the parser and the writer against the reference, with bounds checks on.

python -m tests.fuzz_text INPUTS [SEED]
"""

import os
import random
import struct
import sys

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import pyarrow as pa

from pipeline.formats.libsvm.diagnose import explain
from pipeline.formats.libsvm.dialect import Dialect, FileFacts, HeaderLine
from pipeline.formats.libsvm.format_text import format_lines
from pipeline.formats.libsvm.options import Options
from pipeline.formats.libsvm.parse import Parsed, Workspace
from pipeline.storage import lines
from pipeline.storage.files import BytesFile
from pipeline.storage.ranges import ByteRange
from tests import reference
from tests.helpers import exact

ODD_NUMBERS = "0 -0 +1 .5 5. 1E-3 1e5 nan -NaN NA inf -Infinity 1e999 1e-999 5e-324 9007199254740993 1e23 00012 0e999"
NAMES = ["{}", "-{}", "city={}", "a:{}", "é{}", "C#{}", "qid:{}:x", "long" * 9 + "{}"] * 30 + ["#{}"]
NOISE = [bytes([byte]) for byte in b" \t\r\n:,#.+-eE019\x01\x00\xff\x0b|"]
NOISE += [b"qid:", b"\xef\xbb\xbf", b"nan", b"NA", b"\xc3\xa9", b"9" * 19, b"\n#", b"\n\n"]


def number(chance, style):
    style = chance.randrange(8) if chance.random() < 0.1 else style
    if style == 0:
        return str(chance.randrange(10))
    if style == 1:
        return chance.choice(ODD_NUMBERS.split())
    if style == 2:
        return repr(struct.unpack("d", chance.randbytes(8))[0])
    if style == 3:
        digits = "".join(chance.choices("0123456789", k=chance.randrange(1, 30)))
        point = chance.randrange(len(digits) + 1)
        return (
            f"{chance.choice(['', '-'])}{digits[:point]}.{digits[point:]}{chance.choice(['', 'e7', 'E-12', 'e+100'])}"
        )
    return f"{chance.gauss(0, 1) * 10.0 ** chance.randrange(-8, 9):.{chance.randrange(19)}{'efgg'[style - 4]}}"


def line(chance, options, style):
    label = {
        "none": "",
        "text": chance.choice(["spam", "é", "C#", "7", "#1"]),
        "multi": chance.choice([",", ", "]).join(str(chance.randrange(30)) for _ in range(chance.randrange(4))),
    }.get(options["labels"], number(chance, chance.choice([0, 0, 5])))
    tokens = [label + (f":{number(chance, 5)}" if options["weights"] and chance.random() < 0.7 else "")]
    if chance.random() < 0.2:
        tokens.append(f"qid:{chance.choice([1, -5, 2**63 - 1, -(2**63), 2**63])}")
    top = chance.choice([40, 1000, 1000, 10**6, 10**9, 10**17, 2**63 - 1])
    indices = chance.sample(range(top), min(chance.choice([0, 1, 2, 5, 5, 12, 40, 40, 300]), top))
    if chance.random() < (0.02 if options.get("repeated", "error") == "error" else 0.5):
        indices += chance.choices(indices, k=len(indices) // 2)
    for index in sorted(indices) if chance.random() < 0.8 else indices:
        is_bare = options.get("bare_indices") and chance.random() < 0.7
        name = chance.choice(NAMES).format(index) if options.get("hash_features") else index
        tokens.append(str(name) if is_bare else f"{name}:{number(chance, style)}")
    if chance.random() < 0.2:
        tokens.append(chance.choice(["# a 1:2", "#", "#é "]))
    key = chance.choice(["a", "b c", "007", "é", "#a", "# b"]) + options["key_sep"] if options["key_sep"] else ""
    return key + chance.choice([" ", " ", " ", "\t", "  "]).join(tokens) + chance.choice(["\n", "\n", "\r\n", " \n"])


def sample(chance):
    labels = chance.choice(["number", "number", "binary", "multi", "text", "none"])
    key_sep = chance.choice([False, False, "\x01", "\t", "||"])
    options = {
        "key_sep": key_sep,
        "labels": labels,
        "weights": labels != "none" and chance.random() < 0.2,
        "index_base": chance.randrange(2),
        "num_features": chance.choice([None, None, None, 900, {"a": 30, "é": 10**18} if key_sep else 10**18]),
        "extra_features": chance.choice(["error", "drop"]),
        "comment_lines": chance.choice([None, None, True, False]),
        "repeated": chance.choice(["error", "error", "sum", "last"]),
        "bare_indices": chance.random() < 0.15,
    }
    if chance.random() < 0.15:
        options |= {"hash_features": chance.choice([1, 50, 2**20, 2**31 - 1]), "num_features": None, "repeated": "sum"}
    style = chance.randrange(8)
    text = bytearray("".join(line(chance, options, style) for _ in range(chance.randrange(1, 6))).encode())
    for _ in range(chance.choice([0, 0, 1, 1, 2, 8])):
        place = chance.randrange(len(text) + 1)
        text[place : place + chance.randrange(3)] = chance.choice([b"", *NOISE])
    return bytes(text), options


def parse(text, options, facts):
    """The rows, the bad lines' numbers, and the blocks' tables."""
    separator = (options["key_sep"] or "").encode()
    dialect = Dialect(Options(**options, on_error="skip"), separator, bool(separator))
    tables, bad = [], []
    for batch in lines.read_lines([ByteRange(BytesFile.of("fuzz", text), 0, 0, len(text))]):
        parsed = Parsed(batch, dialect, facts, Workspace())
        for fault in parsed.faults():
            assert explain(fault, dialect)
            bad.append(text.count(b"\n", 0, fault.offset) + 1)
        faults, table = [*parsed.faults()], parsed.block().table
        checked = Parsed(batch, dialect, facts, Workspace(), values=False)
        assert [*checked.faults()] == faults
        assert repr(checked.block().table.to_pydict()) == repr(table.drop_columns("values").to_pydict())
        tables.append(table)
    rows = [
        reference.Row(
            *map(row.get, ("key", "label", "weight", "qid")),
            [*zip(row["indices"], row["values"], strict=True)],
            row.get("comment"),
        )
        for table in tables
        for row in table.to_pylist()
    ]
    return rows, bad, tables


def can_be_written(row):
    """A line would lose a byte-order mark at its start, and an empty line is no row."""
    first = row.key or (row.label if isinstance(row.label, str) else "")
    return not first.startswith(("\ufeff", "#", "\r")) and "\x01" not in (row.key or "") and bool(row.key or row.pairs)


def check(text, options):
    has_header = options["labels"] == "none" and not options["key_sep"] and len(text) % 2
    if has_header:
        rows, bad, tables = parse(b"\n9 9\n" + text, options, {0: FileFacts(HeaderLine(9, 9, None, 1))})
        bad = [number - 2 for number in bad]
    else:
        rows, bad, tables = parse(text, options, {})
    expected_rows, expected_bad = reference.parse(text, has_header, **options)
    assert bad == expected_bad, (bad, expected_bad)
    assert repr(rows) == repr(expected_rows) if options["repeated"] == "sum" else exact(rows) == exact(expected_rows)
    if rows and all(map(can_be_written, rows)):
        table = pa.concat_tables(tables, promote_options="permissive")
        written = b"".join(
            map(bytes, format_lines(table, options["labels"], options["index_base"], bool(options["key_sep"])))
        )
        again, bad = reference.parse(
            written, **options | {"key_sep": options["key_sep"] and "\x01", "num_features": None, "hash_features": None}
        )
        assert not bad and repr(again) == repr(rows), written


def main(count, seed=0):
    chance = random.Random(seed)
    for _ in range(count):
        text, options = sample(chance)
        try:
            check(text, options)
        except Exception:
            print(repr(text), options)
            raise
    print(f"{count} inputs agree")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
