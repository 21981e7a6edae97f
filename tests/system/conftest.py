"""Real servers, all on 127.0.0.1."""

import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import distributed
import psutil
import pytest
import s3fs

from tests.helpers import ROOT, free_ports, wait_until

KEY, SECRET = "test-access-key", "test-secret-value"


@contextmanager
def server(command, **options):
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()


class Cluster(ExitStack):
    """A `dask scheduler` and `dask worker` processes, which run in another folder than the tests."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        port, self.dashboard_port = free_ports(2)
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", "--port", port, "--dashboard-address", f"127.0.0.1:{self.dashboard_port}")
        self.client = self.enter_context(distributed.Client(self.address, timeout=60, set_as_default=False))

    def _start(self, *arguments, env=None, wrapper=()):
        environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(self.folder)} | (env or {})
        command = [*wrapper, sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
        return self.enter_context(server(command, cwd=self.folder, env=environment))

    def add_workers(self, count, **options):
        wanted = len(self.client.nthreads()) + count
        for _ in range(count):
            flags = ["--nthreads", 1, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            self._start("worker", self.address, *flags, **options)
        self.client.wait_for_workers(wanted, timeout=60)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(2)
        yield cluster


@pytest.fixture
def empty_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory, require):
    weed = require(shutil.which("weed"), "SeaweedFS (weed) is not installed")
    folder = tmp_path_factory.mktemp("s3")
    names = [f"-{role}.port{kind}" for role in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    flags = [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
    flags += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-volume.max=50",
        "-master.volumeSizeLimitMB=256",
    ]
    usage = subprocess.run([weed, "server", "-h"], capture_output=True, text=True).stderr
    flags += [
        f"{line.split()[0]}=0"
        for line in usage.splitlines()
        if line.strip().startswith("-s3.port.") and " int" in line and "grpc" not in line
    ]
    environment = os.environ | {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    options = {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{ports[0]}"}

    def is_ready():
        with suppress(OSError):
            urllib.request.urlopen(f"{options['endpoint_url']}/status", timeout=5).close()
            store = s3fs.S3FileSystem(**options, skip_instance_cache=True)
            store.mkdirs("bucket", exist_ok=True)
            store.pipe_file("bucket/ready", b"ready")
            return True

    with server([weed, "server", "-s3", f"-dir={folder}", *flags], cwd=folder, env=environment):
        wait_until(is_ready)
        yield options


@pytest.fixture
def s3(s3_server, request):
    """A filesystem, a new folder's URL, and the storage options."""
    store = s3fs.S3FileSystem(**s3_server, skip_instance_cache=True, use_listings_cache=False)
    return store, f"s3://bucket/{os.urandom(6).hex()}", s3_server
