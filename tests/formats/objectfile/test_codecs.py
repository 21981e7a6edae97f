"""The kernels that inflate records, against the libraries that wrote them."""

import gzip
import zlib

import cramjam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import arrays
from pipeline.formats.objectfile import records
from tests import object_files as java
from tests.helpers import same_bits


def framed(pack):
    def frames(content):
        halves = (bytes(pack(half)) for half in (content[:70], content[70:]) if half)
        return len(content).to_bytes(4) + b"".join(len(half).to_bytes(4) + half for half in halves) + bytes(4)

    return frames


PACKERS = {
    "deflate": zlib.compress,
    "gzip": gzip.compress,
    "snappy": framed(cramjam.snappy.compress_raw),
    "lz4": framed(lambda content: cramjam.lz4.compress_block(content, store_size=False)),
}


def inflated(codec, packed, room=1 << 20, wanted=records.MAX_RECORD_BYTES):
    """As many records as the kernel takes."""
    data = arrays.frozen(np.frombuffer(b"".join(packed) + bytes(16), np.uint8))
    bounds = records._bounds(arrays.offsets_of(np.array([*map(len, packed)])))
    out, offsets = np.empty(room, np.uint8), np.zeros(len(packed) + 1, np.int64)
    done = records._inflate_many(codec, data, bounds, out, offsets, wanted, 0)
    return [out[offsets[record] : offsets[record + 1]].tobytes() for record in range(done)]


@pytest.mark.parametrize("codec", PACKERS)
@given(st.lists(st.integers(1, 30_000), min_size=1, max_size=4), st.integers(1, 300), st.integers(0, 99))
def test_a_kernel_gives_back_what_was_packed(codec, sizes, longest, seed):
    random = np.random.default_rng(seed)
    words = [random.bytes(random.integers(1, longest + 1)) for _ in range(40)]
    contents = [bytes(size) + b"".join(words[n % 40] for n in random.zipf(1.3, size // longest)) for size in sizes]
    packed = [*map(PACKERS[codec], contents)]
    assert inflated(codec, packed) == contents
    for head, content in zip(inflated(codec, packed, wanted=100), contents, strict=True):
        assert content.startswith(head) and len(head) >= min(len(content), 100)


@pytest.mark.parametrize("codec", ["deflate", "gzip"])
def test_no_changed_bit_gives_other_content(codec):
    content = (np.random.default_rng(0).integers(0, 99, 200) / 4).tobytes()
    packed = int.from_bytes(sound := PACKERS[codec](content))
    found = [inflated(codec, [(packed ^ 1 << bit).to_bytes(len(sound))], 4096) for bit in range(8 * len(sound))]
    assert {tuple(one) for one in found} <= {(), (content,)} and found.count([]) > 0.95 * len(found)


@pytest.mark.parametrize("codec", PACKERS)
def test_a_kernel_stops_at_a_record_that_is_cut_short_or_has_no_room(codec):
    packed = PACKERS[codec](b"abc" * 1000)
    assert len(inflated(codec, [packed] * 3, 7000)) == 2
    assert all(len(inflated(codec, [packed, packed[:size], packed])) == 1 for size in range(1, len(packed) - 4))


def test_records_that_the_kernel_leaves_to_the_library(tmp_path, monkeypatch):
    levels = iter([6, 0, 0, 6, 6, 0])  # level 0 gives stored blocks
    monkeypatch.setitem(java.CODECS, "deflate", ("DefaultCodec", lambda value: zlib.compress(value, next(levels))))
    values = np.arange(120.0).reshape(60, 2)
    path = java.write_part(tmp_path / "part-00000", [*map(java.dense, values)], "deflate")
    assert same_bits(pipeline.read_grid(path).compute(), values)


def test_counting_trusts_the_start_of_a_record_only_if_checksums_vouch_for_it(tmp_path):
    path = java.write_part(tmp_path / "part-00000", [java.dense(range(30))] * 25 + [java.dense([1])], "gzip")
    grid = pipeline.read_grid(path)
    assert grid.shape == (26, 30)
    with pytest.raises(pipeline.FormatError, match="ragged"):
        grid.compute()
    (tmp_path / ".part-00000.crc").unlink()
    with pytest.raises(pipeline.FormatError, match="ragged"):
        pipeline.read_grid(path)
