import os
import shutil
import struct
import zlib
from functools import reduce

import numpy as np
import pytest

import pipeline
from pipeline.formats.objectfile import records
from pipeline.formats.objectfile.elements import ElementType
from pipeline.formats.objectfile.parts import find_parts
from pipeline.storage.listing import list_input
from tests import object_files as java
from tests.helpers import SPARK

ROW = java.dense([1, 2])


def error_of(path, **options):
    with pytest.raises(pipeline.FormatError) as caught:
        pipeline.read_grid_frame(path, **options).compute()
    return caught.value


@pytest.fixture
def copy(tmp_path):
    return lambda name, *left_out: shutil.copytree(
        SPARK / name, tmp_path / name, ignore=shutil.ignore_patterns(*left_out)
    )


@pytest.mark.parametrize(
    ("name", "part", "words"),
    [
        ("ragged", "part-00002", "35 values, and the first has 36"),
        ("null_element", "part-00002", "null"),
        ("string", "part-00000", "java.lang.String"),
        ("not_object_file", "metadata", "IntWritable"),
    ],
)
def test_sparks_files_that_are_no_grid(name, part, words):
    error = error_of(SPARK / name)
    assert error.path == str(SPARK / name / part) and f"offset {error.offset}" in str(error) and words in str(error)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (java.sparse(2, [2], [1]), "index 2 is out of range"),
        (java.sparse(2, [-1, 0], [1, 1]), "index -1 is out of range"),
        (java.sparse(2, [1, 1], [1, 1]), "repeated"),
        (java.sparse(2, [0, 1], [1]), "unequal"),
        (java.sparse(2**31 - 1, [], []), "limit"),
        (java.Object("com.example.Evil"), "unknown class com.example.Evil"),
        (ROW._replace(fields="[other"), "unknown fields"),
        (np.frombuffer(b"\x80\x04pickle", np.uint8), "pickled"),
        (java.serialize(np.zeros(0, ">f8"))[:-4] + struct.pack(">i", 2_000_000_000), "2,000,000,000 elements"),
        (reduce(lambda inner, _: java.pair(inner, ROW), range(200), ROW), "nested"),
        (java.pair(ROW, b"q\0\x7e\0\x07"), "tuple|reference|nested"),
        (java.pair(java.boxed(1), ROW), "the first is a vector"),
        (java.pair(ROW, ROW), "tuple"),
        (java.pair(java.boxed(1.0), java.boxed(1)), "this row is .Double, Long."),
        (java.pair(*[java.pair(java.boxed(1), java.boxed(2))] * 5), "up to 9 numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("codec", [None, "gzip"])
def test_bad_rows(tmp_path, row, words, codec):
    with pytest.raises(pipeline.FormatError, match=rf"part-00000, byte offset \d+: .*({words})"):
        pipeline.read_grid(java.write_part(tmp_path / "part-00000", [ROW, row], codec)).compute()


@pytest.mark.parametrize("name", ["dense", "record_snappy", "block_gzip"])
@pytest.mark.parametrize("left_out", [(), ("*.crc",)])
def test_a_truncated_part(copy, name, left_out):
    part = copy(name, *left_out) / "part-00002"
    content = part.read_bytes()
    for size in (0, 2, 60, 150, len(content) // 2, len(content) - 1):
        part.write_bytes(content[:size])
        error = error_of(part.parent, blocksize=900)
        assert error.path == str(part) and "truncated" in str(error)


def test_checksums_catch_a_changed_value_and_a_cut_between_records(copy):
    part = copy("dense_sync") / "part-00000"
    content = part.read_bytes()
    part.write_bytes(content[:120_001] + bytes([content[120_001] ^ 1]) + content[120_002:])
    error = error_of(part.parent, blocksize=50_000)
    assert "checksum" in str(error) and error.offset == 120_001 // 512 * 512
    part.write_bytes(content[:105_530])
    assert "truncated" in str(error_of(part.parent))


def test_a_damaged_sync_marker(copy):
    part = copy("dense_sync", "*.crc") / "part-00000"
    content = bytearray(part.read_bytes())
    content[105_540] ^= 1
    part.write_bytes(content)
    assert error_of(part.parent, blocksize=50_000).offset == 105_530


@pytest.mark.parametrize(("number", "left_out"), [(0, ["*.crc"]), (2, ["*.crc"]), (3, [])])
def test_a_missing_part(copy, number, left_out):
    folder = copy("dense", f"part-0000{number}", *left_out)
    for path in (folder, f"{folder}/part-*"):
        assert f"part-0000{number} is missing" in str(error_of(path))


def test_an_unfinished_spark_job(copy, write):
    folder = copy("dense", "_SUCCESS")
    write("", "dense/_temporary/0/part-00004")
    assert "did not finish" in str(error_of(folder))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (struct.pack(">ii", 2**31 - 1, 0), "truncated"),
        (java.record(zlib.compress(struct.pack(">i", 2**31 - 1))), "limit"),
        (java.record(zlib.compress(struct.pack(">i", 100) + bytes(50_000_000))), "more than its declared length"),
    ],
    ids=["stored", "declared", "bomb"],
)
def test_declared_sizes_are_checked_before_they_are_used(write, body, words):
    assert words in str(error_of(write(java.header("deflate") + body, "part-00000")))


@pytest.mark.parametrize("tail", [struct.pack(">i", -8), struct.pack(">ih", -2, 0)])
def test_a_stub_of_a_record_with_a_negative_length(write, tail):
    assert "truncated" in str(error_of(write(java.header() + tail, "part-00000")))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (java.pair(java.boxed(1), java.boxed(2), ROW), "at most one integer"),
        (java.pair(java.boxed(2**53 + 1), java.boxed(2)), "no exact double"),
        (np.array([2**53 + 1], ">i8"), "no exact double"),
        (np.array([2**63 - 1], ">i8"), "no exact double"),
    ],
)
def test_a_number_is_never_dropped_or_rounded(tmp_path, row, words):
    assert words in str(error_of(java.write_part(tmp_path / "part-00000", [row])))


def test_several_object_files_are_read_only_as_a_list(copy, tmp_path):
    copy("dense"), copy("sparse")
    for path in (tmp_path, f"{tmp_path}/*"):
        assert all(str(tmp_path / name) in str(error_of(path)) for name in ("dense", "sparse"))
    assert pipeline.read_grid([tmp_path / "dense", tmp_path / "sparse/part-00003"]).shape == (54 + 11, 36)


def test_truncating_the_input_under_a_large_record_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_IN_MEMORY_BYTES", 1 << 20)
    path = java.write_part(tmp_path / "part-00000", [np.arange(10**6).astype(">f8")])
    (part,) = find_parts(*list_input(path, None))
    batches = part.elements(ElementType(), 0, part.file.size)
    found = next(batches)
    os.truncate(path, 100)
    found.decode(values := np.empty((10**6, 1)), 0)
    assert values[-1] == 10**6 - 1
    with pytest.raises(OSError, match="changed"):
        next(batches)
