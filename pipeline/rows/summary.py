"""Statistics as a pandas table."""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.rows import label_counts
from pipeline.rows.statistics import NO_INDEX, Statistics


def summarise(found: Statistics, index_base: int) -> pd.DataFrame:
    keys = found.names.to_pylist()
    smallest = found.column("smallest")
    no_range = np.full(len(keys), np.nan)
    columns = {
        "rows": found.column("rows"),
        "stored_values": found.column("values"),
        "width": found.column("width"),
        "smallest_index": pd.arrays.IntegerArray(smallest + index_base, smallest == NO_INDEX),
        "label_counts": _counts_by_key(found, keys),
    }
    for name in ("label_min", "label_max"):
        columns[name] = found.column(name) if name in found.keys.column_names else no_range
    frame = pd.DataFrame(columns, index=pd.Index([key or None for key in keys], dtype=object, name="key"))
    counters = found.counters
    frame.attrs = {"index_base": index_base, "skipped_lines": counters.skipped, "dropped_values": counters.dropped}
    return frame


def _counts_by_key(found: Statistics, keys: list[str]) -> list[dict[Any, int] | None]:
    if found.labels is None:
        return [None] * len(keys)
    counts: dict[str, dict[Any, int]] = {key: {} for key in keys}
    for batch in found.labels.to_batches(65_536):
        for key, label, count in zip(*batch.to_pydict().values(), strict=True):
            if key in counts:
                counts[key][label] = count
    most = label_counts.most_classes(found.labels)
    return [own if len(own) <= most else None for own in counts.values()]
