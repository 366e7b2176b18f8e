"""Brings a schedule or a plan file of an earlier version to today's, so that nothing else knows of versions.

The rules that a version implied become ordinary fields, and so the file keeps its count.
"""

from typing import Any

from ...model.migration import migrated_target
from .data import VERSION

_IMPLIED_TARGET: dict[int, dict[str, Any]] = {
    1: {"calibrated": False, "strict": False, "chips": 1, "message_cycles": 0, "rules_version": 1},
    2: {"calibrated": False},
}
_UNKNOWN_TO_VERSION_1 = ("topology", "link_bytes_per_cycle", "link_cycles", "hop_cycles", "vertices")


def migrated(values: dict[str, Any], version: int) -> dict[str, Any]:
    """The JSON value of a single schedule or a plan of `version`, as today's version would say it."""
    target, problem = values.get("target"), values.get("problem")
    if not isinstance(target, dict) or not isinstance(problem, dict):
        return values  # the reader says what is wrong with a malformed one
    if version == VERSION:
        return values | {"target": migrated_target(target)}
    if version == 1:
        target = {name: value for name, value in target.items() if name not in _UNKNOWN_TO_VERSION_1}
    if problem.get("dtype") == "int":
        problem = {"partials_type": "int"} | problem
    return values | {
        "target": migrated_target({"launch_cycles": 11} | target | _IMPLIED_TARGET[version]),
        "problem": problem | {"fast_math": True},
        "any_scale": version == 1,
    }
