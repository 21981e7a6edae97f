"""Files that Spark 2 wrote."""

import numpy as np
import pytest

import pipeline
from tests.helpers import same_bits
from tests.spark_fixtures import SPARK2, expected_grid, expected_ids


@pytest.mark.parametrize("name", ["array_double", "labeled_point", "long", "mixed", "pheno_transposed"])
@pytest.mark.parametrize("blocksize", [None, 1500])
def test_object_files(name, blocksize):
    assert same_bits(pipeline.read_grid(SPARK2 / name, blocksize=blocksize).compute(), expected_grid(name))


def test_keyed_text():
    data = pipeline.read_libsvm(SPARK2 / "keyed_text")
    for key in range(3):
        assert same_bits(data[f"k{key}"].compute().X.toarray(), expected_grid("parquet_libsvm")[key::3])


def test_vectors_in_parquet():
    examples = pipeline.read_parquet(SPARK2 / "parquet_vector_mixed").compute()
    assert np.array_equal(examples.X.toarray(), expected_grid("parquet_vector_mixed"), equal_nan=True)
    assert same_bits(examples.y, expected_ids("parquet_vector_mixed"))
