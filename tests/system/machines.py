"""Machines made of Linux namespaces, which have no route to the outside. They need `unshare`, `nsenter` and `ip`.

with Machine() as machine:  # has only loopback, so what it runs may listen on every interface
    result = machine.call(function, argument)
"""

import os
import pickle
import select
import signal
import subprocess
import sys
import traceback
from contextlib import ExitStack

import cloudpickle

from tests.helpers import ROOT

_OWN_NETWORK = ["unshare", "--user", "--map-root-user", "--net"]
_SECONDS = 300

_entered = ExitStack()


def can_make_machines():
    probe = " ".join([*_OWN_NETWORK, "nsenter --version &&", *_OWN_NETWORK, "ip link add hub type bridge"])
    return subprocess.run(probe, shell=True, capture_output=True).returncode == 0


class Machine:
    """A Python process in a network namespace of its own, which calls the functions that it is sent."""

    def __init__(self, namespaces=_OWN_NETWORK, env=None):
        command = [*namespaces, sys.executable, "-c", f"from {__name__} import _serve; _serve()"]
        environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.pid = self._process.pid
        self.run("ip link set lo up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.communicate()

    def call(self, function, *arguments, **options):
        cloudpickle.dump((function, arguments, options), self._process.stdin)
        self._process.stdin.flush()
        assert select.select([self._process.stdout], [], [], _SECONDS)[0], "waited too long"
        result, error = pickle.load(self._process.stdout)
        if error:
            raise error
        return result

    def enter(self, function, *arguments, **options):
        """Enter the context that the function makes, such as a server, for as long as the machine runs."""
        return self.call(_enter, function, *arguments, **options)

    def run(self, *commands):
        for command in commands:
            self.call(subprocess.check_call, command.split())


class Network(ExitStack):
    """Machines on one bridge, at 10.9.0.N. Each has an empty disk of its own at `private`, its temporary folder."""

    def __init__(self, private):
        super().__init__()
        self._private, self._count = private, 0
        self._hub = self.enter_context(Machine())
        self._hub.run("ip link add hub type bridge", "ip link set hub up")

    def add_machine(self, env=None):
        self._count += 1
        inside = ["nsenter", f"--target={self._hub.pid}", "--user", "--preserve-credentials"]
        env = {"TMPDIR": str(self._private)} | (env or {})
        machine = self.enter_context(Machine([*inside, "unshare", "--net", "--mount", "--ipc"], env))
        machine.host, cable = f"10.9.0.{self._count}", f"cable{self._count}"
        self._hub.run(f"ip link add {cable} type veth peer name eth0 netns {machine.pid}")
        self._hub.run(f"ip link set {cable} master hub up")
        machine.run(f"ip address add {machine.host}/24 dev eth0", "ip link set eth0 up")
        for folder in (self._private, "/dev/shm"):
            machine.call(subprocess.check_call, ["mount", "-t", "tmpfs", "tmpfs", folder])
        return machine


def _enter(function, *arguments, **options):
    return _entered.enter_context(function(*arguments, **options))


def _serve():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with _entered:
        while sys.stdin.buffer.peek(1):
            function, arguments, options = pickle.load(sys.stdin.buffer)
            try:
                answer = function(*arguments, **options), None
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = None, error
            answers.write(cloudpickle.dumps(answer))
            answers.flush()
