"""Whatever goes wrong, the old or the new output stays whole."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import pipeline
from pipeline.dataset.sources import text_partition
from tests.helpers import COMMAND, SPARK, TRAIN, keyed_text, tree, vecpipe, wait_until

# Runs the command, but sends itself a signal when it comes to the given step.
STOP_AT = """
import importlib, os, sys, time
from pipeline.cli import main
number, module, owner, name, skip = sys.argv[1:6]
owner, calls = getattr(importlib.import_module(module), owner), []
original = getattr(owner, name)
def step(*arguments):
    calls.append(1)
    if len(calls) == int(skip) + 1:
        os.kill(os.getpid(), int(number))
        time.sleep(1)
    return original(*arguments)
setattr(owner, name, step)
main(sys.argv[6:])
"""
WRITING = ("pipeline.storage.publishing.publish", "Staging", "write", 1)
BETWEEN_RENAMES = ("pipeline.storage.places", "LocalPlace", "rename", 1)


@contextmanager
def signalled(number, step, *arguments):
    command = [sys.executable, "-c", STOP_AT, *map(str, (int(number), *step, *arguments))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def out(write, tmp_path):
    """An old output, alone in its folder."""
    pipeline.read_libsvm(write("old\x011 1:1\n")).to_parquet(out := tmp_path / "home/out")
    return out


def keys(out):
    return pipeline.read_parquet(out).keys()


def test_an_existing_target_needs_overwrite_which_leaves_nothing_stale(out):
    with pytest.raises(FileExistsError, match="overwrite"):
        pipeline.read_libsvm(TRAIN).to_parquet(out)
    pipeline.read_libsvm(TRAIN).to_parquet(out, overwrite=True)
    assert keys(out) == ["garden", "shoes", "toys"] and os.listdir(out.parent) == ["out"]


def test_an_empty_folder_or_a_link_is_a_good_target(out, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to(out)
    pipeline.read_libsvm(TRAIN).to_parquet(tmp_path / "empty")
    pipeline.read_libsvm(TRAIN).to_parquet(tmp_path / "link", overwrite=True)
    assert tree(tmp_path / "empty") == tree(out) and (tmp_path / "link").is_symlink()


def test_overwrite_never_takes_the_input_or_other_files(out, write, tmp_path):
    (tmp_path / "link").symlink_to(out)
    shutil.copytree(SPARK / "dense", tmp_path / "grid")
    pipeline.read_libsvm(TRAIN).to_libsvm(tmp_path / "text")
    write("notes", "notes/partition=a/thesis.txt")
    before = tree(tmp_path)
    for data, target in [
        (pipeline.read_parquet(tmp_path / "link"), out),
        (pipeline.read_parquet(out), out / "partition=old"),
        (pipeline.read_libsvm(f"{tmp_path}/text/*/*"), tmp_path / "text"),
        *((pipeline.read_libsvm(TRAIN), tmp_path / name) for name in ("notes", "grid", "in.libsvm", "home", ".")),
    ]:
        with pytest.raises(FileExistsError):
            data.to_parquet(target, overwrite=True)
    assert tree(tmp_path) == before


def test_bad_input_leaves_the_old_output(out, write):
    with pytest.raises(pipeline.ParseError):
        pipeline.read_libsvm(write(keyed_text(900) + b"bad\n", "bad"), blocksize=2000).to_parquet(out, overwrite=True)
    assert keys(out) == ["old"] and os.listdir(out.parent) == ["out"]


@pytest.mark.parametrize(
    "change", [lambda text: text + text, lambda text: text[:5000], lambda text: text.replace(b"k1", b"k2")]
)
@pytest.mark.parametrize("operation", ["compute", "to_parquet"])
def test_an_input_that_changes_during_the_run_is_an_error(out, write, monkeypatch, change, operation):
    path, parse = write(text := keyed_text(900), "live"), text_partition.Parsed
    os.utime(path, (0, 0))
    monkeypatch.setattr(text_partition, "Parsed", lambda *a, **k: path.write_bytes(change(text)) and parse(*a, **k))
    data = pipeline.read_libsvm(path, blocksize=2000)
    with pytest.raises(OSError, match="changed"):
        data.compute() if operation == "compute" else data.to_parquet(out, overwrite=True)
    assert keys(out) == ["old"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.parametrize("step", [WRITING, BETWEEN_RENAMES])
def test_an_interrupted_run_cleans_up(out, number, status, step):
    with signalled(number, step, "convert", TRAIN, out, "--overwrite") as process:
        assert process.wait() == status and "Traceback" not in process.stderr.read()
    assert keys(out) == ["old"] and os.listdir(out.parent) == ["out"]


@pytest.mark.parametrize("command", [("convert", TRAIN), ("grid", SPARK / "dense")])
def test_a_rerun_clears_what_a_killed_run_left(out, command):
    with signalled(signal.SIGKILL, WRITING, *command, out, "--overwrite") as process:
        assert process.wait() == -signal.SIGKILL
    assert keys(out) == ["old"] and len(os.listdir(out.parent)) == 2
    vecpipe(*command, out, "--overwrite")
    assert os.listdir(out.parent) == ["out"]


def test_copies_left_by_a_kill_inside_the_commit_stay_until_a_run_publishes(out, write):
    with signalled(signal.SIGKILL, BETWEEN_RENAMES, "convert", TRAIN, out, "--overwrite") as process:
        process.wait()
    vecpipe("convert", write("bad line"), out, status=1)
    (left,) = out.parent.iterdir()
    assert (keys(left / "old"), keys(left / "data")) == (["old"], ["garden", "shoes", "toys"])
    vecpipe("convert", TRAIN, out)
    assert os.listdir(out.parent) == ["out"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_writers_one_wins_whole_and_a_live_run_keeps_its_staging(write, tmp_path, overwrite):
    out = tmp_path / "home/out"
    with signalled(signal.SIGSTOP, WRITING, "convert", TRAIN, out, *["--overwrite"] * overwrite) as slow:
        os.waitpid(slow.pid, os.WUNTRACED)
        vecpipe("convert", write("quick\x011\n"), out)
        assert keys(out) == ["quick"] and len(os.listdir(out.parent)) == 2
        slow.send_signal(signal.SIGCONT)
        assert slow.wait() == (0 if overwrite else 1)
    assert keys(out) == (["garden", "shoes", "toys"] if overwrite else ["quick"]) and os.listdir(out.parent) == ["out"]


def test_a_writer_waits_for_anothers_commit(out, write):
    with signalled(signal.SIGSTOP, BETWEEN_RENAMES, "convert", TRAIN, out, "--overwrite") as first:
        os.waitpid(first.pid, os.WUNTRACED)
        with subprocess.Popen([*COMMAND, "convert", write("late\x011\n"), out, "--overwrite", "-q"]) as second:
            wait_until(lambda: len([*out.parent.glob(".*/data/_SUCCESS")]) == 2)
            first.send_signal(signal.SIGCONT)
        assert (first.wait(), second.returncode) == (0, 0)
    assert keys(out) == ["late"] and os.listdir(out.parent) == ["out"]


@pytest.mark.parametrize("command", [("convert", TRAIN), ("grid", SPARK / "dense_sync")])
def test_a_full_disk_leaves_the_old_output(tmp_path, command):
    """On a real small filesystem where one can be mounted, and else under a limit on file size."""
    mounted = not subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=28k", "none", tmp_path], capture_output=True
    ).returncode
    try:
        pipeline.read_libsvm(TRAIN)["shoes"].to_parquet(tmp_path / "out")
        limit = None if mounted else lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        message = vecpipe(*command, tmp_path / "out", "--overwrite", status=1, preexec_fn=limit).stderr
        assert ("No space left" if mounted else "too large") in message
        assert keys(tmp_path / "out") == ["shoes"] and os.listdir(tmp_path) == ["out"]
    finally:
        if mounted:
            subprocess.run(["umount", tmp_path], check=True)


def test_many_keys_and_files_need_few_descriptors(write, tmp_path):
    for number in range(300):
        write(f"k{number}\x011 1:1\n", f"in/{number}")
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))}
    vecpipe("convert", tmp_path / "in", tmp_path / "out", **few)
    assert "300 keys" in vecpipe("inspect", tmp_path / "out", **few).stdout
