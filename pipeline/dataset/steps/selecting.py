"""Steps that choose keys or columns."""

from dataclasses import replace

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.steps.base import Step
from pipeline.errors import OptionError, UnknownKeyError
from pipeline.rows import columns
from pipeline.rows.block import Block, select
from pipeline.rows.examples import Converter
from pipeline.rows.statistics import Statistics, unknown_key


class SelectKeys(Step):
    """`data[keys]`, after other steps. Before any, the source does it."""

    name, reports = "keys", True

    def __init__(self, keys: tuple[str, ...]) -> None:
        super().__init__()
        self.keys = keys

    def __call__(self, block: Block, converter: Converter) -> Block:
        if table := select(block.table, self.keys):
            block.counters.seen |= {(self.token, key) for key in table["key"].unique().to_pylist()}
        return replace(block, table=table)

    def check(self, after: Statistics, source: Statistics) -> None:
        for key in (key for key in self.keys if (self.token, key) not in after.counters.seen):
            if arrays.search(source.names, key)[1]:
                raise UnknownKeyError(f"no key {key!r}; the earlier steps left it no rows")
            raise unknown_key(key, source.names)


class Drop(Step):
    name = "drop"

    def __init__(self, names: tuple[str, ...], before: pa.Schema | None) -> None:
        """`before` has the columns that there are, if those are known."""
        super().__init__()
        self._names = names
        if before is not None:
            self._columns(before.names)

    def _columns(self, present: list[str], strict: bool = True) -> list[str]:
        own = {name: name for name in ("label", *columns.OPTIONAL_COLUMNS) if name in present}
        known = own | {known_as: name for name, known_as in columns.carried(present).items()}
        for name in self._names if strict else ():
            if name not in known and name not in ("qid", "comment"):  # of text, a later block may have those
                raise OptionError(f"there is no column {name!r} to drop; those that can be are {[*known]}")
        return [known[name] for name in self._names if name in known]

    def __call__(self, block: Block, converter: Converter) -> Block:
        return replace(block, table=block.table.drop_columns({*self._columns(block.table.column_names)}))

    def schema(self, before: pa.Schema) -> pa.Schema:
        dropped = self._columns(before.names, strict=False)
        return pa.schema(field for field in before if field.name not in dropped)
