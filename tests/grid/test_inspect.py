import json
import shutil

import numpy as np
import pytest

from tests.helpers import SPARK, TRAIN, vecpipe
from tests.rasters import write_stack


def report(*arguments):
    return json.loads(vecpipe("inspect", *arguments, "--json").stdout)


def test_a_folder_lists_each_dataset_and_names_what_it_cannot_read(tmp_path):
    write_stack(tmp_path)
    for name in ("pheno_transposed", "tuple3", "keyed_years", "not_object_file", "parquet_notebook", "ragged"):
        shutil.copytree(SPARK / name, tmp_path / "spark" / name)
    (tmp_path / "spark/failed/_temporary/0").mkdir(parents=True)
    shutil.copy(TRAIN, tmp_path)
    found = {entry.pop("name"): entry for entry in report(tmp_path)["datasets"]}
    assert {name: (entry["element"], *entry["shape"]) for name, entry in found.items() if "shape" in entry} == {
        "spark/keyed_years": ("(Int, Array[Double])", 5, 54),
        "spark/parquet_notebook": ("Parquet columns of double", 54, 36),
        "spark/pheno_transposed": ("mllib.linalg.SparseVector", 54, 36),
        "spark/tuple3": ("(Int, Int, Double)", 54, 3),
        "tif/*.tif": ("GeoTIFF float64, 6 x 9 cells", 54, 3),
        "mask.tif": ("GeoTIFF uint8, 6 x 9 cells", 54, 1),
        "train.libsvm": ("sparse rows", 300, 20),
    }
    shown = vecpipe("inspect", tmp_path).stdout
    assert all(f"Not read: spark/{name}" in shown for name in ("failed", "not_object_file/metadata: this", "ragged"))


@pytest.mark.parametrize(
    ("values", "is_apart"),
    [([0, 90, 140], True), ([0, -0.9, -0.3], True), ([0, 1, 2], False), ([0, 2, 300], False), ([-90, 0, 90], False)],
)
def test_zeros_that_stand_apart_are_pointed_out(tmp_path, values, is_apart):
    np.save(tmp_path / "grid.npy", values)
    assert ("--missing" in vecpipe("inspect", tmp_path / "grid.npy").stdout) == is_apart


def test_zeros_are_counted_beside_nan():
    for options, expected in (((), (0, 9)), (("--missing", "0"), (9, 0))):
        first = report(SPARK / "pheno_transposed", *options)["columns"][0]
        assert (first["nan"], first["zeros"]) == expected


def test_the_codec_of_parquet():
    assert report(SPARK / "parquet_notebook")["codec"] == "snappy"
