"""Which files are the data. Each rule is held for text, Parquet and grids, and for a folder, a glob and a list."""

import io
import json
import os
import shutil
import tarfile
import uuid

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import pipeline
from tests import object_files as java
from tests.helpers import SPARK, write_vectors


class Kind:
    """Writes parts of two rows each, in one format, and counts the rows that a path gives."""

    def __init__(self, name, folder):
        self.name, self.folder = name, folder

    def part(self, name):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if self.name == "text":
            path.write_text("1 1:1\n0 2:1\n")
        elif self.name == "parquet":
            write_vectors(path, label=[1.0, 0.0])
        else:
            java.write_part(path, [java.dense([1, 2])] * 2)
        return path

    def rows(self, path):
        if self.name == "grid":
            return len(pipeline.read_grid(path).compute())
        return (pipeline.read_libsvm if self.name == "text" else pipeline.read_parquet)(path).compute().X.shape[0]


@pytest.fixture(params=["text", "parquet", "grid"])
def kind(request, tmp_path):
    return Kind(request.param, tmp_path / "in")


@pytest.fixture(params=["{}", "{}/*", "{}/part-*", "{}/**/part-*", "list"])
def path(request, tmp_path):
    return [tmp_path / "in"] if request.param == "list" else request.param.format(tmp_path / "in")


@pytest.mark.parametrize(
    ("marker", "words"),
    [
        ("_temporary/0/", "_temporary.*did not finish"),
        ("_UNFINISHED", "did not finish"),
        ("part-00001._COPYING_", "_COPYING_"),
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "_spark_metadata"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("part-00000.query", r"part-00000\.query.*side file of .*part-00000"),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused_by_name(kind, path, write, marker, words):
    part = kind.part("part-00000")
    os.makedirs(kind.folder / marker) if marker.endswith("/") else write("1 1:1", f"in/{marker}")
    with pytest.raises(pipeline.FormatError, match=words):
        kind.rows(path)
    assert kind.rows([part, part]) == 4


@pytest.mark.parametrize("marker", ["_temporary/0/x", "_delta_log/0.json"])
def test_one_partition_of_such_a_folder_is_refused_too(kind, write, marker):
    kind.part("dt=1/part-00000"), write("", f"in/{marker}")
    for path in (kind.folder / "dt=1", f"{kind.folder}/dt=1/part-*"):
        with pytest.raises(pipeline.FormatError, match=marker[:6]):
            kind.rows(path)


def test_a_day_that_has_only_started_is_not_passed_over(kind, write):
    kind.part("day1/part-00000"), write("", "in/day2/_temporary/0/x")
    with pytest.raises(pipeline.FormatError, match="day2"):
        kind.rows(f"{kind.folder}/*/part-*")


def test_markers_and_leftovers_of_a_finished_job_are_not_data(kind, path, write):
    kind.part("part-00000"), write("", "in/_SUCCESS"), write("x", "in/_temporary/0/part-1"), write("", "in/a_$folder$")
    assert kind.rows(path) == 2


def test_databricks_commits_are_followed(kind, path, write):
    old, new, uncommitted, speculative = (f"part-00000-tid-{n}-c000" for n in ("1-a", "2-a", "3-a", "2-b"))
    for name in (old, new, uncommitted, speculative):
        kind.part(name), write("", f"in/_started_{name[15]}")
    write(json.dumps({"added": [old], "removed": []}), "in/_committed_1")
    write(json.dumps({"added": [new], "removed": [old]}), "in/_committed_2")
    assert kind.rows(path) == 2
    write(json.dumps({"added": [new, "part-lost"], "removed": [old]}), "in/_committed_2")
    with pytest.raises(pipeline.FormatError, match="part-lost"):
        kind.rows(path)


@pytest.mark.parametrize("leads_to", ["2024", "."])
def test_a_file_that_is_reached_twice_is_refused(kind, leads_to):
    kind.part("2024/part-00000"), os.symlink(leads_to, kind.folder / "latest")
    for path in (kind.folder, f"{kind.folder}/**/part-*"):
        with pytest.raises(pipeline.FormatError, match=r"latest.*same file as.*2024"):
            kind.rows(path)
    assert kind.rows([kind.folder / "2024"] * 2) == 4


def test_a_link_that_leads_nowhere_is_no_empty_folder(kind):
    kind.part("day1/part-00000"), os.symlink("unmounted", kind.folder / "day2")
    with pytest.raises(OSError, match="day2"):
        kind.rows(f"{kind.folder}/*/part-*")


class PartlyDenied(MemoryFileSystem):
    protocol = "denied"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("denied://"))

    def ls(self, path, *arguments, **options):
        if path.endswith("day2"):
            raise PermissionError("not allowed")
        return super().ls(path, *arguments, **options)


def test_a_listing_that_fails_is_an_error_for_reading_and_for_writing(kind, write):
    fsspec.register_implementation("denied", PartlyDenied, clobber=True)
    home = f"/{uuid.uuid4().hex}"
    for day in ("day1", "day2"):
        PartlyDenied().pipe_file(f"{home}/{day}/part-00000", kind.part("part-00000").read_bytes())
    assert kind.rows(f"memory:/{home}/day2") == 2
    for path in (f"denied:/{home}", f"denied:/{home}/*/part-*"):
        with pytest.raises(PermissionError, match="day2"):
            kind.rows(path)
    with pytest.raises(PermissionError, match="day2"):
        pipeline.read_libsvm(write("1 1:1")).to_parquet(f"denied:/{home}/day2", overwrite=True)
    assert len(PartlyDenied().cat_file(f"{home}/day2/part-00000"))


def test_hadoops_spellings_of_a_local_path(kind):
    part = kind.part("part-00000")
    assert [kind.rows(f"{scheme}{part}") for scheme in ("file:", "file://", "file://localhost")] == [2, 2, 2]


def test_two_object_files_under_one_folder_are_not_stacked(tmp_path):
    bands = [shutil.copytree(SPARK / "dense", tmp_path / name) for name in ("band0", "band3")]
    for path in (tmp_path, f"{tmp_path}/*", f"{tmp_path}/*/part-*"):
        with pytest.raises(pipeline.FormatError, match=r"(?=.*band0)(?=.*band3)"):
            pipeline.read_grid(path)
    assert pipeline.read_grid(bands).shape == (108, 36)


def test_an_archive_with_one_handle_is_read_safely_on_threads(tmp_path):
    text = "".join(f"1 1:{row}\n" for row in range(60_000)).encode()
    with tarfile.open(tmp_path / "in.tar", "w") as archive:
        (member := tarfile.TarInfo("big")).size = len(text)
        archive.addfile(member, io.BytesIO(text))
    for _ in range(5):
        X = pipeline.read_libsvm(f"tar://big::file://{tmp_path}/in.tar", blocksize=20_000).compute().X
        assert np.array_equal(X.data, np.arange(60_000))
