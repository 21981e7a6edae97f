"""Keyed text: widths, Parquet by key, and a function on each key."""

import io
import sys
from collections import defaultdict
from functools import partial

import duckdb
import pyarrow.parquet as pq
from sklearn.datasets import load_svmlight_file

import pipeline
from benchmarks import generate as shapes
from benchmarks import peers
from benchmarks.cluster import two_workers
from benchmarks.generate import DATA, MB, text_file
from benchmarks.measure import OUT, VECPIPE, clear, compared, median, process, size_of, spark, warmest

ENGINES = ["DuckDB", "Polars"]


def fingerprint(_, examples):
    return examples.X.shape, examples.X.nnz


def lines_by_key(path):
    lines = defaultdict(list)
    with open(path, "rb") as file:
        for line in file:
            key, _, rest = line.partition(b"\x01")
            lines[key.decode()].append(rest)
    return lines


def the_usual_way(path):
    loaded = (
        (key, load_svmlight_file(io.BytesIO(b"".join(own)), zero_based=True)[0])
        for key, own in lines_by_key(path).items()
    )
    return {key: (X.shape, X.nnz) for key, X in loaded}


def strongest(time):
    """The faster engine, and its time, given how to time the function that has its name before the job's."""
    return min(((engine, time(engine.lower())) for engine in ENGINES), key=lambda pair: pair[1])


def against_engines(path, expected):
    data, sizes = partial(pipeline.read_libsvm, path), {}

    def time_widths(engine):
        widths = partial(getattr(peers, f"{engine}_widths"), str(path))
        assert widths() == {key: shape[1] for key, (shape, _) in expected.items()}
        return median(widths)

    def time_parquet(engine):
        seconds = median(partial(getattr(peers, f"{engine}_parquet"), str(path), str(OUT)), before=clear)
        stored = duckdb.execute('SELECT sum(len("values")) FROM read_parquet(?)', [f"{OUT}/*/*"]).fetchone()[0]
        assert stored == sum(values for _, values in expected.values())
        sizes[engine] = size_of(OUT)
        return seconds

    widths, parquet = strongest(time_widths), strongest(time_parquet)
    yield compared("widths per key", median(lambda: data().num_features(), runs=15), *widths, 2)
    yield compared("keyed text to Parquet", median(lambda: data().to_parquet(OUT), before=clear), *parquet, 3.5)
    yield size_row(
        size_of(OUT), *min(((engine, sizes[engine.lower()]) for engine in ENGINES), key=lambda pair: pair[1])
    )
    yield compared(
        "the same, flat layout", median(lambda: data().to_parquet(OUT, layout="flat"), before=clear), *parquet
    )
    with two_workers():
        assert data().map_keys(fingerprint) == expected
        yield compared("widths per key, two workers", median(lambda: data().num_features()), *widths)
        yield compared("to Parquet, two workers", median(lambda: data().to_parquet(OUT), before=clear), *parquet)
    for size, target in ((250, None), (2500, 3)):
        source = text_file(shapes.keyed, size * MB)
        command = [sys.executable, "-m", "benchmarks.peers"]
        theirs = strongest(lambda engine: process([*command, f"{engine}_parquet", source, OUT], 3).seconds)  # noqa: B023
        ours = process([*VECPIPE, "convert", source, OUT], 3).seconds
        yield compared(f"keyed text to Parquet, process, {size / 1000:g} GB", ours, *theirs, target)


def size_row(ours, peer, theirs):
    sizes = {"vecpipe": f"{ours / MB:.0f} MB", "its time": f"{theirs / MB:.0f} MB"}
    return compared("the size of that Parquet", ours, peer, theirs, 1) | sizes


def against_spark(path, expected):
    data, sparks = partial(pipeline.read_libsvm, path), DATA / "spark-out"
    warm = spark("KeyedJob", path, sparks, 2)
    assert pipeline.read_parquet(sparks).map_keys(fingerprint) == expected
    yield compared("widths per key", median(lambda: data().num_features()), "Spark", warmest(warm, "widths"))
    yield compared(
        "keyed text to Parquet", median(lambda: data().to_parquet(OUT), before=clear), "Spark", warmest(warm, "total")
    )
    yield size_row(size_of(OUT), "Spark", size_of(sparks))


def from_parquet(path, expected):
    stored = partial(pipeline.read_parquet, OUT)
    for layout in ("flat", "folders"):
        clear(), pipeline.read_libsvm(path).to_parquet(OUT, layout=layout)
        assert stored().map_keys(fingerprint) == expected
        whole, theirs = median(lambda: stored().compute()), median(lambda: pq.read_table(OUT))
        yield compared(f"our Parquet to a matrix, {layout}", whole, "`pyarrow.parquet.read_table`", theirs, 0.8)
        loop = median(lambda: [len(data[key].compute()) for data in [stored()] for key in data], runs=3)
        yield compared(f"a loop over 200 `data[key]`, {layout}", loop, "our `compute()`", whole)
    yield compared(
        "`map_keys` on key folders", median(lambda: stored().map_keys(fingerprint)), "our `compute()`", whole, 0.8
    )
    for source, data in {"them": stored(), "text": pipeline.read_libsvm(path)}.items():
        kept = data.persist()
        ours, theirs = median(partial(kept.map_keys, fingerprint)), median(kept.compute)
        yield compared(f"`map_keys` on rows persisted from {source}", ours, "our `compute()`", theirs, 0.8)


def run():
    path = text_file(shapes.keyed, 250 * MB)
    expected = the_usual_way(path)
    assert pipeline.read_libsvm(path).map_keys(fingerprint) == expected
    for section in (against_engines, against_spark, from_parquet):
        yield from section(path, expected)
    ours, theirs = (
        median(lambda: pipeline.read_libsvm(path).map_keys(fingerprint)),
        median(lambda: the_usual_way(path), runs=1),
    )
    yield compared("`map_keys` on text", ours, "Python and scikit-learn", theirs, 20)
