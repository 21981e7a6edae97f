"""Real servers, each for the length of a `with` block. They listen on loopback, or inside a test's own network."""

import json
import os
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import distributed
import psutil
import s3fs

from tests.helpers import ROOT, free_ports, wait_until

LOOPBACK = "127.0.0.1"
S3_USERS = {"admin": ["Admin", "Read", "Write", "List"], "getter": ["Read"], "no-list": ["Read", "Write"]}


@contextmanager
def server(command, output=subprocess.DEVNULL, **options):
    process = subprocess.Popen([*map(str, command)], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
                child.kill()
        process.kill()
        process.wait()


def _dask(folder, *arguments, env=None):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(folder)} | (env or {})
    return server([sys.executable, "-m", "dask", *arguments], cwd=folder, env=environment)


@contextmanager
def scheduler(folder, host=LOOPBACK):
    """Gives the address, and the dashboard's port."""
    port, dashboard = free_ports(2)
    with _dask(folder, "scheduler", "--host", host, "--port", port, "--dashboard-address", f"{LOOPBACK}:{dashboard}"):
        yield f"tcp://{host}:{port}", dashboard


@contextmanager
def worker(folder, address, host=LOOPBACK, threads=1, memory="auto", env=None):
    flags = ["--nthreads", threads, "--memory-limit", memory, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    with _dask(folder, "worker", address, "--host", host, *flags, env=env):
        yield


class Cluster(ExitStack):
    """A `dask scheduler` and `dask worker` processes, which run in another folder than the tests."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.address, self.dashboard_port = self.enter_context(scheduler(folder))
        self.client = self.enter_context(distributed.Client(self.address, timeout=60, set_as_default=False))

    def add_workers(self, count, **options):
        wanted = len(self.client.nthreads()) + count
        for _ in range(count):
            self.enter_context(worker(self.folder, self.address, **options))
        self.client.wait_for_workers(wanted, timeout=60)


def s3_login(user):
    return {"key": f"{user}-access-key", "secret": f"{user}-secret-value"}


@contextmanager
def seaweedfs(folder, host=LOOPBACK):
    """An S3 server with the bucket `bucket` and the users in S3_USERS. Gives the administrator's storage options."""
    names = [f"-{role}.port{kind}" for role in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    flags = [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
    flags += [f"-ip={host}", f"-ip.bind={host}", "-master.telemetry=false", "-s3.config=users.json"]
    flags += ["-volume.max=50", "-master.volumeSizeLimitMB=256"]
    usage = subprocess.run(["weed", "server", "-h"], capture_output=True, text=True).stderr
    flags += [
        f"{line.split()[0]}=0"
        for line in usage.splitlines()
        if line.strip().startswith("-s3.port.") and " int" in line and "grpc" not in line
    ]
    logins = {user: dict(zip(["accessKey", "secretKey"], s3_login(user).values(), strict=True)) for user in S3_USERS}
    users = [{"name": user, "credentials": [logins[user]], "actions": actions} for user, actions in S3_USERS.items()]
    (folder / "users.json").write_text(json.dumps({"identities": users}))
    options = s3_login("admin") | {"endpoint_url": f"http://{host}:{ports[0]}"}

    def is_ready():
        with suppress(OSError):
            urllib.request.urlopen(f"{options['endpoint_url']}/status", timeout=5).close()
            store = s3fs.S3FileSystem(**options, skip_instance_cache=True)
            store.mkdirs("bucket", exist_ok=True)
            store.pipe_file("bucket/ready", b"ready")
            return True

    environment = os.environ | {"TMPDIR": str(folder)}
    with server(["weed", "server", "-s3", f"-dir={folder}", *flags], cwd=folder, env=environment):
        wait_until(is_ready)
        yield options
