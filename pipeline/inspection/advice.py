"""What in a dataset will break training, and what to do about it."""

import numpy as np
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.rows.columns import label_kind
from pipeline.rows.statistics import Statistics

FEW_ROWS = 10
WIDE = 2**24  # past this, each model's weights alone take over 128 MiB


def training_problems(found: Statistics) -> list[dict[str, str]]:
    """`found` must have counted the labels."""
    if not found.total("rows"):
        return []
    rows, labels, values = (found.column(name) for name in ("rows", "odd_labels", "odd_values"))
    collect = 'Select other keys (--key), or train with map_keys(fit, on_error="collect")'
    problems = [
        (
            labels > 0,
            f"NaN or infinite labels ({labels.sum():,})",
            "Leave those rows out with data.filter(lambda e: numpy.isfinite(e.y))",
        ),
        (
            values > 0,
            f"NaN or infinite values ({values.sum():,})",
            "Replace them in data.map_batches(...), or use a learner that takes NaN, as XGBoost and LightGBM do",
        ),
        (_has_one_class(found), "Only one class, on which a classifier cannot be fitted,", collect),
        (rows < FEW_ROWS, f"Fewer than {FEW_ROWS} rows", collect),
        (
            found.column("width") > WIDE,
            f"Ids too wide to train on (width up to {found.width:,})",
            "Put pipeline.learn.CompactColumns() before the model, or read text with hash_features (--hash-features)",
        ),
    ]
    return [
        {"found": f"{what} in {_keys(found, has)}", "remedy": remedy} for has, what, remedy in problems if has.any()
    ]


def _has_one_class(found: Statistics) -> arrays.Array:
    if label_kind(found.schema) == "text" and found.labels is not None:
        return np.bincount(arrays.numbers(pc.index_in(found.labels["key"], found.names))) == 1
    return (found.column("label_min") == found.column("label_max")) & (label_kind(found.schema) == "number")


def _keys(found: Statistics, chosen: arrays.Array) -> str:
    if "key" not in found.schema.names:
        return "the data"
    places = np.flatnonzero(chosen)
    named = ", ".join(repr(found.names[place].as_py()) for place in places[:3])
    return f"{len(places):,} key{'s' * (len(places) > 1)}: {named}{', ...' * (len(places) > 3)}"
