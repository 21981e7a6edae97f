"""A dataset as Dask arrays, or as a Dask dataframe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.tokenize import tokenize

from pipeline import arrays
from pipeline.dataset.plan import Plan, count_rows
from pipeline.dataset.reader import Reader
from pipeline.dataset.sources.base import Partition, Request
from pipeline.formats.vectors.schema import StoredSchema
from pipeline.rows.block import Block, changed_input, check_within
from pipeline.rows.examples import Converter
from pipeline.rows.matrices import NO_ROWS
from pipeline.scheduling.graphs import array_of


def to_arrays(fields: Sequence[str], chunks_as: Callable[[Any], Any] | None, plan: Plan) -> tuple[Any, ...]:
    rows, found = plan.scan(count_rows, "counting", request=Request(values=False))
    bag, collections = plan.bag(), []
    for name in fields:
        chunk = partial(_chunk, plan.converter(found), name, chunks_as if name == "X" else None)
        meta, label = chunk([]), f"{name}-{tokenize(chunks_as)}" if name == "X" and chunks_as else name
        collections.append(None if meta is None else array_of(bag, chunk, rows, meta, label))
    return tuple(collections)


def _chunk(converter: Converter, name: str, chunks_as: Callable[[Any], Any] | None, blocks: list[Block]) -> Any:
    table = arrays.concatenate([block.table for block in blocks] or [NO_ROWS])
    chunk = getattr(converter.wrap(table, table.num_rows), name)
    return chunks_as(chunk) if chunks_as else chunk


def to_frame(plan: Plan) -> Any:
    import dask.dataframe

    found = plan.statistics()
    reader = replace(plan.reader(), steps=())  # steps run in the bag, which sends a user's models only once
    convert = _ToPandas(
        StoredSchema(found.schema, found.width), found.keys.select(["key", "width"]), reader, plan.token
    )
    if plan.source.reads_columns_apart and not plan.steps:
        return dask.dataframe.from_map(convert, plan.partitions(), meta=convert.frame([]), label="read-parquet")
    frames = plan.bag().map_partitions(convert.frame).to_delayed()
    return dask.dataframe.from_delayed(frames, meta=convert.frame([]))


@dataclass(frozen=True)
class _ToPandas:
    schema: StoredSchema
    widths: pa.Table
    reader: Reader
    token: Any

    def __dask_tokenize__(self) -> Any:
        return self.token

    def __call__(self, partition: Partition, columns: list[str] | None = None) -> pd.DataFrame:
        """Dask passes the columns that its expression uses, and no others are read."""
        wanted = self.schema.arrow.names if columns is None else columns
        names = {name for name, field in self.schema.fields.items() if field.name in wanted}
        names |= {"key"} if "features" in names or self.reader.keys else set()
        return self.frame(replace(self.reader, request=Request(frozenset(names)))(partition), wanted)

    def frame(self, blocks: list[Block], columns: list[str] | None = None) -> pd.DataFrame:
        stored = [self.schema.store(block.table, self._sizes(block.table)) for block in blocks]
        table = pa.concat_tables(stored or [self.schema.arrow.empty_table()])
        return table.select(table.column_names if columns is None else columns).to_pandas(types_mapper=pd.ArrowDtype)

    def _sizes(self, table: pa.Table) -> arrays.Array | None:
        """The width of each row's key."""
        if "indices" not in table.column_names:
            return None
        widths = self.widths["width"]
        if "key" in table.column_names:
            widths = widths.take(pc.index_in(table["key"], self.widths["key"]))
        if widths.null_count:
            raise changed_input()
        check_within(table, sizes := np.broadcast_to(arrays.numbers(widths), table.num_rows))
        return sizes
