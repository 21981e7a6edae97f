"""No row, key or column vanishes."""

import datetime
import decimal
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipeline
from tests.helpers import vecpipe, write_vectors


def test_folders_give_labels_weights_keys_and_string_columns(tmp_path):
    for folder in (
        "label=1.0/weight=2/key=007/_day=007",
        "label=0/weight=0.5/key=a%2Fb/_day=__HIVE_DEFAULT_PARTITION__",
    ):
        write_vectors(tmp_path / "t" / folder / "part-0.parquet")
    for path in (tmp_path / "t", f"{tmp_path}/t/*", f"{tmp_path}/t/**/*.parquet", sorted((tmp_path / "t").iterdir())):
        e = pipeline.read_parquet(path).compute()
        found = zip(e.y[::2], e.weight[::2], e.key[::2], e.columns["_day"][::2], strict=True)
        assert list(found) == [(0, 0.5, "a/b", None), (1, 2, "007", "007")]


def test_folders_of_text_give_the_same(write, tmp_path):
    write("1:1\n", "t/key=a/label=spam/dt=01/part-0"), write("2:1\n", "t/key=b/label=ham/part-0")
    data = pipeline.read_libsvm(tmp_path / "t", labels="none")
    e = data.compute()
    assert (e.y.tolist(), e.columns["dt"].tolist(), data.num_features()) == (
        ["spam", "ham"],
        ["01", None],
        {"a": 2, "b": 3},
    )


def test_folders_above_the_root_or_before_a_wildcard_are_no_columns(tmp_path):
    write_vectors(tmp_path / "key=z/t/dt=1/part-0.parquet", label=[1.0, 0.0])
    for path, columns in [("t", ["dt"]), ("t/dt=1", ["dt"]), ("t/dt=1/*", []), ("*/dt=1", ["dt"])]:
        e = pipeline.read_parquet(f"{tmp_path}/key=z/{path}").compute()
        assert (e.key, list(e.columns)) == (None, columns)


@pytest.mark.parametrize("to", ["to_parquet", "to_libsvm"])
def test_one_output_per_day_is_a_store_that_grows(write, tmp_path, to):
    for day, text in {"01": "a\x011 1:1\nb\x010 5:1\n", "02": "a\x010 3:1\n"}.items():
        getattr(pipeline.read_libsvm(write(text)), to)(tmp_path / f"lake/dt={day}")
    data = (pipeline.read_parquet if to == "to_parquet" else pipeline.read_libsvm)(tmp_path / "lake")
    found = data.map_keys(lambda _, e: (e.X.shape, {name: values.tolist() for name, values in e.columns.items()}))
    assert found == {"a": ((2, 4), {"dt": ["01", "02"]}), "b": ((1, 6), {"dt": ["01"]})}


def test_a_folder_and_a_column_of_one_name_must_agree(tmp_path):
    write_vectors(tmp_path / "t/dt=01/part-0.parquet", dt=[1, 1])
    assert pipeline.read_parquet(tmp_path / "t").compute().columns["dt"].tolist() == [1, 1]
    write_vectors(tmp_path / "t/dt=02/part-0.parquet", dt=[2, 3])
    with pytest.raises(pipeline.FormatError, match="dt is '02'"):
        pipeline.read_parquet(tmp_path / "t").compute()


CARRIED = {
    "id": pa.array([2**62, None]),
    "width": pa.array([1.5, 2], pa.float32()),
    "seen": pa.array([datetime.datetime(2027, 1, 4), None], pa.timestamp("us", "Europe/Rome")),
    "took": pa.array([5, 6], pa.duration("s")),
    "price": pa.array([decimal.Decimal("1.10"), None]),
    "tags": pa.array([["a"], []]),
    "counts": pa.array([None, [("a", 1)]], pa.map_(pa.string(), pa.int64())),
    "flag": pa.array([True, None]),
    "city": pa.array(["rome", "rome"]).dictionary_encode(),
}


def test_carried_columns_keep_their_values_and_types(tmp_path):
    data = pipeline.read_parquet(write_vectors(tmp_path / "in.parquet", key=["b", "a"], **CARRIED))
    data.to_parquet(tmp_path / "out")
    through_numpy = data.map_batches(lambda e: e.replace(columns={**e.columns}))
    for frame in (own.to_dataframe() for own in (data, through_numpy, pipeline.read_parquet(tmp_path / "out"))):
        table = pa.Table.from_pandas(frame.compute()).sort_by([("key", "descending")])
        for name, column in CARRIED.items():
            assert (table[name].to_pylist(), table[name].type) == (column.to_pylist(), column.type), name
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == [None, 2**62]
    with pytest.warns(pipeline.DataLeftOutWarning, match="leaves out 'id', 'width'"):
        data.to_libsvm(tmp_path / "text")
    assert "leaves out 'id'" in vecpipe("convert", tmp_path / "out", tmp_path / "x", "--to", "libsvm", "-q").stderr


@pytest.mark.parametrize("blocksize", [None, 8])
def test_a_finite_value_that_float32_cannot_hold_is_an_error(write, tmp_path, blocksize):
    path = write("1 1:inf 2:1e-60\n1 1:-1e39\n")
    pipeline.read_libsvm(path).to_parquet(tmp_path / "out")
    for read, source in [(pipeline.read_libsvm, path), (pipeline.read_parquet, tmp_path / "out")]:
        data = read(source, dtype="float32", blocksize=blocksize)
        for use in (data.compute, data.to_dask_array()[0].compute, lambda data=data: data.map_keys(lambda *_: 0)):
            with pytest.raises(ValueError, match=r"-1e\+39 is too large for float32"):
                use()


def test_skipping_every_line_is_an_error(write, tmp_path):
    data = pipeline.read_libsvm(write("a\x011 city=rome:1\n" * 3), on_error="skip", rejects=tmp_path / "bad")
    with pytest.raises(pipeline.ParseError, match=r"line 1: all 3 lines are bad.*city=rome"):
        data.compute()
    assert len((tmp_path / "bad").read_text().splitlines()) == 3


USES = {
    "compute": lambda data, out: data.compute(),
    "one key": lambda data, out: data["a"].compute(),
    "map_keys": lambda data, out: data.map_keys(lambda *_: 0),
    "to_parquet": lambda data, out: data.to_parquet(out),
    "array": lambda data, out: data.to_dask_array()[0].compute(),
    "frame": lambda data, out: data.to_dataframe().compute(),
}


@pytest.mark.parametrize("use", USES)
def test_rows_are_held_to_their_widths_though_a_file_keeps_its_size_and_time(write, tmp_path, use):
    path = write("a\x011 1:1\n")
    data, before = pipeline.read_libsvm(path), path.stat()
    lazy = data.to_dask_array()[0]
    write("a\x011 9:1\n"), os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    for attempt in (lambda: USES[use](data, tmp_path / "out"), lazy.compute):
        with pytest.raises(OSError, match="changed"):
            attempt()


@pytest.mark.parametrize("kind", ["text", "parquet", "parquet, not yet listed"])
def test_a_dataset_whose_files_changed_raises_on_every_later_use(write, tmp_path, kind):
    path, out = write("a\x011 1:1\n"), tmp_path / "out"
    pipeline.read_libsvm(path).to_parquet(out)
    data = pipeline.read_libsvm(path) if kind == "text" else pipeline.read_parquet(out)
    assert "not yet" in kind or data.keys() == ["a"]
    pipeline.read_libsvm(write("a\x011 1:1\na\x010 25:1\n")).to_parquet(out, overwrite=True)
    for use in (data.keys, data.num_features, data.summary, data.compute, lambda: data["a"].compute()) * 2:
        with pytest.raises(OSError, match="changed"):
            use()


def test_several_keys_are_selected_in_the_library_and_the_command(write, tmp_path):
    path = write("a\x011 1:1\nb\x012 7:1\nc\x013 2:1\na\x014\n")
    vecpipe("convert", path, tmp_path / "two", "--key", "c", "--key", "a")
    for layout in ("flat", "folders"):
        pipeline.read_libsvm(path).to_parquet(tmp_path / layout, layout=layout)
    text = pipeline.read_libsvm(path)
    for data in (
        text,
        text.persist(),
        *(pipeline.read_parquet(tmp_path / name) for name in ("flat", "folders", "two")),
    ):
        two = data[["c", "a"]]
        assert (sorted(two.compute().y), two.num_features()) == ([1, 3, 4], {"a": 2, "c": 3})
        assert two.map_keys(lambda _, e: e.y.tolist()) == {"a": [1, 4], "c": [3]} and data[[]].keys() == []
        with pytest.raises(KeyError, match="'b'"):
            two["b"]
