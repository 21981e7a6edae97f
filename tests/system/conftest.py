"""The tests in this folder need real servers. Each is started when a test first asks for it."""

import os
import shutil

import pytest
import s3fs

from tests.system import hadoop
from tests.system.machines import Machine, can_make_machines
from tests.system.servers import Cluster, seaweedfs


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
def needs_weed(require):
    require(shutil.which("weed"), "SeaweedFS is not installed (.ci/install weed)")


@pytest.fixture(scope="session")
def needs_spark2(require):
    require((hadoop.TOOLS / "jars").exists(), "Spark 2 and its HDFS are not installed (.ci/install spark2)")


@pytest.fixture(scope="session")
def needs_namespaces(require):
    require(can_make_machines(), "needs Linux user namespaces, unshare, nsenter and ip")


@pytest.fixture
def isolated(needs_namespaces):
    """A machine that has only loopback, for programs that listen on every interface: `isolated.call(function)`."""
    with Machine() as machine:
        yield machine


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory, needs_weed):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as options:
        yield options


@pytest.fixture
def s3(s3_server):
    """A filesystem, a new folder's URL, and the storage options."""
    store = s3fs.S3FileSystem(**s3_server, skip_instance_cache=True, use_listings_cache=False)
    return store, f"s3://bucket/{os.urandom(6).hex()}", s3_server
