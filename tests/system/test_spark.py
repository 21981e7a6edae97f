"""Real Spark, on loopback, reads what we write."""

import importlib.util
import shutil

import numpy as np
import pytest

import pipeline
from tests import object_files as java
from tests.dataset.test_parquet import AWKWARD_KEYS
from tests.helpers import SPARK, TRAIN, same_bits
from tests.spark_fixtures import expected_grid


@pytest.fixture(scope="module")
def spark(require):
    require(shutil.which("java"), "Spark needs Java, which is not installed")
    require(importlib.util.find_spec("pyspark"), "pyspark is not installed (the `spark` extra)")
    from pyspark.sql import SparkSession

    settings = {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def test_spark_fits_a_model_on_one_keys_rows_as_they_are(spark, tmp_path):
    from pyspark.ml.classification import LogisticRegression

    pipeline.read_libsvm(TRAIN, labels="binary").to_parquet(tmp_path / "out")
    model = LogisticRegression(maxIter=20).fit(spark.read.parquet(str(tmp_path / "out")).where("key = 'garden'"))
    assert model.numFeatures == 12 and model.summary.accuracy > 0.9


@pytest.mark.parametrize("layout", ["folders", "flat"])
def test_spark_sees_every_key_and_column(spark, write, tmp_path, layout):
    text = "".join(f"{key}\x01{n},99:0.5 qid:{n} {n}:2 # c\n" for n, key in enumerate(AWKWARD_KEYS))
    pipeline.read_libsvm(write(text), labels="multi", weights=True).to_parquet(tmp_path / "out", layout=layout)
    rows = spark.read.parquet(str(tmp_path / "out")).collect()
    found = {row.key: (row.label, row.features.toArray().tolist(), row.weight, row.qid, row.comment) for row in rows}
    assert found == {key: ([n, 99], [0] * n + [2], 0.5, n, "c") for n, key in enumerate(AWKWARD_KEYS)}


def test_sparks_folders_by_key_keep_their_keys(spark, write, tmp_path):
    data = pipeline.read_libsvm(write("007\x011 1:1\n7\x010 2:1\na/b c\x011 3:1\n"))
    data.to_parquet(tmp_path / "ours", layout="flat")
    spark.read.parquet(str(tmp_path / "ours")).write.partitionBy("key").parquet(str(tmp_path / "sparks"))
    assert pipeline.read_parquet(tmp_path / "sparks").num_features() == data.num_features()


def test_sparks_table_of_any_names_and_types_goes_there_and_back(spark, tmp_path):
    pipeline.read_libsvm(TRAIN).to_parquet(tmp_path / "ours", layout="flat")
    others = ["timestamp'9999-01-04 10:00:00' AS seen", "1.50 AS price", "map('a', 1) AS counts", "array(key) AS tags"]
    table = spark.read.parquet(str(tmp_path / "ours"))
    table = table.selectExpr("features AS scaled", "features AS raw", "label AS clicked", "key AS shop", *others)
    table.write.partitionBy("clicked").parquet(str(tmp_path / "sparks"))
    data = pipeline.read_parquet(tmp_path / "sparks", features="scaled", label="clicked", key="shop")
    data.to_parquet(tmp_path / "back")
    back = spark.read.parquet(str(tmp_path / "back"))
    back = back.select("features", "raw", "label", "key", "seen", "price", "counts", "tags")
    assert sorted(str(tuple(row)) for row in back.collect()) == sorted(str(tuple(row)) for row in table.collect())


def test_spark_reads_our_text(spark, tmp_path):
    data = pipeline.read_libsvm(TRAIN)
    data.to_libsvm(tmp_path / "out", index_base=1)
    rows = spark.read.format("libsvm").load(str(tmp_path / "out/partition=toys")).collect()
    assert same_bits(np.array([row.features.toArray() for row in rows]), data["toys"].compute().X.toarray())


def test_spark_reads_our_grid(spark, tmp_path):
    pipeline.write_grid(pipeline.read_grid_frame(SPARK / "dense", range(1980, 2016), row_number=True), tmp_path / "out")
    rows = spark.read.parquet(str(tmp_path / "out")).orderBy("row").drop("row").collect()
    assert same_bits(np.array(rows), expected_grid("dense"))


@pytest.mark.parametrize(("codec", "blocks"), [(None, False), ("deflate", False), ("deflate", True)])
def test_the_tests_own_object_files_are_what_spark_reads(spark, tmp_path, codec, blocks):
    values = np.arange(75.0).reshape(25, 3)
    path = java.write_part(tmp_path / "part-00000", [*values.astype(">f8")], codec, blocks)
    assert [list(row) for row in spark.sparkContext._jsc.objectFile(str(path)).collect()] == values.tolist()


def test_a_pickled_rdd_is_refused(spark, tmp_path):
    spark.sparkContext.textFile(str(TRAIN)).saveAsPickleFile(str(tmp_path / "pickled"))
    with pytest.raises(pipeline.FormatError, match="pickled"):
        pipeline.read_grid(tmp_path / "pickled")
