"""Start-up, compile time, memory, and the use of a second core."""

import sys
import tempfile
from pathlib import Path

import dask

import pipeline
from benchmarks import generate as shapes
from benchmarks.generate import MB, text_file
from benchmarks.measure import OUT, VECPIPE, duration, median, process
from benchmarks.text import MAIN

EXAMPLE_GRID = Path(__file__).parents[1] / "examples/data/grid"
PEAK_OF_COMPUTE = """
import resource, sys, pipeline
pipeline.read_libsvm(sys.argv[1]).compute()
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
before = peak()
read = pipeline.read_parquet if sys.argv[2].endswith("out") else pipeline.read_libsvm
e = read(sys.argv[2]).compute()
print((peak() - before) / sum(a.nbytes for a in (e.X.data, e.X.indices, e.X.indptr, e.y)))
"""


def row(work, figure, target="", met=True):
    return {"work": work, "figure": figure, "target": target + ("" if met else ", **missed**")}


def run():
    small = text_file(shapes.tfidf, 30_000)
    ours, theirs = (
        process([sys.executable, "-c", script, small], runs=7).seconds
        for script in (
            "import sys, pipeline; pipeline.read_libsvm(sys.argv[1]).compute()",
            "import sys; from sklearn.datasets import load_svmlight_file; load_svmlight_file(sys.argv[1])",
        )
    )
    yield row(
        "a 30 KB file, whole process",
        f"{duration(ours)}, {theirs / ours:.1f}x scikit-learn's speed",
        "1x",
        ours <= theirs,
    )
    yield row("`vecpipe --help`", duration(process([*VECPIPE, "--help"], runs=5).seconds))
    for command in (["convert", text_file(shapes.keyed, 30_000), OUT], ["grid", EXAMPLE_GRID, OUT]):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (process([*VECPIPE, *command], env={"NUMBA_CACHE_DIR": cache}).seconds for _ in range(2))
        yield row(f"compiling, on the first `vecpipe {command[0]}`", duration(cold - warm), "a few seconds")

    sources = {shape.__name__.replace("_", " "): text_file(shape, 250 * MB) for shape in (*MAIN, shapes.short_rows)}
    pipeline.read_libsvm(sources["tfidf"]).to_parquet(OUT, overwrite=True)
    for title, path in (sources | {"Parquet": OUT, ".gz": sources["tfidf"].with_suffix(".gz")}).items():
        if path.exists():
            ratio = float(
                process([sys.executable, "-c", PEAK_OF_COMPUTE, small, path], before=lambda: None).output.split()[0]
            )
            yield row(f"peak memory of `compute()`, {title}", f"{ratio:.2f}x the result", "1.3x", ratio <= 1.3)
    for title, path in sources.items():
        times = []
        for threads in (1, 2):
            with dask.config.set(num_workers=threads):
                times.append(median(lambda path=path: pipeline.read_libsvm(path).compute(), runs=15))
        yield row(
            f"two threads against one, {title}", f"{times[0] / times[1]:.2f}x", "1.8x", times[0] / times[1] >= 1.8
        )
