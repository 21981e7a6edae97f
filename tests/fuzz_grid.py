"""Fuzz the object-file decoder on altered copies of the fixtures, with bounds checks on and memory capped.

python -m tests.fuzz_grid INPUTS [SEED]
"""

import os
import random
import resource
import sys

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # the others reserve address space, which the cap would count

import numpy as np
import psutil

from pipeline import FormatError
from pipeline.formats.objectfile.elements import HEAD_BYTES, declared_elements
from pipeline.formats.objectfile.parts import ObjectFile, first_element
from pipeline.storage.files import BytesFile
from tests.helpers import SPARK, same_bits
from tests.spark_fixtures import GRIDS, expected_grid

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


def decode(content, element, checksums=None):
    """The values, a row for each column, read as two ranges."""
    part, middle = ObjectFile(BytesFile.of("fuzz", content), checksums), len(content) // 2 + 1
    batches = [np.empty((element.width, 0))]
    for start, stop in (0, middle), (middle, len(content) + 1):
        for found in part.elements(element, start, stop):
            batches.append(np.empty((element.width, len(found))))
            found.decode(batches[-1], 0)
    with part.open(HEAD_BYTES) as reader:
        for records in reader.in_range(0, len(content)):
            declared_elements(part.file, records, element)
    return np.hstack(batches)


def alter(chance, content):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 5])):
        place = chance.randrange(min(len(content), chance.choice([450, 10**6])) + 1)
        new = chance.choice([chance.randbytes(1), chance.choice(WORDS), content[chance.randrange(500) :][:5]])
        content[place : place + chance.choice([len(new)] * 8 + [0, 10**6])] = new
    return bytes(content)


def originals():
    """The first part of each fixture, which must still give its rows."""
    for name in GRIDS:
        content, crc = ((SPARK / name / file).read_bytes() for file in ("part-00000", ".part-00000.crc"))
        element, *_ = first_element([ObjectFile(BytesFile.of(name, content), None)])
        rows = decode(content, element, checksums := BytesFile.of("crc", crc)).T
        assert len(rows) and same_bits(rows, expected_grid(name)[: len(rows)]), f"{name} no longer decodes"
        if len(content) < 20_000:
            yield content, element, checksums


def main(count, seed=0):
    chance, files = random.Random(seed), list(originals())
    cap = psutil.Process().memory_info().vms + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    refused = 0
    for _ in range(count):
        content, element, checksums = chance.choice(files)
        altered, checked = alter(chance, content), chance.random() < 0.1
        try:
            decode(altered, element, checksums if checked else None)
        except FormatError:
            refused += 1
        else:
            assert not checked or altered == content, "an alteration got past the checksums"
    print(f"{count} inputs, {refused} refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
