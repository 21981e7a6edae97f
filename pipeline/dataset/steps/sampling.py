"""Steps that choose rows at random. Each row's draw comes from its place in the input, so partitions do not matter."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.dataset.steps.base import Step
from pipeline.errors import OptionError
from pipeline.rows import columns
from pipeline.rows.block import Block, keep
from pipeline.rows.examples import Converter


def salt_of(seed: int, *purpose: Any) -> int:
    """Draws for different purposes are independent, though the user gives them one seed."""
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise OptionError(f"seed must be a whole number, not {seed!r}")
    return int.from_bytes(hashlib.sha256(repr((int(seed), *purpose)).encode()).digest()[:8])


def scramble(numbers: Array, salt: int) -> Array:
    """A random-looking uint64 for each int64, with no two alike: two rounds of SplitMix64's finaliser."""
    words = numbers.view(np.uint64)
    for _ in range(2):
        words = words + np.uint64(salt)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words


def positions_of(table: pa.Table) -> Array:
    if "position" not in table.column_names:
        raise ValueError(
            "rows that map_batches made anew have no place in the input, so they cannot be split, sampled or shuffled; "
            "return e[rows] or e.replace(...), or write them out first"
        )
    return arrays.numbers(table["position"])


def _draws(numbers: Array, salt: int) -> Array:
    """Uniform from 0 up to 1."""
    return (scramble(numbers, salt) >> np.uint64(11)) * 2.0**-53


def _fraction(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise OptionError(f"fraction must be between 0 and 1, not {value!r}")
    return float(value)


class Split(Step):
    """One side of a split. `draws` counts the earlier splits and samples of these rows."""

    name, needs_positions = "split", True

    def __init__(self, fraction: float, seed: int, draws: int, is_second: bool) -> None:
        super().__init__()
        self._fraction, self._is_second = _fraction(fraction), is_second
        self._salt, self._qid_salt = salt_of(seed, "rows", draws), salt_of(seed, "qids", draws)

    def __call__(self, block: Block, converter: Converter) -> Block:
        table = block.table
        draws = _draws(positions_of(table), self._salt)
        if "qid" in table.column_names:
            draws = np.where(arrays.validity(table["qid"]), _draws(arrays.numbers(table["qid"]), self._qid_salt), draws)
        return replace(block, table=keep(table, arrays.to_arrow((draws < self._fraction) == self._is_second)))


def sides_of_split(fraction: float, seed: int, draws: int) -> tuple[Split, Split]:
    return Split(fraction, seed, draws, False), Split(fraction, seed, draws, True)


class Sample(Step):
    name, needs_positions = "sample", True

    def __init__(self, fraction: float | Mapping[Any, float], seed: int, draws: int, before: pa.Schema | None) -> None:
        super().__init__()
        self._salt = salt_of(seed, "rows", draws)
        self._by_label = (
            {label: _fraction(f) for label, f in fraction.items()} if isinstance(fraction, Mapping) else None
        )
        self._fraction = 1.0 if self._by_label is not None else _fraction(fraction)
        if before is not None:
            self._check_labels(before)

    def _check_labels(self, schema: pa.Schema) -> None:
        kind = columns.label_kind(schema)
        for label in self._by_label or ():
            if not isinstance(label, {"number": Real | np.bool_, "text": str}.get(kind, ())):
                raise OptionError(f"cannot sample the label {label!r}: this dataset's kind of label is {kind!r}")

    def __call__(self, block: Block, converter: Converter) -> Block:
        table, fractions = block.table, np.full(len(block), self._fraction)
        if self._by_label is not None:
            self._check_labels(table.schema)
            for label, fraction in self._by_label.items():
                value = arrays.strings([label]) if isinstance(label, str) else arrays.to_arrow(np.array([label], float))
                fractions[arrays.to_numpy(pc.equal(table["label"], value[0]))] = fraction
            weights = arrays.numbers(table["weight"]) if "weight" in table.column_names else 1.0
            table = columns.with_column(table, "weight", arrays.to_arrow(weights / np.where(fractions, fractions, 1)))
        return replace(block, table=keep(table, arrays.to_arrow(_draws(positions_of(table), self._salt) < fractions)))

    def schema(self, before: pa.Schema) -> pa.Schema:
        return before if self._by_label is None else columns.unify([before, pa.schema([("weight", pa.float64())])])
