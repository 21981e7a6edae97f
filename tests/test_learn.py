import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import scipy.sparse
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import pipeline
from pipeline.learn import CompactColumns

ANY_WIDTH = "it transforms X of any width"
NOT_APPLICABLE = dict.fromkeys(["check_n_features_in_after_fitting", "check_transformer_general"], ANY_WIDTH)


@parametrize_with_checks([CompactColumns()], expected_failed_checks=lambda _: NOT_APPLICABLE)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check is skipped
    check(estimator)


def test_columns_are_kept_by_the_rows_that_use_them():
    X = scipy.sparse.csr_array(([1.0, 0.0, 2.0, 0.0, 3.0, 4.0], [1, 2, 4, 2, 4, 1], [0, 3, 5, 6]), shape=(3, 5))
    for form in (X, X.tocsc(), X.toarray()):
        assert CompactColumns().fit(form).columns_.tolist() == CompactColumns(2).fit(form).columns_.tolist() == [1, 4]
    compact = CompactColumns().fit(X)
    assert compact.transform(X.toarray()[:, :2]).tolist() == [[1, 0], [0, 0], [4, 0]]
    assert compact.transform(scipy.sparse.hstack([X, X])).toarray().tolist() == [[1, 2], [0, 3], [4, 0]]
    assert compact.get_feature_names_out().tolist() == ["x1", "x4"] and not CompactColumns(3).fit(X).columns_.size


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), xgboost.XGBClassifier(n_estimators=5), lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)],
    ids=lambda model: type(model).__name__,
)
def test_ids_up_to_the_limit_can_be_trained_on_and_scored(write, model):
    data = pipeline.read_libsvm(write(f"1 7:1 {2**63 - 2}:1\n0 7:1 {2**40}:1\n" * 50))
    models = data.map_keys(lambda _, e: make_pipeline(CompactColumns(), model).fit(e.X, e.y))
    assert np.array_equal(data.predict(models).compute().columns["prediction"], [1, 0] * 50)


def test_scikit_learn_is_optional():
    script = "import sys; sys.modules['sklearn'] = None; import pipeline; pipeline.from_arrays([[1]]).compute()\n"
    done = subprocess.run([sys.executable, "-c", script + "pipeline.learn"], capture_output=True, text=True)
    assert "vecpipe[learn]" in done.stderr.splitlines()[-1]
