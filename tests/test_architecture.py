"""The rules of the layout: who may import whom, what loads when, and what is public."""

import ast
import importlib
import subprocess
import sys
import tomllib

import pytest

from support import FOLDERS, MODULES, ROOT

MAY_IMPORT = {"vertices": [], "exchange": [], "model": ["vertices", "exchange"], "planner": FOLDERS}
# Each subpackage of the planner may import those before it. A plan also knows how to show itself.
STEPS = [
    "support",
    "problem",
    "layout",
    "steps",
    "emit",
    "schedules",
    "replay",
    "kernels",
    "lowering",
    "strategies",
    "graph",
    "solver",
    "search",
    "analysis",
    "reports",
    "api",
    "workloads",
    "cli",
]
LATER = {("reports", "api"), ("search", "analysis")}


def imports(module):
    """The modules of the project that `module` imports."""
    path = MODULES[module]
    package = module.split(".")[: None if path.name == "__init__.py" else -1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield [*package[: len(package) + 1 - node.level], *(node.module or "").split(".")]
        elif isinstance(node, ast.ImportFrom | ast.Import):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            )
            assert not any(name.startswith("tilereduce") for name in names), (
                f"{module} must import relatively"
            )


def test_folders_import_only_those_before_them():
    for module in MODULES:
        _, folder, *inside = module.split(".")
        for _, other, *rest in imports(module):
            assert other == folder or other in MAY_IMPORT[folder], (module, other)
            if other == folder == "planner" and inside and (inside[0], rest[0]) not in LATER:
                assert STEPS.index(rest[0]) <= STEPS.index(inside[0]), (module, rest)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from tilereduce.model import Target", ["ortools"]),
        ("from tilereduce.planner import check", ["ortools", "tilereduce.planner.search"]),
        ("import tilereduce.planner.cli.plan", ["ortools", "networkx"]),
        ("import tilereduce.planner.cli", ["numpy"]),
    ],
)
def test_heavy_modules_load_only_when_needed(code, unwanted):
    script = f"{code}; import sys; print(*(name for name in {unwanted} if name in sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout.strip() == b""
    )


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_public_name_exists_and_is_no_modules_name(folder):
    package = importlib.import_module(f"tilereduce.{folder}")
    assert (ROOT / folder / "py.typed").exists()
    for name in package.__all__:
        assert getattr(package, name) is not None
        assert f"tilereduce.{folder}.{name}" not in MODULES


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {module for module, path in MODULES.items() if path.name == "__init__.py"}
