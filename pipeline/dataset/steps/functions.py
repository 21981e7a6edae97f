"""Steps that call a user's function on each batch of examples."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline import arrays
from pipeline.dataset.steps.base import Step
from pipeline.rows.block import Block, keep
from pipeline.rows.examples import Converter, Examples
from pipeline.rows.tables import to_table


class _Calling(Step):
    calls_user = True

    def __init__(self, function: Callable[[Examples], Any]) -> None:
        if not callable(function):
            raise TypeError(f"{self.name} takes a function of Examples, not {type(function).__name__}")
        super().__init__()
        self._function = function

    def _call(self, block: Block, converter: Converter) -> Any:
        return self._function(converter.wrap(block.table, len(block)))


class Filter(_Calling):
    name = "filter"

    def __call__(self, block: Block, converter: Converter) -> Block:
        result = self._call(block, converter)
        mask = np.asarray(np.ma.filled(result, False) if np.ma.isMaskedArray(result) else result)  # null is not true
        if mask.dtype != bool or mask.shape != (len(block),):
            got = f"{mask.dtype} of shape {mask.shape}" if mask.ndim else type(result).__name__
            raise ValueError(f"filter's function must return a mask of {len(block)} booleans, one per row, not {got}")
        return replace(block, table=keep(block.table, arrays.to_arrow(mask)))


class MapBatches(_Calling):
    name, keeps_keys, reports = "map_batches", False, True

    def __call__(self, block: Block, converter: Converter) -> Block:
        result = self._call(block, converter)
        if not isinstance(result, Examples):
            raise TypeError(f"map_batches' function must return Examples, not {type(result).__name__}; see replace()")
        table, width, num_labels = to_table(result)
        resized = dict(block.resized)
        for name, size in {"width": width, "num_labels": num_labels}.items():
            if size is not None and size != converter.require(name):
                resized[name] = size
        return replace(block, table=table, resized=resized)
