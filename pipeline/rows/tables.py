"""Examples, or a user's arrays, as a block's table. Nothing is trusted that could give a wrong matrix."""

from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.rows import columns
from pipeline.rows.examples import CarriedColumns, Examples


def to_table(examples: Examples) -> tuple[pa.Table, int | None, int | None]:
    """The table, and the widths of X and of a multi-label y. A field that was never converted gives no width."""
    given = vars(examples)
    stored = given["_stored"].table if "_stored" in given else pa.table({})
    found = dict(zip(stored.column_names, stored.columns, strict=True))
    width = num_labels = None
    if "X" in given:
        X = _canonical(given["X"], "X")
        offsets, width = X.indptr.astype(np.int64), X.shape[1]
        lasts = X.indices.take(offsets[1:] - 1, mode="clip").astype(np.int64) if X.nnz else 0
        found["indices"], found["values"] = arrays.to_lists(offsets, X.indices), arrays.to_lists(offsets, X.data)
        found["width"] = arrays.to_arrow(np.where(np.diff(offsets) > 0, lasts + 1, 0))
    if "y" in given:
        found["label"], num_labels = (None, None) if given["y"] is None else _labels(given["y"])
    for name in ("key", *columns.OPTIONAL_COLUMNS):
        if name in given:
            found[name] = None if given[name] is None else _own_column(given[name], name)
    if "columns" in given:
        before, carried = (
            {known_as: found.pop(name) for name, known_as in columns.carried(found).items()},
            given["columns"],
        )
        for name in carried or ():
            is_unused = isinstance(carried, CarriedColumns) and name not in carried.converted
            column = carried.stored[name] if is_unused else to_column(carried[name], name, before.get(name))
            found[columns.carried_name(name)] = column
    found = {name: column for name, column in found.items() if column is not None}
    rows = len(found["indices"])
    if len(found.get("position", ())) != rows:
        found.pop("position", None)
    for name, column in found.items():
        if len(column) != rows:
            raise ValueError(f"X has {rows} rows, but {'y' if name == 'label' else name} has {len(column)}")
    return pa.table(found), width, num_labels


def to_column(values: Any, name: str, before: pa.ChunkedArray | None = None) -> pa.Array:
    """Values that are of the kind that `before` gave get its type back. A 2-D array gives a list per row."""
    if not isinstance(name, str) or not name:
        raise ValueError(f"a column's name must be a string, and not empty: {name!r}")
    is_pandas = hasattr(values, "iloc") and values.ndim == 1
    values = values if is_pandas or isinstance(values, list) else np.asanyarray(values)
    try:
        if isinstance(values, np.ndarray) and values.ndim != 1:
            if values.ndim != 2:
                raise ValueError(f"{name} must have a value for each row, and has shape {values.shape}")
            return pa.FixedSizeListArray.from_arrays(to_column(values.ravel(), name), values.shape[1]).cast(
                pa.list_(pa.from_numpy_dtype(values.dtype))
            )
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiub" and values.dtype.isnative:
            return arrays.to_arrow(
                np.ma.getdata(values), ~np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
            )
        if before is not None and _is_as_converted(values, before):
            with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
                return arrays.whole(pa.array(values, before.type))
        column = arrays.whole(pa.array(values, from_pandas=is_pandas and values.dtype.kind != "f"))
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError) as error:
        raise ValueError(f"{name} is not of one type that Parquet can hold: {error}") from None
    return column.cast(pa.large_string()) if column.type == pa.string() else column


def _is_as_converted(values: Any, before: pa.ChunkedArray) -> bool:
    """Whether the values are of the kind that the column gives, judging by the first of each that is not null."""

    def kind(items: Any) -> Any:
        first = next((item for item in items if item is not None), None)
        return getattr(first, "dtype", type(first))

    return kind(values) in (NoneType, kind(arrays.to_numpy(before.drop_null()[:1])))


def _own_column(values: Any, name: str) -> pa.Array:
    column = to_column(values, name)
    if name == "key" and pa.types.is_floating(column.type) and len(column):
        raise ValueError("keys must be strings or integers, not floats")
    try:
        column = column.cast(columns.OPTIONAL_COLUMNS.get(name, pa.large_string()))
    except pa.ArrowException as error:
        raise ValueError(f"{name} cannot be held exactly: {error}") from None
    if name in ("key", "weight") and (
        column.null_count or (name == "key" and pc.any(pc.equal(column, _EMPTY)).as_py())
    ):
        raise ValueError(f"a row's {name} is missing or empty")
    return column


_EMPTY = arrays.strings([""])[0]


def _labels(y: Any) -> tuple[pa.Array, int | None]:
    if scipy.sparse.issparse(y) or (np.ndim(y) == 2 and np.shape(y)[1] != 1):
        matrix = _canonical(y, "y").copy()
        matrix.eliminate_zeros()
        if np.any(matrix.data != 1):
            raise ValueError("a y of two dimensions holds multi-labels, so its values must be 0 or 1")
        return arrays.to_lists(matrix.indptr.astype(np.int64), matrix.indices.astype(np.float64)), matrix.shape[1]
    column = to_column(np.ravel(y) if np.ndim(y) == 2 else y, "y")
    if column.null_count:
        raise ValueError("a row's label is missing")
    try:
        return column.cast(
            pa.large_string() if "string" in str(column.type) or column.type == pa.null() else pa.float64()
        ), None
    except pa.ArrowException as error:
        raise ValueError(f"y must hold numbers that a double holds exactly, or strings: {error}") from None


def _canonical(matrix: Any, name: str) -> "scipy.sparse.csr_array":
    """CSR of doubles, with sorted indices that are in range. The caller's arrays are not changed."""
    if hasattr(matrix, "iloc"):
        matrix = matrix.sparse.to_coo() if _is_sparse_frame(matrix) else _frame_values(matrix, name)
    if not scipy.sparse.issparse(matrix):
        matrix = np.ma.filled(_doubles(np.asanyarray(matrix), name), np.nan)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, not shape {matrix.shape}")
    csr = scipy.sparse.csr_array(matrix)
    csr = scipy.sparse.csr_array((_doubles(csr.data, name), csr.indices, csr.indptr), shape=csr.shape)
    csr.check_format()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def _is_sparse_frame(frame: Any) -> bool:
    return frame.ndim == 2 and all(getattr(dtype, "fill_value", None) == 0 for dtype in frame.dtypes)


def _frame_values(frame: Any, name: str) -> Array:
    for label, column in frame.items() if frame.ndim == 2 else ():
        if column.dtype.kind not in "fiub":
            raise ValueError(f"{name} must hold real numbers, and its column {label!r} is {column.dtype}")
        _doubles(column.dropna().to_numpy(), name)
    return frame.to_numpy(np.float64, na_value=np.nan)


def _doubles(values: Array, name: str) -> Array:
    if values.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}")
    if integer := arrays.inexact_integer(values):
        raise ValueError(f"{name} has the integer {integer}, which no double holds")
    return values.astype(np.float64, copy=False)
