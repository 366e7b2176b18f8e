"""One planned reduction of a workload, and its cells."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...model.target import TARGET_FIELDS, Target
from ..analysis.stages import PARTS, Stage, StagePass
from ..analysis.techniques import Technique
from ..formula.formula import Formula
from ..items.workload import Item
from ..settings.formulas import formula_cells
from ..settings.requests import Request
from ..settings.table import SETTINGS, Group, settings_of
from ..support.digests import digest
from .words import printable, shortened

_DESCRIPTION = ("shape", "axes", "op", "dtype", "out_dtype", "partials_type", "scale", "update", "tiles")
_CUSTOM = "(custom)"
_SEARCH = ("layout", "out_layout", "strategy")
_RESULTS = (
    "cycles",
    "lower_bound",
    "popops_cycles",
    "gain",
    "joint_group",
    "joint_cycles",
    "total_cycles",
    "share",
    "elementwise_cycles",
    "node_cycles",
    "peak_bytes",
    "limited_by",
    "fan_ins",
    "limits_hit",
    "status",
    "error",
)
OWN_COLUMNS = ("name", "count", *_RESULTS, "stages", "plan_file")
"""The columns of a result that are not settings."""


def ratio_of(above: int | None, below: int | None) -> float | None:
    """One count of cycles over another, to four places, or `None` if there is no such number."""
    if above is None or below is None or (above and not below):
        return None
    return round(above / below, 4) if below else 1.0


@dataclass(frozen=True)
class Row:
    """One reduction. `cycles`, `lower_bound` and `gain` are for one run of it alone."""

    item: Item
    problem: Request | None = field(default=None, compare=False)
    status: str = ""
    """The plan's, or else `no plan`, `bad input` or `failed`."""
    error: str | None = None
    plan: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """What `tilereduce plan --json` prints."""
    popops_cycles: int | None = None
    elementwise_cycles: int | None = None
    """An estimate of the work around the reduction, outside its schedule."""
    joint_group: int | None = None
    """Rows with the same number run together."""
    joint_cycles: int | None = None
    """The cycles of that whole group."""
    total_cycles: int | None = None
    """What the row adds to the total: `cycles` times its count, or its proportion of `joint_cycles`."""
    share: float | None = None
    node_cycles: int | None = None
    """An estimate for its whole ONNX node: the reductions and the element-wise work."""
    fan_ins: tuple[int, ...] | None = None
    """The reduction factor of each exchange."""
    plan_file: str | None = None
    """Where the plan was saved."""
    chosen_layout: str | None = None
    """If the layout was free, the planner's choice as `--layout` takes it."""
    decisions: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The plan's decisions, as its file has them."""
    joint_parts: Mapping[str, int] | None = None
    """The sync, exchange and compute of `joint_cycles`."""

    @property
    def name(self) -> str:
        """The name in the list, or the node's."""
        return self.item.name

    @cached_property
    def problem_key(self) -> str:
        """A text that is the same for rows that pose the same problem."""
        return digest(self.problem)

    @property
    def description(self) -> str:
        """What the row computes, in a few words. It is empty if the row poses no problem."""
        if self.problem is None:
            return ""
        if not isinstance(self.problem.reduction, Formula):
            return str(self.problem.reduction)
        if about := self.item.description:
            axes = f" over {_axes_text(about['axes'])}" if about.get("axes") else ""
            return f"{about['op']} of {about['dtype']} {'x'.join(map(str, about['shape']))}{axes}"
        record = self.to_record()
        return printable(f"{shortened(record['formula'])} of {shortened(record['inputs'])}")

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The stages of its plan, if it has one."""
        return tuple(map(_stage_from_json, self.plan.get("stages", ())))

    @cached_property
    def parts(self) -> dict[str, int]:
        """The sync, exchange and compute of `cycles`."""
        return {part: sum(stage[part] for stage in self.plan.get("stages", ())) for part in PARTS}

    @property
    def cycles(self) -> int | None:
        """Model cycles, or `None` if there is no plan."""
        return self.plan.get("cycles")

    @property
    def lower_bound(self) -> int | None:
        """Cycles that no schedule can beat; for a composite, none that follows a usual formula."""
        return self.plan.get("lower_bound")

    @property
    def peak_bytes(self) -> int | None:
        """The most that is ever live on one tile."""
        return self.plan.get("peak_bytes")

    @property
    def limited_by(self) -> str | None:
        """What most of the cycles go to: `sync`, `exchange` or `compute`."""
        return self.plan.get("limited_by")

    @property
    def limits_hit(self) -> list[str] | None:
        """The effort limits that cut the search short."""
        return self.plan.get("limits_hit")

    @property
    def gain(self) -> float | None:
        """The cycles of `popops` over the plan's."""
        return ratio_of(self.popops_cycles, self.cycles)

    def to_record(self) -> dict[str, Any]:
        """The row of the CSV file. A carried column named like one of ours gets `input_` in front."""
        given = {name: as_cell(value) for name, value in self.item.settings.items() if name != "constraints"}
        if not isinstance(self.item.settings.get("target"), str | os.PathLike):
            given.pop("target", None)
        settings = dict.fromkeys((*_DESCRIPTION, *_SEARCH)) | given
        if self.problem is not None:
            settings |= _as_cells(self.problem, given)
        if self.chosen_layout is not None:  # it spells out the settings of a linear layout too
            settings |= {setting.name: None for setting in settings_of(Group.LINEAR) if setting.name in given}
            settings["layout"] = self.chosen_layout
        settings |= self.item.description
        record = {"name": self.name, **settings, "count": self.item.count}
        record |= {name: as_cell(getattr(self, name)) for name in _RESULTS}
        record |= {"plan_file": self.plan_file} if self.plan_file else {}
        for column, value in self.item.extras.items():
            while column in record or column in OWN_COLUMNS or column in SETTINGS:
                column = f"input_{column}"
            record[column] = value
        return record

    def to_dict(self) -> dict[str, Any]:
        """The record, with the rest of the plan's own JSON."""
        record = self.to_record()
        rest = {name: value for name, value in self.plan.items() if name not in record}
        return {**record, "stages": [], **rest}


def _stage_from_json(values: Mapping[str, Any]) -> Stage:
    passes = [
        StagePass(tuple(one["computes"]), tuple(one["values"]), one["vertices"], one["cycles"])
        for one in values["passes"]
    ]
    return replace(
        Stage(**values),
        vertices=tuple(values["vertices"]),
        techniques=tuple(Technique(**one) for one in values["techniques"]),
        carries=tuple(values["carries"]),
        passes=tuple(passes),
    )


def _axes_text(axes: Sequence[int]) -> str:
    return f"{'axis' if len(axes) == 1 else 'axes'} {','.join(map(str, axes))}"


def _as_cells(problem: Request, given: Mapping[str, Any]) -> dict[str, Any]:
    """Cells from which a list gives the same problem again, whether they came from a row or from a flag."""
    target, default, constraints = problem.target, Target(), problem.constraints.to_dict()
    cells = _subject_cells(problem, given) | {"tiles": target.tiles}
    for name in TARGET_FIELDS:
        if name in given or ("target" not in given and getattr(target, name) != getattr(default, name)):
            cells[name] = getattr(target, name)
    cells |= {name: given.get(name) or as_cell(getattr(problem, name)) for name in _SEARCH}
    if any(setting.name in given for setting in settings_of(Group.LINEAR)):  # their own columns say the rest
        cells["layout"] = given.get("layout") or "linear"
    if "effort" in given:
        cells["effort"] = str(problem.effort)
    cells |= {name: as_cell(value) for name, value in constraints.items()}
    return cells | ({"pins": " ".join(map(str, problem.constraints.pins))} if "pins" in constraints else {})


def _subject_cells(problem: Request, given: Mapping[str, Any]) -> dict[str, Any]:
    """The cells of the reduction or the formula. A formula that came as text keeps its words."""
    if not isinstance(problem.reduction, Formula):
        return problem.reduction.to_dict()
    cells = formula_cells(problem.reduction)
    return cells | ({"formula": given["formula"]} if given["formula"] != _CUSTOM else {})


def as_cell(value: object) -> Any:
    """A setting as one cell."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and abs(value) < 1e300):
        return value
    if isinstance(value, list | tuple) and all(isinstance(each, int | str) for each in value):
        return list(value)
    return _CUSTOM if isinstance(value, Iterable | Formula) or callable(value) else str(value)
