"""What the folders in tests/data/spark hold, from the formulas that benchmarks/spark/Formulas.scala writes them by."""

import numpy as np

from tests.helpers import SPARK

SPARK2 = SPARK.with_name("spark2")

_NO_GRID = {"all_empty", "not_object_file", "null_element", "ragged", "string"}
GRIDS = sorted({path.name for path in SPARK.iterdir() if path.is_dir() and "parquet" not in path.name} - _NO_GRID)


def expected_grid(name):
    name = name.removesuffix("_spark35")
    shapes = {"dense_sync": (510, 36), "wide": (4, 5000)}
    i, j = np.indices((11, 5000) if name.endswith("_chunked") else shapes.get(name, (54, 36)))
    plain = 100.0 * i + j + 0.25
    dense = np.where((i % 7 == 1) & (j == i % 36), np.nan, plain)
    dense[2, :6] = -0.0, np.inf, -np.inf, 5e-324, np.finfo(float).max, -1000
    stored = (i == 4) | ((i != 3) & ((i + j) % (2 + i % 5) == 0))
    row, key = i[:, :1], 5e9 + 3 * i[:, :1]
    contents = {
        ("tuple3",): np.hstack([row, 75 + 0 * row, plain[:, :1]]),
        ("tuple5",): np.hstack([row, key, plain[:, :2], -row, 7 + 0 * row]),
        ("tuple_int_int",): np.hstack([row, -row]).astype(float),
        ("tuple_long_long",): np.hstack([key, -row]),
        ("tuple_double_int",): np.hstack([plain[:, :1], -row]),
        ("array_int",): (j - i)[:12, :3].astype(float),
        ("array_long",): (key + j)[:12, :3],
        ("keyed_years",): dense.T[[0, 3, 1, 4, 2]],
        ("array_float", "wide"): plain,
        ("record_lz4_chunked", "block_snappy_chunked"): 100.0 * i + j % 4 + 0.25,
        ("dense", "ml_dense", "array_double", "record_", "block_", "parquet_notebook"): dense,
        ("sparse",): np.where(stored, dense, 0),
        ("mixed", "ml_", "labeled_point", "indexed_row", "tuple_long_vector", "tuple_vector_long", "parquet_vector"): (
            np.where(stored | (i % 3 != 0), dense, 0)
        ),
        ("parquet_libsvm",): np.where(stored, plain, 0),
        ("pheno_",): np.where(((i + j) % 17 == 0) | (i % 10 == 5), 0, plain),
        ("backref_same_vector",): dense[i % 3, j],
        ("backref_shared_indices",): np.where(np.isin(j, [0, 7, 35]), plain, 0),
        ("double", "tuple_long_double", "tuple_int_double"): plain[:, :1],
        ("long",): key,
    }
    return next(values for prefixes, values in contents.items() if name.startswith(prefixes))


def expected_ids(name):
    """The index or label of each row, or None if the rows have neither."""
    row = np.arange(54)
    contents = {
        ("labeled_point", "ml_labeled_point", "parquet_libsvm", "parquet_vector"): row % 2.0,
        ("tuple_long_double_generic", "tuple_vector_long", "tuple_int_double"): row,
        ("keyed_years",): np.array([1980, 1983, 1981, 1984, 1982]),
        ("indexed_row", "tuple_long_double", "tuple_long_vector"): 5_000_000_000 + 3 * row,
    }
    return next((ids for prefixes, ids in contents.items() if name.startswith(prefixes)), None)
