"""Access to the reference material beside the checkout. Tests that need it skip when it is not there."""

import csv
import functools
import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
FOLDERS = ["vertices", "exchange", "model", "planner"]
UNCALIBRATED = {"calibrated": False, "launch_cycles": 11}
"""The fields of a target that costs just what PopLibs estimates, as most reference counts assume."""
MODULES = {
    ".".join(["tilereduce", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__"): path
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.py"))
}


def shared(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"the reference material ../shared/{name} is not there")
    return path


def shared_rows(name):
    with shared(name).open(newline="") as file:
        return list(csv.DictReader(file))


@functools.cache
def shared_checker():
    """The independent checker, as a module: `check(dict)` returns (cycles, peak bytes) or raises Illegal."""
    spec = importlib.util.spec_from_file_location("check_schedule", shared("tools/check_schedule.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
