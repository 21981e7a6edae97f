"""Counting each key's labels, where they are few enough to be classes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.rows.grouping import Grouping


def most_classes(counts: pa.Table) -> int:
    """Past this many distinct labels a key gets only their range. Numbers that vary so much are no classes."""
    return 100 if counts["label"].type == pa.float64() else 10_000


def ranges(table: pa.Table) -> dict[str, arrays.Array]:
    """Each row's smallest and largest label, or NaN."""
    lowest = highest = np.full(table.num_rows, np.nan)
    if "label" in table.column_names and table["label"].type == pa.float64():
        lowest = highest = arrays.numbers(table["label"]) + 0.0
    elif "label" in table.column_names and pa.types.is_large_list(table["label"].type):
        offsets, labels = arrays.ragged(table["label"])
        filled, highest = np.diff(offsets) > 0, lowest.copy()
        lowest[filled] = np.minimum.reduceat(labels[: offsets[-1]], offsets[:-1][filled])
        highest[filled] = np.maximum.reduceat(labels[: offsets[-1]], offsets[:-1][filled])
    return {"label_min": lowest, "label_max": highest}


def not_finite(table: pa.Table) -> dict[str, arrays.Array]:
    """How many of each row's labels, and of its values, are NaN or infinite."""
    offsets, values = arrays.ragged(table["values"])
    rows = np.searchsorted(
        offsets, offsets[0] + np.flatnonzero(~np.isfinite(values[offsets[0] : offsets[-1]])), "right"
    )
    has_numbers = "label" in table.column_names and table["label"].type == pa.float64()
    labels = ~np.isfinite(arrays.numbers(table["label"])) if has_numbers else np.zeros(table.num_rows)
    return {"odd_labels": labels.astype(np.int64), "odd_values": np.bincount(rows - 1, minlength=table.num_rows)}


def count(table: pa.Table) -> pa.Table | None:
    """A table of key, label and count."""
    if "label" not in table.column_names:
        return None
    labels = arrays.whole(table["label"])
    keys = table["key"] if "key" in table.column_names else pa.repeat(arrays.strings([""])[0], len(labels))
    if pa.types.is_large_list(labels.type):
        keys, labels = keys.take(pc.list_parent_indices(labels)), labels.flatten().cast(pa.int64())
    elif labels.type == pa.float64():  # Arrow groups by bits, so leave one kind of zero and of NaN
        values = arrays.numbers(labels)
        labels = arrays.to_arrow(np.where(np.isnan(values), np.nan, values + 0.0))
    return merge([pa.table({"key": keys, "label": labels, "count": arrays.to_arrow(np.ones(len(labels), np.int64))})])


def merge(counts: list[pa.Table]) -> pa.Table:
    """Each key keeps its smallest labels, one more than are reported: so any order of merging gives one result."""
    table = pa.concat_tables(counts)
    keys, labels = Grouping.of(table), Grouping(table["label"], table.num_rows)
    pairs, groups = np.unique(keys.groups * np.int64(len(labels.keys)) + labels.groups, return_inverse=True)
    totals = np.bincount(groups, arrays.numbers(table["count"])).astype(np.int64)
    key_ranks, label_ranks = np.divmod(pairs, max(len(labels.keys), 1))
    kept = np.arange(len(pairs)) - np.searchsorted(key_ranks, key_ranks) <= most_classes(table)
    columns = keys.keys.take(arrays.to_arrow(key_ranks[kept])), labels.keys.take(arrays.to_arrow(label_ranks[kept]))
    return pa.table([*columns, arrays.to_arrow(totals[kept])], ["key", "label", "count"])
