"""Real HDFS (Hadoop 2.7) and Spark 2.4, from the Java 8 and the jars that `.ci/install spark2` fetches."""

import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.helpers import ROOT, free_ports, wait_until
from tests.system.servers import LOOPBACK, server

TOOLS = ROOT / ".tools/spark2"
BLOCK_BYTES = 1 << 20

_SHARED = ("Local", "Formulas")
_LOG_TO_STDOUT = """
log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
"""
_SERVERS = "org.apache.hadoop.hdfs.server"


def java(folder, *arguments):
    """The command that runs a class with `folder` on its class path."""
    quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xverify:none"]
    return [TOOLS / "bin/java", "-Xmx1g", *quick_start, "-cp", f"{folder}:{TOOLS}/jars/*", *map(str, arguments)]


def write_settings(folder, settings):
    """Make a folder that serves as HADOOP_CONF_DIR."""
    for name in ("hdfs", "datanode", "static"):
        (folder / "webapps" / name).mkdir(parents=True, exist_ok=True)
    properties = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items())
    text = f"<configuration>{''.join(properties)}</configuration>"
    for name in ("core-site.xml", "hdfs-site.xml"):
        (folder / name).write_text(text)
    return folder


class Hdfs(ExitStack):
    """A NameNode and DataNodes. Each block is kept twice, if there are two."""

    def __init__(self, folder, host=LOOPBACK, datanodes=3):
        super().__init__()
        self.url = f"hdfs://{host}:{free_ports(1)[0]}"
        self._folder, self.datanodes = folder, [None] * datanodes
        self._ports = free_ports(datanodes)
        self._host = host
        self._settings = {
            "fs.defaultFS": self.url,
            "dfs.replication": min(datanodes, 2),
            "dfs.blocksize": BLOCK_BYTES,
            "dfs.webhdfs.enabled": "false",  # Spark's jars lack what it needs
            "dfs.namenode.acls.enabled": "true",
            "dfs.namenode.safemode.extension": 0,
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.datanode.hostname": host,
        }
        for name in ("namenode.http-address", "datanode.http.address", "datanode.ipc.address"):
            self._settings[f"dfs.{name}"] = f"{LOOPBACK}:0"
        self.conf = write_settings(folder / "client", self._settings)

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            conf = write_settings(self._folder / "name", self._settings | {"hadoop.tmp.dir": self._folder / "name"})
            subprocess.run(java(conf, f"{_SERVERS}.namenode.NameNode", "-format"), check=True, capture_output=True)
            self._start(conf, "namenode.NameNode", "RPC up at")()
            self.start_datanodes()
            on_failure.pop_all()
        return self

    def _start(self, conf, name, ready):
        """Gives a function that waits until the server has logged `ready`, and gives its process."""
        (conf / "log4j.properties").write_text(_LOG_TO_STDOUT)
        log = conf / "log"
        with log.open("wb") as output:
            process = self.enter_context(server(java(conf, f"{_SERVERS}.{name}"), output))

        def wait():
            wait_until(lambda: time.sleep(0.1) or process.poll() is not None or ready in log.read_text())
            assert process.poll() is None, log.read_text()
            return process

        return wait

    def start_datanodes(self):
        """Start those that are not running."""
        starting = {}
        for number, process in enumerate(self.datanodes):
            if process is None or process.poll() is not None:
                conf = self._folder / f"data{number}"
                own = {"hadoop.tmp.dir": conf, "dfs.datanode.address": f"{self._host}:{self._ports[number]}"}
                starting[number] = self._start(
                    write_settings(conf, self._settings | own), "datanode.DataNode", "sent block report"
                )
        for number, wait in starting.items():
            self.datanodes[number] = wait()


@contextmanager
def hdfs_url(folder, host):
    with Hdfs(folder, host, datanodes=1) as hdfs:
        yield hdfs.url


def compile_spark_jobs(folder):
    """Gives a function that runs a job of Spark2.scala, and gives the lines that it printed."""
    sources = [Path(__file__).with_name("Spark2.scala"), *(ROOT / f"benchmarks/spark/{n}.scala" for n in _SHARED)]
    subprocess.run(java(folder, "scala.tools.nsc.Main", "-usejavacp", "-nowarn", "-d", folder, *sources), check=True)

    def run(*arguments):
        environment = os.environ | {"SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_DIRS": str(folder)}
        done = subprocess.run(java(folder, *arguments), capture_output=True, text=True, cwd=folder, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run
