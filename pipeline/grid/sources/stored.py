"""Parquet with a column of doubles for each year, as a grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.errors import FormatError
from pipeline.grid.model import ID_TYPES, Block, Grid, Partition
from pipeline.storage import parquet
from pipeline.storage.files import File
from pipeline.storage.footers import Footer


@dataclass(frozen=True)
class _ParquetFile(Partition):
    file: File
    names: list[str]
    rows: int

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        with parquet.open_reader(self.file) as reader:
            wanted = [self.names[position] for position in positions]
            for batch in reader.iter_batches(self.rows, columns=[*wanted, *ids]):
                values = [
                    np.where(arrays.validity(batch[name]), arrays.numbers(batch[name]), np.nan) for name in wanted
                ]
                yield Block(np.reshape(values, (-1, self.rows)), {name: batch[name].to_numpy() for name in ids})


def open_parquet(footers: list[Footer]) -> Grid:
    file, schema = footers[0].file, footers[0].schema
    for other in (footer for footer in footers if footer.schema != schema):
        raise FormatError(str(other.file), None, "its columns are not those of the first file")
    if not (names := [own.name for own in schema if own.type == pa.float64() and own.name not in ID_TYPES]):
        raise FormatError(str(file), None, "this Parquet has neither a `features` column nor columns of doubles")
    with parquet.open_reader(file) as reader:
        codec = reader.metadata.row_group(0).column(0).compression.lower() if reader.num_row_groups else "none"
    ids = {name: ID_TYPES[name] for name in schema.names if name in ID_TYPES}
    partitions = [_ParquetFile(own.file, names, own.offsets[-1]) for own in footers if own.offsets[-1]]
    return Grid(partitions, range(len(names)), "Parquet doubles", codec, len(footers), ids=ids, names=names)
