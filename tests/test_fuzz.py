"""Seeded slices of the fuzzers, each in a process of its own since bounds checks are set at compile time."""

import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize(("fuzzer", "inputs"), [("fuzz_text", 4000), ("fuzz_grid", 20_000), ("fuzz_parquet", 5000)])
def test_fuzzing_finds_nothing(fuzzer, inputs):
    done = subprocess.run(
        [sys.executable, "-m", f"tests.{fuzzer}", str(inputs)], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.startswith(f"{inputs} inputs"), done.stdout + done.stderr
