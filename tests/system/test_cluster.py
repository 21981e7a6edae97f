import json
import os
import shutil
import signal
from pathlib import Path

import distributed
import numpy as np
import pytest

import pipeline
from tests.helpers import (
    SPARK,
    TRAIN,
    by_key,
    free_ports,
    keyed_text,
    rows_of,
    same_bits,
    stored_grid,
    tree,
    vecpipe,
)
from tests.spark_fixtures import expected_grid


def test_the_commands_give_the_laptops_output(cluster, write, tmp_path):
    write(keyed_text(3000), "in")
    shutil.copytree(SPARK / "pheno_transposed", tmp_path / "grid")
    for command in (
        ["convert", "in"],
        ["convert", "--to=libsvm", "in"],
        ["grid", "--row-number", "grid"],
        ["grid", "--transpose", "grid"],
    ):
        vecpipe(*command, "here", "--blocksize", 9000, "--overwrite", cwd=tmp_path)
        done = vecpipe(
            *command, "there", "--blocksize", 9000, "--overwrite", "--scheduler", cluster.address, cwd=tmp_path
        )
        assert tree(tmp_path / "here") == tree(tmp_path / "there")
        assert f"127.0.0.1:{cluster.dashboard_port}" in done.stderr
    for source in ("in", "grid"):
        here, there = (
            vecpipe("inspect", source, "--json", *flags, cwd=tmp_path)
            for flags in ([], ["--scheduler", cluster.address])
        )
        assert json.loads(here.stdout) == json.loads(there.stdout)


def test_an_active_client_is_used(cluster, write, tmp_path):
    path = write(keyed_text(2000))
    local = pipeline.read_libsvm(path)
    expected, rows, summary = by_key(local), rows_of(local["k2"].compute()), local.summary()
    with distributed.Client(cluster.address):
        data = pipeline.read_libsvm(path, blocksize=9000)
        assert os.getpid() not in data.map_keys(lambda *_: os.getpid()).values()
        kept = data.persist()
        for source in (data, kept):
            assert by_key(source) == expected and source.summary().equals(summary)
            assert rows_of(source["k2"].compute()) == rows
            assert source["k2"].to_dask_array()[1].compute().tolist() == [row.label for row in rows]
            assert len(source.to_dataframe()) == source.bag.map(len).sum().compute() == 2000
        assert set(data.map_keys(lambda key, _: len(pipeline.read_libsvm(TRAIN).keys())).values()) == {3}
        pipeline.write_grid(pipeline.read_grid(SPARK / "mixed") + 0, tmp_path / "array")
        pipeline.write_grid(pipeline.read_grid_frame(SPARK / "mixed"), tmp_path / "frame")
        with pytest.raises(pipeline.MapKeysError, match="'k3'"):
            data.map_keys(lambda key, _: 1 / (key != "k3"))
        with pytest.raises(pipeline.ParseError, match="line 2001"):
            pipeline.read_libsvm(write(keyed_text(2000) + b"bad\n" * 9000, "bad"), blocksize=9000).num_features()
    assert same_bits(stored_grid(tmp_path / "frame"), expected_grid("mixed"))
    assert np.array_equal(stored_grid(tmp_path / "array"), expected_grid("mixed"), equal_nan=True)


def test_bulk_data_does_not_pass_through_the_client(cluster, write, tmp_path, monkeypatch):
    from distributed.comm import tcp

    path, received, decode = write(keyed_text(2000, pairs=40) * 40), [], tcp.from_frames
    np.save(tmp_path / "grid.npy", np.ones((200_000, 12)))
    monkeypatch.setattr(
        tcp, "from_frames", lambda frames, **options: received.extend(map(len, frames)) or decode(frames, **options)
    )
    with distributed.Client(cluster.address):
        data = pipeline.read_libsvm(path)
        data.summary(), data.to_parquet(tmp_path / "out"), data.persist().map_keys(lambda _, examples: examples.X.nnz)
        pipeline.write_grid(pipeline.read_grid(tmp_path / "grid.npy"), tmp_path / "grid")
    assert 0 < sum(received) < path.stat().st_size / 100


def test_a_worker_of_another_version_is_refused(empty_cluster, tmp_path):
    empty_cluster.add_workers(1)
    empty_cluster.client.run(lambda: setattr(__import__("pipeline"), "__version__", "0.0.1"))
    assert (
        "has vecpipe 0.0.1"
        in vecpipe("convert", TRAIN, tmp_path / "out", "--scheduler", empty_cluster.address, status=1).stderr
    )
    assert not [*tmp_path.iterdir()]


def test_a_worker_that_cannot_see_the_files_is_refused(empty_cluster, tmp_path):
    """/proc/self/cwd is a path that means another folder to each process, as a laptop's paths do to a cluster."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs /proc")
    empty_cluster.add_workers(1)
    shutil.copy(TRAIN, tmp_path / "in")
    on_cluster = ["--scheduler", empty_cluster.address]
    assert (
        "cannot see /proc/self/cwd/in"
        in vecpipe("inspect", "/proc/self/cwd/in", *on_cluster, status=1, cwd=tmp_path).stderr
    )
    assert "cannot see memory://" in vecpipe("convert", TRAIN, "memory://a/out", *on_cluster, status=1).stderr


def die_once(folder, module, name):
    """Runs in each worker: the second call of a function in the whole cluster kills its process as it returns."""
    target = __import__(module, fromlist=[""])
    for step in name.split(".")[:-1]:
        target = getattr(target, step)
    attribute = name.split(".")[-1]
    original = getattr(target, attribute)

    def deadly(*arguments, **options):
        result = original(*arguments, **options)
        for mark in ("first", "second"):
            try:
                os.mkdir(folder / mark)
            except FileExistsError:
                continue
            if mark == "second":
                os.kill(os.getpid(), signal.SIGKILL)
            break
        return result

    setattr(target, attribute, deadly)


@pytest.mark.parametrize(
    ("job", "module", "name"),
    [
        ("convert", "pipeline.dataset.sources.text_partition", "Parsed"),
        ("convert", "pipeline.dataset.grouping.shuffle", "to_run"),
        ("convert", "pipeline.rows.statistics", "_merge_keys"),
        ("convert", "pipeline.storage.parquet", "encode"),
        ("convert", "pipeline.dataset.sinks.parquet", "_Writer._save"),
        ("map_keys", "pipeline.dataset.grouping.runs", "_pages"),
        ("inspect", "pipeline.rows.label_counts", "count"),
        ("grid", "pipeline.grid.sources.object_file", "RecordRange.counted"),
        ("grid", "pipeline.storage.parquet", "encode"),
    ],
)
def test_a_worker_killed_in_any_stage_loses_and_doubles_nothing(cluster, write, tmp_path, job, module, name):
    path = write(keyed_text(2000))

    def result(out):
        data = pipeline.read_libsvm(path, blocksize=9000)
        if job == "convert":
            data.to_parquet(out)
        elif job == "grid":
            pipeline.write_grid(
                pipeline.read_grid_frame(SPARK / "pheno_sync2000", blocksize=3000, row_number=True), out
            )
        return by_key(data) if job == "map_keys" else data.summary().to_dict() if job == "inspect" else tree(out)

    expected = result(tmp_path / "here")
    with distributed.Client(cluster.address) as client:
        client.wait_for_workers(2, timeout=60)
        client.run(die_once, tmp_path, module, name)
        assert result(tmp_path / "there") == expected
        assert (tmp_path / "second").exists()
        client.wait_for_workers(2, timeout=60)


def test_an_unreachable_scheduler_is_an_error():
    assert (
        "Timed out" in vecpipe("inspect", TRAIN, "--scheduler", f"tcp://127.0.0.1:{free_ports(1)[0]}", status=1).stderr
    )
