import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, SPARK, same_bits, stored_grid, vecpipe
from tests.spark_fixtures import expected_grid

KERNEL = """from pipeline.compiled.jit import kernel
from pipeline.formats.far import (
    helpers,
)
@kernel
def answer(): return helpers.constant()
"""
HELPER = """from pipeline.compiled.jit import helper
from pipeline.rows.constants import VALUE
@helper
def constant(): return VALUE + {}
"""


@pytest.fixture
def run(tmp_path, write):
    """Call a kernel in a copy of the package. Gives its answer, and whether that came from the cache."""
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    write(KERNEL, "pipeline/grid/sample.py"), write(HELPER.format(0), "pipeline/formats/far/helpers.py")
    write("VALUE = 1", "pipeline/rows/constants.py")

    def run(before="pass"):
        script = f"{before}; from pipeline.grid.sample import answer; print(answer(), len(answer.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        printed = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, env=environment)
        return tuple(map(int, printed.split()))

    return run


def test_an_edit_to_a_helper_in_any_folder_is_a_miss(run, write):
    assert (run(), run()) == ((1, 0), (1, 1))
    write(HELPER.format(10), "pipeline/formats/far/helpers.py")
    assert run() == (11, 0)
    write("VALUE = 2", "pipeline/rows/constants.py")
    assert (run(), run()) == ((12, 0), (12, 1))


@pytest.mark.parametrize(
    "change", ["del c.CompileResultCacheImpl", "c.CompileResultCacheImpl.rebuild = None", "c.NullCache.new = None"]
)
def test_a_change_to_numbas_private_parts_only_loses_the_cache(run, change):
    assert (run(), run(f"import numba.core.caching as c; {change}")) == ((1, 0), (1, 0))


def test_a_change_to_numbas_private_library_only_slows_compiling(run):
    hidden = "g.CPUCodeLibrary.__dir__ = lambda self: []"
    assert run(f"import numba.core.codegen as g; {hidden}") == (1, 0)


def test_the_compile_cache_may_be_cold_damaged_or_unwritable(tmp_path):
    def check(**environment):
        done = vecpipe(
            "grid",
            SPARK / "dense",
            tmp_path / "out",
            "--overwrite",
            env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | environment,
        )
        assert same_bits(stored_grid(tmp_path / "out"), expected_grid("dense")) and not done.stderr
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*.nbc")}

    cached = check()
    assert len(cached) > 2 and check() == cached
    for number, path in enumerate(cached):
        content = path.read_bytes()
        path.write_bytes([content[:100], content[:3000] + bytes(500) + content[3500:], b""][number % 3])
    assert not check().items() & cached.items()
    (tmp_path / "file").touch()
    check(NUMBA_CACHE_DIR=str(tmp_path / "file/cache"), NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator")
