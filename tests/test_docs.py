"""The examples of the manual and the docstrings run, and the manual's links lead somewhere."""

import dataclasses
import doctest
import importlib
import re
import runpy
import shlex

import pytest

from support import MODULES, ROOT
from tilereduce.planner import Constraints, Effort, Stage
from tilereduce.planner.cli import main
from tilereduce.planner.lowering.decisions import Decisions
from tilereduce.planner.lowering.stage_decision import StageDecision
from tilereduce.planner.starts.registry import RECORDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ tilereduce ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
EXACT = {"README.md", "machines.md", "tutorial.md"}  # their commands must print just what the page shows


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tilereduce.planner.strategies.registry._REGISTERED", {})  # a page may add to it
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for command, shown in COMMAND.findall(block) if language == "console" else []:
            capsys.readouterr()
            assert main(shlex.split(command.replace("\\\n", ""), comments=True)) == 0, command
            if page.name in EXACT and shown.strip():
                assert capsys.readouterr().out.strip() == shown.strip()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        assert not anchor or anchor in anchors(linked), f"{path}#{anchor}"


def test_the_code_names_only_pages_that_exist():
    scripts = [*(ROOT / "benchmarks").rglob("*.py"), *(ROOT / "examples").rglob("*.py")]
    for path in [*MODULES.values(), *scripts]:
        for page in re.findall(r"docs/[\w-]+\.md", path.read_text()):
            assert (ROOT / page).exists(), f"{path} names {page}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*\]\(docs/(.*)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES[1:]]


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        ("api.md", [Constraints, Stage]),
        ("schedules.md", [Decisions, *RECORDS.values(), StageDecision]),
        ("search.md", [Effort]),
    ],
)
def test_a_page_names_every_field(page, kinds):
    named = re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text())))
    assert {field.name for kind in kinds for field in dataclasses.fields(kind)} - set(named) == set()


@pytest.mark.parametrize("module", [name for name, path in MODULES.items() if ">>>" in path.read_text()])
def test_a_modules_docstring_examples_hold(module):
    failed, tried = doctest.testmod(importlib.import_module(module))
    assert (failed, tried > 0) == (0, True)


def test_the_demo_checks_nine_plans(capsys):
    runpy.run_path(str(ROOT / "examples" / "poplibs_benchmarks.py"), run_name="__main__")
    assert capsys.readouterr().out.count("legal   agrees") == 9
