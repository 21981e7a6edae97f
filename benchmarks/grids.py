"""Object files of 2 million rows by 36 to Parquet, beside the Spark job that does the same."""

import re
import statistics

import numpy as np
import pyarrow.parquet as pq

import pipeline
from benchmarks.cluster import two_workers
from benchmarks.generate import DATA
from benchmarks.measure import OUT, VECPIPE, clear, compared, median, process, spark

YEARS = range(1980, 2016)
KINDS = {
    "dense rows": ("dense", "doy"),
    "varying sparse rows": ("mixed", "doy"),
    "all-distinct dense rows": ("dense", "random"),
    "deflated records": ("dense", "doy", "Default"),
}


def object_file(rows, parts, *kind):
    path = DATA / "-".join(["grid", str(rows), *kind])
    if not (path / "_SUCCESS").exists():
        spark("MakeLarge", rows, parts, path, *kind, before=lambda: clear(path))
    return path


def row_hashes(folder):
    """Sorted, since Spark reads the parts in whatever order the filesystem lists them."""
    hashes = 0
    for column in pq.read_table(folder).columns:
        hashes = hashes * 1_000_003 + (column.to_numpy().view(np.uint64) ^ column.to_numpy().view(np.uint64) >> 32)
    return np.sort(hashes)


def spark_times(path):
    """One process does the job four times. Gives its time without the last three, and the median of those."""
    finished = spark("NotebookJob", path, OUT, 4)
    _, *repeats = map(float, re.findall(r"in_job_seconds=([\d.]+)", finished.output))
    return finished.seconds - sum(repeats), statistics.median(repeats)


def run():
    for title, kind in KINDS.items():
        path = object_file(2_000_000, 16, *kind)
        is_compressed = len(kind) > 2

        def convert(path=path):
            pipeline.write_grid(pipeline.grid_dataframe(pipeline.read_grid(path), YEARS), OUT)

        cold, warm = spark_times(path)
        expected = row_hashes(OUT)
        ours = process([*VECPIPE, "grid", path, OUT, "--years", "1980:2015"], runs=3)
        assert np.array_equal(row_hashes(OUT), expected)
        yield compared(f"{title}, whole process", ours.seconds, "Spark", cold, 8)
        yield compared(f"{title}, warm", median(convert, before=clear), "Spark, warm", warm, 5 if is_compressed else 8)
        assert np.array_equal(row_hashes(OUT), expected)
        if title == "varying sparse rows":
            with two_workers():
                yield compared(f"{title}, two workers", median(convert, 5, 10, clear), "Spark, warm", warm)
            yield from reading_back()


def stacked(folder):
    return np.column_stack([column.to_numpy() for column in pq.read_table(folder).columns])


def reading_back():
    assert np.array_equal(pipeline.read_grid(OUT).compute(), stacked(OUT))
    ours, theirs = median(lambda: pipeline.read_grid(OUT).compute(), 5), median(lambda: stacked(OUT), 5)
    yield compared("that Parquet to an array in memory", ours, "pyarrow and `column_stack`", theirs, 1)
