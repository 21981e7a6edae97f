import importlib.util
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import pipeline
from tests.helpers import COMMAND, SPARK, TRAIN, same_bits, stored_grid, tree, vecpipe
from tests.spark_fixtures import expected_grid


def report(*arguments):
    return json.loads(vecpipe("inspect", *arguments, "--json").stdout, parse_constant=pytest.fail)


def imported_by(*arguments):
    return {
        line.split("|")[-1].strip()
        for line in vecpipe(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    }


def test_commands_import_only_what_they_need(tmp_path):
    assert not imported_by("convert", "--help") & {"dask", "numba", "numpy"}
    imported = imported_by("convert", TRAIN, tmp_path / "a") | imported_by("grid", SPARK / "dense", tmp_path / "b")
    assert "numba" in imported and "pandas" not in imported
    script = "import sys, pipeline.dataset.reading; print('scipy.sparse' in sys.modules)"  # Numba may, when it compiles
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_inspect_suggests_another_index_base_only_for_text(write, tmp_path):
    pipeline.read_libsvm(path := write("1 1:1\n")).to_parquet(stored := tmp_path / "stored")
    assert ["--index-base 1" in vecpipe("inspect", source).stdout for source in (path, stored)] == [True, False]


def test_inspect_shows_the_largest_keys_and_escapes_them(write):
    path = write("".join(f"k{n}\x011 1:1\n" for n in range(30)) + "[red]\x1b[2J\x011 3:1\n[red]\x1b[2J\x010\n")
    shown = vecpipe("inspect", path).stdout
    assert shown.splitlines()[3].split() == [
        "[red]\\x1b[2J",
        "2",
        "1",
        "4",
        "3",
        "█████░░░░░",
        "0:",
        "50%",
        "1:",
        "50%",
    ]
    assert "11 more keys" in shown and "\x1b" not in shown
    assert "#####....." in vecpipe("inspect", path, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert len(report(path)["keys"]) == 31


def test_inspect_json_is_the_same_for_text_and_parquet(write, tmp_path):
    path = write("a\x011 2:1\na\x01inf\nb\x010\n")
    vecpipe("convert", path, tmp_path / "out", "--index-base", 1)
    text = report(path, "--index-base", 1)
    assert text["keys"][0] == {
        "key": "a", "rows": 2, "stored_values": 1, "width": 2, "smallest_index": 2,
        "label_counts": {"1": 1, "inf": 1}, "label_min": 1.0, "label_max": "inf",
    }  # fmt: skip
    assert report(tmp_path / "out") == text | {"format": "Parquet"}


def test_inspect_a_grid(tmp_path):
    found, values = report(SPARK / "block_lz4"), expected_grid("dense")
    assert (found["element"], found["shape"], found["codec"]) == ("mllib.linalg.DenseVector", [54, 36], "lz4 (block)")
    for column, expected in zip(found["columns"], values.T, strict=True):
        finite = expected[np.isfinite(expected)]
        assert (column["nan"], column["min"], column["max"]) == (np.isnan(expected).sum(), finite.min(), finite.max())
        assert column["mean"] == pytest.approx(finite.mean(), rel=1e-14) and sum(column["histogram"]) == len(finite)
    assert found["columns"][9]["histogram"] == np.histogram(values[:, 9], 12)[0].tolist()
    assert report(SPARK / "dense", "--blocksize", 700)["columns"] == found["columns"]
    assert report(SPARK / "parquet_notebook")["columns"][9] == found["columns"][9] | {"name": "1989"}
    assert "54 rows x 36 columns, with label" in vecpipe("inspect", SPARK / "labeled_point").stdout
    assert "0 rows" in vecpipe("inspect", SPARK / "all_empty").stdout


def test_convert_there_and_back(write, tmp_path):
    path = write("a|1:2 1:0.5\nb|-1 3:1\n")
    closing = vecpipe(
        "convert", path, tmp_path / "out", "--key-sep", "|", "--weights", "--labels", "binary", "--workers", 1
    )
    assert "2 rows, 2 keys" in closing.stdout and str(tmp_path / "out") in closing.stdout and not closing.stderr
    assert not vecpipe(
        "convert", tmp_path / "out", tmp_path / "text", "--to", "libsvm", "--layout", "flat", "-q"
    ).stdout
    assert tree(tmp_path / "text")["part-00000.libsvm"] == b"a\x011:2 1:0.5\nb\x010:1 3:1\n"
    vecpipe(
        "convert",
        tmp_path / "out",
        tmp_path / "text",
        "--to",
        "libsvm",
        "--key",
        "b",
        "--out-index-base",
        1,
        "--overwrite",
    )
    assert tree(tmp_path / "text")["part-00000.libsvm"] == b"0:1 4:1\n"


def test_the_index_base_follows_an_earlier_output(write, tmp_path):
    vecpipe("convert", write("1 3:1\n"), tmp_path / "train", "--index-base", 1)
    vecpipe("convert", write("1 1:1\n"), tmp_path / "test", "--num-features", tmp_path / "train")
    assert pipeline.read_parquet(tmp_path / "test").compute().X.toarray().tolist() == [[1, 0, 0]]
    vecpipe("convert", tmp_path / "test", tmp_path / "text", "--to", "libsvm", "--index-base", 0)
    assert tree(tmp_path / "text")["part-00000.libsvm"] == b"1 0:1\n"


@pytest.mark.parametrize("to", ["parquet", "libsvm"])
def test_a_test_set_takes_its_training_sets_widths(tmp_path, to):
    vecpipe("convert", TRAIN, tmp_path / "train", "--to", to)
    vecpipe("convert", TRAIN.with_stem("test"), tmp_path / "test", "--num-features", tmp_path / "train")
    assert pipeline.read_parquet(tmp_path / "test").num_features() == {"garden": 12, "shoes": 8, "toys": 20}


def test_what_is_left_out_is_reported_even_when_quiet(write, tmp_path):
    options = [
        "--on-error",
        "skip",
        "--rejects",
        tmp_path / "bad",
        "--num-features",
        3,
        "--extra-features",
        "drop",
        "-q",
    ]
    done = vecpipe("convert", write("1 1:1 5:1\nx\n"), tmp_path / "out", *options)
    assert (
        "skipped 1 bad line; dropped 1 value" in done.stderr and json.loads((tmp_path / "bad").read_text())["line"] == 2
    )


def test_grid(tmp_path):
    done = vecpipe(
        "grid",
        SPARK / "pheno_transposed",
        tmp_path / "out",
        "--years",
        "1980:2015",
        "--index",
        SPARK / "long",
        "--row-number",
    )
    assert (
        pq.read_table(tmp_path / "out").column_names == ["index", "row", *map(str, range(1980, 2016))]
        and "54 rows" in done.stdout
    )
    expected = np.column_stack([expected_grid("long"), range(54), expected_grid("pheno_transposed")])
    assert same_bits(stored_grid(tmp_path / "out"), expected)
    vecpipe("grid", SPARK / "wide", tmp_path / "out", "--transpose", "--columns", "a,b, c,d", "--overwrite")
    assert same_bits(stored_grid(tmp_path / "out"), expected_grid("wide").T)
    vecpipe("grid", SPARK / "all_empty", tmp_path / "none", "--years", "1:2")
    assert pq.read_table(tmp_path / "none").column_names == ["1", "2"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["inspect", "missing"], 1, "no such file"),
        (["inspect", "bad"], 1, "--labels text"),
        (["inspect", "/dev/null"], 1, "regular file"),
        (["inspect", TRAIN, "--blocksize", "big"], 2, "blocksize"),
        (["inspect", SPARK / "dense", "--weights"], 2, "--weights"),
        (["inspect", TRAIN, "--storage-options", "hunter2"], 2, "NAME=VALUE"),
        (["convert", TRAIN], 2, "Missing"),
        (["convert", TRAIN, "out", "--key", "shoe"], 1, "'shoes'"),
        (["convert", TRAIN, "."], 1, "--overwrite"),
        (["convert", SPARK / "dense", "out"], 1, "vecpipe grid"),
        (["grid", SPARK / "ragged", "out"], 1, "ragged"),
        (["grid", SPARK / "dense", "out", "--years", "2015:1980"], 2, "FIRST:LAST"),
        (["grid", SPARK / "dense", "out", "--years", "1:2", "--columns", "a"], 2, "not both"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_get_a_message_and_a_status(write, tmp_path, arguments, status, words):
    write("spam 1:1\n", "bad")
    message = vecpipe(*arguments, status=status, cwd=tmp_path).stderr
    assert words in message and "hunter2" not in message
    assert os.listdir(tmp_path) == ["bad"]


@pytest.mark.skipif(
    importlib.util.find_spec("gcsfs") is not None, reason="with the driver, this would leave the machine"
)
def test_a_missing_driver_names_its_extra():
    assert "vecpipe[gcs]" in vecpipe("inspect", "gs://bucket/x", status=1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_sees_progress_and_the_first_compile(tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(
        [*COMMAND, "convert", TRAIN, tmp_path / "out"], stderr=theirs, stdout=subprocess.PIPE, env=environment
    ) as run:
        os.close(theirs)
        shown = b""
        with (
            open(ours, "rb", buffering=0) as terminal,
            pytest.raises(OSError),
        ):  # which is how a terminal says it is closed
            while chunk := terminal.read(4096):
                shown += chunk
        assert run.stdout.read().startswith(b"Wrote 300 rows")
    assert b"compiling" in shown and b"reading" in shown
