"""Parquet files of sparse vectors, written by pyarrow in each way that its pages can be laid out."""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.vectors.schema import SPARK_VECTOR

INDICES = "features.indices.list.element"
ENCODINGS = {
    "plain": {"use_dictionary": False},
    "deltas": {"use_dictionary": False, "column_encoding": {INDICES: "DELTA_BINARY_PACKED"}},
    "dictionary": {},
    "outgrown dictionary": {"dictionary_pagesize_limit": 64},
}
LAYOUTS = {
    f"{name}, version {version}, {codec}": options | {"data_page_version": version, "compression": codec}
    for (name, options), version, codec in product(ENCODINGS.items(), ["1.0", "2.0"], ["snappy", "none"])
}


def sparse_rows(seed, rows, longest=40):
    """Runs of empty, short and long rows, with indices up to the largest, and values that repeat or do not."""
    random, width = np.random.default_rng(seed), [50, 10**6, 2**31 - 1][seed % 3]
    lengths = np.repeat(random.choice([0, 0, 1, 3, longest], rows), random.choice([1, 1, 1, 12], rows))[:rows]
    indices = [np.unique(random.integers(width, size=length)).tolist() for length in lengths]
    choices = [[1.0], [-0.0, 0.0, np.inf, 5e-324], random.random(5000)][seed // 3 % 3]
    return [(0, width, own, random.choice(choices, len(own)).tolist()) for own in indices]


def write_rows(where, rows, **options):
    table = pa.table({"label": np.arange(len(rows), dtype=float), "features": pa.array(rows, SPARK_VECTOR)})
    pq.write_table(table, where, **{"write_batch_size": 50, "data_page_size": 300} | options)
    return where
