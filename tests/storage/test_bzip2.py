"""One bzip2 file as many partitions."""

import bz2
import json

import pytest

import pipeline
from pipeline.storage import bzip2
from tests.helpers import keyed_text, rows_of

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.DataLeftOutWarning")
LONG_LINE = b"k\x011 " + b" ".join(b"%d:1" % index for index in range(40_000)) + b"\n"
TEXT = keyed_text(4000) + LONG_LINE + keyed_text(3000, seed=1)


@pytest.fixture(autouse=True)
def several_scans(monkeypatch):
    monkeypatch.setattr(bzip2, "SCAN_BYTES", 50_000)


def pack(text):
    """Blocks of 100 KB, in streams that end after a line, inside one, and at once."""
    cut = text.index(b"\n", 150_000) + 1
    return b"".join(bz2.compress(part, 1) for part in (text[:cut], b"", text[cut:400_001], text[400_001:]))


@pytest.mark.parametrize("ending", [None, -1])
@pytest.mark.parametrize("options", [{}, {"feature_fraction": 0.5}])
def test_rows_and_samples_are_those_of_the_text(write, options, ending):
    expected = rows_of(pipeline.read_libsvm(write(TEXT), **options).compute())
    for blocksize, partitions in ((1000, 9), (250_000, 3)):
        data = pipeline.read_libsvm(write(pack(TEXT[:ending]), "in.bz2"), blocksize=blocksize, **options)
        assert data.bag.npartitions >= partitions and rows_of(data.compute()) == expected


def test_line_numbers_count_from_the_files_start(write, tmp_path):
    path = write(pack(TEXT + b"k\x01bad\n" + TEXT + b"worse"), "in.bz2")
    with pytest.raises(pipeline.ParseError, match="line 7002"):
        pipeline.read_libsvm(path, blocksize=1000).compute()
    pipeline.read_libsvm(path, blocksize=1000, on_error="skip", rejects=tmp_path / "rejects").compute()
    assert [json.loads(line)["line"] for line in (tmp_path / "rejects").read_text().splitlines()] == [7002, 14004]


def test_damage_anywhere_is_an_error(write):
    whole = pack(TEXT)
    second = whole.index(b"BZh1", 1)
    cuts = [whole[:size] for size in (second + 2, second + 4, len(whole) // 2, len(whole) - 10, len(whole) - 1)]
    places = (5, 12, second - 8, second - 3, second + 1, len(whole) // 2, len(whole) - 8, len(whole) - 3)
    flips = [whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :] for place in places]
    for damaged in (*cuts, *flips, whole + b"more"):
        with pytest.raises(pipeline.ParseError, match=r"corrupt|truncated"):
            pipeline.read_libsvm(write(damaged, "in.bz2"), blocksize=1000, on_error="skip").compute()
