"""What the command does for someone who is about to train."""

import json

import pytest

import pipeline
from tests.helpers import TRAIN, tree, vecpipe


@pytest.mark.parametrize("to", ["parquet", "libsvm"])
def test_split_writes_what_the_library_would(tmp_path, to):
    flags = ["--fraction", 0.2, "--seed", 3, "--to", to, "--blocksize", 4000]
    assert vecpipe("split", TRAIN, tmp_path / "train", tmp_path / "test", *flags).stdout.count("3 keys") == 2
    for name, side in zip(("train", "test"), pipeline.read_libsvm(TRAIN).split(0.2, seed=3), strict=True):
        getattr(side, f"to_{to}")(tmp_path / f"library-{name}")
        assert tree(tmp_path / name) == tree(tmp_path / f"library-{name}")


@pytest.mark.parametrize(("test", "fraction", "words"), [("train/test", 0.2, "inside"), ("test", 2, "between 0 and 1")])
def test_a_bad_split_writes_nothing(tmp_path, test, fraction, words):
    assert words in vecpipe("split", TRAIN, "train", test, "--fraction", fraction, status=2, cwd=tmp_path).stderr
    assert not [*tmp_path.iterdir()]


def test_inspect_points_out_what_will_break_training(write):
    fine = "fine\x011 1:1\nfine\x010 1:1\n" * 100
    text = f"odd\x01nan 1:inf 2:nan\none\x011 1:1\nwide\x011 {2**40}:1\n" + "".join(
        map(fine.replace, ["fine"] * 2, ["odd", "wide"])
    )
    path = write(fine + text, "dt=1/part-0").parent
    report = json.loads(vecpipe("inspect", path, "--json", "--blocksize", 500).stdout)
    assert [problem["found"] for problem in report["problems"]] == [
        "NaN or infinite labels (1) in 1 key: 'odd'",
        "NaN or infinite values (2) in 1 key: 'odd'",
        "Only one class, on which a classifier cannot be fitted, in 1 key: 'one'",
        "Fewer than 10 rows in 1 key: 'one'",
        "Ids too wide to train on (width up to 1,099,511,627,777) in 1 key: 'wide'",
    ]
    shown = vecpipe("inspect", path).stdout
    assert all(words in shown for words in ["Carried columns: dt (string)", "CompactColumns", "collect", "nan: 1 row"])
    assert json.loads(vecpipe("inspect", path, "--json", "--key", "fine", "--drop", "dt").stdout)["problems"] == []
