import json
import os

import dask
import numpy as np
import pytest

import pipeline
from pipeline.formats.libsvm import parse
from tests import reference
from tests.helpers import by_key, keyed_text, rows_of

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.DataLeftOutWarning")


def test_one_key_has_its_own_rows_in_order_and_its_own_width(write):
    text = keyed_text(500)
    rows = reference.parse(text, key_sep="\x01")[0]
    data = pipeline.read_libsvm(write(text), blocksize=3000)
    for key in data:
        own = [row for row in rows if row.key == key]
        examples = data[key].compute()
        assert rows_of(examples, key) == own
        assert examples.X.shape[1] == 1 + max(row.pairs[-1][0] for row in own) == data[key].num_features()[key]


@pytest.mark.parametrize("blocksize", [None, 8])
@pytest.mark.parametrize(("index", "dtype"), [(2**31 - 2, np.int32), (2**31 - 1, np.int64), (6 * 10**9, np.int64)])
def test_indices_are_int32_wherever_they_fit(write, blocksize, index, dtype):
    path = write(f"1 1:1 2:1 3:1 4:1 5:1\n1 2:1 {index}:2\n1 3:1\n")
    X = pipeline.read_libsvm(path, blocksize=blocksize).compute().X
    assert (X.indices.dtype, X.indptr.dtype, X.indices[6], X.shape[1]) == (dtype, dtype, index, index + 1)
    assert pipeline.read_libsvm(path, num_features=9, extra_features="drop").compute().X.indices.dtype == np.int32


def test_optional_columns_follow_the_whole_input(write):
    data = pipeline.read_libsvm(write(b"a\x011 1:1\nb\x012 qid:5 1:1 # caf\xe9\nb\x013 1:1 #\n"), blocksize=9)
    everything, without = data.compute(), data["a"].compute()
    assert (everything.qid.tolist(), everything.comment.tolist()) == ([None, 5, None], [None, "caf\ufffd", ""])
    assert (without.qid.tolist(), without.comment.tolist(), without.weight) == ([None], [None], None)


def test_given_widths_apply_even_without_rows(write):
    assert pipeline.read_libsvm(write(""), num_features=5).compute().X.shape == (0, 5)
    assert pipeline.read_libsvm(write("1 1:1"), num_features={None: 5}).num_features() == {None: 5}
    assert pipeline.read_libsvm(write("1 1:1"), labels="multi", num_labels=6).compute().y.shape == (1, 6)


def test_dropped_features_are_counted(write):
    data = pipeline.read_libsvm(
        write("a\x011 1:1 8:1 9:1\nb\x011 8:1\n"), num_features={"a": 5, "b": 9}, extra_features="drop"
    )
    with pytest.warns(pipeline.DataLeftOutWarning, match="dropped 2 values"):
        assert data.compute().X.nnz == 2
    assert data.summary().attrs["dropped_values"] == 2


def test_a_sample_depends_only_on_the_seed_and_keeps_the_widths(write):
    path = write(("1 " + " ".join(f"{i}:1" for i in range(50)) + "\n") * 400 + "1 999:1\n")

    def sample(**options):
        return pipeline.read_libsvm(path, **{"feature_fraction": 0.25} | options).compute().X

    X = sample()
    assert abs(X.nnz - 5000) < 250 and X.sum(axis=0)[:50].min() > 60 and X.sum(axis=1).max() < 30
    assert (sample(blocksize=3000) != X).nnz == 0 < (sample(seed=1) != X).nnz
    assert (sample(feature_fraction=0).shape, sample(feature_fraction=0).nnz) == ((401, 1000), 0)


@pytest.mark.parametrize("blocksize", [None, 11])
def test_good_rows_and_rejects_add_up_to_the_input(write, tmp_path, blocksize):
    good = [b"a\x011 1:1", b"a\x010 2:1"]
    bad = [b"5:1 cut off", b"z\x011 qid:3 99:1 99:2 # c", b"a\x01x\xff 70:1"]
    path = write(b"\n".join([bad[0], good[0], bad[1], b"", bad[2], good[1]]))
    data = pipeline.read_libsvm(path, on_error="skip", rejects=tmp_path / "rejects", blocksize=blocksize)
    with pytest.warns(pipeline.DataLeftOutWarning, match="skipped 3 bad lines"):
        assert by_key(data) == by_key(clean := pipeline.read_libsvm(write(b"\n".join(good), "clean")))
    assert data.summary().equals(clean.summary()) and data.summary().attrs["skipped_lines"] == 3
    assert data.compute().qid is None
    saved = [json.loads(line) for line in (tmp_path / "rejects").read_text().splitlines()]
    assert [(entry["line"], entry["text"].encode(errors="surrogateescape")) for entry in saved] == [
        *zip((1, 3, 5), bad, strict=True)
    ]
    assert saved[1]["path"] == str(path) and "repeated" in saved[1]["cause"]


def test_rejects_never_replace_other_files(write):
    path, notes = write("1 1:1\n"), write("precious", "notes")
    for target in (path, notes):
        with pytest.raises(FileExistsError):
            pipeline.read_libsvm(path, on_error="skip", rejects=target)


def test_rejects_stay_out_of_the_output(write, tmp_path):
    data = pipeline.read_libsvm(write("1 1:1\n"), on_error="skip", rejects=tmp_path / "out/rejects")
    with pytest.raises(ValueError, match="outside the output"):
        data.to_parquet(tmp_path / "out")


def test_summary(write):
    text = "a\x011 2:1 5:1\na\x01-1 3:1\na\x011\n" + "".join(f"b\x01{n / 2} 1:1\n" for n in range(200))
    for blocksize in (None, 300):
        summary = pipeline.read_libsvm(write(text), index_base=1, blocksize=blocksize).summary()
        assert summary.loc["a"].tolist() == [3, 3, 5, 2, {-1.0: 1, 1.0: 2}, -1, 1]
        assert summary.loc["b"].tolist() == [200, 200, 1, 1, None, 0, 99.5]
    for labels, counts in [("multi", {1: 2, 4: 1}), ("text", {"1": 1, "1,4": 1})]:
        assert pipeline.read_libsvm(write("1,4 1:1\n1\n"), labels=labels).summary()["label_counts"].tolist() == [counts]
    assert pipeline.read_libsvm(write("")).summary()["rows"].tolist() == [0]


def test_files_come_in_natural_order_without_side_files(write, tmp_path):
    for name, text in {
        "part-10": "10",
        "part-2": "2",
        "part-3": "",
        "sub/part-1": "11",
        "_SUCCESS": "",
        ".part-2.crc": "x",
        "_logs/a": "x",
    }.items():
        write(text, f"in [1]/{name}")
    folder = tmp_path / "in [1]"
    for path in (folder, f"{folder}/*", f"{folder}/**", f"file://{folder}"):
        assert pipeline.read_libsvm(path).compute().y.tolist() == [2, 10, 11]
    assert pipeline.read_libsvm([folder / "part-10", folder / "part-2"]).compute().y.tolist() == [10, 2]


def test_nothing_to_read_is_an_error(write, tmp_path):
    good = write("1 1:1\n")
    (tmp_path / "empty").mkdir()
    for path in ("missing", "nothing-*", "empty"):
        with pytest.raises(FileNotFoundError, match=path[:5]):
            pipeline.read_libsvm([good, tmp_path / path])


def test_reading_is_lazy_and_a_configured_scheduler_is_used(write):
    def refuse(*_, **__):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        one = pipeline.read_libsvm(write("a\x011 1:1\nbad line\n"))["a"]
        with pytest.raises(AssertionError, match="computed"):
            one.compute()


@pytest.mark.parametrize("scheduler", ["synchronous", "processes"])
def test_other_local_schedulers_agree(write, scheduler):
    path = write(keyed_text(300))
    expected = rows_of(pipeline.read_libsvm(path).compute())
    with dask.config.set(scheduler=scheduler):
        assert rows_of(pipeline.read_libsvm(path, blocksize=4000).compute()) == expected


@pytest.mark.parametrize("operation", ["compute", "to_parquet", "to_libsvm", "map_keys", "persist", "summary"])
def test_each_operation_parses_the_text_once(write, tmp_path, monkeypatch, operation):
    parsed, kernel = [], parse.parse_lines
    monkeypatch.setattr(parse, "parse_lines", lambda *given: parsed.append(given[2] - given[1]) or kernel(*given))
    text = keyed_text(400)
    arguments = [tmp_path / "out"] if operation.startswith("to_") else [lambda *_: 0] * (operation == "map_keys")
    result = getattr(pipeline.read_libsvm(write(text), blocksize=2000), operation)(*arguments)
    if operation == "persist":
        assert [result[key].compute().X.shape[0] for key in result]
    assert sum(parsed) == len(text)


def test_the_bag_holds_blocks(write):
    bag = pipeline.read_libsvm(write(keyed_text(400)), blocksize=2000).bag
    assert bag.npartitions > 5 and sum(bag.map(len).compute()) == 400
    assert set(bag.map(lambda _: os.getpid()).compute()) == {os.getpid()}


@pytest.mark.parametrize(
    "options",
    [
        {"index_base": 2},
        {"labels": "x"},
        {"key_sep": ""},
        {"num_features": -1},
        {"num_features": {7: 1}},
        {"dtype": "int8"},
        {"feature_fraction": 2},
        {"blocksize": 0},
        {"blocksize": "big"},
        {"rejects": "file"},
        {"weights": True, "labels": "none"},
    ],
)
def test_bad_options_are_refused_at_once(write, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pipeline.read_libsvm(write("1 1:1\n"), **options)
