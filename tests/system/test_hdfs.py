"""Real HDFS, and real Spark 2 on either side of vecpipe."""

import os
import select
import signal
import socket
import sys
import threading
import time

import hdfs_native
import numpy as np
import pytest

import pipeline
from pipeline.storage.places import locate
from pipeline.storage.publishing import staging
from pipeline.storage.publishing.publish import Staging
from tests.helpers import TRAIN, by_key, free_ports, keyed_text, same_bits, tree, vecpipe, wait_until
from tests.spark_fixtures import SPARK2, expected_grid
from tests.storage.test_publish import signalled
from tests.system import hadoop

KEYS = ["garden", "shoes", "toys"]


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory, needs_spark2):
    with hadoop.Hdfs(tmp_path_factory.mktemp("hdfs")) as hdfs:
        yield hdfs


class Home:
    """A new folder, as the superuser sees it."""

    def __init__(self, address):
        self.client, self.path = hdfs_native.Client(address), f"/{os.urandom(6).hex()}"
        self.url = address + self.path
        self.client.mkdirs(self.path, 0o777)

    def put(self, name, content):
        with self.client.create(f"{self.path}/{name}") as file:
            file.write(content)
        return f"{self.url}/{name}"

    def chmod(self, name, mode):
        self.client.set_permission(f"{self.path}/{name}".rstrip("/"), mode)

    def status(self, name):
        return self.client.get_file_info(f"{self.path}/{name}")

    def below(self, name=""):
        top = f"{self.path}/{name}".rstrip("/")
        return {status.path[len(top) + 1 :]: status for status in self.client.list_status(top, recursive=True)}

    def tree(self, name):
        return {n: self.client.read(status.path).read() for n, status in self.below(name).items() if not status.isdir}

    def has_staging(self):
        return any(".vecpipe-" in name for name in self.below())


@pytest.fixture
def home(hdfs):
    return Home(hdfs.url)


@pytest.fixture
def old(home):
    """The files of an earlier output at `out`."""
    pipeline.read_libsvm(home.put("old", b"old\x011 1:1\n")).to_parquet(f"{home.url}/out")
    return home.tree("out")


@pytest.fixture(scope="module")
def spark(tmp_path_factory, needs_spark2):
    return hadoop.compile_spark_jobs(tmp_path_factory.mktemp("spark2"))


@pytest.fixture(scope="module")
def sparks_files(hdfs, spark):
    spark("Write", f"{hdfs.url}/spark")
    return "/spark"


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("form", ["hdfs://host:port", "hdfs://", "hdfs:"])
def test_both_jobs_give_what_they_give_on_a_disk(hdfs, home, sparks_files, tmp_path, request, form, on_cluster):
    address = form.replace("hdfs://host:port", hdfs.url)
    no_java = {"PATH": "", "JAVA_HOME": ""} | ({} if address == hdfs.url else {"HADOOP_CONF_DIR": str(hdfs.conf)})
    where = []
    if on_cluster:
        cluster = request.getfixturevalue("empty_cluster")
        cluster.add_workers(2, env=no_java)
        where = ["--scheduler", cluster.address]
    for command, source in [("convert", "keyed_text"), ("grid", "pheno_transposed")]:
        paths = f"{address}{sparks_files}/{source}", f"{address}{home.path}/{command}"
        vecpipe(command, *paths, "--blocksize", 5000, *where, env=no_java)
        vecpipe(command, SPARK2 / source, tmp_path / command, "--blocksize", 5000)
        assert home.tree(command) == tree(tmp_path / command)
    assert not home.has_staging()


def test_spark_2_reads_what_is_made_of_its_files(hdfs, home, spark, sparks_files):
    source = hdfs.url + sparks_files
    vecpipe("convert", f"{source}/keyed_text", f"{home.url}/vectors")
    vecpipe("grid", f"{source}/pheno_transposed", f"{home.url}/grid", "--index", f"{source}/long")
    found = {}
    for key, *numbers in map(str.split, spark("Read", f"{home.url}/vectors", f"{home.url}/grid")):
        found.setdefault(key, []).append([*map(float, numbers)])
    assert same_bits(np.array(found.pop("grid")), np.hstack([expected_grid("long"), expected_grid("pheno_transposed")]))
    rows = np.column_stack([np.arange(54) % 2, expected_grid("parquet_libsvm")])
    assert found == {f"k{key}": rows[key::3].tolist() for key in range(3)}


def test_a_file_of_many_blocks_is_read_in_ranges_and_names_are_literal(home, write):
    text = keyed_text(1000) * 50
    assert len(text) > 3 * hadoop.BLOCK_BYTES
    home.put("a#b?c %41 [1]/part-0", text)
    expected = pipeline.read_libsvm(write(text)).compute()
    for source in ("a#b?c %41 [1]", "/a*/part-?"):
        found = pipeline.read_libsvm(f"{home.url}/{source}", blocksize=700_000).compute()
        assert (found.X != expected.X).nnz == 0 and same_bits(found.y, expected.y)


def test_text_rejects_and_scratch_may_be_there(home):
    data = pipeline.read_libsvm(home.put("in", b"a\x011 1:1\nbad\n"), on_error="skip", rejects=f"{home.url}/x/rejects")
    with pytest.warns(pipeline.DataLeftOutWarning):
        data.to_libsvm(f"{home.url}/text")
    assert pipeline.read_libsvm(f"{home.url}/text").num_features() == {"a": 2}
    assert b'"line": 2' in home.tree("x")["rejects"]
    source = home.put("grid/part-00000", (SPARK2 / "array_double/part-00000").read_bytes())
    turned = pipeline.read_grid(source, transpose=True, scratch=f"{home.url}/scratch").compute()
    assert same_bits(turned, expected_grid("array_double")[:27].T)


def test_a_nameservice_passes_over_a_namenode_that_is_down(hdfs, home):
    home.put("in", TRAIN.read_bytes())
    settings = {
        "dfs.ha.namenodes.site": "down,up",
        "dfs.namenode.rpc-address.site.down": f"127.0.0.1:{free_ports(1)[0]}",
        "dfs.namenode.rpc-address.site.up": hdfs.url.removeprefix("hdfs://"),
    }
    assert pipeline.read_libsvm(f"hdfs://site{home.path}/in", storage_options=settings).keys() == KEYS


def test_a_host_without_a_port_means_hadoops_default(isolated):
    def is_called_at_8020():
        with socket.create_server(("127.0.0.1", 8020)) as namenode:
            threading.Thread(target=locate("hdfs://127.0.0.1/x").entry, daemon=True).start()
            return bool(select.select([namenode], [], [], 30)[0])

    assert isolated.call(is_called_at_8020)


def test_a_file_appears_whole_or_not_at_all(home):
    folder = locate(home.url)

    def chunks():
        yield b"new"
        assert home.tree("")["file"] == b"old"
        raise ZeroDivisionError

    home.put("file", b"old")
    with pytest.raises(ZeroDivisionError):
        (folder / "file").write(chunks(), folder)
    assert home.tree("") == {"file": b"old"}


def test_an_input_that_is_replaced_is_an_error(home):
    data = pipeline.read_libsvm(home.put("in", b"a\x011 1:1\n"))
    home.client.delete(f"{home.path}/in")
    home.put("in", b"b\x011 1:1\n")
    with pytest.raises(OSError, match="changed"):
        data.compute()


def test_a_replaced_target_keeps_its_owner_permissions_and_acl(home, old):
    def identity():
        status, acl = home.status("out"), home.client.get_acl_status(f"{home.path}/out")
        return status.owner, status.group, status.permission, [entry.name for entry in acl.entries]

    home.client.set_owner(f"{home.path}/out", "analyst", "team")
    home.chmod("out", 0o750)
    home.client.modify_acl_entries(f"{home.path}/out", [hdfs_native.AclEntry("user", "access", "r-x", "auditor")])
    before = identity()
    vecpipe("convert", TRAIN, f"{home.url}/out", status=1)
    vecpipe("convert", TRAIN, f"{home.url}/out", "--overwrite")
    assert pipeline.read_parquet(f"{home.url}/out").keys() == KEYS
    assert identity() == before and not home.has_staging()


def test_the_sites_umask_is_applied(home, tmp_path):
    hadoop.write_settings(tmp_path, {"fs.permissions.umask-mode": "077"})
    vecpipe("convert", TRAIN, f"{home.url}/out", env={"HADOOP_CONF_DIR": str(tmp_path)})
    assert {status.permission for status in home.below().values()} == {0o700, 0o600}


def test_a_target_inside_the_input_is_refused_through_any_address(hdfs, home):
    home.put("in/part-0", TRAIN.read_bytes())
    env = {"HADOOP_CONF_DIR": str(hdfs.conf)}
    assert (
        "inside the input" in vecpipe("convert", f"{home.url}/in", f"hdfs:{home.path}//in/x", env=env, status=1).stderr
    )


def test_a_denied_folder_is_an_error_that_says_so(home, old, monkeypatch):
    for name in ("in/a/part-0", "in/b/part-0"):
        home.put(name, TRAIN.read_bytes())
    home.chmod("in/b", 0o700)
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    with pytest.raises(PermissionError, match=r"Permission denied: user=guest.*in/b") as denied:
        pipeline.read_libsvm(f"{home.url}/in").keys()
    assert len(str(denied.value)) < 300
    with pytest.raises(PermissionError):  # before the bad line is met
        pipeline.read_libsvm(home.put("bad", b"a\x011 1:1\nbad\n")).to_parquet(f"{home.url}/out", overwrite=True)
    assert home.tree("out") == old and not home.has_staging()


def test_a_refused_rename_leaves_the_old_output(home, old):
    home.chmod("out", 0o1777)  # anyone may add to it, and only a file's owner may move that
    home.client.set_owner(f"{home.path}/out/_SUCCESS", "guest")
    done = vecpipe("convert", TRAIN, f"{home.url}/out", "--overwrite", env={"HADOOP_USER_NAME": "guest"}, status=1)
    assert "sticky bit" in done.stderr
    assert home.tree("out") == old and not home.has_staging()


def test_a_kill_inside_the_commit_is_noticed_and_a_rerun_mends_it(home, old):
    command = ["convert", TRAIN, f"{home.url}/out", "--overwrite"]
    renames_before_the_commit = len(KEYS) + 1
    step = ("pipeline.storage.remote.hdfs", "HdfsPlace", "rename", renames_before_the_commit + 4)
    with signalled(signal.SIGKILL, step, *command) as process:
        assert process.wait() == -signal.SIGKILL
    assert "did not finish" in vecpipe("inspect", f"{home.url}/out", status=1).stderr
    vecpipe(*command)
    assert pipeline.read_parquet(f"{home.url}/out").keys() == KEYS and not home.has_staging()


def test_another_machines_run_lapses_only_once_its_heartbeat_stops(home, monkeypatch):
    monkeypatch.setattr(staging, "HEARTBEAT_SECONDS", 0.05)
    parent = locate(home.url)
    theirs, ours = staging.create(parent, "run-"), staging.create(parent, "run-")
    monkeypatch.setattr(staging, "_host", lambda: "00000000")
    time.sleep(3)
    assert staging.others(ours, parent, "run-", lapse=2) == {theirs: True}
    staging.release(theirs)
    wait_until(lambda: staging.others(ours, parent, "run-", lapse=2) == {theirs: False}, 10)
    staging.discard(ours)


@pytest.fixture
def kill_while_writing(hdfs, monkeypatch):
    """Kills that many DataNodes as the second part is about to be written."""

    def arm(count):
        write, calls = Staging.write, []

        def deadly(*arguments):
            calls.append(1)
            for process in hdfs.datanodes[:count] if len(calls) >= 2 else ():
                process.kill()
                process.wait()
            return write(*arguments)

        monkeypatch.setattr(Staging, "write", deadly)

    yield arm
    hdfs.start_datanodes()


def test_a_run_outlives_one_datanode_of_three(home, old, write, kill_while_writing):
    text = keyed_text(9000)
    data = pipeline.read_libsvm(home.put("in", text), blocksize=100_000)
    kill_while_writing(1)
    data.to_parquet(f"{home.url}/out", overwrite=True)
    assert by_key(pipeline.read_parquet(f"{home.url}/out")) == by_key(pipeline.read_libsvm(write(text)))


def test_losing_every_datanode_leaves_the_old_output(hdfs, home, old, kill_while_writing):
    data = pipeline.read_libsvm(home.put("in", keyed_text(9000)), blocksize=100_000)
    kill_while_writing(3)
    with pytest.raises(OSError, match=home.url):
        data.to_parquet(f"{home.url}/out", overwrite=True)
    hdfs.start_datanodes()
    assert home.tree("out") == old and not home.has_staging()


def test_what_is_missing_is_named(home, monkeypatch):
    assert "no such file" in vecpipe("inspect", f"{home.url}/none", status=1).stderr
    assert "HADOOP_CONF_DIR" in vecpipe("inspect", "hdfs:///x", env={"HADOOP_CONF_DIR": os.devnull}, status=1).stderr
    assert "Connection refused" in vecpipe("inspect", f"hdfs://127.0.0.1:{free_ports(1)[0]}/x", status=1).stderr
    with pytest.raises(ValueError, match="HADOOP_USER_NAME"):
        pipeline.read_libsvm(home.url, storage_options={"user": "guest"})
    monkeypatch.delitem(sys.modules, "pipeline.storage.remote.hdfs", raising=False)
    monkeypatch.setitem(sys.modules, "hdfs_native", None)
    with pytest.raises(ImportError, match=r"vecpipe\[hdfs\]"):
        pipeline.read_libsvm(home.url)
