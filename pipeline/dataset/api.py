"""The lazy dataset that users hold."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.dataset.plan import Plan
from pipeline.dataset.sinks.collect import collect
from pipeline.dataset.sinks.map_keys import map_keys
from pipeline.dataset.sinks.parquet import write_parquet
from pipeline.dataset.sinks.persist import persist
from pipeline.dataset.sinks.text import write_text
from pipeline.dataset.sinks.write import WriteBuckets, Written, write
from pipeline.errors import UnknownKeyError
from pipeline.formats.libsvm.options import require_choice
from pipeline.rows.examples import Examples
from pipeline.rows.statistics import Detail
from pipeline.scheduling import writing
from pipeline.storage.places import PathLike, StorageOptions, locate

if TYPE_CHECKING:
    import dask.bag
    import pandas as pd

Result = TypeVar("Result")


class Dataset:
    """Rows that are read when asked for. Made by `read_libsvm` and `read_parquet`.

    >>> data = pipeline.read_libsvm("examples/data/train.libsvm")
    >>> data.map_keys(lambda key, examples: examples.X.shape)
    {'garden': (100, 12), 'shoes': (100, 8), 'toys': (100, 20)}
    >>> X, y = data["toys"].to_dask_array()
    >>> X.shape, y.shape
    ((100, 20), (100,))
    """

    def __init__(self, plan: Plan, storage_options: StorageOptions, is_one_key: bool = False) -> None:
        self._plan, self._storage_options, self._is_one_key = plan, storage_options, is_one_key

    def __repr__(self) -> str:
        first, *rest = self._plan.source.roots
        keys = "" if self._plan.keys is None else f", keys {list(self._plan.keys)}"
        return f"<Dataset of {str(first)!r}{f' and {len(rest)} more' * bool(rest)}{keys}>"

    @property
    def index_base(self) -> int:
        """The index that column 0 has in text."""
        return self._plan.metadata.index_base

    def keys(self) -> list[str]:
        """The keys, sorted. Plain input has none."""
        return [key for key in self._plan.statistics().names.to_pylist() if key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, keys: str | Iterable[str]) -> "Dataset":
        """The rows of one key, or of several. An unknown key raises now if the keys are known, and else on reading."""
        chosen = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else list(keys)
        for key in chosen:
            if not isinstance(key, str):
                raise UnknownKeyError(f"no key {key!r}; keys are strings, such as {str(key)!r}")
        return Dataset(
            self._plan.select(tuple(sorted({*map(str, chosen)}))), self._storage_options, isinstance(keys, str)
        )

    def num_features(self) -> dict[str | None, int]:
        """Each key's width. Plain input gives `{None: width}`."""
        found = self._plan.statistics()
        widths = zip(found.names.to_pylist(), found.column("width").tolist(), strict=True)
        return {key or None: width for key, width in widths}

    def summary(self) -> "pd.DataFrame":
        """A row for each key. `attrs` has the counts `skipped_lines` and `dropped_values`."""
        from pipeline.rows.summary import summarise

        return summarise(self._plan.statistics(Detail.LABELS), self.index_base)

    def compute(self) -> Examples:
        """All rows in memory, in input order, at the largest width of their keys."""
        return collect(self._plan)

    def map_keys(
        self, function: Callable[[Any, Examples], Result], *, scratch: PathLike | None = None
    ) -> dict[Any, Result]:
        """`{key: function(key, examples)}`, computed in parallel from one reading of the input.

        Rows are grouped on disk, in a folder inside `scratch` that all workers must see. The default is
        Dask's `temporary-directory` setting, or else the system's temporary folder.
        """
        return map_keys(self._plan, function, writing.scratch(scratch, self._storage_options))

    def persist(self) -> "Dataset":
        """The same rows, parsed now and kept in memory: the workers' on a cluster."""
        return Dataset(persist(self._plan), self._storage_options, self._is_one_key)

    @property
    def bag(self) -> "dask.bag.Bag":
        """A Dask bag of blocks, each with many rows in an Arrow table, `block.table`."""
        if self._plan.keys is not None or self._plan.source.may_leave_out():
            self._plan.statistics()
        return self._plan.bag()

    def to_dask_array(self) -> tuple[Any, ...]:
        """`(X, y)` with known, aligned chunks, which takes one pass now. The chunks of `X` are `csr_array`s."""
        from pipeline.dataset.sinks.collections import to_arrays

        return to_arrays(self._plan, ("X", "y"))

    def to_dataframe(self) -> Any:
        """A Dask dataframe with the columns that `to_parquet` stores. Text takes one pass now, for the widths."""
        from pipeline.dataset.sinks.collections import to_frame

        return to_frame(self._plan)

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
        return self._write(path, overwrite, storage_options, partial(write_parquet, layout))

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
        layout = "keyed lines" if keyed else "plain" if self._is_one_key else "folders"
        return self._write(path, overwrite, storage_options, partial(write_text, layout, index_base))

    def _write(self, path: PathLike, overwrite: bool, storage_options: StorageOptions, writer: WriteBuckets) -> Written:
        target = locate(path, self._storage_options if storage_options is None else storage_options)
        return write(self._plan, target, overwrite, writer)
