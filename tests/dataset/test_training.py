import threading

import dask
import lightgbm
import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xgboost
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

import pipeline
from tests.helpers import TRAIN, by_key, exact, keyed_text, rows_of


def test_map_keys_gives_each_key_what_compute_gives(write, tmp_path):
    data = pipeline.read_libsvm(write(keyed_text(600, 40)), blocksize=3000)
    expected = {key: (one.X.shape, exact(rows_of(one))) for key in data for one in [data[key].compute()]}
    with dask.config.set({"temporary-directory": tmp_path / "scratch"}):
        assert list(by_key(data).items()) == list(by_key(data.persist()).items()) == list(expected.items())
    assert by_key(data["k3"]) == {"k3": expected["k3"]}
    assert not [*(tmp_path / "scratch").iterdir()]
    assert list(by_key(pipeline.read_libsvm(write("1 1:1\n")))) == [None]


def test_keys_run_in_parallel_even_when_small(write):
    both = threading.Barrier(2, timeout=30)
    with dask.config.set(num_workers=2):
        arrivals = pipeline.read_libsvm(write("a\x011\nb\x011\n")).map_keys(lambda *_: both.wait())
    assert sorted(arrivals.values()) == [0, 1]


def test_a_failure_names_its_key():
    with pytest.raises(pipeline.MapKeysError, match=r"'shoes'.*ZeroDivisionError") as caught:
        pipeline.read_libsvm(TRAIN).map_keys(lambda key, _: 1 / (key != "shoes"))
    assert caught.value.key == "shoes" and isinstance(caught.value.__cause__, ZeroDivisionError)


def test_an_unknown_key_suggests_near_ones(tmp_path):
    pipeline.read_libsvm(TRAIN).to_parquet(tmp_path / "out")
    for data in (
        pipeline.read_libsvm(TRAIN),
        pipeline.read_libsvm(TRAIN).persist(),
        pipeline.read_parquet(tmp_path / "out"),
    ):
        with pytest.raises(KeyError, match="did you mean 'shoes'"):
            data["Shoe"].compute()
    with pytest.raises(KeyError, match="'Shoe'"):
        pipeline.read_libsvm(TRAIN)["Shoe"].to_parquet(tmp_path / "none")


def test_persisted_rows_outlive_their_file(write):
    path = write(keyed_text(300))
    data = pipeline.read_libsvm(path, blocksize=2000)
    expected, summary, kept, one = rows_of(data.compute()), data.summary(), data.persist(), data["k1"].persist()
    path.unlink()
    kept.compute().X.data[:] = 0
    assert rows_of(kept.compute()) == expected and kept.summary().equals(summary)
    assert rows_of(one.compute()) == rows_of(kept["k1"].compute()) and one.summary().equals(summary.loc[["k1"]])


def test_dask_arrays_have_known_aligned_sparse_chunks(write):
    one = pipeline.read_libsvm(write(keyed_text(300)), blocksize=700)["k1"]
    X, y = one.to_dask_array()
    whole = one.compute()
    assert X.chunks[0] == y.chunks[0] and X.numblocks[0] > 3 and X.shape == whole.X.shape
    assert scipy.sparse.issparse(X.blocks[1].compute()) and X.blocks[1].compute().shape == (X.chunks[0][1], X.shape[1])
    assert (X.compute() != whole.X).nnz == 0 and y.compute().tolist() == whole.y.tolist()
    assert (X[5:30].compute() != whole.X[5:30]).nnz == 0
    assert pipeline.read_libsvm(write("0,3 1:1\n"), labels="multi").to_dask_array()[1].compute().shape == (1, 4)


def test_the_dataframe_has_the_stored_columns(write, tmp_path):
    data = pipeline.read_libsvm(write("a\x011 1:1\nb\x010 qid:4 7:2 # c\na\x011 3:1\n"), blocksize=8)
    data.to_parquet(tmp_path / "out", layout="flat")
    frame = data.to_dataframe().compute().sort_values("key", kind="stable")
    stored = pq.read_table(tmp_path / "out")
    assert list(frame.columns) == stored.column_names
    assert frame["features"].tolist() == stored["features"].to_pylist() and frame["qid"].count() == 1


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        SGDClassifier(random_state=0),
        xgboost.XGBClassifier(),
        lightgbm.LGBMClassifier(min_child_samples=2, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_matrix_goes_into_learners_as_it_is(model):
    one = pipeline.read_libsvm(TRAIN, labels="binary")["shoes"]
    examples = one.compute()
    for X, y in [(examples.X, examples.y), dask.compute(*one.to_dask_array())]:
        assert np.mean(model.fit(X, y).predict(X) == y) > 0.85
