"""Describing a dataset as plain values that JSON can carry."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.dataset.plan import Plan
from pipeline.inspection.advice import training_problems
from pipeline.rows.columns import carried
from pipeline.rows.statistics import NO_INDEX, Detail, Statistics

_KEYS_AT_ONCE = 50_000


def of_dataset(plan: Plan, kind: str, largest: int | None = None) -> dict[str, Any]:
    """`keys` is an iterator, since a million dicts take a gigabyte. It gives all keys, or only the `largest`."""
    found, index_base = plan.statistics(Detail.LABELS), plan.metadata.index_base
    count, smallest = found.keys.num_rows, int(found.column("smallest").min(initial=NO_INDEX))
    places = np.arange(count) if largest is None else np.argsort(-found.column("rows"), kind="stable")[:largest]
    keyed = count != 1 or bool(found.names[0].as_py())
    batches = (found.take(places[start : start + _KEYS_AT_ONCE]) for start in range(0, len(places), _KEYS_AT_ONCE))
    return {
        "format": kind,
        "keyed": keyed,
        "key_count": count * keyed,
        "rows": found.total("rows"),
        "stored_values": found.total("values"),
        "index_base": index_base,
        "smallest_index": None if smallest == NO_INDEX else smallest + index_base,
        "skipped_lines": found.counters.skipped,
        "dropped_values": found.counters.dropped,
        "carried_columns": {
            known_as: str(found.schema.field(name).type).removeprefix("large_")
            for name, known_as in carried(found.schema.names).items()
        },
        "problems": training_problems(found),
        "keys": (entry for batch in batches for entry in _entries(batch, index_base)),
    }


def _entries(found: Statistics, index_base: int) -> Iterator[dict[str, Any]]:
    from pipeline.rows.summary import summarise

    summary = summarise(found, index_base)
    columns = {"key": summary.index.tolist()} | {name: values.tolist() for name, values in summary.items()}
    columns["smallest_index"] = [index if isinstance(index, int) else None for index in columns["smallest_index"]]
    columns["label_counts"] = [
        counts and {_label(label): count for label, count in counts.items()} for counts in columns["label_counts"]
    ]
    for name in ("label_min", "label_max"):
        columns[name] = [None if math.isnan(x) else x if math.isfinite(x) else str(x) for x in columns[name]]
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _label(label: Any) -> str:
    return repr(label).removesuffix(".0") if isinstance(label, float) else str(label)
