"""Many keys are sorted by their first bytes, which must give Python's order whatever they share."""

import numpy as np
import pytest

import pipeline
from pipeline import arrays
from pipeline.rows.grouping import Grouping


@pytest.mark.parametrize("prefix", ["", "model_", "é" * 20])
@pytest.mark.parametrize("letters", [["a", "b"], ["\0", "a"], ["é", "è", "\uffff", "\U0001f600"], ["a" * 8, "b", "z"]])
def test_keys_come_in_the_order_that_python_sorts_them(prefix, letters):
    random = np.random.default_rng(0)
    picks = (random.integers(len(letters), size=random.integers(20)) for _ in range(8000))
    keys = [prefix + "".join(letters[pick] for pick in own) for own in picks]
    grouping = Grouping(arrays.strings(keys))
    assert len(grouping.keys) > 2000 and grouping.keys.to_pylist() == sorted({*keys})
    assert grouping.order.tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("labels", ["number", "multi", "text"])
def test_many_distinct_labels_are_counted(write, labels):
    path = write("".join(f"k{row % 100}\x01{row} 1:1\n" for row in range(5000)))
    kind = {"number": float, "multi": int, "text": str}[labels]
    counts = pipeline.read_libsvm(path, labels=labels).summary()["label_counts"]
    assert counts["k7"] == {kind(row): 1 for row in range(7, 5000, 100)}
