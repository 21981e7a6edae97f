"""Parquet as the source of a grid."""

import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipeline
from tests.helpers import SPARK, same_bits, vecpipe
from tests.spark_fixtures import expected_grid, expected_ids

VALUES = expected_grid("dense")


def sparse(size, indices, values):
    return {"type": 0, "size": size, "indices": indices, "values": values}


def test_sparks_year_columns():
    grid = pipeline.read_grid(SPARK / "parquet_notebook", select=range(2014, 1988, -1))
    assert grid.chunks == ((23, 20, 11), (26,)) and same_bits(grid.compute(), VALUES[:, 34:8:-1])
    with pytest.raises(pipeline.FormatError, match=r"no column '1979'.*1980, 1981"):
        pipeline.read_grid(SPARK / "parquet_notebook", select=[1979])


@pytest.mark.parametrize("name", ["parquet_libsvm", "parquet_vector_mixed"])
def test_sparks_vectors(name):
    frame = pipeline.read_grid_frame(SPARK / name, vector="features").compute()
    assert frame.pop("label").tolist() == expected_ids(name).tolist()
    assert same_bits(frame.to_numpy(), expected_grid(name))
    with pytest.raises(pipeline.FormatError, match=r"features.*vector"):
        pipeline.read_grid(SPARK / name)


@pytest.mark.parametrize("kind", [pa.list_(pa.int16()), pa.large_list(pa.float32())])
def test_lists_with_nulls(tmp_path, kind):
    pq.write_table(
        pa.table({"series": pa.array([None, [1, None], [3, 4]], kind)}), tmp_path / "table", row_group_size=1
    )
    grid = pipeline.read_grid(tmp_path / "table", vector="series", blocksize=32)
    assert same_bits(grid.compute(), np.array([[np.nan, np.nan], [1, np.nan], [3, 4]]))


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([[1.0, 2.0], [3.0]], "ragged"),
        ([[2**53 + 1]], "no exact double"),
        ([sparse(2, [0], [1.0]), sparse(3, [0], [1.0])], "ragged"),
        ([sparse(2, [2], [1.0])], "out of range"),
        ([sparse(2, [1, 1], [1.0, 1.0])], "repeated"),
        ([sparse(2, [0, 1], [1.0])], "unequal"),
    ],
)
def test_bad_vectors(tmp_path, rows, words):
    # Older versions of pyarrow sort the fields of a struct that they infer.
    kind = pa.struct([pa.array(rows).type.field(name) for name in rows[0]]) if isinstance(rows[0], dict) else None
    pq.write_table(pa.table({"series": pa.array(rows, kind)}), tmp_path / "table")
    with pytest.raises(pipeline.FormatError, match=f"table: .*{words}"):
        pipeline.read_grid(tmp_path / "table", vector="series").compute()


def test_which_columns_are_values(tmp_path):
    columns = {"index": [7, 9], "x": [0.5, 1.5], "name": ["a", None], "1980": pd.array([1, None], "Int8")}
    pd.DataFrame(columns | {"1981": [decimal.Decimal("0.3"), None]}, index=[5, 3]).to_parquet(tmp_path / "table")
    assert same_bits(pipeline.read_grid(tmp_path / "table").compute(), np.array([[1, 0.3], [np.nan, np.nan]]))
    frame = pipeline.read_grid_frame(tmp_path / "table").compute()
    assert frame.iloc[0].to_dict() == {"index": 7, "x": 0.5, "name": "a", "1980": 1, "1981": 0.3}


def test_only_footers_and_chosen_columns_are_read(tmp_path):
    pipeline.write_grid(VALUES, tmp_path / "out")
    part = tmp_path / "out/part-00000.parquet"
    content = bytearray(part.read_bytes())
    content[100] ^= 1  # in the first column
    part.write_bytes(content)
    grid = pipeline.read_grid(tmp_path / "out")
    assert same_bits(pipeline.read_grid(tmp_path / "out", select=[3]).compute(), VALUES[:, 3:4])
    assert same_bits(pipeline.read_grid_frame(tmp_path / "out")["3"].compute().to_numpy(), VALUES[:, 3])
    with pytest.raises(pipeline.FormatError, match="damaged"):
        grid.compute()


def test_folder_columns_reach_the_frame_and_the_output(tmp_path):
    for band in ("007", "7"):
        pipeline.write_grid(np.ones((2, 1)), tmp_path / f"lake/band={band}")
    frame = pipeline.read_grid_frame(tmp_path / "lake")
    assert sorted(frame["band"].compute()) == ["007", "007", "7", "7"]
    pipeline.write_grid(frame, tmp_path / "library")
    vecpipe("grid", tmp_path / "lake", tmp_path / "command")
    for out in ("library", "command"):
        assert pq.read_table(tmp_path / out).to_pydict() == frame.compute().to_dict("list")


def test_a_missing_part_and_other_columns_are_refused(tmp_path):
    pipeline.write_grid(pipeline.read_grid(SPARK / "dense"), tmp_path / "out")
    with pytest.raises(pipeline.FormatError, match="columns are not those"):
        pipeline.read_grid([tmp_path / "out", SPARK / "parquet_notebook"])
    (tmp_path / "out/part-00002.parquet").unlink()
    with pytest.raises(pipeline.FormatError, match="missing"):
        pipeline.read_grid(tmp_path / "out")
