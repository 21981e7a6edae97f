"""Sparse vectors are decoded from their pages, and all else by pyarrow, to the same rows."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import pipeline
from tests.helpers import SPARK, by_key, exact, keyed_text, rows_of
from tests.vector_files import LAYOUTS, sparse_rows, write_rows


@pytest.fixture
def pages_only(monkeypatch):
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")


def assert_rows(data, rows):
    expected = [[[*pair] for pair in zip(indices, values, strict=True)] for _, _, indices, values in rows]
    assert exact([row.pairs for row in rows_of(data.compute())]) == exact(expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_usual_layout_is_decoded_from_its_pages(tmp_path, pages_only, layout):
    for seed in range(9):
        rows = sparse_rows(seed, 300, longest=[40, 700][seed % 2])
        options = LAYOUTS[layout] | {"row_group_size": [300, 70][seed > 4], "write_page_checksum": seed % 4 > 0}
        path = write_rows(tmp_path / f"{seed}.parquet", rows, **options)
        for blocksize in None, 3000:
            assert_rows(pipeline.read_parquet(path, blocksize=blocksize), rows)


@pytest.mark.parametrize("layout", ["flat", "folders"])
def test_our_own_files_are_decoded_from_their_pages(tmp_path, write, pages_only, layout):
    text = pipeline.read_libsvm(write(keyed_text(3000) + b"empty\x011\n"))
    text.to_parquet(tmp_path / "out", layout=layout)
    stored = pipeline.read_parquet(tmp_path / "out")
    assert by_key(stored) == by_key(text)
    for key in text:
        assert rows_of(stored[key].compute()) == rows_of(text[key].compute())


def test_sparks_sparse_vectors_are_decoded_from_their_pages(pages_only):
    vectors = pq.read_table(SPARK / "parquet_libsvm")["features"].to_pylist()
    assert_rows(pipeline.read_parquet(SPARK / "parquet_libsvm"), [vector.values() for vector in vectors])


@pytest.mark.parametrize(
    "options",
    [{"compression": "zstd"}, {"use_dictionary": False, "use_byte_stream_split": ["features.values.list.element"]}],
)
def test_other_layouts_give_the_same_rows(tmp_path, options):
    rows = sparse_rows(7, 200)
    assert_rows(pipeline.read_parquet(write_rows(tmp_path / "a.parquet", rows, **options)), rows)


def test_a_dense_row_in_a_later_file_leaves_no_trace_of_the_first_attempt(tmp_path):
    rows = sparse_rows(0, 100)
    write_rows(tmp_path / "a.parquet", rows), write_rows(tmp_path / "b.parquet", [*rows, (1, None, None, [5.0, 6.0])])
    assert_rows(pipeline.read_parquet(tmp_path), [*rows, *rows, (0, 2, [0, 1], [5.0, 6.0])])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((0, 50, [2, 1], [1.0, 1.0]), "repeated or not sorted"),
        ((0, 50, [1], [1.0, 1.0]), "unequal numbers"),
        ((0, 50, [50], [1.0]), "out of its range"),
        (None, "is null"),
    ],
)
def test_a_bad_row_among_joined_files_is_named_by_its_own_file(tmp_path, row, cause):
    rows = sparse_rows(0, 100)
    write_rows(tmp_path / "a.parquet", rows), write_rows(tmp_path / "b.parquet", [*rows[:6], row, *rows[6:]])
    with pytest.raises(pipeline.FormatError, match=rf"b\.parquet.* in row 7, .*{cause}"):
        pipeline.read_parquet(tmp_path).compute()


def test_a_split_does_not_depend_on_which_way_the_pages_are_read(tmp_path):
    sides = []
    for codec in "snappy", "zstd":
        (folder := tmp_path / codec).mkdir()
        for name in "ab":
            write_rows(folder / f"{name}.parquet", sparse_rows(1, 200), compression=codec, row_group_size=60)
        sides.append(pipeline.read_parquet(folder).split(0.5)[1].compute().y)
    assert 150 < len(sides[0]) < 250 and np.array_equal(*sides)


@pytest.mark.parametrize("leaf", [3, 4])
def test_a_flipped_bit_in_a_page_is_caught_by_its_checksum(tmp_path, leaf):
    options = LAYOUTS["plain, version 2.0, none"] | {"write_page_checksum": True}
    path = write_rows(tmp_path / "a.parquet", [(0, 50, [7], [2.0])], **options)
    chunk, content = pq.read_metadata(path).row_group(0).column(leaf), bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 4] ^= 1
    path.write_bytes(content)
    with pytest.raises(pipeline.FormatError, match="checksum"):
        pipeline.read_parquet(path).compute()
