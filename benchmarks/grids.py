"""Object files to Parquet, 2 million rows by 36, beside the Spark job that does the same."""

import distributed
import numpy as np
import pyarrow.parquet as pq

import pipeline
from benchmarks.generate import DATA
from benchmarks.keyed import local_cluster
from benchmarks.measure import OUT, VECPIPE, clear, compared, median, process, spark, warmest

KINDS = {
    "dense rows": ("dense", "doy"),
    "full sparse rows": ("sparse", "doy"),
    "varying sparse rows": ("mixed", "doy"),
    "all-distinct dense rows": ("dense", "random"),
}


def object_file(rows, parts, kind, values):
    path = DATA / f"grid-{rows}-{kind}-{values}"
    if not (path / "_SUCCESS").exists():
        spark("MakeLarge", rows, parts, path, kind, values, before=lambda: clear(path))
    return path


def row_hashes(folder):
    """Sorted, since Spark reads the parts in whatever order the filesystem lists them."""
    hashes = 0
    for column in pq.read_table(folder).columns:
        hashes = hashes * 1_000_003 + (column.to_numpy().view(np.uint64) ^ column.to_numpy().view(np.uint64) >> 32)
    return np.sort(hashes)


def run():
    for title, kind in KINDS.items():
        path = object_file(2_000_000, 16, *kind)

        def convert(path=path):
            pipeline.write_grid(pipeline.read_grid(path), OUT, columns=range(1980, 2016))

        warm, cold = (
            warmest(spark("NotebookJob", path, OUT, 4), "in_job_seconds"),
            spark("NotebookJob", path, OUT, runs=2),
        )
        expected = row_hashes(OUT)
        ours = process([*VECPIPE, "grid", path, OUT, "--years", "1980:2015"], runs=5)
        assert np.array_equal(row_hashes(OUT), expected)
        yield compared(f"{title}, whole process", ours.seconds, "Spark", cold.seconds, 8)
        yield compared(f"{title}, warm", median(convert, before=clear), "Spark, warm", warm, 5)
        assert np.array_equal(row_hashes(OUT), expected)
        if kind == ("mixed", "doy"):
            with local_cluster() as cluster, distributed.Client(cluster):
                yield compared(f"{title}, two workers", median(convert, before=clear), "Spark, warm", warm)
