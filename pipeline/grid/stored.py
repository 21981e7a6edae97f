"""A grid's Parquet output as a grid again, so that `vecpipe inspect` can show it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.errors import FormatError
from pipeline.grid.model import SLAB_BYTES, Grid, Piece, Slab, rows_in
from pipeline.storage import parquet
from pipeline.storage.files import File


@dataclass
class _ParquetFile(Piece):
    file: File
    names: list[str]

    def slabs(self) -> Iterator[Slab]:
        with parquet.open_reader(self.file) as reader:
            if _value_columns(reader.schema_arrow) != self.names:
                raise FormatError(str(self.file), None, "its columns are not those of the first file")
            for batch in reader.iter_batches(rows_in(SLAB_BYTES, len(self.names)), columns=self.names):
                yield Slab(
                    np.stack([np.where(arrays.validity(c), arrays.numbers(c), np.nan) for c in batch.columns]), {}
                )


def _value_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if field.type == pa.float64() and field.name != "label"]


def open_parquet(files: list[File]) -> Grid:
    with parquet.open_reader(files[0]) as reader:
        schema = reader.schema_arrow
    names = _value_columns(schema)
    if not names:
        raise FormatError(str(files[0]), None, "this Parquet has neither a `features` column nor columns of doubles")
    pieces: list[Piece] = [_ParquetFile(file, names) for file in files]
    ids = tuple(name for name in schema.names if name not in {*names})
    return Grid(pieces, len(names), [file.place for file in files], "Parquet doubles", ids=ids, names=names)
