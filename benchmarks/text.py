"""Text to a matrix, and a matrix to text."""

import bz2
import gzip
import io

import numpy as np
import readsparse
import scipy.sparse
import svmloader
import xgboost
from sklearn import datasets

import pipeline
from benchmarks import generate as shapes
from benchmarks.generate import DATA, MB, text_file
from benchmarks.measure import best, compared
from pipeline import compat

MAIN = {shapes.tfidf: 5, shapes.one_hot: 5, shapes.dense_17_digits: 4, shapes.six_digits: 5}
OTHERS = [shapes.short_rows, shapes.long_rows, shapes.unsorted, shapes.letor, shapes.multi_label, shapes.crlf]
SIZES = {"30 KB": 30_000, "25 MB": 25 * MB, "250 MB": 250 * MB, "1 GB": 1000 * MB}


def peers(shape):
    """For each peer, how it loads a file, and how to get the matrix from that."""
    multi = shape is shapes.multi_label
    options = {"multilabel": multi, "has_qid": shape is shapes.letor, "index1": False, "ignore_zeros": False}
    return {
        "XGBoost": (lambda path: xgboost.DMatrix(f"{path}?format=libsvm"), xgboost.DMatrix.get_data),
        "svmloader": (
            lambda path: svmloader.load_svmfile(str(path), ltype="i" if multi else "d", multilabels=multi),
            lambda r: r[0],
        ),
        "readsparse": (lambda path: readsparse.read_sparse(str(path), **options), lambda r: r["X"]),
        "scikit-learn": (
            lambda path: datasets.load_svmlight_file(path, zero_based=True, multilabel=multi),
            lambda r: r[0],
        ),
    }


def agrees(ours, theirs):
    """XGBoost holds float32, and reads it inexactly; the others must match to the bit."""
    theirs = scipy.sparse.csr_array(theirs).sorted_indices()
    if not (np.array_equal(ours.indptr, theirs.indptr) and np.array_equal(ours.indices, theirs.indices)):
        return False
    return (
        np.allclose(ours.data, theirs.data, 1e-5, 0)
        if theirs.dtype == np.float32
        else np.array_equal(ours.data, theirs.data)
    )


def fastest_peer(shape, path, X, names):
    """Of the peers that give our matrix, the fastest, and its time."""
    times = {}
    for name in names:
        load, matrix = peers(shape)[name]
        try:
            if agrees(X, matrix(load(path))):
                times[name] = best(lambda load=load: load(path), runs=5, budget=3)
        except (ValueError, xgboost.core.XGBoostError):
            pass
    assert times, f"no peer gives our matrix for {path}"
    return min(times.items(), key=lambda item: item[1])


def matrices(shape, sizes, target):
    multi, title = shape is shapes.multi_label, shape.__name__.replace("_", " ")
    # XGBoost takes a label list for its first label, and so does not read that shape.
    names = [name for name in peers(shape) if not (multi and name == "XGBoost")]
    for size in sizes:
        path = text_file(shape, SIZES[size])

        def ours(path=path):
            return pipeline.read_libsvm(path, labels="multi" if multi else "number").compute().X

        def adapter(path=path):
            return compat.load_svmlight_file(path)[0]

        peer, theirs = fastest_peer(shape, path, ours(), names)
        names = [peer] if size == "25 MB" else names  # the slower ones would take minutes on the larger files
        yield compared(f"{title}, {size}", best(ours), peer, theirs, target(size))
        if size == "250 MB" and shape in MAIN:
            assert np.array_equal(adapter().data, ours().data)
            yield compared(f"{title}, {size}, by `compat`", best(adapter), peer, theirs, target(size))


def compressed(suffix, compress, size, target):
    plain = text_file(shapes.tfidf, size * MB)
    path = plain.with_suffix(suffix)
    if not path.exists():
        path.write_bytes(compress(plain.read_bytes()))
    data = pipeline.read_libsvm(plain).compute().X
    assert agrees(data, pipeline.read_libsvm(path).compute().X)
    peer, theirs = fastest_peer(shapes.tfidf, path, data, ["svmloader", "scikit-learn"])
    return compared(
        f"tfidf as {suffix}, {size} MB of text",
        best(lambda: pipeline.read_libsvm(path).compute()),
        peer,
        theirs,
        target,
    )


def writing(shape):
    examples, path = pipeline.read_libsvm(text_file(shape, 100 * MB)).compute(), DATA / "written.libsvm"
    compat.dump_svmlight_file(examples.X, examples.y, written := io.BytesIO())
    assert agrees(examples.X, datasets.load_svmlight_file(io.BytesIO(written.getvalue()), zero_based=True)[0])
    ours, theirs = (
        best(
            lambda module=module: module.dump_svmlight_file(examples.X, examples.y, str(path)),
            before=lambda: path.unlink(missing_ok=True),
        )
        for module in (compat, datasets)
    )
    return compared(f"`dump_svmlight_file`, {shape.__name__.replace('_', ' ')}", ours, "scikit-learn", theirs, 6)


def run():
    for shape, target in MAIN.items():
        yield from matrices(shape, SIZES, {"250 MB": target}.get)
    for shape in OTHERS:
        yield from matrices(shape, ["25 MB", "250 MB", "1 GB"], lambda size: 3)
    yield compressed(".gz", lambda text: gzip.compress(text, 6), 250, 4)
    yield compressed(".bz2", bz2.compress, 100, 5)
    yield writing(shapes.one_hot)
    yield writing(shapes.dense_17_digits)
