"""adlfs against Azurite, Microsoft's emulator of the blob store."""

import base64
import os
import shutil
import socket
from contextlib import suppress

import pytest

import pipeline
from tests.helpers import SPARK, TRAIN, by_key, free_ports, same_bits, wait_until
from tests.spark_fixtures import expected_grid
from tests.system.servers import LOOPBACK, server

KEY = base64.b64encode(b"test-secret-value").decode()


@pytest.fixture(scope="module")
def azurite(tmp_path_factory, require):
    adlfs = pytest.importorskip("adlfs")
    command = require(shutil.which("azurite-blob"), "Azurite is not installed (.ci/install azurite)")
    (port,) = free_ports(1)
    flags = ["--blobHost", LOOPBACK, "--blobPort", port, "--disableTelemetry", "--skipApiVersionCheck"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"tests:{KEY}"}

    def is_listening():
        with suppress(OSError), socket.create_connection((LOOPBACK, port)):
            return True

    with server([command, *flags], cwd=tmp_path_factory.mktemp("azurite"), env=environment):
        wait_until(is_listening)
        connection = f"AccountName=tests;AccountKey={KEY};BlobEndpoint=http://{LOOPBACK}:{port}/tests"
        store = adlfs.AzureBlobFileSystem(connection_string=connection, use_listings_cache=False)
        store.mkdir("container")
        yield store, {"connection_string": connection}


@pytest.fixture
def azure(azurite):
    return azurite[0], f"abfs://container/{os.urandom(6).hex()}", azurite[1]


def test_both_jobs_from_and_to_the_store(azure):
    store, url, options = azure
    store.pipe({f"{url}/in/part-0": TRAIN.read_bytes(), f"{url}/in-other/part-0": b"not ours"})
    store.pipe({f"{url}/grid/{path.name}": path.read_bytes() for path in (SPARK / "dense").iterdir()})
    data = pipeline.read_libsvm(f"{url}/in", blocksize=5000, storage_options=options)
    data["toys"].to_libsvm(f"{url}/out")
    data.to_parquet(f"{url}/out", overwrite=True)
    assert by_key(pipeline.read_parquet(f"{url}/out", storage_options=options)) == by_key(pipeline.read_libsvm(TRAIN))
    grid = pipeline.read_grid(f"{url}/grid", storage_options=options)
    pipeline.write_grid(grid, f"{url}/years", storage_options=options)
    assert same_bits(pipeline.read_grid(f"{url}/years", storage_options=options).compute(), expected_grid("dense"))
    assert {name.split("/")[2] for name in store.find(url)} == {"in", "in-other", "grid", "out", "years"}


@pytest.mark.parametrize("outcome", ["success", "failed"])
def test_a_copy_in_the_background_is_waited_for(azure, monkeypatch, outcome):
    """Azurite copies at once, so its answers are changed to those of a slow copy."""
    from azure.storage.blob.aio import BlobClient

    store, url, options = azure
    statuses, ask = [outcome, "pending", "pending"], BlobClient.get_blob_properties

    async def slow_copy(self, **named):
        properties = await ask(self, **named)
        if properties.copy.status and statuses:
            properties.copy.status = statuses.pop()
        return properties

    monkeypatch.setattr(BlobClient, "get_blob_properties", slow_copy)
    toys = pipeline.read_libsvm(TRAIN)["toys"]
    if outcome == "success":
        toys.to_parquet(f"{url}/out", storage_options=options)
    else:
        with pytest.raises(OSError, match="the copy ended as failed"):
            toys.to_parquet(f"{url}/out", storage_options=options)
    assert not statuses and store.exists(f"{url}/out/_SUCCESS") == (outcome == "success")


def test_a_wrong_key_is_a_denial_and_stays_out_of_the_message(azure):
    _, url, options = azure
    wrong = base64.b64encode(b"wrong-hunter2").decode()
    with pytest.raises(PermissionError, match="403 Forbidden") as denial:
        pipeline.read_libsvm(url, storage_options={name: text.replace(KEY, wrong) for name, text in options.items()})
    assert wrong not in str(denial.value)
