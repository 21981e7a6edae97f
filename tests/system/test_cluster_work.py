"""How much is sent to the workers, and how work is shared out among them."""

import os
import pickle
import subprocess
import sys

import distributed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline.scheduling.shipping import Shipped
from tests.helpers import ROOT, TRAIN, keyed_text
from tests.rasters import write_stack


class Counted:
    """A model that leaves a file, named for the process, each time that it is unpickled."""

    n_features_in_ = 30

    def __init__(self, folder):
        self.folder, self.weights = folder, np.zeros(100_000)

    def __setstate__(self, state):
        vars(self).update(state)
        (self.folder / f"{os.getpid()}-{os.urandom(8).hex()}").touch()

    def predict(self, X):
        return np.ones(X.shape[0])


USES = {
    "map_keys": lambda data, model, _: data.map_keys(lambda _, e: model.predict(e.X).sum()),
    "predict": lambda data, model, _: data.predict(model).compute(),
    "predict by key": lambda data, model, _: data.predict(dict.fromkeys(data.keys(), model)).compute(),
    "predict to Parquet": lambda data, model, out: data.predict(model).to_parquet(out),
    "predict to a dataframe": lambda data, model, _: data.predict(model).to_dataframe().compute(),
    "filter": lambda data, model, _: data.filter(lambda e: model.predict(e.X) > 0).map_keys(lambda _, e: len(e)),
    "map_batches": lambda data, model, _: data.map_batches(lambda e: e.replace(y=model.predict(e.X))).summary(),
}


@pytest.fixture
def copies_are_kept(cluster):
    """Dask's memory manager may drop an idle worker's copy, which it fetches again if it then steals a task."""
    cluster.client.amm.stop()
    yield
    cluster.client.amm.start()


@pytest.mark.usefixtures("copies_are_kept")
@pytest.mark.parametrize("use", USES)
def test_a_users_function_and_models_travel_once_to_each_worker(cluster, write, tmp_path, use):
    (marks := tmp_path / "marks").mkdir()
    with distributed.Client(cluster.address) as client:
        data = pipeline.read_libsvm(write(keyed_text(3000, keys=10)), blocksize=5000)
        USES[use](data, Counted(marks), tmp_path / "out")
        workers = [*client.run(os.getpid).values()]
    copies = [int(mark.name.partition("-")[0]) for mark in marks.iterdir()]
    passes = 2 if use == "predict to a dataframe" else 1
    assert copies and max(map(copies.count, workers)) <= passes and {*copies} <= {*workers}


def test_a_worker_can_pass_on_a_function_that_it_has_called():
    text = "x" * (5 << 20)
    shipped = Shipped.of(lambda: text)
    assert shipped() == pickle.loads(pickle.dumps(shipped, 5))() == text


def test_models_for_many_keys_fit_in_small_workers(cluster, empty_cluster, write):
    """40 MB of models, 50,000 keys, and workers of 500 MB, none of which is restarted."""
    empty_cluster.add_workers(2, memory="500MB")
    models = {f"k{key}": np.full(100, float(key)) for key in range(50_000)}
    path = write("".join(f"{key}\x011 1:1\n" for key in models) * 4)
    with distributed.Client(cluster.address):  # fills the compile cache: a worker that compiles needs 150 MB more
        pipeline.read_libsvm(path).map_keys(lambda key, e: len(e))
    with distributed.Client(empty_cluster.address) as client:
        workers = client.run(os.getpid)
        found = pipeline.read_libsvm(path).map_keys(lambda key, e: models[key][0] + len(e))
        assert found == {key: model[0] + 4 for key, model in models.items()}
        assert client.run(os.getpid) == workers


def test_partitions_follow_the_cluster(empty_cluster, write, tmp_path):
    empty_cluster.add_workers(2, threads=8)
    path = write(keyed_text(2000, keys=64) * 130)
    _, cells = write_stack(tmp_path, 12, (400, 640))
    np.save(tmp_path / "grid.npy", cells)
    pq.write_table(pa.table([*cells.T], [*"abcdefghijkl"]), tmp_path / "grid.parquet", row_group_size=5000)
    with distributed.Client(empty_cluster.address):
        data = pipeline.read_libsvm(path)
        assert data.bag.npartitions >= 16
        for name, options in {"grid.npy": {}, "grid.parquet": {}, "tif": {"mask": tmp_path / "mask.tif"}}.items():
            grid = pipeline.read_grid(tmp_path / name, **options)
            assert grid.npartitions >= 16 and np.array_equal(grid.compute(), cells)
        tasks = data.map_keys(lambda *_: str(distributed.get_worker().get_current_task()))
        assert len({*tasks.values()}) >= 16


def test_a_cluster_with_no_workers_is_an_error(empty_cluster, monkeypatch):
    monkeypatch.setattr("pipeline.scheduling.cluster.WAIT_SECONDS", 1)
    with distributed.Client(empty_cluster.address), pytest.raises(pipeline.ClusterError, match="no workers"):
        pipeline.read_libsvm(TRAIN).keys()


def test_a_worker_that_stays_paused_for_memory_is_an_error(empty_cluster, monkeypatch):
    monkeypatch.setattr("pipeline.scheduling.cluster.PAUSED_SECONDS", 1)
    empty_cluster.add_workers(1, memory="2GB")
    empty_cluster.client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", 0.001))
    with distributed.Client(empty_cluster.address), pytest.raises(pipeline.ClusterError, match="paused for memory"):
        pipeline.read_libsvm(TRAIN).keys()


def test_the_example_gives_on_a_cluster_what_it_gives_on_threads(cluster):
    example = [sys.executable, ROOT / "examples/model_per_key.py"]
    here, there = (subprocess.check_output([*example, *where], text=True) for where in ([], [cluster.address]))
    assert here == there and "prediction" in here
