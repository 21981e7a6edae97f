"""The README, the docstrings and the examples run as they are written."""

import doctest
import importlib
import re
import shlex
import subprocess
import sys

import pytest

import pipeline
from tests.helpers import ROOT, vecpipe


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readme(checkout):
    readme, names = (ROOT / "README.md").read_text(), {}
    for command in re.findall(r"^vecpipe ((?:inspect|convert|grid|map) .*)", readme, re.MULTILINE):
        assert re.search("rows|cells", vecpipe(*shlex.split(command)).stdout)
    exec("".join(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)), names)
    assert str(names["data"].num_features()) in readme and names["grid"].shape == (54, 36)


@pytest.mark.filterwarnings("ignore::pipeline.DataLeftOutWarning")
@pytest.mark.parametrize("page", ["inputs", "libsvm", "datasets", "training", "formats", "command"])
def test_the_examples_on_a_page(checkout, page):
    blocks, names = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for command in code.splitlines() if language == "sh" else ():
            assert "rows" in vecpipe(*shlex.split(command)[1:]).stdout


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                anchor
            )


@pytest.mark.parametrize(
    "module",
    ["compat", "dataset.api", "dataset.reading", "rows.examples", "learn", "progress", "grid.api", "grid.maps"],
)
def test_docstrings(checkout, module):
    result = doctest.testmod(
        importlib.import_module(f"pipeline.{module}"), extraglobs={"folder": checkout, "pipeline": pipeline}
    )
    assert result.attempted and not result.failed


def test_the_example_trains_a_good_model_for_each_key():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/model_per_key.py"], text=True)
    scores = dict(re.findall(r"^([a-z]+) +([\d.]+)$", printed, re.MULTILINE))
    assert list(scores) == ["garden", "shoes", "toys"] and min(map(float, scores.values())) > 0.8


def test_each_promise_names_a_test_that_exists():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/operations.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in tests] == []
