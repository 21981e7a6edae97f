"""Row groups of sparse vectors, from one file or many, as one batch whose lists lie where the caller wants them."""

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.vectors import pages
from pipeline.formats.vectors.schema import VECTOR_FIELDS
from pipeline.rows.matrices import Buffers
from pipeline.storage.parquet import Reader


class SparseGroups:
    """Raises `pages.UnusualError` unless every row is a sparse vector with no nulls."""

    def __init__(self, names: list[str], features: str, room: Buffers) -> None:
        """`names` are the stored columns that are wanted. `room` holds the groups' `num_values`."""
        self._names, self._features, self._room = names, features, room
        self._others: list[pa.Table] = []
        self._offsets: list[Array] = [np.zeros(1, np.int64)]
        self._filled = 0

    def read(self, reader: Reader, numbers: list[int]) -> None:
        paths, metadata = reader.reader.column_paths, reader.metadata
        lists = [leaf for leaf, path in enumerate(paths) if path[0] == self._features][2:]
        pages.require(len(lists) == len(self._room))
        full, rows = reader.schema.column(lists[0]).max_definition_level, 0
        for group in map(metadata.row_group, numbers):
            offsets, value_offsets = (
                pages.read_lists(reader.source, group.column(leaf), full, group.num_rows, items[self._filled :])
                for leaf, items in zip(lists, self._room, strict=True)
            )
            pages.require(offsets.tobytes() == value_offsets.tobytes())
            self._offsets.append(offsets[1:] + self._filled)
            self._filled, rows = self._filled + int(offsets[-1]), rows + group.num_rows
        others = [leaf for leaf, path in enumerate(paths) if path[0] in self._names and leaf not in lists]
        self._others.append(reader.reader.read_row_groups(numbers, others, use_threads=False))
        pages.require(self._others[-1].num_rows == rows)

    def batch(self) -> pa.RecordBatch:
        others, offsets = pa.concat_tables(self._others), np.concatenate(self._offsets)
        columns = dict(zip(others.column_names, map(arrays.whole, others.columns), strict=True))
        lists = [arrays.to_lists(offsets, items[: self._filled]) for items in self._room]
        vectors = pa.StructArray.from_arrays([*columns[self._features].flatten(), *lists], VECTOR_FIELDS)
        return pa.record_batch(columns | {self._features: vectors})
