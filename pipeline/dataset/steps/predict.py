"""Scoring each row with its key's model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import scipy
from dask.system import CPU_COUNT

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.dataset.steps.base import Step
from pipeline.errors import MapKeysError, OptionError, UnknownKeyError
from pipeline.formats.libsvm.options import require_choice
from pipeline.rows.block import Block
from pipeline.rows.examples import Converter
from pipeline.rows.grouping import Grouping
from pipeline.rows.matrices import RowSlicer
from pipeline.rows.tables import to_column

COLUMN = "prediction"

_MANY_MODELS = 2000  # whose calls, which hold the GIL, take far longer than reading a partition does
_BYTES_FOR_ALL_THREADS = 512 << 20


class Predict(Step):
    name, calls_user, reports = "predict", True, True
    batch_bytes = 96 << 20  # each model is called once for each batch, and a call has a high fixed cost

    def __init__(self, models: Any, method: str | Callable[[Any, Any], Any], unknown_keys: str) -> None:
        super().__init__()
        require_choice("unknown_keys", unknown_keys, ("error", "nan"))
        self._by_key, self._method, self._allows_unknown = isinstance(models, Mapping), method, unknown_keys == "nan"
        self._models = dict(models) if self._by_key else {None: models}
        self._failed = {*getattr(models, "errors", ())} if self._by_key else set()
        if len(self._models) >= _MANY_MODELS:
            self.joins_partitions = True
            self.batch_bytes = max(self.batch_bytes, _BYTES_FOR_ALL_THREADS // CPU_COUNT)
        if not self._models:
            raise OptionError("there are no models to predict with")
        if not isinstance(method, str) and not callable(method):
            raise TypeError(f"method must be a method's name, or a function of a model and X, not {method!r}")
        for key, model in self._models.items():
            if key is not None and not isinstance(key, str):
                raise TypeError(f"the keys of models must be strings, such as {str(key)!r}, not {key!r}")
            if isinstance(method, str) and not callable(getattr(model, method, None)):
                owner = f"the model for key {key!r}" if key else "the model"
                raise TypeError(f"{owner} is a {type(model).__name__}, which has no method {method!r}")

    def __call__(self, block: Block, converter: Converter) -> Block:
        table = block.table
        if COLUMN in table.column_names:
            raise ValueError(f"the rows have a column {COLUMN!r} already; drop({COLUMN!r}) first")
        grouping = Grouping.of(table) if self._by_key else Grouping(None, len(block))
        rows = RowSlicer(grouping.sorted(table.select(["indices", "values"])), converter.dtype)
        results: list[Array | int] = []  # a count stands for rows that have no model
        for key, (start, stop) in zip(grouping.keys.to_pylist(), pairwise(grouping.offsets.tolist()), strict=True):
            if (model := self._models.get(key or None)) is None:
                results.append(self._unknown(key, stop - start))
                continue
            X, dropped = rows.fitted(start, stop, _width_of(model, converter))
            block.counters.dropped += dropped
            results.append(self._score(key, model, X))
        back = np.empty(len(block), np.int64)
        back[grouping.order] = np.arange(len(block))
        return replace(
            block, table=table.append_column(COLUMN, self._join(results, converter).take(arrays.to_arrow(back)))
        )

    def _unknown(self, key: str, rows: int) -> int:
        if self._allows_unknown:
            return rows
        whose = f"the key {key!r}{', whose fit failed' * (key in self._failed)}" if key else "rows that have no key"
        raise UnknownKeyError(f'there is no model for {whose}; unknown_keys="nan" gives such rows NaN')

    def _score(self, key: str | None, model: Any, X: Any) -> Array:
        try:
            result = getattr(model, self._method)(X) if isinstance(self._method, str) else self._method(model, X)
            scores = result.toarray() if scipy.sparse.issparse(result) else np.asarray(result)
            if scores.ndim not in (1, 2) or len(scores) != X.shape[0]:
                raise ValueError(f"expected a prediction for each of {X.shape[0]} rows, and got shape {scores.shape}")
        except Exception as error:
            raise MapKeysError(key or None, f"{type(error).__name__}: {error}") from error
        return scores.astype(np.float64) if self._allows_unknown and scores.dtype.kind in "iub" else scores

    def _join(self, results: list[Array | int], converter: Converter) -> pa.Array:
        """Rows without a model get NaN in the shape that the first model gives, or None in place of text."""
        like = next((scores for scores in results if not isinstance(scores, int) and scores.ndim == 1), None)
        if like is None and any(isinstance(scores, int) for scores in results):
            key, model = next(iter(self._models.items()))
            like = self._score(
                key, model, scipy.sparse.csr_array((1, _width_of(model, converter)), dtype=converter.dtype)
            )
        filled = [_missing(scores, like) if isinstance(scores, int) else scores for scores in results]
        if len({(scores.ndim, scores.dtype.kind in "OUS") for scores in filled}) > 1:
            raise ValueError("the models' predictions are not of one kind: numbers, text, or a list per row")
        joined = to_column(np.concatenate([scores.ravel() for scores in filled]), COLUMN)
        if filled[0].ndim == 1:
            return joined
        lengths = np.repeat([scores.shape[1] for scores in filled], [len(scores) for scores in filled])
        return pa.ListArray.from_arrays(arrays.to_arrow(arrays.offsets_of(lengths)).cast(pa.int32()), joined)

    def schema(self, before: pa.Schema) -> pa.Schema:
        return before.append(pa.field(COLUMN, pa.null()))


def _width_of(model: Any, converter: Converter) -> int:
    width = getattr(model, "n_features_in_", None)
    return converter.require("width") if width is None else int(width)


def _missing(rows: int, like: Any) -> Array:
    is_number = like.dtype.kind == "f"
    return np.full((rows, *like.shape[1:]), np.nan if is_number else None, like.dtype if is_number else object)
