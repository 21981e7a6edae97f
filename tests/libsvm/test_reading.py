import json
import os
import random
import shutil

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.formats.libsvm import parse
from pipeline.storage import lines
from tests import fuzz_text, reference
from tests.helpers import ROOT, as_examples_hold, by_key, exact, keyed_text, rows_of

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.DataLeftOutWarning")
BLOCKSIZES = st.sampled_from([None, 61, 400, 5000])


@given(st.integers(0, 10**9), BLOCKSIZES)
def test_any_content_and_block_size_agree_with_the_reference(tmp_path_factory, seed, blocksize):
    text, options = fuzz_text.sample(random.Random(seed))
    (path := tmp_path_factory.mktemp("any") / "in").write_bytes(text)
    rows, bad = reference.parse(text, **options)
    data = pipeline.read_libsvm(path, **options, blocksize=blocksize)
    if bad:
        with pytest.raises(pipeline.ParseError) as caught:
            data.compute()
        assert (caught.value.path, caught.value.line) == (str(path), bad[0])
    else:
        assert exact(rows_of(data.compute())) == exact(as_examples_hold(rows))


@pytest.mark.parametrize("batch", [7, 100, 1000])
def test_lines_longer_than_a_batch_and_small_files_sharing_one(write, monkeypatch, batch):
    monkeypatch.setattr(lines, "_LOCAL_BATCH", batch)
    monkeypatch.setattr(lines, "_STEP", 5)
    parts = [keyed_text(n % 5, seed=n, pairs=1 + n * 7 % 40)[: -1 if n % 2 else None] for n in range(30)]
    for number, part in enumerate(parts):
        folder = write(part, f"in/part-{number}").parent
    expected = as_examples_hold(reference.parse(b"\n".join(parts), key_sep="\x01")[0])
    for blocksize in (None, 90):
        assert rows_of(pipeline.read_libsvm(folder, blocksize=blocksize).compute()) == expected


@pytest.mark.parametrize(
    ("text", "widths"),
    [
        ("a\x011 3:1\n b \x011 7:1\n", {"a": 4, "b": 8}),
        ("007\x011 1:1\n7\x011 2:1\nZürich #2\x011 3:1\n", {"007": 2, "7": 3, "Zürich #2": 4}),
        ("# note\twith tab\nshop\t1 2:1\n12\t0 1:5\nx:y\t1\n", {"12": 2, "shop": 3, "x:y": 0}),
        ("\ufeffk\x011 1:1 \r\n\r\n\ufeffk\x010 2:2", {"k": 3}),
        ("1\t2:1\t4:3\n", {None: 5}),
        ("1 1:1 # doc\t77\n", {None: 2}),
        ("1\tqid:3\t# doc\n", {None: 0}),
        ("1\t# doc\n", {None: 0}),
        ("\t1 2:1\n", {None: 3}),
        ("1 9223372036854775806:1\n", {None: 2**63 - 1}),
        ("", {None: 0}),
        ("# nothing\n\n", {None: 0}),
    ],
)
def test_keys_and_widths(write, text, widths):
    data = pipeline.read_libsvm(write(text))
    assert data.num_features() == widths
    assert data.keys() == [key for key in widths if key]
    assert data.compute().X.shape[1] == max(widths.values())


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


def test_a_long_unsorted_row_is_sorted(write):
    indices = np.random.default_rng(0).permutation(100_000) * 70_001
    X = pipeline.read_libsvm(write("1 " + " ".join(f"{i}:{i}" for i in indices))).compute().X
    assert X.indices.tolist() == X.data.tolist() == sorted(indices)


def test_optional_columns_follow_the_whole_input(write):
    data = pipeline.read_libsvm(write(b"a\x011 1:1\nb\x012 qid:5 1:1 # caf\xe9\nb\x013 1:1 #\n"), blocksize=9)
    everything, without = data.compute(), data["a"].compute()
    assert (everything.qid.tolist(), everything.comment.tolist()) == ([None, 5, None], [None, "caf\ufffd", ""])
    assert (without.qid.tolist(), without.comment.tolist(), without.weight) == ([None], [None], None)


def test_header_sets_multi_labels_and_widths_in_every_file(write):
    write("# train\n2 10 4\n0,1 0:1\n 3:1\n", "in/a")
    examples = pipeline.read_libsvm(write("\ufeff1 10 4\r\n2 1:1\r\n", "in/b").parent, blocksize=5).compute()
    assert (examples.X.shape, examples.y.toarray().tolist()) == ((3, 10), [[1, 1, 0, 0], [0] * 4, [0, 0, 1, 0]])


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


@pytest.mark.parametrize(
    ("name", "options", "shape", "stored"),
    [
        ("heart_scale", {}, (270, 13), 3378),
        ("spark_sample_libsvm_data.txt", {}, (100, 692), 13510),
        ("spark_sample_linear_regression_data.txt", {}, (501, 10), 5010),
        ("agaricus.txt.test", {}, (1611, 126), 35442),
        ("wine_no_final_newline.txt", {}, (178, 13), 2311),
        ("letor_mq2008_test.txt", {}, (2874, 46), 132204),
        ("ranklib_no_features.txt", {}, (1390, 0), 0),
        ("yeast_test_multilabel.txt", {"labels": "multi"}, (917, 103), 94451),
        ("xc_delicious_test.txt", {"index_base": 0}, (3185, 500), None),
        ("xgboost_weights.libsvm", {"weights": True}, (5, 4), 5),
    ],
)
def test_public_files(tmp_path, name, options, shape, stored):
    path = ROOT.parent / "shared/data/libsvm" / name
    if not path.exists():
        pytest.skip("the public sample files are not beside the checkout")
    options = {"index_base": 1} | options
    examples = pipeline.read_libsvm(shutil.copy(path, tmp_path), **options).compute()
    rows = reference.parse(path.read_bytes(), **options | ({} if stored is not None else {"labels": "multi"}))[0]
    assert examples.X.shape == shape and stored in (None, examples.X.nnz)
    assert exact(rows_of(examples)) == exact(as_examples_hold(rows))
