import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}


@pytest.fixture
def write(tmp_path):
    """Write a file in the test's folder, and give its path."""

    def write(content, name="in.libsvm"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def require():
    """Skip where an outside program is missing, unless VECPIPE_REQUIRE_ALL says that all must be there."""

    def require(found, reason):
        if not found:
            (pytest.fail if os.environ.get("VECPIPE_REQUIRE_ALL") else pytest.skip)(reason)
        return found

    return require
