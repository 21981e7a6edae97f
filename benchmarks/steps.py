"""Steps, batches and scoring, on 250 MB of keyed text."""

import copy
import io
from functools import partial

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

import pipeline
from benchmarks import generate as shapes
from benchmarks.cluster import two_workers
from benchmarks.generate import DATA, MB, text_file
from benchmarks.keyed import lines_by_key
from benchmarks.measure import OUT, VECPIPE, clear, compared, median, process

WIDTH = 10_000


def probability(model, X):
    return model.predict_proba(X)[:, 1]


def scores_by_loop(path, models):
    loaded = ((key, io.BytesIO(b"".join(own))) for key, own in lines_by_key(path).items())
    options = {"n_features": WIDTH, "zero_based": True}
    return {key: probability(models[key], load_svmlight_file(text, **options)[0]) for key, text in loaded}


def rows_in(batches):
    return sum(map(len, batches))


def of_shape(shape, title):
    path = text_file(shape, 250 * MB)
    data = partial(pipeline.read_libsvm, path)
    whole, flat = median(lambda: data().compute()), median(lambda: data().to_parquet(OUT, layout="flat"), before=clear)
    # These keep nearly all rows, so that the sink has as much to do as without them.
    for name, step in {"filter": lambda d: d.filter(lambda e: e.y < 2), "split": lambda d: d.split(0.01)[0]}.items():
        ours = median(lambda step=step: step(data()).compute())
        yield compared(f"`{name}` and `compute()`, {title}", ours, "`compute()` alone", whole, 0.8)
        ours = median(lambda step=step: step(data()).to_parquet(OUT, layout="flat"), before=clear)
        yield compared(f"`{name}` and `to_parquet`, {title}", ours, "`to_parquet` alone", flat, 0.8)
    for name, shuffle, target in (("shuffled `batches`", True, 0.5), ("`batches` in order", False, None)):
        ours = median(lambda shuffle=shuffle: rows_in(data().batches(8192, shuffle)))
        yield compared(f"{name}, {title}", ours, "our `compute()`", whole, target)

    first = pipeline.read_libsvm(path, num_features=WIDTH).head(2000)
    model = LogisticRegression().fit(first.X, first.y)
    models, results = {key: copy.copy(model) for key in data()}, {}
    runs = 3 if len(models) < 1000 else 1
    theirs = median(lambda: results.update(theirs=scores_by_loop(path, models)), runs=1)
    ours = median(lambda: results.update(ours=data().predict(models, probability).compute()), runs=runs)
    own = results["ours"][results["ours"].key == "model_7"].columns["prediction"]
    assert np.allclose(own, results["theirs"]["model_7"], rtol=1e-12)
    yield compared(f"`predict`, {title}", ours, "scikit-learn's loader and a loop", theirs, 3)
    if runs > 1:
        with two_workers():
            ours = median(lambda: data().predict(models, probability).compute(), runs=3)
            yield compared(f"`predict`, {title}, two workers", ours, "scikit-learn's loader and a loop", theirs)
            ours = median(lambda: rows_in(data().batches(8192, True)), runs=3)
            yield compared(f"shuffled `batches`, {title}, two workers", ours, "our `compute()`", whole)
        other = DATA / "other-out"
        ours = process(
            [*VECPIPE, "split", path, OUT, other, "--fraction", 0.2], 3, before=lambda: (clear(), clear(other))
        )
        converted = process([*VECPIPE, "convert", path, OUT], 3)
        yield compared(f"`vecpipe split`, {title}", ours.seconds, "`vecpipe convert`", converted.seconds)


def run():
    yield from of_shape(shapes.keyed, "200 keys")
    yield from of_shape(shapes.many_keys, "100,000 keys")
