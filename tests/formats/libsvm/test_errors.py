import bz2
import gzip
import lzma
import pickle
import zlib

import cramjam
import pytest

import pipeline
from pipeline.storage import compression, lines
from tests.helpers import SPARK, keyed_text, rows_of

GOOD = "1 1:1\n"


def error_of(path, **options):
    with pytest.raises(pipeline.ParseError) as caught:
        pipeline.read_libsvm(path, **options).compute()
    return caught.value


@pytest.mark.parametrize("blocksize", [None, 5])
@pytest.mark.parametrize(
    ("text", "options", "line", "words"),
    [
        (GOOD + "1 4:1 2:1 4:2\n", {}, 2, ["repeated", "'4:1'", "'4:2'"]),
        (GOOD + "\n# x\n1 2:0.5e\n", {}, 4, ["'2:0.5e'", "not a number"]),
        (GOOD + "1 2:nan8 1:1\n", {}, 2, ["'2:nan8'"]),
        (GOOD + "1 2: x\n", {}, 2, ["'2: x'"]),
        (GOOD + "1 2:", {}, 2, ["'2:'", "missing"]),
        ("1 2:1_000\n", {}, 1, ["1_000"]),
        ("1 -3:1\n", {}, 1, ["negative"]),
        ("1 9223372036854775807:1\n", {}, 1, ["2^63"]),
        ("1 3:1 0:7\n", {"index_base": 1}, 1, ["'0:7'", "index_base"]),
        ("1 5:0.5\n", {"num_features": 5}, 1, ["'5:0.5'", "extra_features"]),
        ("a\x011 5:1\nb\x011 1:1\n", {"num_features": {"a": 9}}, 2, ["'b'", "num_features"]),
        (GOOD, {"num_features": {"a": 9}}, 1, ["no key"]),
        ("a\x011 1:1\n0 2:1\n", {}, 2, ["no key"]),
        ("a\t1 1:1\n0 2:1 # doc\t7\n", {}, 2, ["no key"]),
        (GOOD + "a\x011 1:1\n", {}, 2, ["has a key"]),
        (GOOD + "7\t1 1:1\n", {}, 2, ["has a key"]),
        (" \x011 1:1\n", {}, 1, ["empty"]),
        (b"caf\xe9\x011 1:1\n", {}, 1, ["UTF-8"]),
        ("k" * 4097 + "\x011\n", {}, 1, ["4096"]),
        ("1:0.25 2:1\n", {}, 1, ["weights=True", 'labels="none"']),
        ("spam 1:2\n", {}, 1, ["'spam'", 'labels="text"']),
        ("1,4 1:2\n", {}, 1, ['labels="multi"']),
        ("1,-4 1:2\n", {"labels": "multi"}, 1, ["'1,-4'"]),
        ("1,4 1:2\n", {"labels": "multi", "num_labels": 4}, 1, ["num_labels"]),
        ("1 1:0,5\n", {}, 1, ["'1:0,5'", "decimal comma"]),
        ("1 qid:x\n", {}, 1, ["qid:x"]),
        ("1 qid:1 qid:2\n", {}, 1, ["second"]),
        ("1 price:3\n", {}, 1, ["price:3"]),
        ("1 0:7:0.5\n", {}, 1, ["libffm"]),
        ("a,b,c\n1,2,3\n", {}, 1, ["CSV"]),
        ("1\t2\t3\n", {}, 1, ["TSV"]),
        (GOOD.encode("utf-16"), {}, 1, ["UTF-16"]),
        ("a\x011 1:1\n".encode("utf-16-be"), {"on_error": "skip"}, 1, ["UTF-16"]),
        ("1 1:1\r1 2:1\r", {}, 1, ["bare CR"]),
        ("# note\r1 2:1\r1 3:1\r", {"on_error": "skip"}, 1, ["bare CR"]),
        (next((SPARK / "parquet_libsvm").glob("part-*")).read_bytes(), {}, 1, ["Parquet"]),
        ((SPARK / "dense/part-00003").read_bytes(), {}, 1, ["read_grid"]),
        ("# x\n3 5 2\n0 1:1\n1 1:1\n", {}, 2, ["3 rows", "has 2"]),
        ("1 5 2\n0 5:1\n", {}, 2, ["header"]),
        ("a\x011 1:1\n#sale\x011 2:1\n", {}, 2, ["#sale", "comment_lines"]),
        ("a\x011 1:1\n#sale\x011 2:1\n", {"num_features": {"a": 9}}, 2, ["comment_lines"]),
        ("#sale\t1 2:1\n", {}, 1, ["comment_lines"]),
        ("ham 1:1\n#spam 2:1\n", {"labels": "text"}, 2, ["comment_lines"]),
        ("1\t7\t1:2\n", {}, 1, ["key_sep"]),
        ("1\t7\n1\t7\t1:2\n", {"on_error": "skip"}, 2, ["key_sep"]),
        ("7\t1:0.5 3:1\n", {"weights": True}, 1, ["key_sep"]),
        ("spam\t1:0.5 3:1\n", {"weights": True, "labels": "text"}, 1, ["key_sep"]),
        ("7\t1 3 5\n", {"bare_indices": True}, 1, ["key_sep"]),
        (GOOD + "nan 1:1\n", {"labels": "binary"}, 2, ["NaN", "neither"]),
        ("NA:2 1:1\n", {"labels": "binary", "weights": True}, 1, ["NaN", "neither"]),
        ("1 1:-NA\n", {}, 1, ["not a number"]),
        ("1 1:1 7\n", {}, 1, ["bare_indices=True"]),
        ("7 7 7:2\n", {"bare_indices": True}, 1, ["in '7' and '7:2'", 'repeated="sum"']),
        ("3 4\n0:1\n\n", {"labels": "none"}, 1, ["3 rows", "has 2"]),
        (b"II*\0\x08\0\0\0\n", {"on_error": "skip"}, 1, ["TIFF"]),
        (b"MM\0+\0\x08\0\0\n", {}, 1, ["TIFF"]),
        ("1 \x1b[31m:1\n", {}, 1, ["\\x1b[31m"]),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_an_error_gives_the_place_and_the_cause(write, text, options, line, words, blocksize):
    path = write(text)
    error = error_of(path, **options, blocksize=blocksize and max(blocksize, len(text) // 20))
    assert (error.path, error.line) == (str(path), line)
    assert all(word in str(error) for word in [f"{path}, line {line}", *words]), error
    assert str(error).isprintable() and str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize("blocksize", [None, 500, 7001])
def test_the_first_of_many_errors_is_raised(write, blocksize):
    write(GOOD * 100, "in/part-1")
    second = write(GOOD * 2500 + "bad\n" * 2500, "in/part-2")
    error = error_of(write("worse\n", "in/part-10").parent, blocksize=blocksize)
    assert (error.path, error.line) == (str(second), 2501)


def test_a_line_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 16)
    monkeypatch.setattr(lines, "_LOCAL_BATCH", 1 << 12)
    assert pipeline.read_libsvm(write(GOOD + "1".ljust(1 << 16) + "\n" + GOOD)).compute().X.shape[0] == 3
    error = error_of(write(GOOD + "1".ljust(1 + (1 << 16)) + "\n"), on_error="skip")
    assert error.line == 2 and "limit" in str(error)


def hadoop_frames(pack):
    def compress(text):
        chunks = [bytes(pack(text[start : start + 700])) for start in range(0, len(text), 700)]
        return len(text).to_bytes(4) + b"".join(len(chunk).to_bytes(4) + chunk for chunk in chunks)

    return compress


CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda text: bytes(cramjam.zstd.compress(text)),
    "deflate": zlib.compress,
    "snappy": hadoop_frames(cramjam.snappy.compress_raw),
    "lz4": hadoop_frames(lambda text: cramjam.lz4.compress_block(text, store_size=False)),
}


@pytest.fixture(params=[False, True], ids=["small", "large"])
def either_size(request, monkeypatch):
    """Large archives are read by other threads, and bz2 by another library."""
    if request.param:
        monkeypatch.setattr(compression, "CHUNK_BYTES", 64)


@pytest.mark.parametrize("suffix", CODECS)
def test_archives_of_several_streams_read_as_their_text(write, suffix, either_size):
    text, pack = keyed_text(200), CODECS[suffix]
    path = write(pack(text[:5001]) + pack(b"") + pack(text[5001:]), f"in.{suffix}")
    assert rows_of(pipeline.read_libsvm(path, blocksize=100).compute()) == rows_of(
        pipeline.read_libsvm(write(text)).compute()
    )
    assert error_of(write(pack(text + b"k\x01bad\n" + text), f"in.{suffix}")).line == 201


@pytest.mark.parametrize("suffix", CODECS)
def test_a_truncated_archive_is_an_error_even_when_skipping(write, suffix, either_size):
    first = CODECS[suffix](GOOD.encode() * 300)
    whole = first + CODECS[suffix](b"0 2:1\n" * 300)
    for size in {
        0,
        1,
        2,
        9,
        len(first) // 2,
        len(first) - 1,
        *range(len(first) + 1, len(first) + 12),
        len(whole) - 5,
        len(whole) - 1,
    }:
        assert "truncated" in str(error_of(write(whole[:size], f"in.{suffix}"), on_error="skip")), size


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "deflate"])
def test_a_corrupt_archive_never_gives_other_rows(write, suffix, either_size):
    text = b"".join(b"%d 1:1\n" % n for n in range(300))
    first = CODECS[suffix](text)
    for place in [*range(12), len(first) // 2, *range(len(first) - 6, len(first) + 6), 2 * len(first) - 3]:
        damaged = bytearray(first * 2)
        damaged[place] ^= 0x10
        try:
            labels = pipeline.read_libsvm(write(bytes(damaged), f"in.{suffix}"), on_error="skip").compute().y
        except pipeline.ParseError:
            continue
        assert labels.tolist() == [*range(300)] * 2, place


def test_content_decides_over_the_name(write):
    assert (
        pipeline.read_libsvm(write(gzip.compress(GOOD.encode() * 999), "no-suffix"), blocksize=9).compute().X.nnz == 999
    )
    assert pipeline.read_libsvm(write(GOOD, "unpacked.gz")).compute().X.nnz == 1
