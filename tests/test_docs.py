"""The examples of the manual and the docstrings run, and the manual's links lead somewhere."""

import doctest
import importlib
import re
import runpy
import shlex

import pytest

from support import MODULES, ROOT
from tilereduce.planner.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
EXACT = {"README.md", "tutorial.md"}  # pages whose commands must print just what the page shows


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names, text = {"__name__": "__main__"}, page.read_text()
    for language, block in BLOCK.findall(text):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        for command, shown in re.findall(
            r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.replace("\\\n", ""), re.MULTILINE
        ):
            if command.startswith("tilereduce"):
                capsys.readouterr()
                assert main(shlex.split(command, comments=True)[1:]) == 0, command
                if page.name in EXACT and shown.strip():
                    assert capsys.readouterr().out.strip() == shown.strip()
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("module", [name for name, path in MODULES.items() if ">>>" in path.read_text()])
def test_a_modules_docstring_examples_hold(module):
    failed, tried = doctest.testmod(importlib.import_module(module))
    assert (failed, tried > 0) == (0, True)


def test_the_demo_checks_nine_plans(capsys):
    runpy.run_path(str(ROOT / "examples" / "poplibs_benchmarks.py"), run_name="__main__")
    assert capsys.readouterr().out.count("legal   agrees") == 9
