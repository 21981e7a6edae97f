import re
import subprocess
import sys

import dask.array as da
import matplotlib.image
import numpy as np
import pytest
import rasterio

import pipeline
from tests import object_files as java
from tests.helpers import ROOT, same_bits, vecpipe
from tests.rasters import TRANSFORM, write_raster, write_stack


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """The index and the values of `grid`, in the working folder."""
    monkeypatch.chdir(tmp_path)
    index, values = write_stack(tmp_path)
    pipeline.write_grid(pipeline.read_grid_frame("tif", mask="mask.tif", blocksize=200), "grid")
    return index, values


def cells_of(path):
    """The cells that hold data in the first band, and their values."""
    with rasterio.open(path) as raster:
        assert (raster.shape, raster.transform, raster.crs) == ((6, 9), TRANSFORM, "EPSG:4326")
        bands = raster.read(masked=True).reshape(raster.count, -1)
    index = np.flatnonzero(~np.ma.getmaskarray(bands[0]))
    return index.tolist(), bands.data[:, index].T


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "uint64", "float32", "float64"])
def test_values_go_back_to_their_cells_with_their_type(stack, dtype):
    index, values = stack
    pipeline.write_geotiff(da.from_array(values.astype(dtype), 7), "map.tif", like="grid")
    assert cells_of("map.tif")[0] == index.tolist() and same_bits(cells_of("map.tif")[1], values.astype(dtype))


@pytest.mark.parametrize("ids", [np.uint8([0, 255]), np.int8([-128, 127]), np.int64([-1, 0]), np.array([True, False])])
def test_no_integer_is_taken_for_nodata(stack, ids):
    pipeline.write_geotiff(ids, "map.tif", like="mask.tif", index=[50, 3])
    index, values = cells_of("map.tif")
    assert index == [3, 50] and values.dtype.kind in "iu" and values.ravel().tolist() == ids[::-1].tolist()


@pytest.mark.parametrize(
    "change", [lambda frame: frame, lambda frame: frame.compute(), lambda frame: frame.persist().set_index("index")]
)
def test_the_georeference_follows_a_frame(stack, change):
    index, values = stack
    frame = pipeline.read_grid_frame("grid")
    pipeline.write_grid(change(frame[frame["index"] > 20].assign(twice=lambda own: 2 * own["1980"])), "later")
    vecpipe("map", "later", "map.tif", "--column", "twice")
    assert cells_of("map.tif")[0] == index[index > 20].tolist()
    assert same_bits(cells_of("map.tif")[1], 2 * values[index > 20, :1])


def test_sparks_matrix_and_its_rasters_give_the_same_grid(stack, tmp_path):
    index, values = stack
    java.write_part(tmp_path / "matrix/part-00000", [*map(java.dense, values)])
    java.write_part(tmp_path / "cells/part-00000", index.astype(">i8"))
    vecpipe("grid", "matrix", "out", "--years", "1980:1982", "--index", "cells", "--like", "mask.tif")
    first, second = (pipeline.read_grid_frame(path, coordinates=True).compute() for path in ("grid", "out"))
    assert first.equals(second)
    pipeline.write_geotiff(values, "map.tif", like="mask.tif", index="cells")
    pipeline.write_geotiff(values, "again.tif", like="mask.tif", index=pipeline.read_grid("cells"))
    assert same_bits(cells_of("map.tif")[1], values) and cells_of("again.tif")[0] == index.tolist()
    with pytest.raises(pipeline.FormatError, match="40 rows for the raster's 54 cells"):
        pipeline.read_grid_frame("matrix", like="mask.tif")
    with pytest.raises(pipeline.FormatError, match="outside the raster"):
        pipeline.read_grid_frame("matrix", index="cells", like=write_raster(tmp_path / "s.tif", [[1.0]])).compute()


@pytest.mark.parametrize(
    ("like", "index", "words"),
    [
        ("grid", None, "2 rows of values for 40 cells"),
        ("mask.tif", None, "give index"),
        ("mask.tif", [3, 3], "several rows"),
        ("mask.tif", [-1, 3], "outside"),
        ("mask.tif", [3, 54], "outside"),
        ("mask.tif", [0.5, 3], "integers"),
    ],
)
def test_values_that_have_no_cell_are_refused(stack, tmp_path, like, index, words):
    with pytest.raises(ValueError, match=words):
        pipeline.write_geotiff([1, 2], "map.tif", like, index)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["grid", "mask.tif", "tif"]


def test_only_a_map_of_ours_is_replaced(stack):
    _, values = stack
    pipeline.write_geotiff(values, "map.tif", like="grid")
    for path, like, overwrite in (("map.tif", "grid", False), ("mask.tif", "grid", True), ("map.tif", "map.tif", True)):
        with pytest.raises(FileExistsError):
            pipeline.write_geotiff(values, path, like=like, overwrite=overwrite)
    pipeline.write_geotiff(values[:, 1], "map.tif", like="grid", overwrite=True)
    assert same_bits(cells_of("map.tif")[1], values[:, 1:2])


def large_colours(path):
    """How many colours fill a large area, apart from greys."""
    pixels = (matplotlib.image.imread(path)[..., :3] * 255).astype(int).reshape(-1, 3)
    _, counts = np.unique(pixels[np.ptp(pixels, axis=1) > 0] @ [65536, 256, 1], return_counts=True)
    return np.count_nonzero(counts > 2000)


def test_a_picture_takes_one_column(stack):
    assert "1980, 1981, 1982" in vecpipe("map", "grid", "map.png", status=2).stderr
    for _ in range(2):
        vecpipe("map", "grid", "map.png", "--column", "1981", "--overwrite")
    assert large_colours("map.png") == 40


def test_the_example_maps_its_clusters(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/cluster_map.py", tmp_path], check=True)
    with rasterio.open(tmp_path / "clusters.tif") as raster:
        assert np.unique(raster.read(masked=True).compressed()).tolist() == [*range(6)] and "int" in raster.dtypes[0]
    assert large_colours(tmp_path / "clusters.png") == 6


@pytest.mark.parametrize("page", ["grids.md", "rasters.md"])
def test_the_manuals_examples_run(tmp_path, monkeypatch, page):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            assert all(vecpipe(*line.split()[1:]).stdout for line in code.splitlines())
    assert len(names["frame"]) and len([*tmp_path.glob("*.parquet")]) == 1
