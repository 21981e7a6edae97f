"""Keyed text: widths, Parquet by key, and a function on each key."""

import io
from collections import defaultdict

import distributed
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import pipeline
from benchmarks import generate as shapes
from benchmarks.generate import DATA, MB, text_file
from benchmarks.measure import OUT, VECPIPE, clear, compared, median, process, size_of, spark, warmest


def fingerprint(_, examples):
    return examples.X.shape, examples.X.nnz


def the_usual_way(path):
    lines = defaultdict(list)
    with open(path, "rb") as file:
        for line in file:
            key, _, rest = line.partition(b"\x01")
            lines[key.decode()].append(rest)
    loaded = ((key, load_svmlight_file(io.BytesIO(b"".join(own)), zero_based=True)[0]) for key, own in lines.items())
    return {key: (X.shape, X.nnz) for key, X in loaded}


def local_cluster():
    loopback = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    return distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback)


def run():
    path, sparks = text_file(shapes.keyed, 250 * MB), DATA / "spark-out"

    def data():
        return pipeline.read_libsvm(path)

    expected = the_usual_way(path)
    cold, warm = spark("KeyedJob", path, sparks, 1, runs=2), spark("KeyedJob", path, sparks, 3)
    ours = process([*VECPIPE, "convert", path, OUT], runs=5)
    for source in (data(), pipeline.read_parquet(OUT), pipeline.read_parquet(sparks)):
        assert source.map_keys(fingerprint) == expected
    assert (pipeline.read_parquet(OUT)["model_7"].compute().X != data()["model_7"].compute().X).nnz == 0

    yield compared("widths per key", median(lambda: data().num_features()), "Spark, warm", warmest(warm, "widths"), 6)
    yield compared("keyed text to Parquet, whole process", ours.seconds, "Spark", cold.seconds, 15)
    sizes = size_of(OUT) / MB, size_of(sparks) / MB
    yield compared("the size of that Parquet", sizes[0], "Spark", sizes[1], 1) | {
        "vecpipe": f"{sizes[0]:.0f} MB",
        "its time": f"{sizes[1]:.0f} MB",
    }
    from_text = median(lambda: data()["model_7"].compute())
    for layout in ("folders", "flat"):
        seconds = median(lambda layout=layout: data().to_parquet(OUT, layout=layout), before=clear)
        yield compared(f"`to_parquet`, {layout}", seconds, "Spark, warm", warmest(warm, "total"))
        seconds = median(lambda: pipeline.read_parquet(OUT)["model_7"].compute(), runs=30)
        yield compared(f"one key from Parquet, {layout}", seconds, "vecpipe, from the text", from_text, 10)
    usual = median(lambda: the_usual_way(path))
    yield compared(
        "`map_keys`, 200 keys", median(lambda: data().map_keys(fingerprint)), "Python and scikit-learn", usual, 20
    )

    whole = data().compute()
    dumping = median(lambda: dump_svmlight_file(whole.X, whole.y, str(DATA / "written.libsvm")))
    yield compared(
        "`to_libsvm`, reading included",
        median(lambda: data().to_libsvm(OUT), before=clear),
        "scikit-learn, writing only",
        dumping,
        6,
    )

    with local_cluster() as cluster, distributed.Client(cluster):
        assert data().map_keys(fingerprint) == expected
        yield compared(
            "widths per key, two workers", median(lambda: data().num_features()), "Spark, warm", warmest(warm, "widths")
        )
        yield compared(
            "`to_parquet`, two workers",
            median(lambda: data().to_parquet(OUT), before=clear),
            "Spark, warm",
            warmest(warm, "total"),
        )
        yield compared(
            "`map_keys`, two workers", median(lambda: data().map_keys(fingerprint)), "Python and scikit-learn", usual
        )
