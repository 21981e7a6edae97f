"""Text to a matrix, and a matrix to text.

python -m benchmarks.text SHAPE: print our time for one shape, which is how the AVX2 rows are taken.
"""

import bz2
import gzip
import io
import os
import platform
import subprocess
import sys
from functools import partial

import numpy as np
import readsparse
import scipy.sparse
import svmloader
import xgboost
from sklearn import datasets
from sklearn.feature_extraction import FeatureHasher

import pipeline
from benchmarks import generate as shapes
from benchmarks.generate import DATA, MB, text_file
from benchmarks.measure import compared, median
from pipeline import compat

MAIN = {shapes.tfidf: 6, shapes.one_hot: 6, shapes.dense_17_digits: 5, shapes.six_digits: 6}
OTHERS = {shapes.letor: 3.5, shapes.long_rows: 3.5, shapes.unsorted: 3.5, shapes.large_values: 3.5}
OTHERS |= {shapes.short_rows: 3, shapes.multi_label: 3, shapes.crlf: 3}
SMALL, TRIAL, LARGE = 30_000, 4 * MB, 250 * MB
AVX2 = {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+movbe"}
HASH_WIDTH = 2**20


def title(shape):
    return shape.__name__.replace("_", " ")


def load(shape, path):
    return pipeline.read_libsvm(path, labels="multi" if shape is shapes.multi_label else "number").compute().X


def peers(shape):
    """For each peer, how it loads a file, and how to get the matrix from that."""
    multi = shape is shapes.multi_label
    options = {"multilabel": multi, "has_qid": shape is shapes.letor, "index1": False, "ignore_zeros": False}
    others = {
        "svmloader": (
            lambda path: svmloader.load_svmfile(str(path), ltype="i" if multi else "d", multilabels=multi),
            lambda r: r[0],
        ),
        "readsparse": (lambda path: readsparse.read_sparse(str(path), **options), lambda r: r["X"]),
        "scikit-learn": (partial(datasets.load_svmlight_file, zero_based=True, multilabel=multi), lambda r: r[0]),
    }
    if multi:  # XGBoost takes a label list for its first label
        return others
    return others | {"XGBoost": (lambda path: xgboost.DMatrix(f"{path}?format=libsvm"), xgboost.DMatrix.get_data)}


def agrees(ours, theirs):
    """XGBoost holds float32, and reads it inexactly; the others must match to the bit."""
    theirs = scipy.sparse.csr_array(theirs).sorted_indices()
    if not (np.array_equal(ours.indptr, theirs.indptr) and np.array_equal(ours.indices, theirs.indices)):
        return False
    return np.allclose(ours.data, theirs.data, 1e-5 if theirs.dtype == np.float32 else 0, 0)


def strongest_peer(shape, path, names=None):
    """Of the peers that give our matrix for this file, the fastest: its name, and its loader."""
    X, times = load(shape, path), {}
    for name, (loader, matrix) in peers(shape).items():
        try:
            if name in (names or [name]) and agrees(X, matrix(loader(path))):
                times[name] = median(partial(loader, path), runs=9, budget=0.5)
        except (ValueError, xgboost.core.XGBoostError):
            pass
    name = min(times, key=times.get)
    return name, peers(shape)[name][0]


def our_time(shape):
    path = text_file(shape, LARGE)
    load(shape, path)
    return median(partial(load, shape, path), runs=15, budget=1.5)


def matrices(shape, target, on_avx2):
    peer, loader = strongest_peer(shape, text_file(shape, TRIAL))
    path = text_file(shape, LARGE)
    theirs = median(partial(loader, path), runs=3, budget=2)
    yield compared(f"{title(shape)}, 250 MB", our_time(shape), peer, theirs, target)
    if on_avx2:
        command = [sys.executable, "-m", "benchmarks.text", shape.__name__]
        ours = float(subprocess.check_output(command, env=os.environ | AVX2))
        yield compared(f"{title(shape)}, 250 MB, AVX2 alone", ours, peer, theirs, target)
    if shape is shapes.tfidf:
        ours = median(partial(compat.load_svmlight_file, path), runs=9)
        yield compared("tfidf, 250 MB, by `compat`", ours, peer, theirs, target)


def small_file(shape):
    path = text_file(shape, SMALL)
    ours, theirs = (
        median(partial(call, path), runs=101) for call in (partial(load, shape), datasets.load_svmlight_file)
    )
    return compared(f"{title(shape)}, 30 KB", ours, "scikit-learn", theirs, 3)


def by_feature_hasher(path):
    """The keys, the labels and the matrix, with each line split in Python."""
    keys, labels = [], []

    def rows(file):
        for line in file:
            key, _, rest = line.partition("\x01")
            label, *tokens = rest.split()
            keys.append(key)
            labels.append(float(label))
            yield [(name, float(value)) for name, _, value in (token.rpartition(":") for token in tokens)]

    with open(path, encoding="utf-8") as file:
        return keys, labels, FeatureHasher(HASH_WIDTH, input_type="pair", alternate_sign=False).transform(rows(file))


def hashing(shape, keys):
    def ours(path):
        return pipeline.read_libsvm(path, hash_features=HASH_WIDTH).compute().X

    trial, path = text_file(shape, TRIAL), text_file(shape, LARGE)
    assert abs(ours(trial) - by_feature_hasher(trial)[2]).max() < 1e-6
    times = median(partial(ours, path), runs=5), median(partial(by_feature_hasher, path), runs=1)
    return compared(f"`hash_features`, {keys:,} keys, 250 MB", times[0], "`FeatureHasher`", times[1], 15)


def archive(suffix, compress, size):
    plain = text_file(shapes.tfidf, size)
    path = plain.with_suffix(suffix)
    if not path.exists():
        path.write_bytes(compress(plain.read_bytes()))
    return path


def compressed(suffix, compress, size, target):
    peer, loader = strongest_peer(shapes.tfidf, archive(suffix, compress, TRIAL), ["svmloader", "scikit-learn"])
    path = archive(suffix, compress, size * MB)
    ours, theirs = (median(partial(call, path), runs=3, budget=2) for call in (partial(load, shapes.tfidf), loader))
    return compared(f"tfidf as {suffix}, {size} MB of text", ours, peer, theirs, target)


def writing(shape):
    examples, path = pipeline.read_libsvm(text_file(shape, 25 * MB)).compute(), DATA / "written.libsvm"
    compat.dump_svmlight_file(examples.X, examples.y, written := io.BytesIO())
    assert agrees(examples.X, datasets.load_svmlight_file(io.BytesIO(written.getvalue()), zero_based=True)[0])
    ours, theirs = (
        median(
            partial(module.dump_svmlight_file, examples.X, examples.y, str(path)),
            runs=5,
            budget=2,
            before=partial(path.unlink, missing_ok=True),
        )
        for module in (compat, datasets)
    )
    return compared(f"`dump_svmlight_file`, {title(shape)}", ours, "scikit-learn", theirs, 6)


def run():
    for shape, target in (MAIN | OTHERS).items():
        yield from matrices(shape, target, on_avx2=target > 3 and platform.machine() == "x86_64")
    yield small_file(shapes.tfidf)
    yield hashing(shapes.named, 200)
    yield hashing(shapes.named_many_keys, 100_000)
    yield compressed(".gz", partial(gzip.compress, compresslevel=6), 100, 4)
    yield compressed(".bz2", bz2.compress, 25, 5)
    yield writing(shapes.one_hot)
    yield writing(shapes.dense_17_digits)


if __name__ == "__main__":
    print(our_time(getattr(shapes, sys.argv[1])))
