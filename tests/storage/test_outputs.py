"""Every output says that it is ours and whether it is whole, and only such an output is ever replaced."""

import gzip
import os
import shutil
import subprocess
import uuid

import numpy as np
import pytest

import pipeline
from pipeline.storage import places
from pipeline.storage.footers import read_footers
from pipeline.storage.listing import list_input
from tests.helpers import ROOT, SPARK, TRAIN, by_key, tree, vecpipe, write_vectors

VERSION_1 = ROOT / "tests/data/version1"


class Writer:
    """Writes one kind of output, of several parts whose values are `value`, and counts the rows that it reads back."""

    def __init__(self, kind):
        self.kind = kind

    def __call__(self, out, value=1, rows=3, **options):
        if self.kind == "grid":
            import dask.array

            return pipeline.write_grid(dask.array.full((rows, 2), float(value), chunks=(1, 2)), out, **options)
        source = f"memory://{uuid.uuid4().hex}"
        places.locate(source).write([f"{key}\x011 1:{value}\n".encode() for key in "abc"[:rows]], None)
        data = pipeline.read_libsvm(source)
        return (data.to_parquet if self.kind == "parquet" else data.to_libsvm)(out, **options)

    def rows(self, path):
        if self.kind == "grid":
            return sum(footer.offsets[-1] for footer in read_footers(*list_input(path, None)))
        return (pipeline.read_libsvm if self.kind == "text" else pipeline.read_parquet)(path).compute().X.shape[0]


@pytest.fixture(params=["parquet", "text", "grid"])
def writer(request):
    return Writer(request.param)


def parts(out):
    return sorted(out.rglob("part-*"))


@pytest.mark.parametrize("number", [0, -1])
@pytest.mark.parametrize("damage", ["missing", "foreign", "extra"])
def test_a_part_that_is_missing_or_foreign_is_noticed(writer, tmp_path, damage, number):
    writer(out := tmp_path / "out"), writer(other := tmp_path / "other", value=5)
    ours, theirs = parts(out)[number], parts(other)[number]
    if damage == "missing":
        ours.unlink()
    else:
        shutil.copy(theirs, ours if damage == "foreign" else ours.with_stem("part-00009"))
    for path in (out, f"{out}/*", f"{out}/**/part-*"):
        with pytest.raises(pipeline.FormatError):
            writer.rows(path)
    assert writer.rows(f"{other}/*") == 3


@pytest.mark.parametrize("kind", ["parquet", "text"])
def test_a_narrower_glob_is_a_selection_that_keeps_its_keys(tmp_path, kind):
    Writer(kind)(out := tmp_path / "out")
    read = pipeline.read_libsvm if kind == "text" else pipeline.read_parquet
    for path in (f"{out}/partition=[ab]", f"{out}/partition=[ab]/*", [out / "partition=a", out / "partition=b"]):
        assert read(path).keys() == ["a", "b"]
    (out / "_SUCCESS").unlink()
    with pytest.raises(pipeline.FormatError, match="unfinished"):
        read(f"{out}/partition=[ab]").keys()


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a\x011:0.5 1:7\nb\x010:2 2:8\n", {"index_base": 1, "weights": True, "num_features": {"a": 4, "b": 9}}),
        ("0,2 1:1\n", {"labels": "multi", "num_labels": 7, "num_features": 5}),
        ("a\x0112 1:1\n", {"labels": "text"}),
        ("1:1\n", {"labels": "none"}),
        ("", {"num_features": 3}),
        ("", {"key_sep": "|"}),
    ],
)
def test_text_reads_back_with_no_options(write, tmp_path, text, options, keyed):
    data = pipeline.read_libsvm(write(text), **options)
    data.to_libsvm(tmp_path / "out", keyed=keyed)
    back = pipeline.read_libsvm(tmp_path / "out")
    assert by_key(back) == by_key(data) and back.num_features() == data.num_features()
    assert np.shape(back.compute().y) == np.shape(data.compute().y) and back.index_base == data.index_base


def test_options_that_are_given_win_and_outputs_that_disagree_are_refused(write, tmp_path):
    data = pipeline.read_libsvm(write("-1 1:1\n"))
    data.to_libsvm(tmp_path / "lake/one", index_base=1), data.to_libsvm(tmp_path / "lake/zero")
    examples = pipeline.read_libsvm(tmp_path / "lake/one", index_base=0, labels="binary").compute()
    assert (examples.X.toarray().tolist(), examples.y.tolist()) == ([[0, 0, 1]], [0])
    with pytest.raises(pipeline.FormatError, match=r"index_base=1.*index_base=0"):
        pipeline.read_libsvm(tmp_path / "lake")


def test_text_that_was_compressed_or_given_other_line_ends_is_still_whole(tmp_path):
    Writer("text")(out := tmp_path / "out")
    first, second, _ = parts(out)
    first.with_suffix(".libsvm.gz").write_bytes(gzip.compress(first.read_bytes())), first.unlink()
    second.write_bytes(second.read_bytes().replace(b"\n", b"\r\n"))
    assert pipeline.read_libsvm(out).keys() == ["a", "b", "c"]


@pytest.mark.parametrize("stranger", ["table", "days", "among ours", "text", "old grid", "key folder"])
def test_overwrite_takes_nothing_but_one_output_of_ours(writer, write, tmp_path, stranger):
    out = tmp_path / "out"
    if stranger == "days":
        writer(out / "dt=1"), writer(out / "dt=2")
    elif stranger == "text":
        write("1 1:1\n", "out/part-00000.libsvm"), write("", "out/_SUCCESS")
    elif stranger == "old grid":
        shutil.copytree(VERSION_1 / "grid", out)
    elif stranger == "key folder":
        Writer("parquet")(out)
        out /= "partition=a"
    else:
        writer(out) if stranger == "among ours" else None
        write_vectors(out / "part-00077.parquet")
    before = tree(tmp_path)
    with pytest.raises(FileExistsError, match="will not overwrite"):
        writer(out, overwrite=True)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("old", ["parquet", "text", "grid", "version1/folders", "version1/text"])
def test_any_output_of_ours_is_replaced_but_never_by_no_rows(writer, tmp_path, old):
    shutil.copytree(VERSION_1.parent / old, tmp_path / "out") if "/" in old else Writer(old)(tmp_path / "out")
    before = tree(tmp_path)
    with pytest.raises(FileExistsError, match="no rows"):
        writer(tmp_path / "out", rows=0, overwrite=True)
    assert tree(tmp_path) == before
    writer(tmp_path / "out", value=2, overwrite=True), writer(tmp_path / "fresh", value=2)
    assert tree(tmp_path / "out") == tree(tmp_path / "fresh")


def test_a_target_inside_the_input_is_refused_unless_readers_pass_over_it(write, tmp_path):
    logs = write("1 1:1\n", "logs/day/part-0").parents[1]
    for source in (logs, f"{logs}/*", f"{logs}/*/part-*", [logs]):
        with pytest.raises(FileExistsError, match="inside the input"):
            pipeline.read_libsvm(source).to_parquet(logs / "out")
    with pytest.raises(FileExistsError, match="inside the input"):
        pipeline.read_libsvm(logs, on_error="skip", rejects=logs / "bad")
    assert pipeline.read_libsvm(logs).to_parquet(logs / "_out").rows == 1
    assert pipeline.read_libsvm(f"{logs}/*/*-0").to_parquet(logs / "out").rows == 1
    grid = shutil.copytree(SPARK / "dense", tmp_path / "grid")
    assert "inside the input" in vecpipe("grid", grid, grid / "out", status=1).stderr


def test_an_empty_target_keeps_its_identity_and_a_replaced_one_its_privacy(writer, tmp_path):
    (out := tmp_path / "out").mkdir(0o700)
    before = out.stat()
    writer(out)
    assert os.path.samestat(out.stat(), before) and not [*out.glob(".*")]
    writer(out, value=2, overwrite=True)
    assert out.stat().st_mode & 0o777 == 0o700


def test_the_working_folder_is_filled_and_replaced_where_it_stands(tmp_path):
    before = tmp_path.stat()
    vecpipe("convert", TRAIN, ".", cwd=tmp_path)
    vecpipe("convert", TRAIN, ".", "--key", "toys", "--overwrite", cwd=tmp_path)
    assert os.path.samestat(tmp_path.stat(), before) and sorted(os.listdir(tmp_path)) == ["_SUCCESS", "partition=toys"]


@pytest.mark.parametrize("how", [["-t", "tmpfs", "none"], ["--bind", "elsewhere"]])
def test_a_mount_point_is_a_good_target(writer, tmp_path, require, how):
    (out := tmp_path / "out").mkdir(), (tmp_path / "elsewhere").mkdir()
    require(not subprocess.run(["mount", *how, out], capture_output=True, cwd=tmp_path).returncode, "cannot mount")
    try:
        writer(out), writer(out, value=2, overwrite=True), writer(tmp_path / "fresh", value=2)
        assert tree(out) == tree(tmp_path / "fresh")
    finally:
        subprocess.run(["umount", out], check=True)


def test_the_new_output_is_on_disk_before_the_old_one_is_deleted(writer, tmp_path, monkeypatch):
    writer(out := tmp_path / "out")
    old, synced = {path.stat().st_ino for path in parts(out)}, set()

    def fsync(descriptor):
        assert old <= {path.stat().st_ino for path in tmp_path.rglob("part-*")}
        synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    writer(out, value=2, overwrite=True)
    assert {path.stat().st_ino for path in [tmp_path, out, *out.rglob("*")]} <= synced


def test_success_is_reported_only_if_the_target_holds_the_files(writer, monkeypatch):
    from pipeline.storage.remote import RemotePlace

    copy = RemotePlace.copy_files
    monkeypatch.setattr(RemotePlace, "copy_files", lambda self, names, to: copy(self, names[1:], to))
    with pytest.raises(OSError, match="not those that were written"):
        writer(out := f"memory://{uuid.uuid4().hex}/out")
    assert "_UNFINISHED" in places.locate(out).names()


@pytest.mark.parametrize("name", ["folders", "flat", "text", "keyed_text"])
def test_format_version_2_still_opens(name):
    """The fixtures were written once, from version 1's rows with their numbers, and must never be written again."""
    data = (pipeline.read_libsvm if "text" in name else pipeline.read_parquet)(VERSION_1.with_name("version2") / name)
    assert by_key(data) == by_key(pipeline.read_parquet(VERSION_1 / "flat")) and data.index_base == 1
    columns = {name: values.tolist() for name, values in data.compute().columns.items()}
    assert columns == ({} if "text" in name else {"row": [0, 1, 2, 3]})


def test_text_of_format_version_1_still_opens():
    expected, options = by_key(pipeline.read_parquet(VERSION_1 / "flat")), {"index_base": 1, "weights": True}
    for name in ("text", "keyed_text"):
        assert by_key(pipeline.read_libsvm(VERSION_1 / name, **options)) == expected
    assert by_key(pipeline.read_libsvm(VERSION_1 / "plain_text", **options)) == {None: expected["007"]}
    assert str(pipeline.read_libsvm(VERSION_1 / "specials_text").compute().X.data.tolist()) == "[nan, -inf]"
