import bz2
import gzip
import json
import signal

import pytest
import s3fs

import pipeline
from pipeline.storage.places import locate
from pipeline.storage.publishing import publish, staging
from pipeline.storage.remote import RemotePlace
from tests.helpers import SPARK, TRAIN, by_key, keyed_text, same_bits, stored_grid, tree, vecpipe
from tests.spark_fixtures import expected_grid
from tests.storage.test_publish import signalled


def flags(options):
    return ["--storage-options", json.dumps(options)]


def names(store, url):
    return {name.split("/")[2] for name in store.find(url)}


@pytest.mark.parametrize("on_cluster", [False, True])
def test_both_jobs_from_and_to_the_store(s3, write, tmp_path, request, on_cluster):
    store, url, options = s3
    text = keyed_text(900)
    store.pipe(
        {
            f"{url}/in/part-1": text,
            f"{url}/in/part-2.gz": gzip.compress(text),
            f"{url}/in/part-10.bz2": bz2.compress(text),
        }
    )
    store.put(str(SPARK / "pheno_sync2000"), f"{url}/grid", recursive=True)
    given = [
        *flags(options),
        "--blocksize",
        5000,
        *(["--scheduler", request.getfixturevalue("cluster").address] if on_cluster else []),
    ]
    vecpipe("convert", f"{url}/in/part-*", f"{url}/out", *given)
    vecpipe("convert", f"{url}/out", f"{url}/text", "--to", "libsvm", *given)
    vecpipe("grid", f"{url}/grid", f"{url}/years", *given)
    assert "2,700 rows" in vecpipe("inspect", f"{url}/out", *given).stdout
    expected = by_key(pipeline.read_libsvm(write(text * 3)))
    assert by_key(pipeline.read_parquet(f"{url}/out", storage_options=options)) == expected
    assert by_key(pipeline.read_libsvm(f"{url}/text", storage_options=options)) == expected
    store.get(f"{url}/years", str(tmp_path / "years"), recursive=True)
    assert same_bits(stored_grid(tmp_path / "years"), expected_grid("pheno_sync2000"))
    assert names(store, url) == {"in", "grid", "out", "text", "years"}
    assert not any(options["secret"].encode() in content for content in store.cat(store.find(f"{url}/out")).values())


def test_scratch_and_rejects_may_be_on_the_store(s3):
    store, url, options = s3
    store.pipe(f"{url}/in", b"a\x011 1:1\nbad\n")
    data = pipeline.read_libsvm(f"{url}/in", on_error="skip", rejects=f"{url}/rejects", storage_options=options)
    with pytest.warns(pipeline.DataLeftOutWarning):
        assert data.map_keys(lambda _, examples: examples.X.nnz, scratch=f"{url}/scratch") == {"a": 1}
    assert json.loads(store.cat(f"{url}/rejects"))["path"] == f"{url}/in" and names(store, url) == {"in", "rejects"}


def test_reads_are_ranged(s3, monkeypatch):
    store, url, options = s3
    store.pipe(f"{url}/in", text := keyed_text(1000) * 40)
    ranges, call = [], s3fs.S3FileSystem._call_s3

    def watch(self, method, *arguments, **named):
        if method == "get_object":
            first, last = map(int, named["Range"].removeprefix("bytes=").split("-"))
            ranges.append(last + 1 - first)
        return call(self, method, *arguments, **named)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", watch)
    assert pipeline.read_libsvm(f"{url}/in", blocksize=500_000, storage_options=options).compute().X.shape[0] == 40_000
    assert max(ranges) < 600_000 and len(text) <= sum(ranges) < 1.2 * len(text)


def test_a_failed_overwrite_leaves_the_old_output(s3, write):
    store, url, options = s3
    vecpipe("convert", TRAIN, f"{url}/out", *flags(options))
    before = store.cat(store.find(url))
    vecpipe("convert", TRAIN, f"{url}/out", *flags(options), status=1)
    vecpipe(
        "convert",
        write(keyed_text(900) + b"bad\n"),
        f"{url}/out",
        "--overwrite",
        "--blocksize",
        9000,
        *flags(options),
        status=1,
    )
    vecpipe("convert", f"{url}/out", f"{url}/out", "--overwrite", *flags(options), status=1)
    assert store.cat(store.find(f"{url}/out")) == before


@pytest.mark.parametrize("to", ["parquet", "libsvm"])
def test_a_kill_inside_the_commit_is_noticed_and_a_rerun_mends_it(s3, tmp_path, to):
    store, url, options = s3
    command = ["convert", TRAIN, f"{url}/out [1]", "--to", to, *flags(options)]
    with signalled(signal.SIGKILL, ("pipeline.storage.remote", "RemotePlace", "copy_files", 0), *command) as process:
        assert process.wait() == -signal.SIGKILL
    assert "did not finish" in vecpipe("inspect", f"{url}/out [1]", *flags(options), status=1).stderr
    assert len(names(store, url)) == 2
    vecpipe(*command)
    vecpipe("convert", TRAIN, tmp_path / "out", "--to", to)
    assert {name.split("/", 3)[3]: store.cat_file(name) for name in store.find(url)} == tree(tmp_path / "out")


def test_a_dead_runs_claim_lapses_and_a_live_runs_does_not(s3, monkeypatch):
    store, url, options = s3
    monkeypatch.setattr(staging, "HEARTBEAT_SECONDS", 0.2), monkeypatch.setattr(staging, "LAPSE_SECONDS", 3)
    monkeypatch.setattr(publish, "_CLAIM_WAIT_SECONDS", 5)
    with monkeypatch.context() as another_machine:
        another_machine.setattr(staging, "_host", lambda: "0" * 8)
        rival = staging.create(locate(url, options), ".out.vecpipe-")
    store.pipe(f"{rival}/committing", b"")
    with pytest.raises(OSError, match="another run"):
        pipeline.read_libsvm(TRAIN).to_parquet(f"{url}/out", storage_options=options)
    staging.release(rival)
    assert pipeline.read_libsvm(TRAIN).to_parquet(f"{url}/out", storage_options=options).rows == 300
    assert names(store, url) == {"out"}


def test_a_retry_in_the_same_process_is_not_blocked_by_its_own_claim(s3, monkeypatch):
    store, url, options = s3
    call, cut_off = RemotePlace._call, []

    def unreachable_from_the_first_copy(self, method, *arguments, **named):
        if cut_off or method == "cp_file":
            cut_off.append(method)
            raise OSError("the network is down")
        return call(self, method, *arguments, **named)

    with monkeypatch.context() as outage, pytest.raises(OSError, match="down"):
        outage.setattr(RemotePlace, "_call", unreachable_from_the_first_copy)
        pipeline.read_libsvm(TRAIN).to_parquet(f"{url}/out", storage_options=options)
    assert any(name.endswith("committing") for name in store.find(url))
    assert pipeline.read_libsvm(TRAIN).to_parquet(f"{url}/out", storage_options=options).rows == 300
    assert names(store, url) == {"out"}


def test_a_target_that_cannot_be_written_is_refused_before_any_work(s3, write, monkeypatch):
    _, url, options = s3
    call = RemotePlace._call

    def deny_the_target(self, method, *arguments, **named):
        if method == "pipe_file" and "/out/" in self.path:
            raise PermissionError("denied")
        return call(self, method, *arguments, **named)

    monkeypatch.setattr(RemotePlace, "_call", deny_the_target)
    with pytest.raises(PermissionError):
        pipeline.read_libsvm(write("1 1:1\nbad\n")).to_parquet(f"{url}/out", storage_options=options)


def test_empty_segments_in_a_url_get_past_no_check(s3):
    _, url, options = s3
    pipeline.read_libsvm(TRAIN).to_parquet(f"{url}//out/", storage_options=options)
    data = pipeline.read_parquet(f"{url}/out", storage_options=options)
    assert data.compute().X.shape[0] == 300
    with pytest.raises(FileExistsError, match="holds input"):
        data.to_parquet(f"{url}/.//out", overwrite=True)


def test_credentials_stay_out_of_messages(s3):
    _, url, options = s3
    wrong = options | {"secret": "wrong-hunter2"}
    for source, given in [
        (url, wrong),
        ("s3://user:hunter2@bucket/x", options),
        (f"{url}?token=hunter2", options),
        (url, {"bogus": 1} | wrong),
    ]:
        message = vecpipe("inspect", source, *flags(given), status=1).stderr
        assert "s3://" in message and "hunter2" not in message and options["secret"] not in message


def test_a_folder_whose_files_are_gone_is_empty(s3, write):
    """SeaweedFS goes on listing it for a while, and s3fs says that it is missing."""
    store, url, options = s3
    pipeline.read_libsvm(write("old\x011 1:1\n")).to_parquet(f"{url}/out", storage_options=options)
    for _ in range(2):
        pipeline.read_libsvm(TRAIN).to_parquet(f"{url}/out", overwrite=True, storage_options=options)
        assert pipeline.read_parquet(f"{url}/out", storage_options=options).keys() == ["garden", "shoes", "toys"]
    store.pipe({f"{url}/in/{name}/part-0": b"1 1:1\n" for name in "ab"})
    store.rm_file(f"{url}/in/a/part-0")
    assert pipeline.read_libsvm(f"{url}/in", storage_options=options).compute().X.shape[0] == 1
