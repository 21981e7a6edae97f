"""The lazy dataset that users hold, and the two functions that make one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pipeline.dataset.sinks import rejects as rejects_file
from pipeline.dataset.sinks.collect import collect
from pipeline.dataset.sinks.map_keys import map_keys
from pipeline.dataset.sinks.write import Written, write
from pipeline.dataset.sinks.write_parquet import write_parquet
from pipeline.dataset.sinks.write_text import TextWriter
from pipeline.dataset.sources.memory_source import MemorySource
from pipeline.dataset.sources.parquet_source import ParquetSource
from pipeline.dataset.sources.source import Part, Source, exhaust, scan, survey_of
from pipeline.dataset.sources.text_source import TextSource
from pipeline.errors import OptionError, UnknownKeyError
from pipeline.formats.libsvm.options import Options, Widths, float_type, require_choice
from pipeline.rows.block import Block
from pipeline.rows.examples import Examples
from pipeline.rows.survey import Depth, Survey
from pipeline.scheduling import execution, writing
from pipeline.storage import ranges
from pipeline.storage.listing import Paths, find_roots, list_input
from pipeline.storage.places import PathLike, StorageOptions, locate

if TYPE_CHECKING:
    import dask.bag
    import pandas as pd

Result = TypeVar("Result")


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
    feature_fraction: float = 1.0,
    seed: int = 12345,
    dtype: DTypeLike = "float64",
    on_error: str = "raise",
    rejects: PathLike | None = None,
    blocksize: int | str | None = None,
    storage_options: StorageOptions = None,
) -> "Dataset":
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
    feature_fraction, seed: keep each stored value with this probability.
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
    size, value_type = ranges.bytes_in(blocksize), float_type(dtype)
    if rejects is not None and on_error != "skip":
        raise OptionError('rejects saves the lines that on_error="skip" leaves out, so it needs that option')
    listings = list_input(path, storage_options)
    rejects_place = None if rejects is None else locate(rejects, storage_options).resolve()
    source = TextSource(listings, given, size, rejects_place)
    if rejects_place:
        rejects_file.check_target(rejects_place, source.roots, source.files(None))
    return Dataset(source, None, value_type, storage_options)


def read_parquet(
    path: Paths,
    *,
    dtype: DTypeLike = "float64",
    blocksize: int | str | None = None,
    storage_options: StorageOptions = None,
) -> "Dataset":
    """What `Dataset.to_parquet` wrote, or Spark's Parquet of `label` and `features`.

    >>> _ = read_libsvm("examples/data/train.libsvm").to_parquet(folder / "stored")
    >>> read_parquet(folder / "stored").keys()
    ['garden', 'shoes', 'toys']
    """
    source = ParquetSource(find_roots(path, storage_options), ranges.bytes_in(blocksize))
    return Dataset(source, None, float_type(dtype), storage_options)


class Dataset:
    """Rows that are read when asked for. Made by `read_libsvm` and `read_parquet`.

    >>> data = read_libsvm("examples/data/train.libsvm")
    >>> data.map_keys(lambda key, examples: examples.X.shape)
    {'garden': (100, 12), 'shoes': (100, 8), 'toys': (100, 20)}
    >>> X, y = data["toys"].to_dask_array()
    >>> X.shape, y.shape
    ((100, 20), (100,))
    """

    def __init__(self, source: Source, key: str | None, dtype: np.dtype[Any], storage_options: StorageOptions) -> None:
        self._source, self._key, self._dtype, self._storage_options = source, key, dtype, storage_options

    def __repr__(self) -> str:
        inputs = self._source.roots
        where = (
            f"{str(inputs[0])!r}{f' and {len(inputs) - 1} more' if len(inputs) > 1 else ''}" if inputs else "nothing"
        )
        return f"<Dataset of {where}{'' if self._key is None else f', key {self._key!r}'}>"

    @property
    def index_base(self) -> int:
        """The index that column 0 has in text."""
        return self._source.traits.index_base

    def keys(self) -> list[str]:
        """The keys, sorted. Plain input has none."""
        return [key for key in survey_of(self._source, self._key).names.to_pylist() if key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, key: str) -> "Dataset":
        """One key's rows. An unknown key raises now if the keys are known, and else when the rows are read."""
        if not isinstance(key, str):
            raise UnknownKeyError(f"no key {key!r}; keys are strings, such as {str(key)!r}")
        if self._key not in (None, key):
            raise UnknownKeyError(f"no key {key!r}; this dataset holds only {self._key!r}")
        self._source.known(key)
        return Dataset(self._source, key, self._dtype, self._storage_options)

    def num_features(self) -> dict[str | None, int]:
        """Each key's width. Plain input gives `{None: width}`."""
        survey = survey_of(self._source, self._key)
        widths = zip(survey.names.to_pylist(), survey.column("width").tolist(), strict=True)
        return {key or None: width for key, width in widths}

    def summary(self) -> "pd.DataFrame":
        """A row for each key. `attrs` has the counts `skipped_lines` and `dropped_values`."""
        from pipeline.rows.summary import summarise

        return summarise(self._survey_labels(), self.index_base)

    def _survey_labels(self) -> Survey:
        return scan(self._source, self._key, exhaust, "reading", Depth.LABELS)[1]

    def compute(self) -> Examples:
        """All rows in memory, in input order, at the largest width of their keys."""
        return collect(self._source, self._key, self._dtype)

    def map_keys(
        self, function: Callable[[Any, Examples], Result], *, scratch: PathLike | None = None
    ) -> dict[Any, Result]:
        """`{key: function(key, examples)}`, computed in parallel from one reading of the input.

        Rows are grouped on disk, in a folder inside `scratch` that all workers must see. The default is
        Dask's `temporary-directory` setting, or else the system's temporary folder.
        """
        with writing.scratch(scratch, self._storage_options) as folder:
            return map_keys(self._source, self._key, self._dtype, function, folder)

    def persist(self) -> "Dataset":
        """The same rows, parsed now and kept in memory: the workers' on a cluster."""
        return Dataset(MemorySource(self._source, self._key), self._key, self._dtype, self._storage_options)

    @property
    def bag(self) -> "dask.bag.Bag":
        """A Dask bag of blocks, each with many rows in an Arrow table, `block.table`."""
        if self._key is not None or self._source.may_leave_out():
            survey_of(self._source, self._key)
        return execution.bag_of(partial(_blocks, self._key), self._source.parts(self._key), "blocks")

    def to_dask_array(self) -> tuple[Any, Any]:
        """`(X, y)` with known, aligned chunks, which takes one pass now. The chunks of `X` are `csr_array`s."""
        from pipeline.dataset.sinks.to_dask import to_arrays

        return to_arrays(self._source, self._key, self._dtype)

    def to_dataframe(self) -> Any:
        """A Dask dataframe with the columns that `to_parquet` stores. Text takes one pass now, for the widths."""
        from pipeline.dataset.sinks.to_dask import to_frame

        return to_frame(self._source, self._key)

    def to_parquet(
        self,
        path: PathLike,
        *,
        layout: str = "folders",
        overwrite: bool = False,
        storage_options: StorageOptions = None,
    ) -> Written:
        """Write a folder for each key or, with `layout="flat"`, files sorted by key. Plain input is always flat."""
        require_choice("layout", layout, ("folders", "flat"))
        return self._write(path, overwrite, storage_options, partial(write_parquet, self._source.traits, layout))

    def to_libsvm(
        self,
        path: PathLike,
        *,
        keyed: bool = False,
        index_base: int | None = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
    ) -> Written:
        """Write plain LibSVM in a folder for each key or, with `keyed=True`, lines that start with a key and Ctrl-A."""
        require_choice("index_base", index_base, (None, 0, 1))
        traits = self._source.traits
        writer = TextWriter(
            traits.labels,
            traits.index_base if index_base is None else int(index_base),
            keyed_lines=keyed and traits.keyed,
            folders=traits.keyed and not keyed and self._key is None,
        )
        return self._write(path, overwrite, storage_options, writer)

    def _write(self, path: PathLike, overwrite: bool, storage_options: StorageOptions, writer: Any) -> Written:
        target = locate(path, self._storage_options if storage_options is None else storage_options)
        return write(self._source, self._key, target, overwrite, writer)


def _blocks(key: str | None, part: Part) -> list[Block]:
    return list(part.blocks(key))
