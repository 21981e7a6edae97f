import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.formats.objectfile import records
from pipeline.grid.sources import object_file
from tests import object_files as java
from tests.helpers import SPARK, same_bits, stored_grid
from tests.spark_fixtures import GRIDS, expected_grid, expected_ids

VALUES = expected_grid("dense")


@pytest.mark.parametrize("name", GRIDS)
def test_every_file_that_spark_wrote_is_read_exactly(name):
    expected = expected_grid(name)
    for blocksize in (None, 1000):
        grid = pipeline.read_grid(SPARK / name, blocksize=blocksize)
        assert grid.shape == expected.shape and same_bits(grid.compute(), expected)
    order = slice(None) if "labeled" in name or expected_ids(name) is None else np.argsort(expected_ids(name))
    assert same_bits(pipeline.read_grid(SPARK / name, transpose=True, blocksize=9000).compute(), expected[order].T)


@pytest.mark.parametrize("name", [name for name in GRIDS if expected_ids(name) is not None])
def test_a_wrappers_label_or_index_is_kept(name):
    frame = pipeline.read_grid_frame(SPARK / name).compute()
    column, dtype = ("label", np.float64) if "labeled" in name else ("index", np.int64)
    assert frame.columns[0] == column and frame[column].dtype == dtype
    assert frame[column].tolist() == expected_ids(name).tolist()
    assert same_bits(frame.drop(columns=column).to_numpy(), expected_grid(name))


@given(
    st.integers(0, 70),
    st.integers(1, 9),
    st.integers(40, 5000),
    st.sampled_from([None, *java.CODECS]),
    st.booleans(),
    st.randoms(use_true_random=True),
)
def test_any_mix_of_rows_and_any_block_size(tmp_path_factory, rows, width, blocksize, codec, blocks, chance):
    values, items = np.zeros((rows, width)), []
    for row in values:
        indices = chance.sample(range(width), chance.randrange(width + 1))
        row[indices] = [chance.choice([np.nan, -0.0, chance.random()]) for _ in indices]
        items.append(java.dense(row) if chance.random() < 0.3 else java.sparse(width, indices, row[indices]))
    path = java.write_part(tmp_path_factory.mktemp("grid") / "part-00000", items, codec, blocks and bool(codec))
    assert same_bits(pipeline.read_grid(path, blocksize=blocksize).compute(), values if rows else np.zeros((0, 0)))


@pytest.mark.parametrize("name", ["dense_sync", "pheno_sync2000", "block_gzip"])
def test_one_part_is_split_at_its_sync_markers(name):
    assert pipeline.read_grid(SPARK / name / "part-00000", blocksize=1000).numblocks[0] > 1


@pytest.mark.parametrize("name", ["dense_sync", "record_gzip", "block_lz4", "long"])
def test_chunks_may_start_and_end_inside_a_record(monkeypatch, name):
    monkeypatch.setattr(object_file, "BLOCK_BYTES", 900)
    monkeypatch.setattr(records, "_BATCH_BYTES", 4000)
    assert same_bits(pipeline.read_grid(SPARK / name).compute().ravel(), expected_grid(name).ravel())


@pytest.mark.parametrize(("codec", "blocks"), [(None, False), ("deflate", False), ("deflate", True)])
@pytest.mark.parametrize("kind", ["array", "sparse"])
def test_years_by_cells_in_records_too_large_to_hold(tmp_path, monkeypatch, codec, blocks, kind):
    monkeypatch.setattr(records, "_IN_MEMORY_BYTES", 1 << 20)
    years = np.random.default_rng(0).random((12, 60_000))
    years[:, ::7] = np.nan
    rows = [row.astype(">f8") if kind == "array" else java.sparse(len(row), range(len(row)), row) for row in years]
    path = java.write_part(tmp_path / "grid/part-00000", rows, codec, blocks).parent
    assert same_bits(pipeline.read_grid(path, transpose=True, blocksize="1MB").compute(), years.T)
    assert same_bits(pipeline.read_grid(path, blocksize="1MB").compute(), years)


def test_rows_keyed_by_year_become_columns_in_order(tmp_path):
    frame = pipeline.read_grid_frame(SPARK / "keyed_years", transpose=True, select=[1984, 1981]).compute()
    assert list(frame) == ["1984", "1981"] and same_bits(frame.to_numpy(), VALUES[:, [4, 1]])
    path = java.write_part(tmp_path / "part-00000", [java.pair(java.boxed(1980), java.dense([1]))] * 2)
    with pytest.raises(pipeline.FormatError, match="2 rows have the key 1980"):
        pipeline.read_grid(path, transpose=True)


def test_a_missing_value_becomes_nan(tmp_path):
    zeros = expected_grid("pheno_transposed")
    assert same_bits(
        pipeline.read_grid(SPARK / "pheno_transposed", missing=0).compute(), np.where(zeros, zeros, np.nan)
    )
    np.save(tmp_path / "single.npy", np.float32([-999.9, 2]))
    assert same_bits(pipeline.read_grid(tmp_path / "single.npy", missing=-999.9).compute(), np.array([[np.nan], [2]]))


def test_an_index_is_joined_by_position_across_other_partitions(tmp_path):
    ids = 2**60 + np.arange(510)
    for number, part in enumerate(np.split(ids, [7, 7, 300])):
        java.write_part(tmp_path / f"ids/part-{number:05}", part.astype(">i8"))
    np.save(tmp_path / "ids.npy", ids)
    for index in ("ids", "ids.npy"):
        frame = pipeline.read_grid_frame(
            SPARK / "dense_sync", index=tmp_path / index, row_number=True, blocksize=999
        ).compute()
        assert frame["index"].tolist() == ids.tolist() and frame["row"].tolist() == frame.index.tolist() == [
            *range(510)
        ]
    with pytest.raises(pipeline.FormatError, match=r"54 rows.*510 ids"):
        pipeline.read_grid_frame(SPARK / "dense", index=tmp_path / "ids")
    with pytest.raises(pipeline.FormatError, match="no exact double"):
        pipeline.read_grid(tmp_path / "ids").compute()


def test_nested_wrappers_keep_both_ids(tmp_path):
    path = java.write_part(
        tmp_path / "part-00000", [java.pair(java.pair(java.boxed(0.5), java.dense([1, 2])), java.boxed(7))]
    )
    assert pipeline.read_grid_frame(path).compute().to_dict("records") == [{"index": 7, "label": 0.5, "0": 1, "1": 2}]


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("values", [VALUES, np.asfortranarray(VALUES), VALUES[3:].astype(">f4"), np.arange(9)])
def test_npy(tmp_path, values, transpose):
    np.save(tmp_path / "grid.npy", values)
    expected = values.astype(float).reshape(len(values), -1)
    grid = pipeline.read_grid(tmp_path / "grid.npy", transpose=transpose, blocksize=1000)
    assert same_bits(grid.compute(), expected.T if transpose else expected)


def test_an_empty_rdd_has_the_columns_asked_for():
    frame = pipeline.read_grid_frame(SPARK / "all_empty", columns=[1980, 1981], row_number=True).compute()
    assert (list(frame.columns), len(frame)) == (["row", "1980", "1981"], 0)
    assert pipeline.grid_dataframe(pipeline.read_grid(SPARK / "all_empty"), columns=["a", "b"]).compute().shape == (
        0,
        2,
    )


def test_a_copy_without_side_files_is_read(tmp_path):
    shutil.copytree(SPARK / "dense", tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "_*"))
    assert same_bits(pipeline.read_grid(f"{tmp_path}/copy/part-*").compute(), VALUES)


def test_two_reads_share_their_tasks_until_the_files_change(tmp_path):
    np.save(path := tmp_path / "grid.npy", VALUES)

    def keys():
        return pipeline.read_grid(path).__dask_keys__(), pipeline.read_grid_frame(path).__dask_keys__()

    before = keys()
    assert keys() == before
    np.save(path, VALUES[1:])
    assert all(new != old for new, old in zip(keys(), before, strict=True))


def test_a_dataframe_reads_only_the_columns_that_are_used(tmp_path):
    np.save(tmp_path / "grid.npy", np.array([[1, 2], [2**53 + 1, 4], [5, 6]]))  # no double holds all of its second row
    frame = pipeline.read_grid_frame(tmp_path / "grid.npy", ["a", "b", "c"], transpose=True, row_number=True)
    assert frame[["c", "row", "a"]].compute().to_dict("list") == {"c": [5, 6], "row": [0, 1], "a": [1, 2]}
    assert frame["row"].sum().compute() == 1
    with pytest.raises(pipeline.FormatError, match="no exact double"):
        frame["b"].compute()


@pytest.mark.parametrize("version", [1, 2])
def test_the_output_of_each_format_version_opens(version):
    folder = SPARK.parent / f"version{version}/grid"
    frame = pipeline.read_grid_frame(folder, coordinates=version > 1).compute()
    assert same_bits(frame[pq.read_table(folder).column_names].to_numpy(), stored_grid(folder))
    assert version == 1 or frame[["index", "x", "y"]].iloc[1].tolist() == [1, 11.5, 49.5]
