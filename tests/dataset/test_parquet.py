import json
import shutil
import sys

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline.dataset.grouping import shuffle
from tests import reference
from tests.helpers import ROOT, SPARK, by_key, keyed_text, rows_of, same_bits
from tests.spark_fixtures import expected_grid, expected_ids

AWKWARD_KEYS = ["007", "7", "A", "a", "../x", "é", "k" * 300, "a b", "null", "x=1", "*", "1e3", "\x1b[0m"]
LAYOUTS = pytest.mark.parametrize("layout", ["folders", "flat"])


@pytest.fixture
def small_buckets(monkeypatch):
    """So that little data has many runs, several merge levels, and keys that are cut in pieces."""
    sizes = {
        "MEMORY_BYTES": 60_000,
        "RUN_BYTES": 3000,
        "BUCKET_BYTES": 9000,
        "SMALLEST_BUCKET_BYTES": 5000,
        "SMALLEST_PAGE_BYTES": 700,
        "FAN_IN": 3,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(shuffle, name, size)


@pytest.fixture
def stored(write, tmp_path, small_buckets, layout):
    data = pipeline.read_libsvm(write(keyed_text(900, keys=4)), blocksize=5000)
    data.to_parquet(tmp_path / "out", layout=layout)
    return tmp_path / "out"


@LAYOUTS
def test_other_readers_see_every_key_as_it_was(write, tmp_path, layout):
    out = tmp_path / "out"
    text = "".join(f"{key}\x01{n} {n}:0.5\n" for n, key in enumerate(AWKWARD_KEYS))
    pipeline.read_libsvm(write(text)).to_parquet(out, layout=layout)
    readers = {
        "pyarrow": pq.read_table(out).to_pylist(),
        "pandas": pd.read_parquet(out).to_dict("records"),
        "dask": dd.read_parquet(out, dtype_backend="pyarrow").compute().to_dict("records"),
        "duckdb": duckdb.sql(f"select * from '{out}/**/*.parquet'").df().to_dict("records"),
        "polars": pl.read_parquet(out).to_dicts(),
    }
    for name, rows in readers.items():
        found = {row["key"]: (row["label"], row["features"]["size"], list(row["features"]["indices"])) for row in rows}
        assert found == {key: (n, n + 1, [n]) for n, key in enumerate(AWKWARD_KEYS)}, name
    assert {path.name for path in out.rglob("*") if path.is_file()} == {"_SUCCESS", "part-00000.parquet"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.libsvm", "out"]


def test_the_features_column_is_sparks(write, tmp_path):
    pipeline.read_libsvm(SPARK / "parquet_libsvm.input.txt", index_base=1).to_parquet(tmp_path / "out")
    ours, sparks = pq.read_table(tmp_path / "out"), pq.read_table(SPARK / "parquet_libsvm")
    assert ours.schema.equals(sparks.schema) and repr(ours.to_pylist()) == repr(sparks.to_pylist())
    described = [
        json.loads(table.schema.metadata[b"org.apache.spark.sql.parquet.row.metadata"]) for table in (ours, sparks)
    ]
    assert described[0]["fields"][1]["type"] == described[1]["fields"][1]["type"]


def test_one_wide_key_makes_all_files_int64(write, tmp_path):
    pipeline.read_libsvm(write("a\x011 1:1\nb\x011 6000000000:1\n"), blocksize=9).to_parquet(tmp_path / "out")
    schemas = [pq.read_schema(path) for path in (tmp_path / "out").rglob("*.parquet")]
    assert schemas[0].equals(schemas[1]) and schemas[0].field("features").type.field("size").type == pa.int64()
    assert b"VectorUDT" not in schemas[0].metadata[b"org.apache.spark.sql.parquet.row.metadata"]
    assert pipeline.read_parquet(tmp_path / "out")["a"].compute().X.indices.dtype == np.int32


@LAYOUTS
@pytest.mark.parametrize("keys", [1, 3, 150])
def test_grouping_keeps_each_keys_rows_in_order(write, tmp_path, small_buckets, layout, keys):
    text = keyed_text(400, keys) + keyed_text(500, 1, seed=1) + keyed_text(200, keys, seed=2)
    expected = sorted(reference.parse(text, key_sep="\x01")[0], key=lambda row: row.key)
    data = pipeline.read_libsvm(write(text), blocksize=4000)
    data.to_parquet(tmp_path / "out", layout=layout)
    back = pipeline.read_parquet(tmp_path / "out", blocksize=20_000)
    assert rows_of(back.compute()) == [row._replace(key=None) for row in expected]
    assert rows_of(pipeline.read_parquet(tmp_path / "out")["k0"].compute(), "k0") == [
        row for row in expected if row.key == "k0"
    ]
    assert by_key(back) == by_key(data) and back.summary().equals(data.summary())
    assert 1 < len([*(tmp_path / "out").rglob("*.parquet")]) < keys + 60


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a\x011:0.5 qid:3 1:nan 2:-0.0 3:0 # c\nb\x010\n", {"weights": True, "index_base": 1}),
        ("0,2 1:1\n 2:1\n", {"labels": "multi", "num_labels": 9}),
        ("spam 1:1\n", {"labels": "text", "num_features": 40}),
        ("1:1\n", {"labels": "none"}),
        ("", {"num_features": 3}),
        ("", {"key_sep": "|"}),
    ],
)
def test_everything_comes_back(write, tmp_path, text, options):
    data = pipeline.read_libsvm(write(text), **options)
    data.to_parquet(tmp_path / "out")
    back = pipeline.read_parquet(tmp_path / "out")
    assert by_key(back) == by_key(data) and back.num_features() == data.num_features()
    assert np.shape(back.compute().y) == np.shape(data.compute().y)


@pytest.mark.parametrize("layout", ["folders"])
def test_one_key_is_read_without_the_others(stored):
    expected = rows_of(pipeline.read_parquet(stored)["k2"].compute())
    for path in stored.glob("partition=k[013]/*"):
        path.write_bytes(b"ruined")
    assert rows_of(pipeline.read_parquet(stored)["k2"].compute()) == expected
    assert rows_of(pipeline.read_parquet(stored / "partition=k2").compute()) == expected


@LAYOUTS
def test_widths_come_from_the_footers_and_damaged_pages_are_noticed(stored):
    expected = pipeline.read_parquet(stored).num_features()
    for path in stored.rglob("*.parquet"):
        content = bytearray(path.read_bytes())
        values = pq.read_metadata(path).row_group(0).column(5)
        content[values.data_page_offset + values.total_compressed_size // 2] ^= 1
        path.write_bytes(content)
    assert pipeline.read_parquet(stored).num_features() == expected
    with pytest.raises(pipeline.FormatError, match="damaged"):
        pipeline.read_parquet(stored).compute()


def test_a_file_that_another_program_rewrote_is_read_by_its_rows(write, tmp_path):
    pipeline.read_libsvm(write("a\x011 1:1\nb\x012 2:1\n")).to_parquet(tmp_path / "out", layout="flat")
    pq.write_table(pq.read_table(tmp_path / "out").take([1, 1]), tmp_path / "rewritten.parquet")
    data = pipeline.read_parquet(tmp_path / "rewritten.parquet")
    assert data.keys() == ["b"] and data["b"].compute().y.tolist() == [2, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_path_need_not_be_utf8(write):
    path = write("a\x011 1:1\n", "caf\udce9/in")
    pipeline.read_libsvm(path).to_parquet(path.with_name("out"))
    assert pipeline.read_parquet(path.with_name("out")).compute().X.nnz == 1


def newer(path):
    path.write_bytes(path.read_bytes().replace(b'{"version":2,', b'{"version":3,'))


@LAYOUTS
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda out, files: files[0].unlink(), "missing"),
        (lambda out, files: files[-1].unlink(), "missing"),
        (
            lambda out, files: [path.unlink() for path in files[-1].parent.glob("*.parquet") if path != files[0]],
            "missing",
        ),
        (lambda out, files: shutil.copy(files[0], files[0].with_name("copy.parquet")), "twice"),
        (lambda out, files: (out / "_SUCCESS").unlink(), "unfinished"),
        (lambda out, files: newer(files[1]), "newer"),
        (lambda out, files: files[1].write_bytes(files[1].read_bytes()[:-9]), "damaged"),
        (
            lambda out, files: shutil.copy(next((SPARK / "parquet_libsvm").glob("part-*")), files[0].parent),
            "one dataset",
        ),
    ],
)
def test_an_incomplete_dataset_is_an_error(stored, damage, words):
    damage(stored, sorted(stored.rglob("*.parquet")))
    with pytest.raises(pipeline.FormatError, match=words):
        pipeline.read_parquet(stored).num_features()


@pytest.mark.parametrize("name", ["parquet_libsvm", "parquet_vector_mixed"])
def test_sparks_own_parquet(name):
    data = pipeline.read_parquet(SPARK / name)
    examples = data.compute()
    dense = np.zeros(examples.X.shape)
    dense[examples.X.tocoo().coords] = examples.X.data
    assert same_bits(dense, expected_grid(name)) and data.num_features() == {None: 36}
    assert examples.y.tolist() == expected_ids(name).tolist()


@pytest.mark.parametrize(
    ("vector", "words"),
    [
        (None, "null"),
        ((0, 3, [3], [1.0]), "range"),
        ((0, 3, [2, 1], [1.0, 1.0]), "sorted"),
        ((0, 3, [1], []), "unequal"),
    ],
)
def test_a_bad_stored_vector_is_an_error(tmp_path, vector, words):
    kind = pq.read_table(SPARK / "parquet_libsvm").schema.field("features").type
    pq.write_table(
        pa.table({"label": [1, 0], "features": pa.array([(0, 3, [0], [1.0]), vector], kind)}), tmp_path / "bad.parquet"
    )
    with pytest.raises(pipeline.FormatError, match=f"row 2.*{words}"):
        pipeline.read_parquet(tmp_path / "bad.parquet").compute()


@LAYOUTS
def test_format_version_1_still_opens(layout):
    """The fixture was written once and must never be written again."""
    data = pipeline.read_parquet(ROOT / "tests/data/version1" / layout)
    assert data.num_features() == {"007": 3, "7": 9, "é": 2}
    assert repr(rows_of(data["007"].compute())) == repr(
        [
            reference.Row(None, 1.0, 0.5, 4, [(0, 0.1), (2, -0.0)], "first"),
            reference.Row(None, -1.0, 1.0, None, [], None),
        ]
    )
    assert data.compute().X.nnz == 4 and data.summary().attrs["index_base"] == 1
