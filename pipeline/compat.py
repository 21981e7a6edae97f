"""scikit-learn's three svmlight functions, on vecpipe's parser and writer. See docs/scikit-learn.md.

>>> X, y = load_svmlight_file(io.BytesIO(b"1 1:0.5 3:2\\n-1 2:1\\n"))
>>> X.shape, y.tolist()
((2, 3), [1.0, -1.0])
"""

import io
import os
import sys
from contextlib import nullcontext
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

import pipeline
from pipeline import arrays
from pipeline.dataset.origin import Origin
from pipeline.dataset.plan import Plan
from pipeline.dataset.sinks.collect import collect
from pipeline.dataset.sources.text import TextSource
from pipeline.formats.libsvm.format_text import CHUNK_BYTES, format_lines
from pipeline.formats.libsvm.options import Options
from pipeline.rows.block import cut_by_size
from pipeline.rows.examples import Examples
from pipeline.scheduling import cluster, running
from pipeline.storage import lines
from pipeline.storage.files import BytesFile, File
from pipeline.storage.listing import Listing, Root
from pipeline.storage.places import UNREADABLE, LocalPlace

__all__ = ["dump_svmlight_file", "load_svmlight_file", "load_svmlight_files"]


class InvalidParameterError(ValueError, TypeError):
    """An argument of the wrong type or value. It has the same bases as scikit-learn's."""


def load_svmlight_file(
    f: Any,
    *,
    n_features: int | None = None,
    dtype: Any = np.float64,
    multilabel: bool = False,
    zero_based: bool | str = "auto",
    query_id: bool = False,
    offset: int = 0,
    length: int = -1,
) -> tuple[Any, ...]:
    """`(X, y)`, or with `query_id` `(X, y, qid)`, from a path, an open binary file or a descriptor."""
    options = {"n_features": n_features, "dtype": dtype, "multilabel": multilabel, "zero_based": zero_based}
    return tuple(load_svmlight_files([f], query_id=query_id, offset=offset, length=length, **options))


def load_svmlight_files(
    files: Any,
    *,
    n_features: int | None = None,
    dtype: Any = np.float64,
    multilabel: bool = False,
    zero_based: bool | str = "auto",
    query_id: bool = False,
    offset: int = 0,
    length: int = -1,
) -> list[Any]:
    """`[X1, y1, X2, y2, ...]`, all of one width and one index base."""
    _require("n_features", n_features, n_features is None or (isinstance(n_features, Integral) and n_features > 0))
    _require("offset", offset, isinstance(offset, Integral) and offset >= 0)
    _require("length", length, isinstance(length, Integral))
    _require_flags(multilabel=multilabel, query_id=query_id, zero_based=True if zero_based == "auto" else zero_based)
    if offset or length > 0:
        if n_features is None:
            raise ValueError("n_features is required with offset or length, since a slice cannot tell the width")
        zero_based = bool(zero_based)
    options = Options(
        index_base=int(not zero_based), labels="multi" if multilabel else "number", scikit_learn_rules=True
    )
    with cluster.on_threads():
        loaded = [_load(_as_file(f, offset, length), options, dtype) for f in ([files] if _is_source(files) else files)]
    if not loaded:
        raise ValueError("no file was given")
    shift = zero_based == "auto" and all(_starts_past_zero(examples.X) for examples in loaded)
    needed = max(*(examples.X.shape[1] - shift for examples in loaded), 1)
    if n_features is not None and n_features < needed:
        raise ValueError(f"n_features was set to {n_features}, but input file contains {needed} features")
    result = []
    for examples in loaded:
        X = examples.X
        if shift:
            X.indices -= 1
        parts = X.data.astype(dtype, copy=False), X.indices, X.indptr
        result.append(_sparse_type()(parts, shape=(X.shape[0], n_features or needed)))
        result.append([tuple(sorted(labels)) for labels in examples.y.to_pylist()] if multilabel else examples.y)
        if query_id:
            result.append(np.zeros(0, np.int64) if examples.qid is None else np.ma.compressed(examples.qid))
    return result


def _load(file: File, options: Options, dtype: Any) -> Examples:
    source = TextSource([Listing(Root(file.place, UNREADABLE), [file])], vars(options))
    value_type = np.dtype(np.float32 if dtype == np.float32 else np.float64)
    return collect(Plan(Origin(source), value_type), label_lists=True)


def _starts_past_zero(X: Any) -> bool:
    """Rows are sorted, so only their first indices matter. One that has none shows the next row's."""
    return bool(X.nnz and X.indices.take(X.indptr[:-1], mode="clip").all())


def _sparse_type() -> type:
    sklearn = sys.modules.get("sklearn")
    as_array = sklearn and sklearn.get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix


def _is_source(f: Any) -> bool:
    return isinstance(f, str | os.PathLike) or hasattr(f, "read") or (isinstance(f, Integral) and int(f) >= 0)


def _as_file(f: Any, offset: int, length: int) -> File:
    _require("f", f, _is_source(f))
    is_path = isinstance(f, str | os.PathLike)
    # `open` raises what scikit-learn's would, and takes pipes, which cannot be read by ranges.
    with nullcontext(f) if hasattr(f, "read") else open(f, "rb", closefd=is_path) as stream:
        name = os.path.abspath(f) if is_path else str(getattr(stream, "name", "<stream>"))
        if not (is_path and os.path.isfile(f)):
            return BytesFile.of(f"{name} (as a stream)", _read_slice(stream, offset, length))
    file = File.at(LocalPlace(name))
    if not (offset or length > 0):
        return file
    with lines.open_text(file) as text:
        return BytesFile.of(f"{name} (from byte {offset})", _read_slice(io.BufferedReader(text), offset, length))


def _read_slice(stream: Any, offset: int, length: int) -> bytes:
    """The lines that start after `offset` and no later than `offset + length`."""
    if isinstance(stream, io.TextIOBase):
        raise TypeError("the file must be open in binary mode")
    if offset:
        if stream.seekable():
            stream.seek(offset)
        else:
            for done in range(0, offset, 1 << 20):
                stream.read(min(offset - done, 1 << 20))
    used = len(stream.readline()) if offset else 0
    if length <= 0:
        return stream.read()
    return stream.read(length - used) + stream.readline() if used <= length else b""


def dump_svmlight_file(
    X: Any,
    y: Any,
    f: Any,
    *,
    zero_based: bool = True,
    comment: str | bytes | None = None,
    query_id: Any = None,
    multilabel: bool = False,
) -> None:
    """Write `X` and `y` to a path or an open binary file. Every number reads back exactly."""
    _require("f", f, isinstance(f, str | os.PathLike) or hasattr(f, "write"))
    _require("comment", comment, comment is None or isinstance(comment, str | bytes))
    _require_flags(zero_based=zero_based, multilabel=multilabel)
    header = _header(comment, zero_based)
    X = _as_csr(X, "X")
    columns = {"label": _labels(y, multilabel), "indices": _lists(X, X.indices), "values": _lists(X, X.data)}
    if query_id is not None:
        columns["qid"] = arrays.to_arrow(np.asarray(query_id).astype(np.int64, casting="same_kind").ravel())
    for name, column in columns.items():
        if len(column) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but {'query_id' if name == 'qid' else 'y'} has {len(column)}")
    with nullcontext(f) if hasattr(f, "write") else open(f, "wb") as stream, cluster.on_threads():
        stream.write(header)
        _write_in_order(pa.table(columns), "multi" if multilabel else "number", int(not zero_based), stream)


def _write_in_order(table: pa.Table, labels: str, index_base: int, stream: Any) -> None:
    """Other threads format a stretch of rows at a time, and this one writes."""
    chunks = [table[start:stop] for start, stop in cut_by_size(table, CHUNK_BYTES)]
    step = 4 * cluster.thread_count()
    for first in range(0, len(chunks), step):
        stretch = chunks[first : first + step]
        for texts in running.run(
            lambda chunk: [*format_lines(chunk, labels, index_base, False, pad_empty=True)], stretch, "writing"
        ):
            for text in texts:
                stream.write(text.data)


def _header(comment: str | bytes | None, zero_based: bool) -> bytes:
    if not comment:
        return b""
    text = comment.encode() if isinstance(comment, str) else comment.decode("ascii").encode()
    if b"\0" in text:
        raise ValueError("the comment has a NUL byte")
    origin = f"Generated by dump_svmlight_file from vecpipe {pipeline.__version__}"
    if sklearn := sys.modules.get("sklearn"):
        origin += f", in place of scikit-learn {sklearn.__version__}"
    base = f"Column indices are {'zero' if zero_based else 'one'}-based"
    return f"# {origin}\n# {base}\n#\n".encode() + b"".join(b"# %s\n" % line for line in text.splitlines())


def _as_doubles(values: Any, name: str) -> arrays.Array:
    values = np.asarray(values)
    if values.dtype.kind not in "fiubO":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}")
    doubles = values.astype(np.float64, copy=False)
    if not np.isfinite(doubles).all():
        raise ValueError(f"{name} contains NaN or infinity")
    if arrays.inexact_integer(values):
        raise ValueError(f"{name} has an integer that no double holds, so it would not read back exactly")
    return doubles


def _as_csr(matrix: Any, name: str) -> Any:
    matrix = matrix if scipy.sparse.issparse(matrix) else _as_doubles(matrix, name)
    if matrix.ndim != 2 or not min(matrix.shape):
        raise ValueError(f"{name} must be 2-D, with at least one row and one column, not of shape {matrix.shape}")
    csr = scipy.sparse.csr_array(matrix)
    csr.data = _as_doubles(csr.data, name)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def _lists(csr: Any, items: arrays.Array) -> pa.Array:
    return arrays.to_lists(csr.indptr.astype(np.int64), items)


def _is_label_lists(y: Any) -> bool:
    """Loading gives sorted tuples of floats. Other tuples are label lists too, unless they form a 0/1 matrix."""
    if not isinstance(y, list) or not all(isinstance(row, tuple) for row in y):
        return False
    as_loaded = all(list(row) == sorted(row) and all(isinstance(label, float) for label in row) for row in y)
    return as_loaded or len({*map(len, y)}) > 1 or not {*chain(*y)} <= {0, 1}


def _labels(y: Any, multilabel: bool) -> pa.Array:
    if multilabel and _is_label_lists(y):
        return arrays.to_lists(arrays.offsets_of(np.fromiter(map(len, y), np.int64)), _as_doubles([*chain(*y)], "y"))
    if multilabel:
        present = _as_csr(y, "y") != 0
        return _lists(present, present.indices.astype(np.float64))
    values = _as_doubles(y.toarray()[:, 0] if scipy.sparse.issparse(y) and y.shape[1:] == (1,) else y, "y")
    if values.ndim != 1:
        raise ValueError(f"expected y of shape (n_samples,), got {np.shape(y)}")
    return arrays.to_arrow(values)


def _require(name: str, value: Any, is_valid: bool) -> None:
    if not is_valid:
        raise InvalidParameterError(f"the {name!r} parameter cannot be {value!r}")


def _require_flags(**flags: Any) -> None:
    for name, value in flags.items():
        _require(name, value, isinstance(value, bool | np.bool_))
