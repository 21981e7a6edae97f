"""What many tests share."""

import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from tests.reference import Row

ROOT = Path(__file__).parents[1]
SPARK = ROOT / "tests/data/spark"
TRAIN = ROOT / "examples/data/train.libsvm"
COMMAND = [sys.executable, "-m", "pipeline"]


def vecpipe(*arguments, status=0, env=None, **options):
    """Run the real command."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def exact(value):
    """A form in which floats are equal only if their bits are."""
    if isinstance(value, float):
        return struct.pack(">d", value).hex() + f" {value!r}"
    return [exact(item) for item in value] if isinstance(value, list | tuple) else value


def rows_of(examples, key=None):
    """Examples as the reference parser's rows."""
    X, count = examples.X, examples.X.shape[0]
    y = examples.y
    if scipy.sparse.issparse(y):
        assert set(y.data) <= {1.0}
        y = np.fromiter(
            (y.indices[a:b].astype(float).tolist() for a, b in zip(y.indptr, y.indptr[1:], strict=False)), object
        )
    label, weight, qid, comment = (
        [None] * count if column is None else column.tolist()
        for column in (y, examples.weight, examples.qid, examples.comment)
    )
    pairs = [
        list(zip(X.indices[a:b].tolist(), X.data[a:b].tolist(), strict=True))
        for a, b in zip(X.indptr, X.indptr[1:], strict=False)
    ]
    return [Row(key, *fields) for fields in zip(label, weight, qid, pairs, comment, strict=True)]


def as_examples_hold(rows, keep_key=False):
    """Examples have no keys, and hold a label list as a set."""
    return [
        row._replace(
            key=row.key if keep_key else None,
            label=sorted({item + 0.0 for item in row.label}) if isinstance(row.label, list) else row.label,
        )
        for row in rows
    ]


def by_key(data):
    """Everything in a dataset, in a form that can be compared."""
    return data.map_keys(lambda key, examples: (examples.X.shape, exact(rows_of(examples))))


def keyed_text(rows, keys=7, seed=0, pairs=6):
    random = np.random.default_rng(seed)
    lines = []
    for row in range(rows):
        key = random.integers(keys)
        indices = np.unique(random.integers(0, 20 + key, pairs))
        lines.append(f"k{key}\x01{row} " + " ".join(f"{i}:{random.random():.6g}" for i in indices) + "\n")
    return "".join(lines).encode()


def stored_grid(folder):
    table = pq.read_table(folder)
    assert not any(column.null_count for column in table.columns)
    return np.column_stack([column.to_numpy() for column in table.columns])


def same_bits(left, right):
    return left.shape == right.shape and left.tobytes() == right.tobytes()


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.002)
    return result


def write_vectors(path, name="features", **columns):
    """Two rows as Spark ML stores them."""
    kind = pq.read_schema(next((SPARK / "parquet_libsvm").glob("part-*"))).field("features").type
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({name: pa.array([(0, 3, [0], [2.0]), (0, 3, [2], [2.0])], kind), **columns}), path)
    return path
