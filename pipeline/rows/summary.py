"""A survey as a pandas table."""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.rows import label_counts
from pipeline.rows.survey import NO_INDEX, Survey


def summarise(survey: Survey, index_base: int) -> pd.DataFrame:
    keys = survey.names.to_pylist()
    smallest = survey.column("smallest")
    no_range = np.full(len(keys), np.nan)
    columns = {
        "rows": survey.column("rows"),
        "stored_values": survey.column("values"),
        "width": survey.column("width"),
        "smallest_index": pd.arrays.IntegerArray(smallest + index_base, smallest == NO_INDEX),
        "label_counts": _counts_by_key(survey, keys),
    }
    for name in ("label_min", "label_max"):
        columns[name] = survey.column(name) if name in survey.keys.column_names else no_range
    frame = pd.DataFrame(columns, index=pd.Index([key or None for key in keys], dtype=object, name="key"))
    counters = survey.counters
    frame.attrs = {"index_base": index_base, "skipped_lines": counters.skipped, "dropped_values": counters.dropped}
    return frame


def _counts_by_key(survey: Survey, keys: list[str]) -> list[dict[Any, int] | None]:
    if survey.labels is None:
        return [None] * len(keys)
    counts: dict[str, dict[Any, int]] = {key: {} for key in keys}
    for batch in survey.labels.to_batches(65_536):
        for key, label, count in zip(*batch.to_pydict().values(), strict=True):
            if key in counts:
                counts[key][label] = count
    most = label_counts.most_classes(survey.labels)
    return [found if len(found) <= most else None for found in counts.values()]
