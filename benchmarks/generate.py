"""Seeded LibSVM text of many shapes. It is formatted by Python, not by vecpipe."""

import os
import shutil
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"
MB = 1_000_000
DISTINCT_BYTES = 250 * MB  # no text repeats up to this size; a larger file repeats this much
ROWS = 2000  # that a shape gives at a time


def _sparse(random, width, fewest, most, rows=ROWS):
    """For each row, a sorted list of distinct indices."""
    counts = random.integers(fewest, most, rows)
    cells = np.sort(np.repeat(np.arange(rows) * width, counts) + random.integers(1, width, counts.sum()))
    cells = cells[np.diff(cells, prepend=-1) > 0]
    indices, offsets = (cells % width).tolist(), np.searchsorted(cells, np.arange(rows + 1) * width).tolist()
    return [indices[start:stop] for start, stop in pairwise(offsets)]


def _lines(random, rows, draw, form, labels=None):
    """A line for each list of indices, with the values that `draw(count)` gives."""
    labels = labels or random.integers(2, size=len(rows)).tolist()
    indices = [*chain.from_iterable(rows)]
    pairs = chain.from_iterable(zip(indices, draw(len(indices)).tolist(), strict=True))
    template = "".join(f"{label}{f' %d:%{form}' * len(row)}\n" for label, row in zip(labels, rows, strict=True))
    return (template % tuple(pairs)).splitlines()


def tfidf(random):
    labels = random.choice([-1, 1], ROWS).tolist()
    return _lines(random, _sparse(random, 50_000, 20, 130), lambda count: random.random(count) ** 3, ".7e", labels)


def one_hot(random):
    return _lines(random, _sparse(random, 1_000_000, 20, 60), partial(np.ones, dtype=int), "d")


def dense_17_digits(random):
    return _lines(random, [range(1, 101)] * ROWS, random.standard_normal, ".17g")


def six_digits(random):
    return _lines(random, _sparse(random, 10_000, 10, 90), random.random, ".6g")


def short_rows(random):
    return _lines(random, _sparse(random, 100, 1, 4), partial(random.integers, 1, 20), "d")


def long_rows(random):
    return _lines(random, [range(1, 300_000, 3)], random.random, ".4f")


def unsorted(random):
    rows = [random.permutation(row).tolist() for row in _sparse(random, 100_000, 10, 90)]
    return _lines(random, rows, random.random, ".5f")


def large_values(random):
    """Amounts and timestamps: 8 to 12 digits before the point."""
    return _lines(random, _sparse(random, 10_000, 10, 90), lambda count: 10 ** random.uniform(7, 12, count), ".2f")


def letor(random):
    heads = [f"{grade} qid:{query}" for grade, query in random.integers([3, 10**5], size=(ROWS, 2)).tolist()]
    lines = _lines(random, [range(1, 47)] * ROWS, lambda count: random.uniform(-0.7, 1, count).clip(0), ".6f", heads)
    return [f"{line} #docid = GX{random.integers(10**9)} inc = 1" for line in lines]


def multi_label(random):
    labels = [",".join(map(str, row)) for row in _sparse(random, 1000, 1, 12)]
    return _lines(random, _sparse(random, 5000, 10, 90), random.random, ".6f", labels)


def crlf(random):
    return [f"{line}\r" for line in six_digits(random)]


def _with_keys(keys, lines):
    return [f"model_{key}\x01{line}" for key, line in zip(keys.tolist(), lines, strict=True)]


def keyed(random):
    """200 keys, a different one on nearly every line."""
    return _with_keys(random.integers(200, size=ROWS), six_digits(random))


def many_keys(random):
    return _with_keys(random.integers(100_000, size=ROWS), six_digits(random))


def skewed(random):
    return _with_keys(random.integers(200, size=ROWS) * (random.random(ROWS) >= 0.9), six_digits(random))


def named(random, keys=200):
    """Features such as `city=1207:1`, mostly one-hot."""
    fields = ["city", "device", "browser", "query_word", "advertiser_id", "hour", "site", "category_path"]
    names = [f" {field}=%d:1" for field in fields * 3] + [" price:%.2f", " clicks_7d:%.4g"]
    template = "%d" + "".join(names)
    rows = np.column_stack([random.integers(2, size=ROWS), 10 ** random.uniform(0, 6, (ROWS, len(names)))])
    return _with_keys(random.integers(keys, size=ROWS), [template % tuple(row) for row in rows.tolist()])


def named_many_keys(random):
    return named(random, 100_000)


def text_file(shape, size):
    """The path of a file of about `size` bytes, made on first use."""
    path = DATA / f"{shape.__name__}-{size}.libsvm"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        with open(draft := path.with_suffix(f".{os.getpid()}.draft"), "wb") as file:
            for _ in range(size // DISTINCT_BYTES if size > DISTINCT_BYTES else 0):
                with open(text_file(shape, DISTINCT_BYTES), "rb") as part:
                    shutil.copyfileobj(part, file, 1 << 24)
            random = np.random.default_rng(2027)
            while (missing := size - file.tell()) > 0:
                text = "\n".join([*shape(random), ""]).encode()
                file.write(text[: text.find(b"\n", missing - 1) + 1 or None])
        draft.rename(path)
    return path
