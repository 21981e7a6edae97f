"""A user's arrays as a source of rows."""

import uuid
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import scipy
from toolz import valmap

from pipeline import arrays
from pipeline.dataset.sources.base import Metadata, Source
from pipeline.dataset.sources.memory import MemoryPartition, MemorySource
from pipeline.rows import columns
from pipeline.rows.block import Block, Keys, take
from pipeline.rows.examples import Examples
from pipeline.rows.statistics import Collector, Detail, Statistics, bytes_in_memory, merge
from pipeline.rows.tables import to_table
from pipeline.scheduling.planning import default_blocksize

_USUAL_VALUES = 100  # in a sparse row, for a guess at the size of what is not yet computed


def source_of(examples: Examples) -> Source:
    """`examples` holds the arrays as they were given, of any library."""
    given = {name: value for name, value in vars(examples).items() if value is not None and name != "columns"}
    if any(map(dask.is_dask_collection, [*given.values(), *examples.columns.values()])):
        return _ChunkedSource(given, dict(examples.columns))
    table, metadata, num_labels = _convert(0, examples)
    collector = Collector(Detail.KEYS)
    collector.add(Block(table))
    found = merge([collector.result(), *[Statistics.without_rows(metadata.width)] * (not metadata.keyed)])
    found = Statistics(found.keys, metadata.schema, num_labels or 0, ungrouped=(0, 0, metadata.width or 0))
    # Copies, so that the caller may change its arrays, and so that a cluster's tasks each get only their own rows.
    ranges = arrays.cut(np.full(len(table), table.nbytes // max(len(table), 1)), default_blocksize(table.nbytes))
    partitions = [MemoryPartition(take(table, np.arange(start, stop))) for start, stop in ranges]
    return MemorySource(partitions or [MemoryPartition(None)], metadata, found, [])


def _convert(first: int, examples: Examples) -> tuple[pa.Table, Metadata, int | None]:
    table, width, num_labels = to_table(examples)
    table = columns.with_column(table, "width", arrays.to_arrow(np.full(len(table), width, np.int64)))
    table = table.append_column("position", arrays.to_arrow(np.arange(first, first + len(table))))
    return table, Metadata(columns.unify([table.schema]), columns.label_kind(table.schema), 0, width), num_labels


def _partition(first: int, given: dict[str, Any], carried: dict[str, Any]) -> MemoryPartition:
    return MemoryPartition(_convert(first, Examples(**given, columns=carried))[0])


class _ChunkedSource(Source):
    """Dask collections, cut into the same ranges of rows. They are computed again by each pass."""

    def __init__(self, given: dict[str, Any], carried: dict[str, Any]) -> None:
        self.roots, self._token = [], uuid.uuid4().hex
        given, carried = valmap(_sliceable, given), valmap(_sliceable, carried)
        named = [*given.items(), *carried.items()]
        for name, value in named:
            if value.shape[0] != given["X"].shape[0]:
                raise ValueError(f"X has {given['X'].shape[0]} rows, but {name} has {value.shape[0]}")
        rows = next(value.chunks[0] for _, value in named if dask.is_dask_collection(value))
        chunks = [valmap(partial(_chunks, rows), values) for values in (given, carried)]
        self._partitions = [
            dask.delayed(_partition)(first, *(valmap(itemgetter(number), own) for own in chunks))
            for number, first in enumerate(accumulate(rows[:-1], initial=0))
        ]
        no_rows = Examples(**valmap(_no_rows, given), columns=valmap(_no_rows, carried))
        _, self._metadata, self._num_labels = _convert(0, no_rows)
        self._size = bytes_in_memory(sum(rows), sum(rows) * min(self._metadata.width or 1, _USUAL_VALUES))

    def token(self, keys: Keys) -> object:
        return self._token

    def metadata(self, keys: Keys) -> Metadata:
        return self._metadata

    def partitions(self, keys: Keys) -> list[Any]:
        return self._partitions

    def size(self, keys: Keys) -> int:
        return self._size

    def complete(self, found: Statistics) -> Statistics:
        return replace(found, num_labels=self._num_labels or 0)


def _sliceable(value: Any) -> Any:
    """A Dask array of known shape, or something that can be sliced by rows."""
    if scipy.sparse.issparse(value):
        return scipy.sparse.csr_array(value)
    if not dask.is_dask_collection(value):
        return value if hasattr(value, "shape") else np.asarray(value)
    if hasattr(value, "to_dask_array"):
        return value.to_dask_array(lengths=True)
    return value.copy().compute_chunk_sizes() if np.isnan(value.shape).any() else value


def _chunks(rows: tuple[int, ...], value: Any) -> list[Any]:
    if dask.is_dask_collection(value):
        return value.rechunk((rows, *value.shape[1:])).to_delayed(optimize_graph=False).ravel().tolist()
    return [getattr(value, "iloc", value)[start:stop] for start, stop in pairwise(accumulate(rows, initial=0))]


def _no_rows(value: Any) -> Any:
    shape = 0, *value.shape[1:]
    if not dask.is_dask_collection(value):
        return getattr(value, "iloc", value)[:0]
    if scipy.sparse.issparse(value._meta):
        return scipy.sparse.csr_array(shape)
    if value.ndim == 2:
        return np.empty(shape)
    return np.empty(shape, value.dtype if isinstance(value.dtype, np.dtype) else object)
