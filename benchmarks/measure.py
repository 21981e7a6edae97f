"""Timing calls and whole processes."""

import gc
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.generate import DATA

OUT = DATA / "out"
VECPIPE = [sys.executable, "-m", "pipeline"]
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}  # pip keeps the bytecode of the peers, so ours is kept too

# A child starts with its parent's peak memory, so a small process in between does the measuring.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def median(call, runs=9, budget=4.0, before=lambda: None):
    """The median of up to `runs` times, stopping after three once `budget` seconds are spent."""
    times = []
    while len(times) < min(runs, 3) or (len(times) < runs and sum(times) < budget):
        before()
        gc.collect(0)
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times)


def clear(folder=OUT):
    shutil.rmtree(folder, ignore_errors=True)


def process(command, runs=1, env=None, before=clear):
    """The median of some runs of a command, with the largest peak memory of them."""
    finished, env = [], os.environ | _AS_INSTALLED | (env or {})
    for _ in range(runs):
        before()
        arguments = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        done = subprocess.run(arguments, capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stderr
        seconds, peak = done.stdout.splitlines()[-1].split()
        finished.append(Finished(float(seconds), int(peak), done.stdout))
    return sorted(finished)[len(finished) // 2]._replace(peak_bytes=max(run.peak_bytes for run in finished))


def spark(*arguments, **options):
    return process([Path(__file__).parent / "spark/run", *arguments], env={"PYTHON": sys.executable}, **options)


def warmest(finished, name):
    """The least of the times that a Spark job printed under this name."""
    return min(map(float, re.findall(rf"{name}=([\d.]+)", finished.output)))


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*.parquet"))


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def compared(work, ours, peer, theirs, target=None):
    """A row of a table."""
    verdict = "" if target is None else f"{target}x" + ("" if theirs / ours >= target else ", **missed**")
    return {
        "work": work,
        "vecpipe": duration(ours),
        "peer": peer,
        "its time": duration(theirs),
        "ratio": f"{theirs / ours:.1f}x",
        "target": verdict,
    }
