"""Writing a grid as Parquet, a part for each partition, in row order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.grid import chunks
from pipeline.grid.identify import ID_TYPES, Columns, column_names, open_named
from pipeline.grid.model import SLAB_BYTES, Piece, Slab
from pipeline.grid.sources import Reading
from pipeline.scheduling.writing import Output, output_at
from pipeline.storage import parquet
from pipeline.storage.listing import Paths, list_input
from pipeline.storage.outputs import Part, part_name
from pipeline.storage.places import PathLike, Place, StorageOptions, locate
from pipeline.storage.publish import Staging


class GridWritten(NamedTuple):
    """What a write did."""

    path: str
    rows: int
    columns: int
    bytes: int


def write_grid(
    grid: Any,
    path: PathLike,
    columns: Columns = None,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> GridWritten:
    """Write a 2-D Dask or NumPy array, or a dataframe of numbers, as a folder of Parquet. NaN stays NaN.

    >>> write_grid(np.ones((4, 2)), folder / "grid.parquet", columns=[1980, 1981]).rows
    4
    """
    target = locate(path, storage_options)
    if hasattr(grid, "columns"):
        items, schema, to_tables = _from_frame(grid, columns)
    else:
        array, names = chunks.by_rows(grid, columns)
        items, schema = array.to_delayed().ravel().tolist(), _schema((), names)
        to_tables = partial(_chunk_tables, schema)
    with output_at(target, overwrite) as output:
        return _write_parts(items, to_tables, schema, output)


def convert_grid(
    path: Paths,
    reading: Reading,
    columns: Columns,
    index: Paths | None,
    row_number: bool,
    target: Place,
    overwrite: bool,
) -> GridWritten:
    """What `write_grid(read_grid_frame(...))` writes, without pandas and, where ids allow, in one pass."""
    listings = [listing for given in (path, index) if given for listing in list_input(given, reading.storage_options)]
    files = [file for listing in listings for file in listing.files]
    with output_at(target, overwrite, [listing.root for listing in listings], files) as output:
        grid = open_named(path, reading, columns, index, row_number)
        schema = _schema(grid.ids, grid.names or [])
        return _write_parts(grid.pieces, partial(_piece_tables, schema), schema, output)


def _schema(ids: Iterable[str], names: list[str]) -> pa.Schema:
    return pa.schema([(name, pa.from_numpy_dtype(ID_TYPES[name])) for name in ids] + [(n, pa.float64()) for n in names])


def _to_table(slab: Slab, schema: pa.Schema) -> pa.Table:
    values = arrays.to_arrow(slab.columns.ravel())
    columns = [values.slice(column * slab.rows, slab.rows) for column in range(len(slab.columns))]
    return pa.Table.from_arrays([*map(arrays.to_arrow, slab.ids.values()), *columns], schema=schema)


def _piece_tables(schema: pa.Schema, piece: Piece) -> Iterator[pa.Table]:
    return (_to_table(slab, schema) for slab in piece.slabs())


def _chunk_tables(schema: pa.Schema, chunk: Any) -> Iterable[pa.Table]:
    return [_to_table(chunks.to_slab(chunk, len(schema)), schema)]


def _from_frame(frame: Any, columns: Columns) -> tuple[list[Any], pa.Schema, Callable[[Any], Iterable[pa.Table]]]:
    import dask.dataframe

    if frame.index.name is not None:  # a named index is data
        frame = frame.reset_index()
    if not isinstance(frame, dask.dataframe.DataFrame):
        frame = dask.dataframe.from_pandas(frame, npartitions=1, sort=False)
    own = [str(name) for name in frame.columns]
    ids, values = [name for name in own if name in ID_TYPES], [name for name in own if name not in ID_TYPES]
    renamed = iter(column_names(values if columns is None else columns, len(values), ids))
    fields = []
    for name, dtype in zip(own, frame.dtypes, strict=True):
        if dtype.kind not in "fiub":
            raise ValueError(f"a grid holds real numbers, and the column {name!r} is {dtype}")
        is_id = name in ids and dtype.kind in "iu" and name != "label"
        fields.append((name if name in ids else next(renamed), pa.int64() if is_id else pa.float64()))
    return frame.to_delayed(), pa.schema(fields), partial(_frame_tables, pa.schema(fields))


def _frame_tables(schema: pa.Schema, frame: Any) -> Iterable[pa.Table]:
    # `from_pandas` would turn NaN into null. A safe cast refuses an integer that a double cannot hold.
    series = (column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array for _, column in frame.items())
    columns = [
        pa.array(values, from_pandas=False).cast(field.type) for values, field in zip(series, schema, strict=True)
    ]
    return [pa.Table.from_arrays(columns, schema=schema)]


def _write_parts(
    items: Sequence[Any],
    to_tables: Callable[[Any], Iterable[pa.Table]],
    schema: pa.Schema,
    output: Output,
) -> GridWritten:
    writer = _PartWriter(output.staged, schema, to_tables, max(len(items), 1))
    output.write(writer, items)
    if not output.parts:
        output.parts.append(writer.write(0, pa.Table.from_batches([], schema), []))
    return GridWritten(str(output.target), sum(part.rows for part in output.parts), len(schema), output.size)


@dataclass(frozen=True)
class _PartWriter:
    staged: Staging
    schema: pa.Schema
    to_tables: Callable[[Any], Iterable[pa.Table]]
    parts: int

    def __call__(self, number: int, item: Any) -> list[Part]:
        """A partition with no rows gets no file."""
        groups = arrays.gather(self.to_tables(item), SLAB_BYTES)
        first = next(groups, None)
        return [] if first is None else [self.write(number, first, groups)]

    def write(self, number: int, first: pa.Table, rest: Iterable[pa.Table]) -> Part:
        if first.num_rows and not first.num_columns:
            raise ValueError("the rows have no values, and Parquet cannot hold rows without columns")
        ids = [name for name in self.schema.names if name in ID_TYPES]
        delta = [field.name for field in self.schema if field.type == pa.int64()]
        rows: list[int] = []
        tables = (rows.append(table.num_rows) or table for table in chain([first], rest))  # type: ignore[func-returns-value]
        footer, name = {"layout": "grid", "part": number}, part_name(number, self.parts, parquet.SUFFIX)
        content, checksum = parquet.encode(
            tables, self.schema, footer, dictionary=_repetitive(first), delta=delta, statistics=ids
        )
        return Part(name, self.staged.write(name, [content]), sum(rows), checksum)


def _repetitive(table: pa.Table) -> list[str]:
    """The columns of doubles, if some that stand for them all have few distinct values."""
    names = [field.name for field in table.schema if field.type == pa.float64()]
    samples = names[:: max(len(names) // 4, 1)] if table.num_rows else []
    votes = [parquet.is_repetitive(arrays.numbers(table[name])) for name in samples]
    return names if 2 * sum(votes) > len(votes) else []
