"""The rules of the layout: what loads when, and what is public. import-linter holds the layers."""

import importlib
import subprocess
import sys

import grimp
import networkx as nx
import pytest

from support import FOLDERS, MODULES, ROOT


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from tilereduce.model import Target", ["ortools"]),
        ("from tilereduce.planner import check", ["ortools", "tilereduce.planner.search"]),
        ("import tilereduce.planner.cli.plan", ["ortools", "networkx", "chardet", "importlib.metadata"]),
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


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those only for type checking, count too."""
    imports = grimp.build_graph(*(f"tilereduce.{folder}" for folder in FOLDERS), cache_dir=None)
    graph = nx.DiGraph({module: imports.find_modules_directly_imported_by(module) for module in MODULES})
    assert graph.number_of_edges() > len(MODULES)
    assert [sorted(circle) for circle in nx.strongly_connected_components(graph) if len(circle) > 1] == []
