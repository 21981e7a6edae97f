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
    """Skip where an outside program is missing."""

    def require(found, reason):
        if not found:
            pytest.skip(reason)
        return found

    return require


def pytest_addoption(parser):
    parser.addoption("--no-servers", action="store_true", help="skip tests/system, which starts servers")
    parser.addoption("--no-skips", action="store_true", help="fail if a test is skipped")


def pytest_collection_modifyitems(config, items):
    for item in items if config.getoption("--no-servers") else ():
        if item.path.is_relative_to(config.rootpath / "tests/system"):
            item.add_marker(pytest.mark.skip(reason="starts servers: run `make test-system`"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips does not allow.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
