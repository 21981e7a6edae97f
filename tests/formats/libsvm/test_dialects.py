import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.formats.libsvm.dialect import Dialect
from pipeline.formats.libsvm.options import Options
from pipeline.formats.libsvm.parse import Parsed, Workspace
from pipeline.storage import lines
from pipeline.storage.files import BytesFile
from pipeline.storage.ranges import ByteRange
from tests import fuzz_text, reference
from tests.helpers import as_examples_hold, exact, keyed_text, rows_of

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.DataLeftOutWarning")
BLOCKSIZES = st.sampled_from([None, 61, 400, 5000])


@given(st.integers(0, 10**9), BLOCKSIZES)
def test_any_content_and_block_size_agree_with_the_reference(tmp_path_factory, seed, blocksize):
    text, options = fuzz_text.sample(random.Random(seed))
    (path := tmp_path_factory.mktemp("any") / "in").write_bytes(text)
    rows, bad = reference.parse(text, **options)
    data = pipeline.read_libsvm(path, **options, blocksize=blocksize)
    if bad:
        with pytest.raises(pipeline.ParseError) as caught:
            data.compute()
        assert (caught.value.path, caught.value.line) == (str(path), bad[0])
    else:
        assert exact(rows_of(data.compute())) == exact(as_examples_hold(rows))


@pytest.mark.parametrize("batch", [7, 100, 1000])
def test_lines_longer_than_a_batch_and_small_files_sharing_one(write, monkeypatch, batch):
    monkeypatch.setattr(lines, "_LOCAL_BATCH", batch)
    monkeypatch.setattr(lines, "_STEP", 5)
    parts = [keyed_text(n % 5, seed=n, pairs=1 + n * 7 % 40)[: -1 if n % 2 else None] for n in range(30)]
    for number, part in enumerate(parts):
        folder = write(part, f"in/part-{number}").parent
    expected = as_examples_hold(reference.parse(b"\n".join(parts), key_sep="\x01")[0])
    for blocksize in (None, 90):
        assert rows_of(pipeline.read_libsvm(folder, blocksize=blocksize).compute()) == expected


@pytest.mark.parametrize(
    ("text", "widths"),
    [
        ("a\x011 3:1\n b \x011 7:1\n", {"a": 4, "b": 8}),
        ("007\x011 1:1\n7\x011 2:1\nZürich #2\x011 3:1\n", {"007": 2, "7": 3, "Zürich #2": 4}),
        ("# note\twith tab\nshop\t1 2:1\n12\t0 1:5\nx:y\t1\n", {"12": 2, "shop": 3, "x:y": 0}),
        ("\ufeffk\x011 1:1 \r\n\r\n\ufeffk\x010 2:2", {"k": 3}),
        ("1\t2:1\t4:3\n", {None: 5}),
        ("1 1:1 # doc\t77\n", {None: 2}),
        ("1\tqid:3\t# doc\n", {None: 0}),
        ("1\t# doc\n", {None: 0}),
        ("\t1 2:1\n", {None: 3}),
        ("1 9223372036854775806:1\n", {None: 2**63 - 1}),
        ("", {None: 0}),
        ("# nothing\n\n", {None: 0}),
    ],
)
def test_keys_and_widths(write, text, widths):
    data = pipeline.read_libsvm(write(text))
    assert data.num_features() == widths
    assert data.keys() == [key for key in widths if key]
    assert data.compute().X.shape[1] == max(widths.values())


@pytest.mark.parametrize("blocksize", [None, 3])
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("#a\x011 0:1\n# note\n# b\x011 0:2\n", {"comment_lines": False}, {"# b": [[2]], "#a": [[1]]}),
        ("#a\x011 0:1\nb\x011 0:2\n", {"comment_lines": True}, {"b": [[2]]}),
        ("#key\x01label\n# a\x011 0:1\nb\x011 0:2\n", {}, {"b": [[2]]}),
        ("#version\t2\n1 0:1\n", {}, {None: [[1]]}),
        ("#----\n#a 0:1\n", {"labels": "text", "comment_lines": False}, {None: [[0], [1]]}),
        ("shop\t1\t0:2\n7\t1\t0:3\n", {}, {"7": [[3]], "shop": [[2]]}),
        ("shop\t1:0.5 0:2\n", {"weights": True}, {"shop": [[2]]}),
        ("7\t1:0.5 0:2\n", {"weights": True, "key_sep": "\t"}, {"7": [[2]]}),
        ("7\t1:0.5 0:2\n", {"weights": True, "key_sep": False}, {None: [[2, 0.5]]}),
        ("1 1:1 0:3 1:4\n", {"repeated": "sum"}, {None: [[3, 5]]}),
        ("1 1:1 0:3 1:4\n", {"repeated": "last"}, {None: [[3, 4]]}),
        ("1 0 2\n0 1:0.5 2 2#c\n", {"bare_indices": True, "repeated": "sum"}, {None: [[1, 0, 1], [0, 0.5, 2]]}),
        ("NA 0:NA 1:3\n", {}, {None: [[np.nan, 3]]}),
        ("\n# c\n4 2\n\n0:1\n# c\n \r\n\n", {"labels": "none"}, {None: [[0, 0], [1, 0], [0, 0], [0, 0]]}),
    ],
)
def test_dialects(write, text, options, expected, blocksize):
    data = pipeline.read_libsvm(write(text), **options, blocksize=blocksize)
    np.testing.assert_equal(data.map_keys(lambda _, examples: examples.X.toarray().tolist()), expected)
    assert data.compute().X.shape[0] == sum(map(len, expected.values()))


def test_a_position_is_the_rows_offset_and_its_files_number():
    file = BytesFile.of("in", b"1 1:1\n# note\nbad\n2 2:1\n")
    batch = next(lines.read_lines([ByteRange(file, 0, 0, 23), ByteRange(file, 3, 1, 23)]))
    parsed = Parsed(batch, Dialect(Options(on_error="skip")), {}, Workspace(), positions=True)
    assert parsed.block().table["position"].to_pylist() == [0, 17, (3 << 44) + 17]


@pytest.mark.parametrize(
    ("count", "first", "step"), [(100_000, 0, 70_001), (256, 0, 9), (257, 0, 9), (99, 2**40, 9001)]
)
def test_an_unsorted_row_is_sorted(write, count, first, step):
    indices = first + np.random.default_rng(0).permutation(count) * step
    X = pipeline.read_libsvm(write("1 " + " ".join(f"{i}:{i}" for i in indices))).compute().X
    assert X.indices.tolist() == X.data.tolist() == sorted(indices)


def test_header_sets_multi_labels_and_widths_in_every_file(write):
    write("# train\n2 10 4\n0,1 0:1\n 3:1\n", "in/a")
    examples = pipeline.read_libsvm(write("\ufeff1 10 4\r\n2 1:1\r\n", "in/b").parent, blocksize=5).compute()
    assert (examples.X.shape, examples.y.toarray().tolist()) == ((3, 10), [[1, 1, 0, 0], [0] * 4, [0, 0, 1, 0]])


# Each has the habits of a well-known public file: its text, its options, and its shape and count of stored values.
WRITERS = {
    "LIBSVM's samples": ("+1 1:0.25 2:1 4:-0.125 \n-1 2:-1 3:0.333333 \n", {}, (2, 4), 5),
    "Spark's images": ("0 120:7 121:255 122:64\n1 300:128 650:9\n", {}, (2, 650), 5),
    "Spark's regression": ("-7.2500000000000036 1:0.12345678901234568 2:-9.87654321012345E-4\n", {}, (1, 2), 2),
    "XGBoost's one-hot rows": ("".join(f"{n % 2} {n + 1}:1 {n + 9}:1 99:1\n" for n in range(20)), {}, (20, 99), 60),
    "no final newline": ("3 1:0.5 2:-0.75 \n2 1:0.125 3:1 ", {}, (2, 3), 4),
    "LETOR": ("2 qid:41 1:0.000000 2:1.000000 3:0.250000 #docid = A1-2 inc = 0.5 prob = 0.25\n" * 3, {}, (3, 3), 9),
    "RankLib's judgments": ("# qid:1: tea*1\n\n4\tqid:1\t# 12\ttea\n0\tqid:1\t# 9\ttea: green\n", {}, (2, 0), 0),
    "label lists": ("2,3,11 1:0.004000 2:-0.170000\n0 1:-0.100000 3:0.020000\n", {"labels": "multi"}, (2, 3), 4),
    "extreme classification": (
        "3 50 9\n1,8 0:1.000000 7:1.000000\n 4:1.000000\n2 9:1\n",
        {"index_base": 0},
        (3, 50),
        4,
    ),
    "XGBoost's weights": ("1:0.5 2:1\n0:0.25 4:1\n", {"weights": True}, (2, 4), 2),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_files_as_well_known_programs_write_them(write, writer):
    text, options, shape, stored = WRITERS[writer]
    options = {"index_base": 1} | options
    examples = pipeline.read_libsvm(write(text), **options).compute()
    rows = reference.parse(text.encode(), **options | ({"labels": "multi"} if "extreme" in writer else {}))[0]
    assert (examples.X.shape, examples.X.nnz) == (shape, stored)
    assert exact(rows_of(examples)) == exact(as_examples_hold(rows))
