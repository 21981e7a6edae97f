"""Fuzz the page decoder on altered column chunks, with bounds checks on. pyarrow is the oracle.

python -m tests.fuzz_parquet INPUTS [SEED]
"""

import io
import os
import random
import sys
from contextlib import suppress

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.vectors.pages import UnusualError, read_lists
from tests.vector_files import LAYOUTS, sparse_rows, write_rows

LEAVES = {"indices": (3, np.int32), "values": (4, np.float64)}


def alter(chance, content, chunk):
    content, first = bytearray(content), chunk.dictionary_page_offset or chunk.data_page_offset
    for _ in range(chance.choice([1, 1, 2, 4])):
        place = first + chance.randrange(min(chunk.total_compressed_size, chance.choice([60, 10**6])))
        content[place] = chance.choice([0, 1, 0xFF, chance.randrange(256), content[place] ^ 1 << chance.randrange(8)])
    return bytes(content)


def main(count, seed=0):
    chance, refused = random.Random(seed), 0
    files = [
        write_rows(io.BytesIO(), sparse_rows(own, 40), **layout).getvalue()
        for layout in LAYOUTS.values()
        for own in range(9)
    ]
    for _ in range(count):
        content, (name, (leaf, dtype)) = chance.choice(files), chance.choice([*LEAVES.items()])
        chunk = pq.read_metadata(pa.BufferReader(content)).row_group(0).column(leaf)
        altered, items = alter(chance, content, chunk), np.empty(chunk.num_values, dtype)
        try:
            offsets = read_lists(pa.BufferReader(altered), chunk, 3, 40, items)
        except UnusualError:
            assert altered != content
            refused += 1
            continue
        with suppress(OSError, pa.ArrowInvalid):  # pyarrow also minds fields that say nothing of the lists
            table = pq.ParquetFile(pa.BufferReader(altered)).read([f"features.{name}"], use_threads=False)
            expected = table["features"].combine_chunks().field(name)
            assert offsets.tolist() == expected.offsets.to_pylist()
            assert items[: offsets[-1]].tobytes() == expected.values.to_numpy().tobytes()
    print(f"{count} inputs, {refused} refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
