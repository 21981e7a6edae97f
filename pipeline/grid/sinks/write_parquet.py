"""Writing columns of numbers as Parquet, a part for each partition, in row order."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.grid.model import ID_TYPES
from pipeline.scheduling.writing import Output
from pipeline.storage import parquet
from pipeline.storage.outputs import Part, part_name
from pipeline.storage.publish import Staging

RowGroups = Callable[[Any], Iterable[Sequence[Any]]]  # for an item, each row group's columns


class GridWritten(NamedTuple):
    """What a write did."""

    path: str
    rows: int
    columns: int
    bytes: int


def write_parquet(
    items: Sequence[Any], row_groups: RowGroups, types: dict[str, np.dtype], output: Output
) -> GridWritten:
    schema = pa.schema([(name, pa.from_numpy_dtype(dtype)) for name, dtype in types.items()])
    write = partial(_write_part, output.staged, schema, max(len(items), 1))
    output.write(partial(_write_item, write, row_groups), items, lambda item: deque(row_groups(item), maxlen=0))
    if not output.parts:
        output.parts.append(write(0, []))
    return GridWritten(str(output.target), sum(part.rows for part in output.parts), len(schema), output.size)


def _write_item(write: Callable[..., Part], row_groups: RowGroups, number: int, item: Any) -> list[Part]:
    """A partition with no rows gets no file."""
    groups = (columns for columns in row_groups(item) if not columns or len(columns[0]))
    return [write(number, chain([first], groups)) for first in islice(groups, 1)]


def _write_part(staged: Staging, schema: pa.Schema, parts: int, number: int, groups: Iterable[Sequence[Any]]) -> Part:
    sizes = []

    def to_table(columns: Sequence[Any]) -> pa.Table:
        """The schema casts each column safely, so an integer that a double cannot hold is refused."""
        if not columns:
            raise ValueError("the rows have no values, and Parquet cannot hold rows without columns")
        sizes.append(len(columns[0]))
        converted = [arrays.to_arrow(own) if isinstance(own, np.ndarray) else own for own in columns]
        return pa.Table.from_arrays(converted, schema=schema)

    tables = map(to_table, groups)
    first = next(tables, pa.Table.from_batches([], schema))
    ids = [name for name in schema.names if name in ID_TYPES]
    footer, name = {"layout": "grid", "part": number}, part_name(number, parts, parquet.SUFFIX)
    content, checksum = parquet.encode(
        chain([first], tables), schema, footer, dictionary=_repetitive(first), statistics=ids
    )
    return Part(name, staged.write(name, [content]), sum(sizes), checksum)


def _repetitive(table: pa.Table) -> list[str]:
    """The columns of values, if some that stand for them all have few distinct ones."""
    names = [name for name in table.schema.names if name not in ID_TYPES]
    samples = names[:: max(len(names) // 4, 1)] if table.num_rows else []
    votes = [parquet.is_repetitive(arrays.numbers(table[name])) for name in samples]
    return names if 2 * sum(votes) > len(votes) else []
