"""Seeded LibSVM text of many shapes. It is formatted by Python, not by vecpipe."""

import shutil
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"
MB = 1_000_000
DISTINCT_BYTES = 25 * MB  # a larger file repeats this much text, which is far more than any cache or window holds


def _pairs(indices, values, form):
    return " ".join(f"{index}:{value:{form}}" for index, value in zip(indices.tolist(), values.tolist(), strict=True))


def _indices(random, width, low, high):
    return np.unique(random.integers(1, width, random.integers(low, high)))


def tfidf(random):
    indices = _indices(random, 50_000, 20, 130)
    return f"{random.choice([-1, 1])} {_pairs(indices, random.random(len(indices)) ** 3, '.7e')}"


def one_hot(random):
    return f"{random.integers(2)} " + " ".join(f"{index}:1" for index in _indices(random, 1_000_000, 20, 60).tolist())


def dense_17_digits(random):
    return f"{random.integers(2)} {_pairs(np.arange(1, 101), random.normal(size=100), '.17g')}"


def six_digits(random):
    indices = _indices(random, 10_000, 10, 90)
    return f"{random.integers(2)} {_pairs(indices, random.random(len(indices)), '.6g')}"


def short_rows(random):
    indices = _indices(random, 100, 1, 4)
    return f"{random.integers(2)} {_pairs(indices, random.integers(1, 20, len(indices)), 'd')}"


def long_rows(random):
    return f"{random.integers(2)} {_pairs(np.arange(100_000) * 3 + 1, random.random(100_000), '.4f')}"


def unsorted(random):
    indices = random.permutation(_indices(random, 100_000, 10, 90))
    return f"{random.integers(2)} {_pairs(indices, random.random(len(indices)), '.5f')}"


def letor(random):
    pairs = _pairs(np.arange(1, 47), random.random(46) * (random.random(46) < 0.6), ".6f")
    return f"{random.integers(3)} qid:{random.integers(10**5)} {pairs} #docid = GX{random.integers(10**9)} inc = 1"


def multi_label(random):
    indices = _indices(random, 5000, 10, 90)
    return ",".join(map(str, _indices(random, 1000, 1, 12))) + " " + _pairs(indices, random.random(len(indices)), ".6f")


def crlf(random):
    return six_digits(random) + "\r"


def keyed(random):
    """200 keys, a different one on nearly every line."""
    return f"model_{random.integers(200)}\x01{six_digits(random)}"


def skewed(random):
    return f"model_{0 if random.random() < 0.9 else random.integers(200)}\x01{six_digits(random)}"


def text_file(shape, size):
    """The path of a file of about `size` bytes, made on first use."""
    path = DATA / f"{shape.__name__}-{size}.libsvm"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        with open(draft := path.with_suffix(".draft"), "wb") as file:
            if size > DISTINCT_BYTES:
                for _ in range(size // DISTINCT_BYTES):
                    with open(text_file(shape, DISTINCT_BYTES), "rb") as piece:
                        shutil.copyfileobj(piece, file, 1 << 24)
            random = np.random.default_rng(2027)
            while file.tell() < size:
                file.write(f"{shape(random)}\n".encode())
        draft.rename(path)
    return path
