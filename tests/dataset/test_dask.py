"""The Dask layer behaves as a Dask user expects."""

import subprocess
import sys

import dask
import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline.dataset.grouping import shuffle
from pipeline.dataset.sources.text_partition import TextPartition
from tests.helpers import TRAIN, by_key, keyed_text

SCRIPT = """
import operator, sys, pipeline
bag = pipeline.read_libsvm(sys.argv[1], blocksize=5000).bag
rows = bag.map(lambda block: block.table["label"].to_pylist()).flatten()
lazy = [
    rows.count(), rows.sum().apply(int), rows.max(), rows.mean(), rows.std(), rows.any(), rows.fold(operator.add),
    rows.distinct(), rows.frequencies(), rows.topk(2), rows.foldby(int, operator.add), rows.filter(bool).count(),
    rows.groupby(int, shuffle="tasks").count(), rows.repartition(2).count(), rows.accumulate(operator.add).max(),
    rows.random_sample(0.5, 0).count(), rows.product(rows).count(), rows.persist().count(),
    rows.join([1.0], int).count(),
]
print([item.compute() for item in lazy][0], len(rows.take(3)), len(rows.map(lambda y: {"y": y}).to_dataframe()))
print(len(rows.map(str).to_textfiles("part-*.txt")) == bag.npartitions)
"""


def test_every_bag_method_works_in_a_script_without_a_main_guard(write, tmp_path):
    done = subprocess.run([sys.executable, write(SCRIPT, "s.py"), TRAIN], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "300 3 300\nTrue\n", done.stderr[-2000:]


def test_two_uses_of_a_reading_share_their_tasks(write, monkeypatch):
    path = write(keyed_text(400))
    one, other = (pipeline.read_libsvm(path, blocksize=5000) for _ in range(2))
    assert one.bag.name == other.bag.name != pipeline.read_libsvm(path, blocksize=5000, labels="binary").bag.name
    (X, y), reads, blocks = other.to_dask_array(), [], TextPartition.blocks
    monkeypatch.setattr(TextPartition, "blocks", lambda *given: reads.append(1) or blocks(*given))
    for together in ([X], [X, y]):
        reads.clear()
        assert dask.compute(one.bag.map(len).sum(), *together)[0] == 400 and len(reads) == one.bag.npartitions


def test_a_dataframe_reads_only_the_columns_asked_for(write, tmp_path, monkeypatch):
    pipeline.read_libsvm(write(keyed_text(400))).to_parquet(tmp_path / "out")
    asked, read = set(), pq.ParquetFile.iter_batches
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda *a, **k: asked.update(a[3]) or read(*a, **k))
    frame = pipeline.read_parquet(tmp_path / "out").to_dataframe()
    assert frame["label"].sum().compute() == sum(range(400)) and asked == {"label"}
    assert len(frame) == 400 and frame[["features"]].compute().columns.tolist() == ["features"]


@pytest.mark.parametrize("kind", ["folders", "flat", "text folders", "plain text"])
def test_a_source_that_is_grouped_is_not_regrouped(write, tmp_path, monkeypatch, kind):
    data = pipeline.read_libsvm(write(keyed_text(900)))
    data = data["k1"] if kind == "plain text" else data
    data.to_libsvm(tmp_path / "in") if "text" in kind else data.to_parquet(tmp_path / "in", layout=kind)
    expected = list(by_key(data).values())
    monkeypatch.setattr(shuffle, "SMALLEST_BUCKET_BYTES", 3000)
    monkeypatch.setattr(shuffle, "sort_into_runs", None)
    grouped = (pipeline.read_libsvm if "text" in kind else pipeline.read_parquet)(tmp_path / "in")
    grouped.to_parquet(tmp_path / "parquet"), grouped.to_libsvm(tmp_path / "text")
    for again in (pipeline.read_parquet(tmp_path / "parquet"), pipeline.read_libsvm(tmp_path / "text"), grouped):
        assert list(by_key(again).values()) == expected


def test_a_pool_of_processes_in_dasks_configuration(write):
    from joblib.externals.loky import ProcessPoolExecutor

    with ProcessPoolExecutor(2) as pool, dask.config.set(pool=pool):
        assert pipeline.read_libsvm(write("1 1:1\n" * 300), blocksize=300).compute().X.sum() == 300
