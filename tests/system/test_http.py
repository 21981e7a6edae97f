import base64
import bz2
import gzip
import lzma
import shutil
from itertools import count

import numpy as np
import pytest

import pipeline
from pipeline.storage import compression
from pipeline.storage.remote import http
from tests.helpers import SPARK, TRAIN, by_key, keyed_text, same_bits, tree, vecpipe
from tests.spark_fixtures import expected_grid
from tests.system.web import serve_files

HABITS = ["ranges", "no ranges", "chunked", "unframed"]
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "_PAUSES", (0.001,) * 3)
    with serve_files(tmp_path) as site:
        yield site


@pytest.fixture
def grids(tmp_path):
    """The same grid as an object file, a .npy file and Parquet."""
    shutil.copytree(SPARK / "dense_sync", tmp_path / "parts")
    np.save(tmp_path / "a b%.npy", values := expected_grid("dense_sync"))
    pipeline.write_grid(values, tmp_path / "table")
    return values


@pytest.fixture(scope="module")
def large_archive():
    """Large enough to be unpacked on several threads. Gives the bzip2 data and its rows."""
    return bz2.compress(keyed_text(5000, pairs=20), 1) * 12, 60_000


def test_grids_are_read_by_name_by_index_page_and_by_pattern(site, grids, tmp_path):
    parts = [f"{site.url}/parts/{path.name}" for path in sorted(tmp_path.glob("parts/part-*"))]
    for source in [
        parts,
        *(f"{site.url}/{name}" for name in ("parts", "parts/", "parts/part-*", "a b%25.npy", "table")),
    ]:
        assert same_bits(pipeline.read_grid(source, blocksize=20_000).compute(), grids)
    (tmp_path / "parts/part-00001").unlink()
    with pytest.raises(pipeline.FormatError, match="part-00001 is missing"):
        pipeline.read_grid(f"{site.url}/parts")


def test_our_outputs_are_read_back(site, write, tmp_path):
    data = pipeline.read_libsvm(write("A b\x011 1:1\n7\x010 2:1\n"))
    data.to_parquet(tmp_path / "table"), data.to_libsvm(tmp_path / "text")
    assert by_key(pipeline.read_parquet(f"{site.url}/table")) == by_key(data)
    assert by_key(pipeline.read_libsvm(f"{site.url}/text")) == by_key(data)


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_is_read_from_any_server(site, write, habit, suffix):
    site.habit, path = habit, write(COMPRESSORS[suffix](keyed_text(900)), f"set.{suffix}")
    assert by_key(pipeline.read_libsvm(f"{site.url}/set.{suffix}?dl=1", blocksize=3000)) == by_key(
        pipeline.read_libsvm(path)
    )
    site.cut, site.habit = 2000, "no ranges" if habit == "ranges" else habit
    with pytest.raises((OSError, pipeline.ParseError), match=r"truncated|not completed"):
        pipeline.read_libsvm(f"{site.url}/set.{suffix}").keys()


@pytest.mark.parametrize("habit", ["ranges", "unframed"])
def test_a_large_archive_is_fetched_once(site, write, large_archive, habit):
    (content, rows), site.habit = large_archive, habit
    write(content, "set.bz2")
    assert pipeline.read_libsvm(f"{site.url}/set.bz2").compute().X.shape[0] == rows
    first_look = compression.CHUNK_BYTES + 10_000
    assert habit != "ranges" or site.sent < len(content) + first_look


def test_an_outage_within_a_large_archive_is_not_taken_for_damage(site, write, large_archive, monkeypatch):
    write(large_archive[0], "set.bz2")
    monkeypatch.setattr("pipeline.storage.lines._REMOTE_BATCH", 1 << 20)
    site.refuse = lambda request: not request.headers["Range"].startswith(("bytes=0-", "bytes=1")) and 503
    with pytest.raises(OSError, match="503 Service Unavailable"):
        pipeline.read_libsvm(f"{site.url}/set.bz2").compute()


@pytest.mark.parametrize("habit", HABITS)
def test_plain_text_needs_only_a_way_to_tell_that_it_is_whole(site, write, habit):
    site.habit, path = habit, write(keyed_text(900))
    if habit == "unframed":
        assert "download the file first" in vecpipe("inspect", f"{site.url}/{path.name}", status=1).stderr
        return
    assert by_key(pipeline.read_libsvm(f"{site.url}/{path.name}", blocksize=9000)) == by_key(pipeline.read_libsvm(path))
    write(keyed_text(900) + b"bad\n")
    with pytest.raises(pipeline.ParseError, match="line 901"):
        pipeline.read_libsvm(f"{site.url}/{path.name}", blocksize=9000).keys()


@pytest.mark.parametrize("habit", HABITS[1:])
@pytest.mark.parametrize("name", ["parts/part-00000", "a%20b%25.npy", "table/part-00000.parquet"])
def test_a_grid_needs_ranges_and_the_message_gives_the_remedy(site, grids, habit, name):
    site.habit = habit
    with pytest.raises(OSError, match=r"does not serve byte ranges.*download the file first"):
        pipeline.read_grid(f"{site.url}/{name}", blocksize=20_000).compute()


def test_a_server_that_refuses_ranges_is_not_taken_for_an_empty_file(site, write):
    write(gzip.compress(TRAIN.read_bytes()), "set.gz"), write("", "empty")
    assert pipeline.read_libsvm([f"{site.url}/set.gz", f"{site.url}/empty"]).compute().X.shape[0] == 300
    site.refuse = lambda request: "Range" in request.headers and 416
    assert pipeline.read_libsvm(f"{site.url}/set.gz").compute().X.shape[0] == 300


def test_a_server_that_stops_serving_ranges_gives_no_wrong_rows(site, write):
    data = pipeline.read_libsvm(f"{site.url}/{write(keyed_text(900)).name}", blocksize=9000)
    site.habit = "no ranges"
    with pytest.raises(OSError, match="does not serve byte ranges"):
        data.compute()


@pytest.mark.parametrize(
    ("status", "kind", "words", "attempts"),
    [
        (401, PermissionError, "401 Unauthorized", 1),
        (403, PermissionError, "403 Forbidden", 1),
        (404, FileNotFoundError, "no such file", 1),
        (503, OSError, "503 Service Unavailable", 4),
    ],
)
def test_a_refusal_is_reported_as_what_it_is(site, status, kind, words, attempts):
    seen = []
    site.refuse = lambda request: seen.append(request) or status
    with pytest.raises(OSError, match=words) as refusal:
        pipeline.read_libsvm(site.url.replace("//", "//me:hunter2@") + "/set?token=hunter2")
    assert refusal.type is kind and len(seen) == attempts and "hunter2" not in str(refusal.value)


def test_a_passing_503_is_retried(site, grids):
    requests = count()
    site.refuse = lambda _: next(requests) % 5 == 0 and 503
    assert same_bits(pipeline.read_grid(f"{site.url}/table", blocksize=10**6).compute(), grids)
    assert next(requests) > 10


def test_credentials_reach_the_server_and_a_signed_url_needs_no_neighbours(site, grids):
    whole = pipeline.read_grid(f"{site.url}/parts/part-00000").compute()
    site.refuse = lambda request: request.path != "/parts/part-00000?signature=a%2Fb" and 403
    assert same_bits(pipeline.read_grid(f"{site.url}/parts/part-00000?signature=a%2Fb").compute(), whole)
    login = "Basic " + base64.b64encode(b"me:hunter2").decode()
    site.refuse = lambda request: request.headers["Authorization"] != login and 401
    assert pipeline.read_grid(site.url.replace("//", "//me:hunter2@") + "/parts").shape == grids.shape
    options = {"headers": {"Authorization": login}}
    assert pipeline.read_grid(f"{site.url}/parts", storage_options=options).shape == grids.shape


def test_a_file_that_changes_is_an_error(site, write):
    data = pipeline.read_libsvm(f"{site.url}/{write('1 1:1').name}")
    write("2 2:2")
    with pytest.raises(OSError, match="changed"):
        data.compute()


def test_a_cluster_reads_a_url_and_a_url_is_no_target(site, write, cluster, tmp_path):
    site.habit, path = "chunked", write(gzip.compress(TRAIN.read_bytes()), "set.gz")
    vecpipe("convert", f"{site.url}/set.gz", tmp_path / "there", "--scheduler", cluster.address)
    vecpipe("convert", path, tmp_path / "here")
    assert tree(tmp_path / "there") == tree(tmp_path / "here")
    assert "not written to" in vecpipe("convert", path, f"{site.url}/out", status=1).stderr
