"""A dataset as Dask arrays, or as a Dask dataframe."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.dataset.sinks.collect import form_of
from pipeline.dataset.sources.source import Part, Source, exhaust, scan, survey_of
from pipeline.formats.vectors.schema import StoredSchema
from pipeline.rows.block import changed_input, check_within
from pipeline.rows.examples import Examples, Form
from pipeline.scheduling import execution


def _tables(part: Part, key: str | None) -> Iterator[pa.Table]:
    return (block.table for block in part.blocks(key))


def to_arrays(source: Source, key: str | None, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    counts, survey = scan(source, key, exhaust, "counting")
    form = form_of(source, survey, dtype)
    filled = [(part, rows) for part, rows in zip(source.parts(key), counts, strict=True) if rows]
    parts, rows = zip(*filled or [(source.parts(key)[0], 0)], strict=True)
    examples = execution.delayed(partial(_examples, form, survey.width, key), parts, "examples")
    nothing = form.examples([], survey.width)

    def array(name: str) -> Any:
        meta = getattr(nothing, name)
        if meta is None:
            return None
        chunks = execution.delayed(attrgetter(name), examples, name)
        return execution.array_of(chunks, rows, meta)

    return array("X"), array("y")


def _examples(form: Form, width: int, key: str | None, part: Part) -> Examples:
    return form.examples(_tables(part, key), width)


@dataclass(frozen=True)
class _ToPandas:
    schema: StoredSchema
    widths: pa.Table
    key: str | None

    def __call__(self, part: Part | None) -> Any:
        stored = [self.schema.store(table, self._sizes(table)) for table in _tables(part, self.key)] if part else []
        return pa.concat_tables(stored or [self.schema.arrow.empty_table()]).to_pandas(types_mapper=pd.ArrowDtype)

    def _sizes(self, table: pa.Table) -> arrays.Array:
        widths = self.widths["width"]
        if "key" in table.column_names:
            widths = widths.take(pc.index_in(table["key"], self.widths["key"]))
        if widths.null_count:
            raise changed_input()
        check_within(table, sizes := np.broadcast_to(arrays.numbers(widths), table.num_rows))
        return sizes


def to_frame(source: Source, key: str | None) -> Any:
    import dask.dataframe

    survey = survey_of(source, key)
    convert = _ToPandas(StoredSchema(survey.schema, survey.width >= 2**31), survey.keys.select(["key", "width"]), key)
    return dask.dataframe.from_delayed(execution.delayed(convert, source.parts(key), "rows"), meta=convert(None))
