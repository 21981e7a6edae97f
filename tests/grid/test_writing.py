import os
import shutil
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline.storage.publishing.publish import Staging
from tests import object_files as java
from tests.helpers import ROOT, SPARK, same_bits, stored_grid, tree, vecpipe
from tests.spark_fixtures import expected_grid, expected_ids

VALUES = expected_grid("dense")
YEARS = range(1980, 2016)


def test_every_reader_sees_exact_values_in_input_order(tmp_path):
    out = tmp_path / "out.parquet"
    pipeline.write_grid(da.from_array(VALUES, chunks=(2, -1)), out, columns=YEARS)
    assert len([*out.glob("part-*")]) == 27 and (out / "_SUCCESS").read_bytes() == b""
    assert pq.read_table(out).schema.equals(pq.read_table(SPARK / "parquet_notebook").schema)
    for values in (
        stored_grid(out),
        pd.read_parquet(out).to_numpy(),
        dd.read_parquet(out).compute().to_numpy(),
        pl.read_parquet(out).to_numpy(),
        np.array(duckdb.sql(f"select * from '{out}/*.parquet'").fetchall()),
    ):
        assert same_bits(values, VALUES)


def test_a_dictionary_keeps_nan_and_both_zeros(tmp_path):
    values = np.tile([[0.0], [-0.0], [np.nan]], (500, 2))
    pipeline.write_grid(values, tmp_path / "out")
    assert same_bits(stored_grid(tmp_path / "out"), values)
    assert "RLE_DICTIONARY" in pq.read_metadata(tmp_path / "out/part-00000.parquet").row_group(0).column(0).encodings


@pytest.mark.parametrize(
    "make",
    [
        lambda: VALUES,
        lambda: da.from_array(VALUES, chunks=(20, 7)),
        lambda: pipeline.read_grid(SPARK / "dense"),
        lambda: pipeline.read_grid_frame(SPARK / "dense"),
        lambda: pipeline.grid_dataframe(pipeline.read_grid(SPARK / "dense")),
        lambda: pd.DataFrame(VALUES),
    ],
)
def test_any_array_or_frame_is_written(tmp_path, make):
    assert pipeline.write_grid(make(), tmp_path / "out", columns=YEARS).rows == 54
    assert same_bits(stored_grid(tmp_path / "out"), VALUES)
    assert pq.read_table(tmp_path / "out").column_names == [str(year) for year in YEARS]


def test_ids_are_written_even_as_the_frames_index(tmp_path):
    frame = pipeline.read_grid_frame(SPARK / "indexed_row", columns=YEARS)
    for given in (frame, frame.set_index("index")):
        pipeline.write_grid(given, tmp_path / "out", overwrite=True)
        assert pq.read_table(tmp_path / "out")["index"].to_pylist() == expected_ids("indexed_row").tolist()


def test_rows_of_unknown_count_and_no_rows(tmp_path):
    grid = pipeline.read_grid(SPARK / "dense")
    pipeline.write_grid(grid[grid[:, 35] > 5000], tmp_path / "some")
    assert same_bits(stored_grid(tmp_path / "some"), VALUES[VALUES[:, 35] > 5000])
    pipeline.write_grid(pipeline.read_grid(SPARK / "all_empty"), tmp_path / "none", columns=YEARS)
    assert pq.read_table(tmp_path / "none").shape == (0, 36)


@pytest.mark.parametrize(
    ("grid", "columns", "words"),
    [(VALUES, range(35), "36 values, but 35"), (VALUES[None], None, "2-D"),
     (pd.DataFrame({"a": ["x"]}), None, "real numbers")],
)  # fmt: skip
def test_what_cannot_be_written_exactly_is_refused(tmp_path, grid, columns, words):
    with pytest.raises(ValueError, match=words):
        pipeline.write_grid(grid, tmp_path / "out", columns=columns)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    "read",
    [
        lambda path: pipeline.read_grid(path)[5:] * 2,
        lambda path: pipeline.read_grid_frame(path)[["0"]].dropna(),
        lambda path: pipeline.grid_dataframe(pipeline.read_grid(path)),
        lambda path: pipeline.read_grid_frame(path).to_dask_array(),
    ],
)
def test_the_target_must_be_apart_from_what_was_read(tmp_path, read):
    pipeline.write_grid(VALUES, tmp_path / "in")
    before = tree(tmp_path)
    for target in ("in", "in/inside"):
        with pytest.raises(FileExistsError, match="input"):
            pipeline.write_grid(read(tmp_path / "in"), tmp_path / target, overwrite=True)
    assert tree(tmp_path) == before


def test_a_failed_write_names_the_first_fault_and_writes_no_part_twice(tmp_path, monkeypatch):
    for number in range(8):
        java.write_part(tmp_path / f"in/part-{number:05}", [java.sparse(2, [2 * (number > 4)], [1])])
    written, write = [], Staging.write
    monkeypatch.setattr(Staging, "write", lambda self, name, chunks: written.append(name) or write(self, name, chunks))
    with pytest.raises(pipeline.FormatError, match="part-00005"):
        pipeline.write_grid(pipeline.read_grid(tmp_path / "in"), tmp_path / "out")
    assert len(written) == len(set(written)) and not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", [["inspect", "in"], ["grid", "in", "out"]])
def test_an_interrupted_command_leaves_no_scratch(tmp_path, command):
    java.write_part(tmp_path / "in/part-00000", [java.sparse(2, [1], [1])])
    script = """
import os, signal, time
from pipeline.cli import main
from pipeline.grid.sources.raw import _ByColumns
def interrupt(*_):
    print(os.listdir("scratch"), flush=True)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)
_ByColumns.blocks = interrupt
main()
"""
    arguments = [sys.executable, "-c", script, *command, "--transpose", "--scratch", "scratch"]
    done = subprocess.run(
        arguments, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": ROOT}
    )
    assert done.returncode == 130 and "vecpipe-" in done.stdout and not [*(tmp_path / "scratch").iterdir()]


def test_types_and_nulls_are_kept(tmp_path):
    frame = pd.DataFrame(
        {
            "id": [2**53 + 1, 2],
            "single": np.float32([0.1, np.nan]),
            "nullable": pd.array([None, 3], "Int16"),
            "sparse": pd.arrays.SparseArray([0.0, 1.5], fill_value=0),
            "flag": [True, False],
        }
    )
    for nulls in (False, True):
        pipeline.write_grid(frame, tmp_path / "out", nulls=nulls, overwrite=True)
        table = pq.read_table(tmp_path / "out")
        assert [*map(str, table.schema.types)] == ["int64", "float", "int16", "double", "double"]
        assert [column.null_count for column in table.columns] == [0, nulls, 1, 0, 0]
        assert [table[name].to_pylist() for name in ("id", "sparse", "flag")] == [[2**53 + 1, 2], [0, 1.5], [1, 0]]
    for ids in (np.int32([4, 5]), da.from_array(np.int32([4, 5]), 1), pd.Series(np.int32([4, 5]))):
        pipeline.write_grid(ids, tmp_path / "out", columns=["cluster"], overwrite=True)
        assert pq.read_table(tmp_path / "out").equals(pa.table({"cluster": pa.array([4, 5], pa.int32())}))
    pipeline.write_grid(np.ma.array([4, 5], mask=[True, False]), tmp_path / "out", overwrite=True)
    assert pq.read_table(tmp_path / "out")["0"].to_pylist() == [None, 5]


def test_a_wide_grid_has_few_row_groups(tmp_path):
    java.write_part(tmp_path / "part-00000", [java.sparse(20_000, [row], [1]) for row in range(600)])
    vecpipe("grid", tmp_path / "part-00000", tmp_path / "out")
    assert pq.read_metadata(tmp_path / "out/part-00000.parquet").num_row_groups == 1
    assert same_bits(pipeline.read_grid(tmp_path / "out").compute(), np.eye(600, 20_000))


def test_r_reads_the_values_and_passes_over_nulls(require, tmp_path):
    has_arrow = shutil.which("Rscript") and not subprocess.run(["Rscript", "-e", "library(arrow)"]).returncode
    require(has_arrow, "R with its arrow package is not installed")
    frame = pipeline.read_grid_frame(SPARK / "dense", YEARS, row_number=True)
    pipeline.write_grid(frame, tmp_path / "out", nulls=True)
    script = """
    grid <- as.matrix(as.data.frame(arrow::open_dataset("out")))
    writeBin(as.vector(t(grid[order(grid[, "row"]), as.character(1980:2015)])), "values")
    cat(sum(is.na(grid)), sum(is.nan(grid)))
    """
    printed = subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path, text=True)
    values = np.fromfile(tmp_path / "values").reshape(VALUES.shape)
    assert printed == f"{np.isnan(VALUES).sum()} 0" and same_bits(np.where(np.isnan(values), np.nan, values), VALUES)
