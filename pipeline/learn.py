"""What scikit-learn needs to train on this data. Only this module needs scikit-learn."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse

from pipeline.arrays import Array
from pipeline.errors import how_to_install

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(f"pipeline.learn needs scikit-learn: {how_to_install('learn')}") from error

__all__ = ["CompactColumns"]

_ANY_MATRIX: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False, "ensure_min_features": 1}


class CompactColumns(TransformerMixin, BaseEstimator):
    """Keep the columns in which at least `min_rows` training rows are not zero, so that any ids can be trained on.

    Time and memory follow the stored values, whatever the width. `columns_` has the kept columns, in order.
    `transform` takes X of any width: a column that X lacks is zero.

    >>> X = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [5, 2**40, 5], [0, 2, 3]), shape=(2, 2**62))
    >>> compact = CompactColumns().fit(X)
    >>> compact.columns_.tolist(), compact.transform(X).toarray().tolist()
    ([5, 1099511627776], [[1.0, 2.0], [3.0, 0.0]])
    """

    columns_: Array

    def __init__(self, min_rows: int = 1) -> None:
        self.min_rows = min_rows

    def fit(self, X: Any, y: Any = None) -> "CompactColumns":
        if isinstance(self.min_rows, bool) or not isinstance(self.min_rows, Integral) or self.min_rows < 1:
            raise ValueError(f"min_rows must be a whole number from 1 up, not {self.min_rows!r}")
        rows = _as_csr(validate_data(self, X, **_ANY_MATRIX))
        used, counts = np.unique(rows.indices[rows.data != 0], return_counts=True)
        self.columns_ = used[counts >= self.min_rows].astype(np.int64)
        return self

    def transform(self, X: Any) -> Any:
        """A sparse X gives CSR with int32 indices, and a dense one gives a dense array."""
        check_is_fitted(self)
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        X = check_array(X, **_ANY_MATRIX | {"ensure_min_features": 0, "ensure_min_samples": 0})
        rows, kept = _as_csr(X), self.columns_
        places = np.searchsorted(kept, rows.indices)
        is_kept = np.append(kept, -1)[places] == rows.indices
        index_type = np.int32 if max(len(kept), rows.nnz) < 2**31 else np.int64
        indptr = np.concatenate([[0], np.cumsum(is_kept)])[rows.indptr].astype(index_type)
        kind = scipy.sparse.csr_matrix if isinstance(X, scipy.sparse.spmatrix) else scipy.sparse.csr_array
        result = kind((rows.data[is_kept], places[is_kept].astype(index_type), indptr), shape=(X.shape[0], len(kept)))
        return result if scipy.sparse.issparse(X) else result.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        names: Any = getattr(self, "feature_names_in_", None) if input_features is None else input_features
        if names is not None and len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to number of features ({self.n_features_in_})")
        if not np.array_equal(names, getattr(self, "feature_names_in_", names)):
            raise ValueError("input_features is not equal to feature_names_in_")
        return np.array([f"x{column}" if names is None else names[column] for column in self.columns_], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_csr(X: Any) -> scipy.sparse.csr_array:
    rows = scipy.sparse.csr_array(X)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows
