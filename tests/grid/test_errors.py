import numpy as np
import pytest

import pipeline
from tests import object_files as java
from tests.formats.objectfile.test_errors import error_of
from tests.helpers import SPARK


def test_columns_must_fit(tmp_path):
    assert "36 values, but 35 columns" in str(error_of(SPARK / "dense", columns=range(1980, 2015)))
    assert "100,000 columns" in str(error_of(java.write_part(tmp_path / "part-00000", [java.sparse(10**8, [], [])])))
    for columns in (["a"] * 36, ["label", *range(35)], range(10**12), "abc"):
        with pytest.raises(ValueError, match="column"):
            pipeline.read_grid_frame(SPARK / "labeled_point", columns=columns)


def test_ids_are_never_lost_or_confused():
    assert "own" in str(error_of(SPARK / "indexed_row", index=SPARK / "long"))
    assert "transposing would lose" in str(error_of(SPARK / "labeled_point", transpose=True))
    assert "RDD[Long]" in str(error_of(SPARK / "dense", index=SPARK / "double"))


def test_bad_npy(tmp_path):
    path = tmp_path / "grid.npy"
    for values in (np.zeros((2, 2, 2)), np.array([{}]), np.array([1j])):
        np.save(path, values)
        assert "expected real numbers" in str(error_of(path))
    np.save(path, np.zeros((9, 9)))
    path.write_bytes(path.read_bytes()[:-1])
    assert "truncated" in str(error_of(path))
