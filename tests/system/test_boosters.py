"""Distributed XGBoost and LightGBM listen on every interface, so they run on a machine that has only loopback."""

import distributed
import numpy as np
import pytest
import scipy.sparse

import pipeline
from tests.system.servers import Cluster


def with_xgboost(client, data):
    import xgboost.dask

    X, y, weight = data.to_dask_array(fields=("X", "y", "weight"), chunks_as=scipy.sparse.csr_matrix)
    matrix = xgboost.dask.DaskDMatrix(client, X, y, weight=weight)
    booster = xgboost.dask.train(client, {"nthread": 1}, matrix, num_boost_round=40)["booster"]
    return booster.inplace_predict


def with_lightgbm(client, data):
    import lightgbm

    X, y, weight = data.to_dask_array(fields=("X", "y", "weight"), chunks_as=scipy.sparse.csr_matrix)
    model = lightgbm.DaskLGBMRegressor(client=client, n_estimators=40, learning_rate=0.3, verbose=-1)
    return model.fit(X, y, sample_weight=weight).to_local().predict


def train_and_predict(train, path):
    with Cluster(path.parent) as cluster, distributed.Client(cluster.address) as client:
        cluster.add_workers(2)
        predict = train(client, pipeline.read_libsvm(path, weights=True, blocksize=4000))
        return predict(scipy.sparse.csr_matrix([[1.0, 1.0], [1.0, 2.0]]))


@pytest.mark.parametrize("train", [with_xgboost, with_lightgbm])
def test_a_model_is_trained_across_workers_with_the_weights(isolated, write, train):
    """Unweighted, each kind of row would get 0.5."""
    path = write("1:9 0:1 1:1\n0:1 0:1 1:1\n1:1 0:1 1:2\n0:3 0:1 1:2\n" * 500)
    assert np.allclose(isolated.call(train_and_predict, train, path), [0.9, 0.25], atol=0.01)
