import os
import sys

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.grid import model
from tests.helpers import same_bits, stored_grid, vecpipe
from tests.rasters import TRANSFORM, write_raster, write_stack

ONES = np.ones((6, 9))
LAYOUTS = [{"blockysize": 1}, {"blockysize": 7}, {"tiled": True, "blockxsize": 16, "blockysize": 16}]


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 50), st.integers(1, 40)),
    st.sampled_from(["uint8", "int8", "int16", "uint32", "int64", "float32", "float64"]),
    st.sampled_from(LAYOUTS),
    st.sampled_from([{}, {"compress": "lzw", "endianness": "big"}, {"compress": "deflate", "bigtiff": "yes"}]),
    st.sampled_from([None, 0, 0.02, 0.6]),
    st.sampled_from([(1, 0), (0.1, -3)]),
    st.none() | st.integers(8, 9000),
    st.integers(0, 99),
)
def test_any_stack_is_what_rasterio_and_numpy_give(
    tmp_path_factory, shape, dtype, layout, encoding, share, scaling, blocksize, seed
):
    folder, random = tmp_path_factory.mktemp("stack"), np.random.default_rng(seed)
    keep, columns = random.random(shape[1:]) < (1 if share is None else share), []
    for year in range(shape[0]):
        bands = random.integers(0, 9, (2, *shape[1:])).astype(dtype)
        path = write_raster(folder / f"tif/si_{1999 + year}.tif", bands, *scaling, nodata=7, **layout, **encoding)
        with rasterio.open(path) as raster:
            columns.append((raster.read(2, masked=True).astype(float) * scaling[0] + scaling[1]).filled(np.nan)[keep])
    mask = np.where(keep, 2.5, random.choice([0, np.nan, -1], keep.shape))
    mask = None if share is None else write_raster(folder / "mask.tif", mask, nodata=-1, **layout)
    frame = pipeline.read_grid_frame(folder / "tif", mask=mask, band=2, blocksize=blocksize).compute()
    assert list(frame) == ["index", *map(str, range(1999, 1999 + shape[0]))]
    assert frame.pop("index").tolist() == np.flatnonzero(keep).tolist()
    assert same_bits(frame.to_numpy(), np.column_stack(columns))


def test_a_partition_of_several_blocks(tmp_path, monkeypatch):
    index, values = write_stack(tmp_path)
    monkeypatch.setattr(model, "_WIDE_BYTES", 200)
    frame = pipeline.read_grid_frame(tmp_path / "tif", mask=tmp_path / "mask.tif", row_number=True, blocksize="1MB")
    assert same_bits(frame.compute().to_numpy(), np.column_stack([index, range(len(index)), values]))


def test_the_command_and_the_library_write_the_same(tmp_path):
    index, values = write_stack(tmp_path)
    options = "--mask", tmp_path / "mask.tif", "--coordinates", "--select", "1981:1982"
    vecpipe("grid", *sorted((tmp_path / "tif").iterdir(), reverse=True), tmp_path / "command", *options)
    frame = pipeline.read_grid_frame(f"{tmp_path}/**/*.tif", mask=options[1], coordinates=True, select=[1981, 1982])
    pipeline.write_grid(frame, tmp_path / "library")
    x, y = rasterio.transform.xy(TRANSFORM, *np.divmod(index, 9))
    assert same_bits(stored_grid(tmp_path / "command"), np.column_stack([index, x, y, values[:, 1:]]))
    assert pq.read_table(tmp_path / "command").equals(pq.read_table(tmp_path / "library"))
    assert frame["x"].compute().tolist() == list(x)


@pytest.mark.parametrize(
    ("name", "values", "options", "words"),
    [
        ("1979.tif", np.ones((6, 8)), {}, "shape is 6 x 8, not 6 x 9"),
        ("1983.tif", ONES, {"crs": "EPSG:4269"}, "CRS"),
        ("1983.tif", ONES, {"crs": None}, "CRS"),
        ("1983.tif", ONES, {"transform": TRANSFORM * rasterio.Affine.translation(0.002, 0)}, "transform"),
        ("1983.tif", ONES, {"transform": TRANSFORM * rasterio.Affine.scale(1.0005)}, "transform"),
        ("copy of 1981.tif", ONES, {}, "1981 is repeated"),
        ("1983-1984.tif", ONES, {}, "1983 or 1984"),
        ("latest.tif", ONES, {}, "year is not in its name"),
        ("1983.tif", [ONES, ONES], {}, "2 bands"),
        ("1983.tif", ONES.astype("complex64"), {}, "real numbers"),
        ("1983.tif", ONES.astype("int64") + 2**53, {}, "no exact double"),
    ],
)
def test_a_raster_that_does_not_belong_is_named(tmp_path, name, values, options, words):
    write_stack(tmp_path)
    path = write_raster(tmp_path / "tif" / name, values, **options)
    with pytest.raises(pipeline.FormatError, match=words) as caught:
        pipeline.read_grid(tmp_path / "tif").compute()
    assert caught.value.path == str(path)


def test_a_damaged_or_changed_raster_is_named(tmp_path):
    write_stack(tmp_path, shape=(60, 90))
    grid, path = pipeline.read_grid(tmp_path / "tif"), tmp_path / "tif/1980.tif"
    with pytest.raises(pipeline.FormatError, match=r"1980\.tif: there is no band 2"):
        pipeline.read_grid(tmp_path / "tif", band=2)
    for size in (20_000, 100, 0):
        os.truncate(path, size)
        with pytest.raises(pipeline.FormatError, match=r"1980\.tif"):
            pipeline.read_grid(tmp_path / "tif").compute()
    with pytest.raises(OSError, match="changed"):
        grid.compute()


def test_a_stray_file_is_named(tmp_path):
    write_stack(tmp_path)
    (tmp_path / "tif/notes.txt").write_text("from the archive")
    with pytest.raises(pipeline.FormatError, match=r"notes\.txt.*not a GeoTIFF"):
        pipeline.read_grid(tmp_path / "tif")


def test_a_tiny_shift_is_no_difference_and_a_gap_is_reported(tmp_path):
    write_stack(tmp_path)
    write_raster(tmp_path / "tif/1986.tif", ONES, transform=TRANSFORM * rasterio.Affine.translation(1e-9, 0))
    with pytest.warns(UserWarning, match="no raster for 1983 to 1985"):
        assert pipeline.read_grid(tmp_path / "tif").shape == (54, 4)
    assert "1983 to 1985" in vecpipe("grid", tmp_path / "tif", tmp_path / "out", "--quiet").stderr


def test_named_columns_follow_the_files(tmp_path):
    paths = [write_raster(tmp_path / f"band{number}.tif", ONES * number) for number in (1, 2, 10)]
    for source, expected in ((tmp_path, [1, 2, 10]), (sorted(paths), [1, 2, 10]), (paths[::-1], [10, 2, 1])):
        assert pipeline.read_grid_frame(source, ["a", "b", "c"]).compute().iloc[0, 1:].tolist() == expected


@pytest.mark.parametrize("remote", [False, True])
def test_side_files_and_mask_bands_are_followed(tmp_path, remote):
    values = np.float32([[1, -3.4e38], [3, 4]])
    write_raster(tmp_path / "1980.tif", values, 2, 1, nodata=-3.4e38, profile="BASELINE")  # all in an .aux.xml
    with rasterio.open(write_raster(tmp_path / "1981.tif", np.ones((2, 2))), "r+") as raster:
        raster.write_mask(np.array([[True, True], [False, True]]))
    assert (tmp_path / "1980.tif.aux.xml").exists()
    if remote:
        fsspec.filesystem("memory").put(str(tmp_path), tmp_path.name, recursive=True)
    grid = pipeline.read_grid(f"memory://{tmp_path.name}" if remote else tmp_path)
    assert same_bits(grid.compute(), np.array([[3, 1], [np.nan, 1], [7, np.nan], [9, 1]]))


def test_without_rasterio_the_error_names_the_extra(tmp_path, monkeypatch):
    write_stack(tmp_path)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(ImportError, match=r"vecpipe\[geo\]"):
        pipeline.read_grid(tmp_path / "tif")
