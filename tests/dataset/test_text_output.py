import json
import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from tests import fuzz_text, reference
from tests.helpers import TRAIN, by_key, tree


@given(
    st.integers(0, 10**9),
    st.sampled_from(["number", "multi", "text", "none"]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_text_to_parquet_to_text_loses_nothing(tmp_path_factory, seed, labels, weights, index_base, flat):
    chance, folder = random.Random(seed), tmp_path_factory.mktemp("trip")
    options = {
        "key_sep": "\x01",
        "labels": labels,
        "weights": weights and labels != "none",
        "index_base": int(index_base),
    }
    lines = [fuzz_text.line(chance, options, chance.randrange(8)).encode() for _ in range(8)]
    text = b"".join(line for line in lines if not reference.parse(line, **options)[1])
    (folder / "in").write_bytes(text)
    pipeline.read_libsvm(folder / "in", **options, blocksize=3000).to_parquet(
        folder / "stored", layout="flat" if flat else "folders"
    )
    pipeline.read_parquet(folder / "stored").to_libsvm(folder / "out", keyed=True)
    rows, bad = reference.parse((folder / "out/part-00000.libsvm").read_bytes(), **options)
    assert not bad and repr(rows) == repr(sorted(reference.parse(text, **options)[0], key=lambda row: row.key))


def test_a_folder_per_key_reads_back_with_its_keys(write, tmp_path):
    data, out = (
        pipeline.read_libsvm(write("A b\x011 1:2.0 # c\na\x01-1 qid:4 3:0.10\n"), index_base=1),
        tmp_path / "out",
    )
    data.to_libsvm(out)
    folders = json.loads((out / "_keys.json").read_text())
    assert (out / folders["A b"] / "part-00000.libsvm").read_text() == "1 1:2 # c\n"
    assert (out / "partition=a/part-00000.libsvm").read_text() == "-1 qid:4 3:0.1\n"
    assert by_key(pipeline.read_libsvm(out, index_base=1, num_features=data.num_features())) == by_key(data)
    shutil.rmtree(out / "partition=a")
    with pytest.raises(pipeline.FormatError, match="'a' are missing"):
        pipeline.read_libsvm(out)


def test_one_key_gives_plain_text_in_the_base_asked_for(write, tmp_path):
    pipeline.read_libsvm(write("a\x011 0:1\nb\x012 0:2\n"))["b"].to_libsvm(tmp_path / "out", index_base=1)
    assert tree(tmp_path / "out").keys() == {"_SUCCESS", "_vecpipe.json", "part-00000.libsvm"}
    assert tree(tmp_path / "out")["part-00000.libsvm"] == b"2 1:2\n"


@pytest.mark.parametrize(
    ("text", "options", "keyed"), [("a\x01b|1 1:1\n", {"key_sep": "|"}, True), ("a\x01\n", {"labels": "none"}, False)]
)
def test_what_would_not_read_back_is_refused(write, tmp_path, text, options, keyed):
    with pytest.raises(ValueError, match=r"cannot be written|would be lost"):
        pipeline.read_libsvm(write(text), **options).to_libsvm(tmp_path / "out", keyed=keyed)
    assert not (tmp_path / "out").exists()


def test_weights_without_labels_are_refused(tmp_path):
    with pytest.raises(ValueError, match="no label"):
        pipeline.from_arrays([[1]], weight=[2]).to_libsvm(tmp_path / "out")


def test_liblinear_trains_on_the_output(tmp_path, require):
    require(shutil.which("liblinear-train"), "LIBLINEAR (liblinear-tools) is not installed")
    pipeline.read_libsvm(TRAIN).to_libsvm(tmp_path / "out", index_base=1)
    part = tmp_path / "out/partition=toys/part-00000.libsvm"
    subprocess.run(["liblinear-train", "-q", part, tmp_path / "model"], check=True)
    subprocess.run(["liblinear-predict", "-q", part, tmp_path / "model", tmp_path / "predicted"], check=True)
    predicted = [float(label) for label in (tmp_path / "predicted").read_text().split()]
    assert "nr_feature 20" in (tmp_path / "model").read_text()
    assert (pipeline.read_libsvm(TRAIN)["toys"].compute().y == predicted).mean() > 0.9
