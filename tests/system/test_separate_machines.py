"""A client, a scheduler and two workers, each on a machine of its own, that share nothing but S3 or HDFS."""

import json
import os
import re
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import distributed
import numpy as np
import pytest
import rasterio
import scipy.sparse
from sklearn.linear_model import Ridge

import pipeline
from pipeline.cli import main
from pipeline.storage.places import locate
from tests.helpers import SPARK, by_key, keyed_text, rows_of, tree
from tests.system import hadoop, servers
from tests.system.machines import Network

SMALL = 9000


class Store(NamedTuple):
    """What an operation is given. It runs on the client's machine, once on threads and once on the cluster."""

    url: str
    options: dict
    out: str = ""
    flags: tuple = ()

    def read(self, reader, name, **named):
        return reader(f"{self.url}/{name}", blocksize=SMALL, storage_options=self.options, **named)

    def text(self, **named):
        return self.read(pipeline.read_libsvm, "text", **named)

    def written(self, write, *arguments, suffix="", **named):
        write(*arguments, f"{self.out}/out{suffix}", storage_options=self.options, **named)
        return self.files()

    def command(self, *arguments):
        words = [word.format(url=self.url, out=self.out) for word in arguments]
        main([*words, "--storage-options", json.dumps(self.options), *self.flags], standalone_mode=False)
        return self.files()

    def files(self):
        top = locate(self.out, self.options)
        files = {name: entry.size for name, entry in top.walk().items() if not entry.is_folder}
        return {name: (top / name).open(size).read(size) for name, size in files.items()}


def fill(store):
    Path(folder := tempfile.mkdtemp(), "text").write_bytes(text := keyed_text(3000))
    Path(folder, "bad").write_bytes(text + b"bad\n")
    np.save(f"{folder}/grid.npy", np.arange(6000.0).reshape(-1, 6))
    for year in (2001, 2002):
        shape = {"width": 50, "height": 40, "count": 1, "dtype": "float32"}
        place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 5, 0, -1, 50)}
        with rasterio.open(f"{folder}/{year}.tif", "w", **shape, **place) as raster:
            raster.write(np.arange(2000).reshape(1, 40, 50) + year)
    for name, fixture in {"grid": "dense_sync", "dense": "dense", "sparse": "sparse"}.items():
        shutil.copytree(SPARK / fixture, f"{folder}/{name}")
    top = locate(store.url, store.options)
    for name, content in tree(folder).items():
        (top / name).parent.make_folder(parents=True)
        (top / name).write([content], top)
    store.text().to_parquet(f"{store.url}/table")
    store.text().to_parquet(f"{store.url}/flat", layout="flat")
    rasters = store.read(pipeline.read_grid_frame, "*.tif")
    pipeline.write_grid(rasters, f"{store.url}/cells", storage_options=store.options)


def rows(data):
    return contents(data.compute())


def contents(examples):
    return rows_of(examples), list(examples.key), {name: list(column) for name, column in examples.columns.items()}


def fit(_, examples):
    return Ridge().fit(examples.X.toarray(), examples.y)


def from_dask_arrays(store):
    X, y = store.text().to_dask_array()
    return by_key(pipeline.from_arrays(X, y))


def skip_bad_lines(store):
    with warnings.catch_warnings(action="ignore"):
        found = by_key(store.read(pipeline.read_libsvm, "bad", on_error="skip", rejects=f"{store.out}/rejects"))
    return found, store.files()


def transposed(store, name, **named):
    return store.read(pipeline.read_grid, name, transpose=True, **named).compute().tobytes()


def collect_errors(store):
    with warnings.catch_warnings(action="ignore"):
        found = store.text().map_keys(lambda key, _: 1 / (key != "k3"), on_error="collect")
    return dict(found), repr(found.errors)


OPERATIONS = {
    "compute": lambda s: rows(s.text(row_number=True)),
    "summary": lambda s: s.text().summary().to_json(),
    "map_keys": lambda s: by_key(s.text()),
    "map_keys of key folders": lambda s: by_key(s.read(pipeline.read_parquet, "table")),
    "map_keys of flat Parquet": lambda s: by_key(s.read(pipeline.read_parquet, "flat")),
    "map_keys of persisted rows": lambda s: by_key(s.text().persist()),
    "map_keys collecting errors": collect_errors,
    "hash_features": lambda s: by_key(s.text(hash_features=64)),
    "rejects": skip_bad_lines,
    "keys and filter": lambda s: by_key(s.text()[["k1", "k2"]].filter(lambda e: e.y % 3 == 0)),
    "map_batches and drop": lambda s: rows(s.text(row_number=True).map_batches(lambda e: e[::1]).drop("row")),
    "split": lambda s: [rows(side) for side in s.text().split(0.2, seed=1)],
    "sample": lambda s: by_key(s.text().sample(0.3)),
    "a chain of steps": lambda s: by_key(
        s.text(row_number=True).split(0.3)[0].filter(lambda e: e.X.sum(axis=1) > 2).sample(0.5)[["k0", "k5"]].persist()
    ),
    "a merge in two levels": lambda s: by_key(
        pipeline.read_libsvm(f"{s.url}/text", blocksize=3000, storage_options=s.options)
    ),
    "head": lambda s: contents(s.text().head(7)),
    "batches": lambda s: [contents(batch) for batch in s.text().batches(500, shuffle=True)],
    "predict": lambda s: rows(s.text().predict(s.text().map_keys(fit))),
    "from_arrays": lambda s: by_key(pipeline.from_arrays(scipy.sparse.eye_array(9), range(9), key=[*"abc"] * 3)),
    "from Dask arrays": from_dask_arrays,
    "to_dataframe": lambda s: s.text().to_dataframe()[["key", "label"]].compute().to_numpy().tolist(),
    "bag": lambda s: s.text().bag.map(len).sum().compute(scheduler=None if s.flags else "threads"),
    "to_parquet": lambda s: s.written(s.text().to_parquet),
    "to_libsvm": lambda s: s.written(s.read(pipeline.read_parquet, "flat").to_libsvm),
    "read_grid": lambda s: s.read(pipeline.read_grid, "grid").compute().tobytes(),
    "write_grid": lambda s: s.written(pipeline.write_grid, s.read(pipeline.read_grid_frame, "grid", row_number=True)),
    "transposed .npy": lambda s: transposed(s, "grid.npy"),
    "transposed dense rows": lambda s: transposed(s, "dense"),
    "transposed sparse rows, with scratch": lambda s: transposed(s, "sparse", scratch=s.out),
    "grid from Parquet": lambda s: s.read(pipeline.read_grid, "cells", select=[2002]).compute().tobytes(),
    "GeoTIFFs": lambda s: s.written(pipeline.write_grid, s.read(pipeline.read_grid_frame, "*.tif", coordinates=True)),
    "write_geotiff": lambda s: s.written(
        pipeline.write_geotiff, s.read(pipeline.read_grid, "cells"), suffix=".tif", like=f"{s.url}/cells"
    ),
    "vecpipe convert": lambda s: s.command("convert", "{url}/text", "{out}/out", "--blocksize=9000"),
    "vecpipe split": lambda s: s.command("split", "{url}/text", "{out}/a", "{out}/b", "--fraction=0.2"),
    "vecpipe grid": lambda s: s.command("grid", "{url}/grid", "{out}/out", "--blocksize=9000"),
    "vecpipe map": lambda s: s.command("map", "{url}/cells", "{out}/out.tif", "--column=2001"),
}


class Site(NamedTuple):
    client: object
    workers: list
    address: str
    stores: dict
    private: Path


@pytest.fixture(scope="module")
def site(tmp_path_factory, needs_namespaces, needs_weed, needs_spark2):
    private = tmp_path_factory.mktemp("private")
    with Network(private) as network:
        storage, scheduler, client, *workers = (network.add_machine() for _ in range(5))
        address, _ = scheduler.enter(servers.scheduler, private, scheduler.host)
        for machine in workers:
            machine.enter(servers.worker, private, address, machine.host)
        stores = {
            "s3": Store("s3://bucket/site", storage.enter(servers.seaweedfs, private, storage.host)),
            "hdfs": Store(storage.enter(hadoop.hdfs_url, private / "hdfs", storage.host) + "/site", {}),
        }
        for store in stores.values():
            client.call(fill, store)
        yield Site(client, workers, address, stores, private)


def on_cluster(address, function, *arguments):
    """The function's result, and how many tasks the workers ran for it."""
    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=60)

        def tasks_so_far():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        before = tasks_so_far()
        return function(*arguments), tasks_so_far() - before


def test_the_machines_do_not_see_each_others_files(site):
    mark = site.private / "mark"
    site.workers[0].call(mark.touch)
    assert [machine.call(mark.exists) for machine in (*site.workers, site.client)] == [True, False, False]


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("kind", ["s3", "hdfs"])
def test_an_operation_gives_what_it_gives_on_threads(site, kind, name):
    store = site.stores[kind]
    here, there = (store._replace(out=f"{store.url}-{os.urandom(4).hex()}") for _ in range(2))
    there = there._replace(flags=("--scheduler", site.address))
    found, tasks = site.client.call(on_cluster, site.address, OPERATIONS[name], there)
    assert found and found == site.client.call(OPERATIONS[name], here)
    assert tasks or name == "head"


def refusal(operation, *arguments):
    try:
        operation(*arguments)
    except pipeline.ClusterError as error:
        return str(error)


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        (lambda s, own: pipeline.read_libsvm(own / "in").keys(), "cannot see .*/in"),
        (lambda s, own: s.text().to_parquet(own / "out"), "storage that all workers share"),
    ],
    ids=["input", "output"],
)
def test_what_needs_shared_storage_says_so_before_any_work(site, operation, words):
    site.client.call((site.private / "in").write_bytes, b"1 1:1\n")
    message, tasks = site.client.call(on_cluster, site.address, refusal, operation, site.stores["s3"], site.private)
    assert re.search(words, message or "") and not tasks


def test_transposing_sparse_rows_says_that_it_needs_a_shared_scratch(site):
    message, _ = site.client.call(on_cluster, site.address, refusal, transposed, site.stores["s3"], "sparse")
    assert "scratch folder must be on storage that all workers share" in message


def test_a_local_rejects_file_is_written_on_the_clients_machine(site):
    def count_keys(store, path):
        with warnings.catch_warnings(action="ignore"):
            return len(store.read(pipeline.read_libsvm, "bad", on_error="skip", rejects=path).keys())

    path = site.private / "rejects"
    assert site.client.call(on_cluster, site.address, count_keys, site.stores["s3"], path)[0] == 7
    assert json.loads(site.client.call(path.read_text))["line"] == 3001
