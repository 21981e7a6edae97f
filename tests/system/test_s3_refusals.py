"""Users with few rights, and a store that refuses requests."""

from itertools import count

import numpy as np
import pytest

import pipeline
from tests.helpers import SPARK, TRAIN, by_key, same_bits
from tests.spark_fixtures import expected_grid
from tests.system.servers import s3_login
from tests.system.web import relay_to

ONE_ATTEMPT = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


@pytest.fixture
def relay(s3_server):
    with relay_to(s3_server["endpoint_url"]) as relay:
        yield relay


def test_files_are_read_by_name_without_permission_to_list(s3, tmp_path):
    store, url, options = s3
    values, getter = expected_grid("dense"), options | s3_login("getter")
    np.save(tmp_path / "grid.npy", values)
    pipeline.write_grid(values, f"{url}/table", storage_options=options)
    pipeline.read_libsvm(TRAIN).to_parquet(f"{url}/vectors", storage_options=options)
    parts = {f"{url}/day=1/{path.name}": path.read_bytes() for path in sorted(SPARK.glob("dense/part-*"))}
    store.pipe(parts | {f"{url}/grid.npy": (tmp_path / "grid.npy").read_bytes(), f"{url}/text": TRAIN.read_bytes()})
    for source in ([*parts], f"{url}/grid.npy", f"{url}/table/part-00000.parquet"):
        assert same_bits(pipeline.read_grid(source, storage_options=getter).compute(), values)
    expected = by_key(pipeline.read_libsvm(TRAIN))
    assert by_key(pipeline.read_libsvm(f"{url}/text", storage_options=getter)) == expected
    toys = pipeline.read_parquet(f"{url}/vectors/partition=toys/part-00000.parquet", storage_options=getter)
    assert by_key(toys) == {"toys": expected["toys"]}
    for source in ("day=1", "day=1/part-*"):
        with pytest.raises(PermissionError, match="403 Forbidden"):
            pipeline.read_grid(f"{url}/{source}", storage_options=getter)


@pytest.mark.parametrize("user", ["getter", "no-list"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_target_that_cannot_be_listed_is_not_taken_for_empty(s3, user, overwrite):
    store, url, options = s3
    store.pipe(f"{url}/out/precious", b"data")
    with pytest.raises(PermissionError):
        pipeline.read_libsvm(TRAIN).to_parquet(
            f"{url}/out", overwrite=overwrite, storage_options=options | s3_login(user)
        )
    assert [*store.cat(store.find(url)).values()] == [b"data"]


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [
        (401, PermissionError, "401 Unauthorized"),
        (403, PermissionError, "403 Forbidden"),
        (503, OSError, "503 Service"),
    ],
)
def test_whichever_request_is_refused_that_is_the_error(s3, relay, status, kind, words):
    store, url, options = s3
    store.pipe({f"{url}/in/{name}/part-0": b"1 1:1\n" for name in "ab"})
    options = options | {"endpoint_url": relay.url} | ONE_ATTEMPT
    requests = []
    relay.refuse = requests.append
    assert pipeline.read_libsvm(f"{url}/in", storage_options=options).compute().X.shape[0] == 2
    assert len(requests) > 8
    for refused in {(request.command, request.path) for request in requests}:
        relay.refuse = lambda request, refused=refused: (request.command, request.path) == refused and status
        with pytest.raises(OSError, match=words) as refusal:
            pipeline.read_libsvm(f"{url}/in", storage_options=options).compute()
        assert refusal.type is kind


def test_a_passing_503_is_retried(s3, relay):
    store, url, options = s3
    store.pipe(f"{url}/in", TRAIN.read_bytes())
    requests = count()
    relay.refuse = lambda _: next(requests) % 5 == 0 and 503
    data = pipeline.read_libsvm(f"{url}/in", storage_options=options | {"endpoint_url": relay.url})
    assert data.compute().X.shape[0] == 300 and next(requests) > 5
