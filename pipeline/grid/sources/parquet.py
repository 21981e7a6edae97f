"""Parquet as a grid: a column of numbers for each year, or one column of vectors or lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.errors import FormatError
from pipeline.formats import columns
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.grid.model import BLOCK_BYTES, ID_TYPES, Block, Grid, Partition, new_values, rows_per_partition, take
from pipeline.storage import parquet
from pipeline.storage.files import File
from pipeline.storage.footers import Footer

_PANDAS_INDEXES = ("__index_level_", "__null_dask_index__")


@dataclass(frozen=True)
class _RowGroups(Partition):
    """The values are in the columns `names`, or else `width` of them are in each row of the column `vector`."""

    file: File
    folder_columns: dict[str, str | None]
    names: list[str]
    vector: str | None
    width: int
    types: dict[str, pa.DataType]  # of the ids
    groups: range = range(0)
    rows: int = 0

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        path = str(self.file)
        names = [self.vector] * bool(positions) if self.vector else [self.names[at] for at in positions]
        stored_ids = [name for name in ids if name not in self.folder_columns]
        with parquet.open_reader(self.file) as reader:
            table = reader.read_row_groups(self.groups, list({*names, *stored_ids}), use_threads=False)
            if self.vector and positions:
                values = take(columns.dense(table[self.vector], self.width, path), positions)
            else:
                values = new_values(len(names), self.rows)
                for name, out in zip(names, values, strict=True):
                    columns.to_doubles(table[name], out, path)
            found = {name: self._id(name, table) for name in ids}
        yield Block(values, found)

    def _id(self, name: str, table: pa.Table) -> pa.Array | arrays.Array:
        if name in self.folder_columns:
            column = pa.array([self.folder_columns[name]], pa.string()).take(np.zeros(self.rows, np.int8))
        else:
            column = arrays.whole(table[name])
        column = column if column.type == self.types[name] else column.cast(self.types[name])
        if name not in ("index", "row") or not columns.is_number(column.type):
            return column
        if column.null_count:
            raise FormatError(str(self.file), None, f"the column {name!r} identifies rows, and holds a null")
        return arrays.numbers(column).copy()


def open_parquet(footers: list[Footer], vector: str | None, select: list[str] | None, blocksize: int | None) -> Grid:
    first, path = footers[0], str(footers[0].file)
    types = _types(first)
    for footer in footers:
        if (own := _types(footer)).keys() != types.keys():
            cause = f"its columns are not those of {path}: only one has {min(own.keys() ^ types.keys())!r}"
            raise FormatError(str(footer.file), None, cause)
    vectors = [name for name, kind in types.items() if columns.is_vector(kind)]
    if vector not in vectors and (vector or (vectors and select is None)):
        problem = f"there is no column {vector!r} of vectors or lists" if vector else "this has a column of vectors"
        advice = f"name one of {vectors} with vector (--vector), or columns of numbers with select (--select)"
        raise FormatError(path, None, f"{problem}; {advice if vectors else f'the columns are {list(types)}'}")
    chosen, numbers = {*(select or ())}, [name for name, kind in types.items() if columns.is_number(kind)]
    names = [] if vector else [name for name in numbers if name in chosen or name not in ID_TYPES]
    of_values = {*names, *vectors}
    ids = {name: kind for name, kind in types.items() if name not in of_values}
    ids |= {name: pa.int64() for name in ("index", "row") if name in ids and pa.types.is_integer(ids[name])}
    width = _vector_width(footers, vector) if vector else len(names)
    wholes = (_RowGroups(own.file, own.folder_columns, names, vector, width or 0, ids) for own in footers)
    most = rows_per_partition(sum(own.offsets[-1] for own in footers), width or 0, blocksize, 2 * BLOCK_BYTES)
    partitions = [some for whole, own in zip(wholes, footers, strict=True) for some in _split(whole, own, most)]
    with parquet.open_reader(first.file) as reader:
        codec = reader.metadata.row_group(0).column(0).compression.lower() if first.offsets[-1] else "none"
    stored = {types[name] for name in chosen.intersection(names) or names}
    element = (
        f"Parquet, vectors in `{vector}`" if vector else f"Parquet columns of {', '.join(sorted(map(str, stored)))}"
    )
    dtype = np.result_type(*map(columns.dtype_of, stored or [types[vector] if vector else pa.float64()])).name
    positions, codec = None if width is None else range(width), codec.replace("uncompressed", "none")
    grid = Grid(partitions, positions, element, codec, len(footers), dtype, ids, None if vector else names)
    return replace(grid, georeference=georeference_of(footers))


def georeference_of(footers: list[Footer]) -> Georeference | None:
    """None unless all the files agree."""
    first, *rest = (footer.recorded.get("georeference") for footer in footers)
    return Georeference.from_json(first, str(footers[0].file)) if first and all(own == first for own in rest) else None


def _types(footer: Footer) -> dict[str, pa.DataType]:
    types = dict(zip(footer.schema.names, footer.schema.types, strict=True))
    if len(types) < len(footer.schema):
        raise FormatError(str(footer.file), None, "two columns have the same name")
    types = dict.fromkeys(footer.folder_columns, pa.string()) | types
    return {name: kind for name, kind in types.items() if not name.startswith(_PANDAS_INDEXES)}


def _vector_width(footers: list[Footer], vector: str) -> int | None:
    """That of the first vector. Reading checks the others against it."""
    for footer in footers:
        with parquet.open_reader(footer.file) as reader:
            for batch in reader.iter_batches(16, columns=[vector]):
                if len(present := batch[vector].drop_null()):
                    return columns.first_width(present)
    return 0 if any(footer.offsets[-1] for footer in footers) else None


def _split(whole: _RowGroups, footer: Footer, most: int) -> Iterator[_RowGroups]:
    """A file's row groups, with small neighbours together up to `most` rows."""
    offsets, cuts = footer.offsets, [0]
    for group in range(1, len(offsets) - 1):
        if offsets[group + 1] - offsets[cuts[-1]] > most:
            cuts.append(group)
    in_folders = {name: value for name, value in whole.folder_columns.items() if name not in footer.schema.names}
    for start, stop in pairwise([*cuts, len(offsets) - 1]):
        if rows := offsets[stop] - offsets[start]:
            yield replace(whole, folder_columns=in_folders, groups=range(start, stop), rows=rows)
