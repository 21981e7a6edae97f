"""From rows to a model per key to scores, in memory and out of core."""

import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.sparse
import xgboost
from sklearn.linear_model import LogisticRegression, SGDClassifier

import pipeline
from pipeline.dataset.grouping import shuffle
from tests.helpers import TRAIN, keyed_text


def fit(key, e):
    return LogisticRegression().fit(e.X, e.y)


@pytest.fixture(scope="module")
def models():
    return pipeline.read_libsvm(TRAIN).map_keys(fit)


def test_failures_are_collected_with_one_warning(write):
    data = pipeline.read_libsvm(write(TRAIN.read_bytes() + b"new\x011 1:1\nodd\x011 1:1\n"))
    with pytest.warns(pipeline.DataLeftOutWarning, match="failed on 2 of 5 keys") as caught:
        models = data.map_keys(fit, on_error="collect")
    assert len(caught) == 1 and list(models) == ["garden", "shoes", "toys"] and isinstance(models, dict)
    assert list(pickle.loads(pickle.dumps(models)).errors) == ["new", "odd"] and "class" in str(models.errors["new"])
    with pytest.raises(KeyError, match=r"'new', whose fit failed.*unknown_keys"):
        data.predict(models).compute()


@pytest.mark.parametrize("blocksize", [None, 12, 700])
@pytest.mark.parametrize("method", ["predict", "predict_proba", lambda model, X: model.predict_proba(X)[:, 1]])
def test_predictions_come_in_input_order(write, tmp_path, models, method, blocksize):
    path = write(b"new\x011 1:1\n" + b"".join(TRAIN.read_bytes().splitlines(True)[:30]) + b"shoes\x011 2:1 50:1\n")
    data = pipeline.read_libsvm(path, row_number=True, blocksize=blocksize)
    e, scored = data.compute(), data.predict(models, method, unknown_keys="nan")
    score = (lambda model, X: getattr(model, method)(X)) if isinstance(method, str) else method
    expected = [score(models[k], e.X[[n], : models[k].n_features_in_])[0] for n, k in enumerate(e.key) if n]
    with pytest.warns(pipeline.DataLeftOutWarning, match="dropped 1 value"):
        found = np.stack(scored.compute().columns["prediction"])
        assert scored.to_parquet(tmp_path / "out").dropped_values == 1
    assert np.isnan(found[0]).all() and np.allclose(found[1:], expected, rtol=1e-12)
    stored = pipeline.read_parquet(tmp_path / "out").compute().columns
    assert np.array_equal(np.stack(stored["prediction"]), found[stored["row"]], equal_nan=True)


@pytest.mark.parametrize("persisted", [False, True])
def test_each_of_many_models_is_called_once_however_many_partitions_there_are(write, persisted):
    keys, called = [f"k{n * 7 % 2000}" for n in range(6000)], []
    data = pipeline.read_libsvm(write("".join(f"{key}\x011 0:1\n" for key in keys)), row_number=True, blocksize=5000)
    scored = (data.persist() if persisted else data).predict(
        {key: int(key[1:]) for key in keys}, lambda model, X: called.append(model) or np.full(X.shape[0], model)
    )
    found = scored.compute().columns
    assert sorted(called) == [*range(2000)] and found["row"].tolist() == [*range(6000)]
    assert [f"k{n}" for n in found["prediction"]] == keys
    assert scored.head(3000).columns["row"].tolist() == [*range(3000)]
    assert scored.to_dataframe()["prediction"].compute().tolist() == found["prediction"].tolist()
    assert sum(map(len, scored.batches(1000))) == len(scored.to_dask_array()[1].compute()) == 6000


def test_one_model_scores_every_key_and_text_predictions_stay_text(write):
    data = pipeline.read_libsvm(write("a\x01up 0:1\nb\x01down 0:-1 3:1\n"), labels="text")
    model = fit(None, data.compute())
    assert data["a"].predict(model).compute().columns["prediction"].tolist() == ["up"]
    assert data.predict({"b": model}, unknown_keys="nan").compute().columns["prediction"].tolist() == [None, "down"]


def test_a_model_of_another_kind_is_refused(models):
    data = pipeline.read_libsvm(TRAIN)
    with pytest.raises(TypeError, match="'shoes' is a float, which has no method 'predict'"):
        data.predict(models | {"shoes": 0.5})
    with pytest.raises(pipeline.MapKeysError, match=r"'garden'.*a prediction for each"):
        data.predict(models, lambda model, X: model.coef_).compute()


RESUMABLE = """
import os, signal, sys, dask, joblib, pipeline
@joblib.Memory("cache", verbose=0).cache
def fit(key, examples):
    if key == os.environ.get("DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    print(key, flush=True)
    return examples.X.sum()
with dask.config.set(num_workers=1):
    assert len(pipeline.read_libsvm("in", blocksize=sys.argv[1]).map_keys(fit)) == 7
"""


def test_a_cached_fit_resumes_after_a_kill_and_is_redone_only_for_changed_keys(write, tmp_path):
    def fitted(blocksize, *environment):
        command = ["env", *environment, sys.executable, write(RESUMABLE, "fit.py"), blocksize]
        return set(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split())

    write(keyed_text(300), "in/day=1/part-0")
    before, after = fitted("1MB", "DIE_AT=k3"), fitted("2kB")
    assert before and "k3" in after and sorted([*before, *after]) == [f"k{n}" for n in range(7)]
    write("k5\x011 900:1\n", "in/day=2/part-0")
    assert fitted("5kB") == {"k5"}


@pytest.fixture(scope="module")
def sorted_store(tmp_path_factory):
    """Stored by key, and each key has one class: a learner that met them in that order would know only the last."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(6000, 7)), np.ones(6000)])
    y = X @ random.normal(size=8) + random.normal(size=6000) > 0
    keys = [f"{int(label)}-{n % 10}" for n, label in enumerate(y)]
    pipeline.from_arrays(X, y, key=keys, columns={"id": np.arange(6000)}).to_parquet(
        out := tmp_path_factory.mktemp("store")
    )
    return out, X, y


def test_shuffled_batches_of_a_sorted_store_train_as_well_as_shuffled_rows(sorted_store):
    out, X, y = sorted_store

    def accuracy(batches):
        model = SGDClassifier("log_loss", learning_rate="constant", eta0=0.02, random_state=0)
        for X_batch, y_batch in batches:
            model.partial_fit(X_batch, y_batch, classes=[0, 1])
        return model.score(X, y)

    data = pipeline.read_parquet(out)
    mixed, in_order = (accuracy((e.X, e.y) for e in data.batches(100, shuffle)) for shuffle in (True, False))
    assert (
        in_order + 0.05
        < mixed
        > accuracy((scipy.sparse.csr_array(X[n : n + 100]), y[n : n + 100]) for n in range(0, 6000, 100)) - 0.02
    )


def test_shuffled_batches_are_the_same_at_any_block_size_in_memory_or_spilled(sorted_store, monkeypatch):
    def ids(batches):
        return [(e.columns["id"].tolist(), e.key.tolist(), e.X.shape) for e in batches]

    batches = pipeline.read_parquet(sorted_store[0]).batches(700, shuffle=True)
    expected = ids(batches)
    assert [shape for *_, shape in expected] == [(700, 8)] * 8 + [(400, 8)] and len({*expected[0][1]}) == 20
    assert sorted(n for own, *_ in expected for n in own) == [*range(6000)]
    assert ids(batches) == expected != ids(pipeline.read_parquet(sorted_store[0]).batches(700, shuffle=True, seed=1))
    for name, size in {"MEMORY_BYTES": 0, "BUCKET_BYTES": 90_000, "SMALLEST_PAGE_BYTES": 9000, "FAN_IN": 4}.items():
        monkeypatch.setattr(shuffle, name, size)
    assert ids(pipeline.read_parquet(sorted_store[0], blocksize=50_000).batches(700, shuffle=True)) == expected


def test_batches_read_only_a_little_ahead_and_stop_when_left(write):
    seen = []
    data = pipeline.read_libsvm(write(keyed_text(2000)), blocksize=1000).filter(lambda e: seen.append(1) or e.y >= 0)
    data.keys(), seen.clear()
    batches = iter(data.batches(5))
    assert next(batches).y.tolist() == [0, 1, 2, 3, 4]
    batches.close()
    assert len(seen) < 10 and not [thread for thread in threading.enumerate() if "read-ahead" in thread.name]


def test_xgboost_trains_from_batches(sorted_store):
    out, X, y = sorted_store

    class Rows(xgboost.DataIter):
        batches = pipeline.read_parquet(out).batches(1000)

        def reset(self):
            self.rest = iter(self.batches)

        def next(self, give):
            if (e := next(self.rest, None)) is not None:
                give(data=e.X, label=e.y)
            return e is not None

    (rows := Rows()).reset()
    matrix = xgboost.QuantileDMatrix(rows)
    booster = xgboost.train({"objective": "binary:logistic"}, matrix, 20)
    assert matrix.num_row() == 6000 and np.mean((booster.inplace_predict(X) > 0.5) == y) > 0.85


def test_dask_arrays_of_any_fields(write):
    data = pipeline.read_libsvm(write("1:2 qid:5 1:1\n0:3 qid:6 2:1\n"), weights=True, blocksize=9)
    X, weight, qid = data.to_dask_array(("X", "weight", "qid"), chunks_as=scipy.sparse.csr_matrix)
    assert (weight.compute().tolist(), qid.compute().tolist(), X.chunks[0]) == ([2, 3], [5, 6], (1, 1))
    assert type(X.blocks[0].compute()) is type(X._meta) is scipy.sparse.csr_matrix


def test_progress_counts_keys(capsys):
    with pipeline.show_progress():
        pipeline.read_libsvm(TRAIN).map_keys(lambda *_: pipeline.read_libsvm(TRAIN).keys())
    shown = capsys.readouterr().err.splitlines()
    assert len(shown) == 2 and "reading" in shown[0] and "keys" in shown[1] and "3/3" in shown[1]
