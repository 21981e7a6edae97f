"""The functions that make a dataset."""

from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import DTypeLike

from pipeline.dataset.api import Dataset
from pipeline.dataset.origin import Origin
from pipeline.dataset.plan import Plan
from pipeline.dataset.sources.arrays import source_of
from pipeline.dataset.sources.parquet import ParquetSource
from pipeline.dataset.sources.text import TextSource
from pipeline.errors import OptionError
from pipeline.formats.libsvm.options import Options, Widths, float_type
from pipeline.rows.examples import Examples
from pipeline.scheduling.planning import bytes_in
from pipeline.storage.listing import Paths, find_roots, list_input
from pipeline.storage.places import PathLike, StorageOptions, locate


def read_libsvm(
    path: Paths,
    *,
    key_sep: str | Literal[False] | None = None,
    index_base: int | None = None,
    num_features: Widths = None,
    extra_features: str = "error",
    labels: str | None = None,
    num_labels: int | None = None,
    weights: bool | None = None,
    comment_lines: bool | None = None,
    repeated: str = "error",
    bare_indices: bool = False,
    hash_features: int | None = None,
    feature_fraction: float = 1.0,
    seed: int = 12345,
    row_number: bool = False,
    dtype: DTypeLike = "float64",
    on_error: str = "raise",
    rejects: PathLike | None = None,
    blocksize: int | str | None = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Keyed or plain LibSVM text, from a path, folder, glob or URL, or a list of them. Only the listing is done now.

    key_sep: what ends a line's key. By default Ctrl-A or a tab, from the first data line; False means no keys.
    index_base: 0 (the default) or 1, the index of the first column. It is never guessed.
    num_features: one width, or `{key: width}` such as a training set's `num_features()`.
    extra_features: "error" or "drop", for an index past a given width.
    labels: "number" (the default), "binary" (above 0 is 1, all else 0), "multi" (comma lists), "text" or "none".
    num_labels: the width of a multi-label `y`.
    weights: whether the first token is `label:weight`.
    comment_lines: whether a line that starts with `#` and is also a good row is a comment. By default it is an error.
    repeated: "error", "sum" or "last", for an index that a row has more than once.
    bare_indices: whether `7` with no value means `7:1`.
    hash_features: a width; features have names, such as `city=rome:1`, that are hashed to columns.
    feature_fraction, seed: keep each stored value with this probability.
    row_number: add the column `row`, each row's position among the good rows. Counting them takes a pass.
    dtype: float64 or float32, for `X` in memory.
    on_error: "raise" or "skip". With "skip", `rejects` names a file in which to save the bad lines.
    blocksize, storage_options: bytes in a partition, and options for fsspec.

    What `Dataset.to_libsvm` wrote has its own index base, labels, weights and widths as the defaults.

    >>> data = read_libsvm("examples/data/train.libsvm")
    >>> data.num_features()
    {'garden': 12, 'shoes': 8, 'toys': 20}
    >>> data["shoes"].compute().X.shape
    (100, 8)
    """
    given = {name: value for name, value in locals().items() if name in Options.__annotations__ and value is not None}
    Options(**given)
    size, value_type = bytes_in(blocksize), float_type(dtype)
    if rejects is not None and on_error != "skip":
        raise OptionError('rejects saves the lines that on_error="skip" leaves out, so it needs that option')
    rejects_place = None if rejects is None else locate(rejects, storage_options).resolve()
    source = TextSource(list_input(path, storage_options), given, size, rejects_place)
    return Dataset(Plan(Origin(source, bool(row_number)), value_type), storage_options)


def read_parquet(
    path: Paths,
    *,
    features: str | None = None,
    label: str | None = None,
    key: str | None = None,
    weight: str | None = None,
    row_number: bool = False,
    dtype: DTypeLike = "float64",
    blocksize: int | str | None = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """What `Dataset.to_parquet` wrote, or any Parquet with a column of Spark vectors or of lists of numbers.

    features, label, key, weight: the columns that play those parts. By default those of these names, where present.
    Other columns are carried.

    >>> _ = read_libsvm("examples/data/train.libsvm").to_parquet(folder / "stored")
    >>> read_parquet(folder / "stored").keys()
    ['garden', 'shoes', 'toys']
    """
    given = {"features": features, "label": label, "key": key, "weight": weight}
    roles = {role: name for role, name in given.items() if name is not None}
    if not all(isinstance(name, str) for name in roles.values()) or len({*roles.values()}) < len(roles):
        raise OptionError(f"features, label, key and weight must each name another column, not {roles}")
    source = ParquetSource(find_roots(path, storage_options), roles, bytes_in(blocksize))
    return Dataset(Plan(Origin(source, bool(row_number)), float_type(dtype)), storage_options)


def from_arrays(
    X: Any,
    y: Any = None,
    *,
    key: Any = None,
    weight: Any = None,
    qid: Any = None,
    columns: Mapping[str, Any] | None = None,
) -> Dataset:
    """A dataset of SciPy, NumPy, pandas or Dask arrays, matched by position. Every key has the width of X.

    Arrays in memory are copied now, and Dask collections are computed by each pass. `columns` are carried.

    >>> data = from_arrays([[1, 0], [0, 2], [3, 0]], [1, 0, 1], key=["a", "b", "a"], columns={"id": [7, 8, 9]})
    >>> data["a"].compute().columns["id"].tolist()
    [7, 9]
    """
    carried = {} if columns is None else {name: columns[name] for name in columns}
    source = source_of(Examples(X, y, weight, qid, key=key, columns=carried))
    return Dataset(
        Plan(Origin(source), float_type("float32" if getattr(X, "dtype", None) == "float32" else "float64")), None
    )
