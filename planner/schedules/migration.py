"""Brings a schedule or a plan file of an earlier version to today's, so that nothing else knows of versions.

The rules that a version implied become ordinary fields, and so the file keeps its count.
"""

from typing import Any

import numpy as np

from ...model.migration import migrated_target
from ..support.errors import CheckError
from .data import LINK_FIELDS, VERSION, ScheduleData
from .steps import Compute, Kind

_IMPLIED_TARGET: dict[int, dict[str, Any]] = {
    1: {"calibrated": False, "strict": False, "chips": 1, "message_cycles": 0, "rules_version": 1},
    2: {"calibrated": False},
}
_UNKNOWN_TO_VERSION_1 = (*LINK_FIELDS, "vertices")
_OPS_OF_VERSION_3 = ("formula", "argmax", "argmin")
_KINDS_OF_VERSION_3 = (Kind.VECTOR, Kind.ARG)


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


def require_known_to(version: int, schedule: ScheduleData) -> None:
    """Raises `CheckError` if a schedule uses what came after the `version` that its file states."""
    if version >= 3:
        return
    if schedule.operation in _OPS_OF_VERSION_3:
        raise CheckError(f"version {version} has no {schedule.operation}; that needs version 3")
    for index, step in enumerate(schedule.steps):
        if isinstance(step, Compute):
            kinds = step.vertices["kind"]
            too_new = np.isin(kinds, _KINDS_OF_VERSION_3)
            if too_new.any():
                vertex = too_new.argmax()
                raise CheckError(
                    f"step {index}, vertex {vertex}: version {version} has no {Kind(kinds[vertex]).label} "
                    "vertex; that needs version 3"
                )
