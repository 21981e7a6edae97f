"""Steps, against plain NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.dataset.sources.text_partition import TextPartition
from tests.helpers import TRAIN, keyed_text, vecpipe, write_vectors

TEXT = keyed_text(240, keys=5)  # a row's label is its number


class Oracle:
    """Dense rows, and each key's width."""

    def __init__(self):
        lines = [line.replace("\x01", " ").split() for line in TEXT.decode().splitlines()]
        self.X, self.key = np.zeros((len(lines), 24)), np.array([line[0] for line in lines], object)
        for row, line in zip(self.X, lines, strict=True):
            for index, value in (pair.split(":") for pair in line[2:]):
                row[int(index)] = float(value)
        self.y, self.row = np.arange(len(lines), dtype=float), np.arange(len(lines))
        self.widths = {key: 1 + self.X[self.key == key].nonzero()[1].max() for key in set(self.key)}

    def keep(self, mask):
        self.X, self.y, self.key, self.row = self.X[mask], self.y[mask], self.key[mask], self.row[mask]

    def double(self):
        self.X = self.X * 2

    def narrow(self):
        self.X, self.widths = self.X[:, :7], dict.fromkeys(self.widths, 7)

    def repeat(self):
        self.keep(np.repeat(np.arange(len(self.y)), 2))


def chosen_by(data):
    return data.compute().columns["row"]


STEPS = {
    "by label": (lambda d: d.filter(lambda e: e.y % 3 > 0), lambda o, _: o.keep(o.y % 3 > 0)),
    "by value": (lambda d: d.filter(lambda e: e.X[:, [2]].toarray()[:, 0] < 0.7), lambda o, _: o.keep(o.X[:, 2] < 0.7)),
    "by key": (lambda d: d.filter(lambda e: e.key != "k4"), lambda o, _: o.keep(o.key != "k4")),
    "by row": (lambda d: d.map_batches(lambda e: e[e.columns["row"] > 70]), lambda o, _: o.keep(o.row > 70)),
    "keys": (lambda d: d[["k3", "k1"]], lambda o, _: o.keep((o.key == "k1") | (o.key == "k3"))),
    "double": (lambda d: d.map_batches(lambda e: e.replace(X=e.X * 2)), lambda o, _: o.double()),
    "narrow": (lambda d: d.map_batches(lambda e: e.replace(X=e.X[:, :7].toarray())), lambda o, _: o.narrow()),
    "repeat": (lambda d: d.map_batches(lambda e: e[np.repeat(np.arange(len(e)), 2)]), lambda o, _: o.repeat()),
    "persist": (lambda d: d.persist(), lambda o, _: None),
    # The oracle for a draw is the same chain, read in one partition.
    "split": (lambda d: d.split(0.2, seed=1)[0], lambda o, whole: o.keep(np.isin(o.row, chosen_by(whole)))),
    "sample": (lambda d: d.sample(0.9), lambda o, whole: o.keep(np.isin(o.row, chosen_by(whole)))),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    (path := tmp_path_factory.mktemp("steps") / "in").write_bytes(TEXT)
    pipeline.read_libsvm(path, row_number=True).to_parquet(path.with_name("folders"))
    return {
        "text": lambda size: pipeline.read_libsvm(path, row_number=True, blocksize=size),
        "parquet": lambda size: pipeline.read_parquet(path.with_name("folders"), blocksize=size),
    }


@settings(max_examples=50)
@given(st.lists(st.sampled_from(list(STEPS)), max_size=4), st.sampled_from(["text", "parquet"]), st.integers(900, 9000))
def test_any_chain_of_steps_gives_what_numpy_gives_through_every_sink(
    sources, tmp_path_factory, chain, kind, blocksize
):
    data, whole, expected = sources[kind](blocksize), sources[kind](None), Oracle()
    if kind == "parquet":
        expected.keep(np.argsort(expected.key, kind="stable"))
    for step, oracle in map(STEPS.get, chain):
        data, whole = step(data), step(whole)
        oracle(expected, whole)
    widths = {key: expected.widths[key] for key in sorted(set(expected.key))}
    X, found = expected.X[:, : max(widths.values())], data.compute()
    assert np.array_equal(found.X.toarray(), X) and data.num_features() == widths
    assert (found.key.tolist(), found.columns["row"].tolist()) == (expected.key.tolist(), expected.row.tolist())
    assert np.array_equal(data.to_dask_array()[0].compute().toarray(), X)
    assert np.array_equal(scipy.sparse.vstack([e.X for e in data.batches(50)]).toarray(), X)
    assert data.head(3).y.tolist() == expected.y[:3].tolist()
    data.to_parquet(out := tmp_path_factory.mktemp("out"))
    by_key = {key: X[expected.key == key, :width].tolist() for key, width in widths.items()}
    for grouped in (data, pipeline.read_parquet(out)):
        assert grouped.map_keys(lambda _, e: e.X.toarray().tolist()) == by_key


def test_steps_are_lazy_and_ride_on_one_pass_unless_they_look_at_x(write, monkeypatch):
    reads, blocks = [], TextPartition.blocks
    monkeypatch.setattr(TextPartition, "blocks", lambda *given: reads.append(1) or blocks(*given))
    data = pipeline.read_libsvm(write(TEXT)).filter(lambda e: e.y > 9).split(0.5)[0].sample({0: 0.5})[["k1", "k2"]]
    data.batches(5), repr(data), data._repr_html_()
    assert not reads and len(data.compute()) and len(reads) == 1
    widths = set()
    pipeline.read_libsvm(write(TEXT), blocksize=900).filter(lambda e: widths.add(e.X.shape[1]) or e.y > 0).compute()
    assert widths == {24}


def test_a_split_adds_up_and_later_draws_are_independent_of_it(write, tmp_path):
    data = pipeline.read_libsvm(write("".join(f"{n} 1:1\n" for n in range(8000))))
    train, test = data.split(0.25)
    assert sorted([*train.compute().y, *test.compute().y]) == [*range(8000)] and 1850 < len(test.compute()) < 2150
    assert data.persist().split(0.25)[1].compute().y.tolist() == test.compute().y.tolist()
    assert data.split(0.25, seed=1)[1].compute().y.tolist() != test.compute().y.tolist()
    assert 1350 < len(train.split(0.25)[1].compute()) < 1650 and 1350 < len(train.sample(0.25).compute()) < 1650


@pytest.mark.parametrize(("to", "read"), [("to_parquet", pipeline.read_parquet), ("to_libsvm", pipeline.read_libsvm)])
def test_a_qid_stays_together_and_stored_rows_can_be_split_again(write, tmp_path, to, read):
    train, test = pipeline.read_libsvm(
        write("".join(f"1 qid:{n % 400} 1:1\n" for n in range(2000))), blocksize=999
    ).split(0.25)
    assert not {*train.compute().qid} & {*test.compute().qid} and 70 < len({*test.compute().qid}) < 130
    getattr(train, to)(tmp_path / "train")
    assert 50 < len({*read(tmp_path / "train").split(0.25)[1].compute().qid}) < 100


def test_weights_make_up_for_a_sample_of_a_label(write):
    data = pipeline.read_libsvm(write("0:2 1:1\n" * 4000 + "1:3 1:1\n" * 50), weights=True)
    e = data.sample({0: 0.25}).compute()
    assert (e.y == 1).sum() == 50 and 900 < (e.y == 0).sum() < 1100
    assert ({*e.weight[e.y == 0]}, {*e.weight[e.y == 1]}) == ({8}, {3})
    assert {*pipeline.read_libsvm(write("a\nb\n" * 50), labels="text").sample({"a": 0.5}).compute().weight} == {1, 2}


def test_a_key_with_no_rows_left_is_gone_and_the_rest_keep_their_widths(write):
    data = pipeline.read_libsvm(write("a\x011 1:1\na\x010 5:1\nb\x010 9:1\n")).filter(lambda e: e.y > 0)
    with pytest.raises(KeyError, match=r"'b'.*no rows"):
        data["b"].compute()
    assert data.num_features() == {"a": 6} and data.compute().X.shape == (1, 6)
    nothing = data.filter(lambda e: e.y > 5)
    assert (nothing.keys(), len(nothing.compute()), nothing.map_keys(len), [*nothing.batches(3, True)]) == (
        [],
        0,
        {},
        [],
    )


def test_map_batches_may_change_every_field(write):
    def change(e):
        columns = e.columns | {"double": e.columns["row"] * 2, "text": np.where(e.y > 0, "yes", "no")}
        return e.replace(
            y=np.where(e.y > 0, "p", "n"), key=np.full(len(e), 7), weight=e.y + 1, qid=None, columns=columns
        )

    data = pipeline.read_libsvm(write("a\x011 qid:1 1:1\nb\x010 5:1\n"), row_number=True, blocksize=9).map_batches(
        change
    )
    e = data.drop("row").compute()
    assert (e.y.tolist(), e.weight.tolist(), e.qid, data.num_features()) == (["p", "n"], [2, 1], None, {"7": 6})
    assert {name: column.tolist() for name, column in e.columns.items()} == {"double": [0, 2], "text": ["yes", "no"]}


def test_row_numbers_count_the_good_rows(write):
    data = pipeline.read_libsvm(
        write("a\x011\n# note\nbad\n\nb\x012\na\x013\n"), row_number=True, on_error="skip", blocksize=5
    )
    with pytest.warns(pipeline.DataLeftOutWarning, match="skipped 1"):
        assert data["a"].compute().columns["row"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda d: d.filter(lambda e: np.ones(3, bool)), "mask of .* booleans"),
        (lambda d: d.filter(lambda e: e.y), "not float64"),
        (lambda d: d.filter(lambda e: e.columns["dt"] > 0), "no column 'dt'"),
        (lambda d: d.filter("y > 0"), "takes a function"),
        (lambda d: d.map_batches(lambda e: e.X), "must return Examples"),
        (lambda d: d.map_batches(lambda e: e.replace(y=e.y[1:])), "y must have a value for each"),
        (
            lambda d: d.map_batches(lambda e: e.replace(X=np.ones((len(e), 1 + e.X.indices.sum())))),
            "one width in every batch",
        ),
        (lambda d: d.map_batches(lambda e: pipeline.Examples(e.X)).sample(0.5), "made anew"),
        (lambda d: d.map_batches(lambda e: e[np.ones(2, bool)]), "one boolean for each"),
        (lambda d: d.map_batches(lambda e: e)["shoe"], "did you mean 'shoes'"),
        (lambda d: d.drop("user"), "no column 'user'"),
        (lambda d: d.split(1.5), "between 0 and 1"),
        (lambda d: d.sample({1: -0.1}), "between 0 and 1"),
        (lambda d: d.sample({"1": 0.5}), "label '1'"),
        (lambda d: d.batches(0), "size"),
        (lambda d: d.to_dask_array(["X", "z"]), "'z'"),
    ],
)
def test_bad_use_gets_a_clear_error(use, words):
    with pytest.raises((ValueError, TypeError, KeyError), match=words):
        use(pipeline.read_libsvm(TRAIN, blocksize=5000)).compute()


def test_examples_are_indexed_like_their_arrays(write):
    e = pipeline.read_libsvm(
        write("a\x011,2 qid:4 1:1 # x\nb\x010 2:2\nc\x011 3:3\n"), labels="multi", row_number=True
    ).compute()
    for rows in (slice(None, None, -2), [2, 0], np.array([-1, 0])):
        own = e[rows]
        assert (len(own), own.X.data.tolist(), own.y.sum(), own.key.tolist()) == (2, [3, 1], 3, ["c", "a"])
        assert (own.qid.tolist(), own.comment.tolist(), own.columns["row"].tolist()) == ([None, 4], [None, "x"], [2, 0])
    assert len(e[[]]) == 0 and e[e.key == "b"].X.data.tolist() == [2] and e.replace(y=None).y is None


def test_parquet_columns_may_have_any_names(tmp_path):
    columns = {
        "clicked": [True, False],
        "campaign": [7, 8],
        "w": [2, 3],
        "features": [[1.0, 0.0], [3.0, 4.0]],
        "label": ["x", "y"],
    }
    path = write_vectors(tmp_path / "t/part-0.parquet", "scaled", **columns)
    roles = {"features": "scaled", "label": "clicked", "key": "campaign", "weight": "w"}
    e = pipeline.read_parquet(path, **roles, row_number=True).compute()
    assert (e.X.shape, e.y.tolist(), e.key.tolist(), e.weight.tolist()) == ((2, 3), [1, 0], ["7", "8"], [2, 3])
    assert (list(e.columns), e.columns["label"].tolist()) == (["features", "label", "row"], ["x", "y"])
    assert pipeline.read_parquet(path).compute().X.toarray().tolist() == columns["features"]
    vecpipe(
        "convert",
        path,
        tmp_path / "out",
        *(f"--{role}-column={name}" for role, name in roles.items()),
        "--drop=features",
    )
    assert pipeline.read_parquet(tmp_path / "out")["8"].compute().columns["original_label"].tolist() == ["y"]
    with pytest.raises(pipeline.FormatError, match=r"no column 'click' for the label.*'scaled', 'clicked'"):
        pipeline.read_parquet(path, label="click").compute()


@pytest.mark.parametrize("kind", ["scipy", "numpy", "pandas", "dask array", "dask frame"])
def test_from_arrays(kind):
    import dask.array as da
    import dask.dataframe as dd

    o = Oracle()
    convert = {
        "scipy": lambda a: scipy.sparse.coo_matrix(a) if a.ndim == 2 else a.tolist(),
        "numpy": np.asarray,
        "pandas": lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a, index=-o.row),
        "dask array": lambda a: da.from_array(a, chunks=(70, 5) if a.ndim == 2 else 33),
        "dask frame": lambda a: dd.from_pandas(pd.DataFrame(a) if a.ndim == 2 else pd.Series(a), 3),
    }[kind]
    X, y, key, row = map(convert, (o.X, o.y, o.key, o.row))
    data = pipeline.from_arrays(X, y, key=key, weight=y, qid=row, columns={"id": row})
    assert data.num_features() == dict.fromkeys(sorted(o.widths), 24)
    e = data["k2"].compute()
    assert np.array_equal(e.X.toarray(), o.X[o.key == "k2"])
    assert (
        e.y.tolist() == e.weight.tolist() == e.qid.tolist() == e.columns["id"].tolist() == o.row[o.key == "k2"].tolist()
    )
    assert data.sample(0.5).compute().y.tolist() == pipeline.from_arrays(o.X, o.y).sample(0.5).compute().y.tolist()
    with pytest.raises(ValueError, match="X has 240 rows, but y has 2"):
        pipeline.from_arrays(X, [1, 2])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"key": ["a", None]}, "key is missing"),
        ({"y": [2**53 + 1, 0]}, "exactly"),
        ({"X": [["a"], ["b"]]}, "real numbers"),
    ],
)
def test_arrays_that_cannot_be_held_exactly_are_refused(given, words):
    with pytest.raises(ValueError, match=words):
        pipeline.from_arrays(**{"X": np.ones((2, 1))} | given)


def test_head_reads_no_more_than_it_needs(write):
    data = pipeline.read_libsvm(write("1 1:1\n2 3:1\n3\nbad line\n" + "x\n" * 50_000), row_number=True)
    assert (data.head(2).X.shape, data.head(3).columns["row"].tolist(), len(data.head(0))) == ((2, 4), [0, 1, 2], 0)
    with pytest.raises(pipeline.ParseError, match="line 4"):
        data.head(4)


def test_a_dataset_shows_what_is_known_without_a_pass(write, tmp_path):
    data = pipeline.read_libsvm(write("<b>\x011 1:1\na\x010 5:1\n", "dt=1/in").parent)
    assert "not counted yet" in repr(data) and "label, dt" in repr(data) and data._ipython_key_completions_() == []
    data.to_parquet(tmp_path / "out")
    for known in (data, pipeline.read_parquet(tmp_path / "out")):
        assert "2 rows; 2 keys; width up to 6" in repr(known) and known._ipython_key_completions_() == ["<b>", "a"]
        assert "<td>&lt;b&gt;</td>" in known._repr_html_()


def test_a_loop_over_the_keys_of_text_is_told_once_what_to_write_instead(write):
    data = pipeline.read_libsvm(write(TEXT * 80))
    with pytest.warns(UserWarning, match="map_keys") as caught:
        assert sum(len(data[key].compute()) for key in data) == 240 * 80
    assert len(caught) == 1
