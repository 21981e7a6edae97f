"""Each package imports only from those before it."""

import ast

import pytest

from tests.helpers import ROOT

LAYERS = [
    {"errors", "progress", "arrays"},
    {"compiled"},
    {"storage"},
    {"rows"},
    {"formats"},
    {"scheduling"},
    {"dataset"},
    {"grid"},
    {"compat", "learn", "inspection"},
    {"cli"},
    {"__init__", "__main__"},
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
MODULES = sorted(path.relative_to(ROOT / "pipeline") for path in (ROOT / "pipeline").rglob("*.py"))


def imports(module):
    for node in ast.walk(ast.parse((ROOT / "pipeline" / module).read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + name.name).split(".") for name in node.names)


def breaches(module):
    own = module.with_suffix("").parts
    for package, *names in imports(module):
        if package in ("dask", "distributed") and RANKS[own[0]] < RANKS["scheduling"]:
            yield package
        if package == "pipeline" and names and RANKS[names[0]] > RANKS[own[0]]:
            yield ".".join(names)


def test_imports_point_one_way_and_formats_know_nothing_of_dask():
    assert len(MODULES) > 50 and {str(module): found for module in MODULES if (found := [*breaches(module)])} == {}


@pytest.mark.parametrize("package", ["dataset", "grid"])
def test_sources_and_steps_know_nothing_of_sinks(package):
    upstream = [module for module in MODULES if module.parts[0] == package and module.parts[1] in ("sources", "steps")]
    assert upstream and [module for module in upstream if any("sinks" in names for names in imports(module))] == []
