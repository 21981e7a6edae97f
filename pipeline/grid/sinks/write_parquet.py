"""Writing columns of numbers as Parquet, a part for each partition, in row order."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.grid.model import ID_TYPES
from pipeline.scheduling.writing import Output
from pipeline.storage import parquet
from pipeline.storage.outputs import Part, part_name
from pipeline.storage.publishing.publish import Staging

RowGroups = Callable[[Any], Iterable[Sequence[Any]]]  # for an item, each row group's columns

_FEWEST_FOR_DICTIONARY = 1000  # rows; with fewer, setting one up costs more than it saves


class GridWritten(NamedTuple):
    """What a write did."""

    path: str
    rows: int
    columns: int
    bytes: int


@dataclass(frozen=True)
class Layout:
    """What every part of an output has in common. With `nulls`, NaN is written as null."""

    schema: pa.Schema
    georeference: Georeference | None
    nulls: bool


def write_parquet(items: Sequence[Any], row_groups: RowGroups, layout: Layout, output: Output) -> GridWritten:
    write = partial(_write_item, output.staged, layout, row_groups, len(items))
    output.write(write, items, lambda item: deque(row_groups(item), maxlen=0))
    if not output.parts:
        output.parts.append(_write_part(output.staged, layout, 1, 0, [], []))
    return GridWritten(str(output.target), sum(part.rows for part in output.parts), len(layout.schema), output.size)


def _write_item(
    staged: Staging, layout: Layout, row_groups: RowGroups, parts: int, number: int, item: Any
) -> list[Part]:
    """A partition with no rows gets no file."""
    tables = filter(len, map(partial(_to_table, layout), row_groups(item)))
    if not (held := deque(islice(tables, 1))):
        return []
    first = (held.pop() for _ in range(1))  # so that nothing keeps it once it is written
    return [_write_part(staged, layout, parts, number, chain(first, tables), _repetitive(held[0]))]


def _write_part(
    staged: Staging, layout: Layout, parts: int, number: int, tables: Iterable[pa.Table], dictionary: list[str]
) -> Part:
    sizes = []

    def counted(table: pa.Table) -> pa.Table:
        sizes.append(table.num_rows)
        return table

    footer, name = {"layout": "grid", "part": number}, part_name(number, parts, parquet.SUFFIX)
    footer |= {"georeference": layout.georeference._asdict()} if layout.georeference else {}
    ids = [name for name in layout.schema.names if name in ID_TYPES]
    content, checksum = parquet.encode(
        map(counted, tables), layout.schema, footer, dictionary=dictionary, statistics=ids
    )
    return Part(name, staged.write(name, [content]), sum(sizes), checksum)


def _to_table(layout: Layout, columns: Sequence[Any]) -> pa.Table:
    """The schema casts each column safely, so an integer that a double cannot hold is refused."""
    if not columns:
        raise ValueError("the rows have no values, and Parquet cannot hold rows without columns")
    return pa.Table.from_arrays([_to_arrow(column, layout.nulls) for column in columns], schema=layout.schema)


def _to_arrow(column: Any, nulls: bool) -> pa.Array:
    if isinstance(column, np.ndarray):
        return arrays.to_arrow(column, column == column if nulls and column.dtype.kind == "f" else None)
    if nulls and pa.types.is_floating(column.type):
        return _to_arrow(column.to_numpy(zero_copy_only=False), nulls)
    return column


def _repetitive(table: pa.Table) -> list[str]:
    """The columns that get a dictionary. A few columns of each type of number stand for the rest."""
    by_type: dict[pa.DataType, list[str]] = {}
    for name, kind in zip(table.schema.names, table.schema.types, strict=True):
        by_type.setdefault(kind, []).append(name)
    chosen: list[str] = []
    for kind, names in by_type.items() if table.num_rows >= _FEWEST_FOR_DICTIONARY else ():
        values = [name for name in names if name not in ID_TYPES]
        is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        for group in [values] + [[name] for name in ("label", "x", "y") if name in names]:
            samples = (table[name] for name in group[:: max(len(group) // 4, 1)])
            votes = [not is_number or parquet.is_repetitive(arrays.numbers(sample)) for sample in samples]
            chosen += group if 2 * sum(votes) > len(votes) else []
    return chosen
