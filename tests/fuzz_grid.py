"""Fuzz the object-file decoder on altered copies of the fixtures, with bounds checks on and memory capped.

python -m tests.fuzz_grid INPUTS [SEED]
"""

import os
import random
import resource
import sys

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # the others reserve address space, which the cap would count

import psutil

from pipeline import FormatError
from pipeline.formats.objectfile.records import PartFile
from pipeline.formats.objectfile.rows import RowForm
from pipeline.grid.object_file import RecordRange
from pipeline.storage.files import BytesFile
from tests.helpers import SPARK

HEADROOM = 512 << 20
WORDS = [
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\x01\0\0\0",
    b"q\0~\0\x01",
    b"q\0~\0\x03",
    b"p",
    b"sq\0~\0\x02",
]


def decode(content, form, checksums=None):
    part = PartFile(BytesFile.of("fuzz", content), checksums)
    halves = (
        RecordRange(part, form, False, 0, len(content) // 2 + 1),
        RecordRange(part, form, False, len(content) // 2 + 1, len(content) + 1),
    )
    return [slab for half in halves for slab in half.slabs()]


def alter(chance, content):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 5])):
        place = chance.randrange(min(len(content), chance.choice([450, 10**6])) + 1)
        new = chance.choice([chance.randbytes(1), chance.choice(WORDS), content[chance.randrange(500) :][:5]])
        content[place : place + chance.choice([len(new)] * 8 + [0, 10**6])] = new
    return bytes(content)


def originals():
    for path in sorted(SPARK.glob("*/part-0000[02]")):
        content, crc = path.read_bytes(), path.with_name(f".{path.name}.crc").read_bytes()
        try:
            first = next(
                RecordRange(PartFile(BytesFile.of("", content), None), RowForm(), False, 0, len(content)).found()
            )
            decode(content, first.form, BytesFile.of("crc", crc))
        except (FormatError, StopIteration):
            continue
        if len(content) < 20_000:
            yield content, first.form, BytesFile.of("crc", crc)


def main(count, seed=0):
    chance, files = random.Random(seed), list(originals())
    cap = psutil.Process().memory_info().vms + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    refused = 0
    for _ in range(count):
        content, form, checksums = chance.choice(files)
        altered, checked = alter(chance, content), chance.random() < 0.1
        try:
            slabs = decode(altered, form, checksums if checked else None)
        except FormatError:
            refused += 1
        else:
            assert not checked or altered == content, "an alteration got past the checksums"
            assert all(len(slab.columns) == form.width for slab in slabs)
    print(f"{count} inputs, {refused} refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
