"""The lazy dataset that users hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pipeline.dataset import display
from pipeline.dataset.plan import Plan
from pipeline.dataset.sinks.batches import Batches, head
from pipeline.dataset.sinks.collect import collect
from pipeline.dataset.sinks.map_keys import Results, map_keys
from pipeline.dataset.sinks.parquet import write_parquet
from pipeline.dataset.sinks.persist import persist
from pipeline.dataset.sinks.text import write_text
from pipeline.dataset.sinks.write import WriteBuckets, Written, write
from pipeline.dataset.steps.base import Step
from pipeline.dataset.steps.functions import Filter, MapBatches
from pipeline.dataset.steps.predict import Predict
from pipeline.dataset.steps.sampling import Sample, salt_of, sides_of_split
from pipeline.dataset.steps.selecting import Drop
from pipeline.errors import OptionError, UnknownKeyError
from pipeline.formats.libsvm.options import require_choice
from pipeline.rows.examples import Examples
from pipeline.rows.statistics import Detail
from pipeline.scheduling import cluster, writing
from pipeline.storage.places import PathLike, Place, StorageOptions, locate

if TYPE_CHECKING:
    import dask.bag
    import pandas as pd
    import pyarrow as pa


class Dataset:
    """Rows that are read when asked for. Made by `read_libsvm`, `read_parquet` and `from_arrays`.

    >>> data = pipeline.read_libsvm("examples/data/train.libsvm")
    >>> data.map_keys(lambda key, examples: examples.X.shape)
    {'garden': (100, 12), 'shoes': (100, 8), 'toys': (100, 20)}
    >>> X, y = data["toys"].to_dask_array()
    >>> X.shape, y.shape
    ((100, 20), (100,))
    """

    def __init__(self, plan: Plan, storage_options: StorageOptions, is_one_key: bool = False) -> None:
        self._plan, self._storage_options, self._is_one_key = plan, storage_options, is_one_key

    def _then(self, step: Step) -> "Dataset":
        return Dataset(self._plan.then(step), self._storage_options, self._is_one_key and step.keeps_keys)

    def _known_schema(self) -> "pa.Schema | None":
        return self._plan.metadata.schema if self._plan.keeps_keys else None

    def __repr__(self) -> str:
        return display.as_text(self._plan)

    def _repr_html_(self) -> str:
        return display.as_html(self._plan)

    def _ipython_key_completions_(self) -> list[str]:
        found = display.known(self._plan)
        return [key for key in found.names.to_pylist() if key] if found else []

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

    def filter(self, function: Callable[[Examples], Any]) -> "Dataset":
        """The rows for which `function`, given a batch of any keys at the largest width, returns True in a mask."""
        return self._then(Filter(function))

    def map_batches(self, function: Callable[[Examples], Examples]) -> "Dataset":
        """What `function` makes of each batch. Keys keep their widths, unless it gives X another, for all of them."""
        return self._then(MapBatches(function))

    def drop(self, *names: str) -> "Dataset":
        """The same rows without these carried columns, or without their `label`, `weight`, `qid` or `comment`."""
        return self._then(Drop(names, self._known_schema()))

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Two disjoint datasets that add up to this one. Each row, or each qid, goes to the second with that chance."""
        first, second = sides_of_split(fraction, seed, self._plan.metadata.draws)
        return self._then(first), self._then(second)

    def sample(self, fraction: float | Mapping[Any, float], seed: int = 0) -> "Dataset":
        """Keep each row with this chance. With `{label: fraction}`, other labels stay whole and weights make up."""
        return self._then(Sample(fraction, seed, self._plan.metadata.draws, self._known_schema()))

    def predict(
        self, models: Any, method: str | Callable[[Any, Any], Any] = "predict", unknown_keys: str = "error"
    ) -> "Dataset":
        """The same rows with the carried column `prediction`, from `{key: model}` or from one model.

        `method` is a method's name, or a function of a model and X. X is fitted to the model's `n_features_in_`.
        `unknown_keys` is "error" or "nan", for a key that has no model.
        """
        return self._then(Predict(models, method, unknown_keys))

    def compute(self) -> Examples:
        """All rows in memory, in input order, at the largest width of their keys."""
        return self._plan.run(collect)

    def head(self, n: int = 5) -> Examples:
        """The first rows. No more is read than they take: if widths are unknown, X is only as wide as they need."""
        return self._plan.run(partial(head, _count("n", n, 0)))

    def batches(
        self, size: int, shuffle: bool = False, seed: int = 0, *, scratch: PathLike | None = None
    ) -> Iterable[Examples]:
        """The rows, `size` at a time, at the largest width and in bounded memory. It can be iterated over again.

        Shuffling mixes all rows, in an order that `seed` fixes. It sorts them as `map_keys` does.
        """
        salt = salt_of(seed, "shuffle") if shuffle else None
        return Batches(self._plan, _count("size", size, 1), salt, partial(self._scratch, scratch))

    def map_keys(
        self, function: Callable[[Any, Examples], Any], on_error: str = "raise", *, scratch: PathLike | None = None
    ) -> Results:
        """`{key: function(key, examples)}`, computed in parallel. With `on_error="collect"`, failures go in `.errors`.

        Rows that do not fit in memory are sorted in a folder inside `scratch`: by default Dask's `temporary-directory`,
        or the system's. A cluster's workers hand each other the rows, unless they are given a `scratch` that all see.
        """
        require_choice("on_error", on_error, ("raise", "collect"))
        return self._plan.run(partial(map_keys, function, on_error == "collect", partial(self._scratch, scratch)))

    def _scratch(self, path: PathLike | None) -> AbstractContextManager[Place | None]:
        return nullcontext() if path is None and cluster.client() else writing.scratch(path, self._storage_options)

    def persist(self) -> "Dataset":
        """The same rows, read now and kept in memory: the workers' on a cluster."""
        return Dataset(self._plan.run(persist), self._storage_options, self._is_one_key)

    @property
    def bag(self) -> "dask.bag.Bag":
        """A Dask bag of blocks, each with many rows in an Arrow table, `block.table`."""
        plan = self._plan
        if plan.keys is not None or plan.source.may_leave_out() or any(step.reports for step in plan.steps):
            plan.statistics()
        return plan.bag()

    def to_dask_array(
        self, fields: Sequence[str] = ("X", "y"), chunks_as: Callable[[Any], Any] | None = None
    ) -> tuple[Any, ...]:
        """Dask arrays with known, aligned chunks, which takes one pass now. A field that the rows lack gives None.

        `fields` are among "X", "y", "weight" and "qid". The chunks of X are `csr_array`s, or `chunks_as` of them.
        """
        from pipeline.dataset.sinks.collections import to_arrays

        for name in [fields] if isinstance(fields, str) else fields:
            require_choice("each of fields", name, ("X", "y", "weight", "qid"))
        return self._plan.run(partial(to_arrays, [fields] if isinstance(fields, str) else fields, chunks_as))

    def to_dataframe(self) -> Any:
        """A Dask dataframe with the columns that `to_parquet` stores. Unknown widths take a pass now."""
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
        return self._write(path, overwrite, storage_options, partial(write_text, self._text_layout(keyed), index_base))

    def _text_layout(self, keyed: bool) -> str:
        return "keyed lines" if keyed else "plain" if self._is_one_key else "folders"

    def _write(self, path: PathLike, overwrite: bool, storage_options: StorageOptions, writer: WriteBuckets) -> Written:
        target = locate(path, self._storage_options if storage_options is None else storage_options)
        return self._plan.run(partial(write, target, overwrite, writer))


def _count(name: str, value: Any, lowest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise OptionError(f"{name} must be a whole number from {lowest} up, not {value!r}")
    return int(value)
