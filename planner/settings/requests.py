"""From values under the names of the command's flags to the arguments of `plan`."""

import os
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...model.target import Target
from ...vertices.dtypes import parse_dtype
from ...vertices.names import unknown
from ..formula.formula import Formula
from ..layout.formula_shards import layouts_of_inputs
from ..layout.linear import Linear
from ..layout.posing import make_problem
from ..layout.shards import as_shard
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, Effort, effort_of
from ..problem.reduction import Reduction
from ..problem.targets import resolve_target
from .blame import SettingError, blaming
from .by_name import ByName, by_name
from .file_cells import names_file
from .formulas import FORMULA_SETTINGS, formula_of, is_formula
from .strategies import allow_code
from .table import SETTINGS, Group, settings_of


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of one call of `plan`."""

    reduction: Reduction | Formula
    target: Target
    constraints: Constraints
    layout: Any = "linear"
    out_layout: Any = "free"
    strategy: Any = "best"
    time_limit: float | None = None
    effort: Effort = DEFAULT_EFFORT


def setting_names(words: Iterable[object], others: Iterable[str] = ()) -> list[str | None]:
    """The setting, or one of `others`, that each word names.

    An alias counts only if the real name and the aliases before it are absent, so that a column `dim`
    beside a column `axis` can mean something else.

    >>> setting_names(["Out-Layout", "type", "axis", "Axes"])
    ['out_layout', 'dtype', None, 'axes']
    """
    keys = [re.sub(r"[\W_]", "", str(word).lower()) for word in words]
    known = {name.replace("_", ""): name for name in (*SETTINGS, *others)}
    for name, setting in SETTINGS.items():
        present = [key for key in (name.replace("_", ""), *setting.aliases) if key in keys]
        if present:
            known[present[0]] = name
    return [known.get(key) for key in keys]


def only_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` under their real names. A name that is no setting is an error."""
    names = setting_names(values)
    for word, name in zip(values, names, strict=True):
        if name is None or names.count(name) > 1:
            raise ValueError(f"{name} is given twice") if name else unknown("setting", word, SETTINGS)
    return dict(zip(map(str, names), values.values(), strict=True))


def check_setting(name: str, given: Any) -> Any:
    """A value that the caller gives for all rows. Raises `ValueError` if it would suit no row at all."""
    if name == "strategy":
        return allow_code(given)
    with blaming(name):
        if SETTINGS[name].by_name and isinstance(named := by_name(given), ByName):
            return named.changed(partial(check_setting, name))
        value = SETTINGS[name].read_cell(given)
        if name in FORMULA_SETTINGS:  # each can be checked only beside the other
            return value
        is_pipe = names_file(name, given) and not os.path.isfile(given)  # which only one row could read
        if name == "target" and is_pipe:
            value = resolve_target(value)
        if name in ("dtype", "out_dtype", "partials_type"):
            return str(parse_dtype(value))
        if name == "op":
            _require_op(value)
        if name in ("layout", "out_layout") and isinstance(value, str) and names_file(name, value):
            # The file was not found. Posing a problem with it raises the planner's own message.
            layouts: dict[str, Any] = {"layout": "free", "out_layout": "free", name: value}
            make_problem(Reduction(1, (), dtype="float"), Target(), **layouts, constraints=Constraints())
    if name == "shape":
        return list(_reduction({"shape": value, "axes": ()}).shape)
    if name not in ("axes", "op"):
        lenient = {"op": "layer_norm" if name == "epsilon" else "add", "tiles": 1, "topology": "ring"}
        problem_of({"shape": 1, "axes": 0, **lenient, name: value})
    return given if names_file(name, given) and not is_pipe else value


def _require_op(value: Any) -> None:
    try:
        Reduction(1, 0, value, "bool")
    except ValueError:
        Reduction(1, 0, value, "float")


def problem_of(settings: Mapping[str, Any]) -> Request:
    """The problem that `settings` describe, in which `None` means not given. Raises `SettingError`."""
    values = {}
    for name, value in settings.items():
        if value is not None:
            with blaming(name):
                values[name] = SETTINGS[name].read_cell(value) if name in SETTINGS else value
    with blaming("time_limit"):
        if "time_limit" in values and not float(values["time_limit"]) >= 0:
            raise ValueError(f"the time limit must be seconds, not {values['time_limit']!r}")
    with blaming("effort"):
        values["effort"] = effort_of(values.get("effort", DEFAULT_EFFORT))
    if is_formula(values):
        formula = formula_of(values)
        surroundings = _formula_layouts(formula, values) | _given(values, Group.SEARCH)
        return Request(formula, _target(values), _constraints(values), **surroundings)
    require_no_names(values)
    reduction = _reduction(values)
    search: dict[str, Any] = {"out_layout": "input" if reduction.keeps_shape else "free"}
    search |= _given(values, Group.LAYOUTS, Group.SEARCH) | _linear(values)
    return Request(reduction, _target(values), _constraints(values), **search)


def require_no_names(values: Mapping[str, Any]) -> None:
    """Refuses values by name in the settings of a reduction, whose input and result have none."""
    for name, value in values.items():
        if isinstance(value, ByName):
            raise SettingError(name, f"{name} is given by name ({value}), which needs a formula")


def _formula_layouts(formula: Formula, values: Mapping[str, Any]) -> dict[str, Any]:
    """The layouts as `plan` takes them. The settings of `Linear` hold for each input that is linear."""
    layouts: dict[str, Any] = {"layout": "linear", "out_layout": None} | _given(values, Group.LAYOUTS)
    for setting, names, what in (
        ("layout", formula.inputs, "input"),
        ("out_layout", formula.outputs, "result"),
    ):
        if isinstance(given := layouts[setting], ByName):
            with blaming(setting):
                if setting == "layout" and (shard := as_shard(given.default)):
                    given = ByName(layouts_of_inputs(formula, shard) | dict(given.named))
                layouts[setting] = given.spread_over(names, what)
    if not isinstance(values.get("layout"), ByName):
        return layouts | _linear(values)
    each = dict.fromkeys(formula.inputs, "linear") | layouts["layout"]
    linear = [name for name, layout in each.items() if str(layout) == "linear"]
    if tuned := _linear({**values, "layout": "linear" if linear else values["layout"]}):
        layouts["layout"] |= dict.fromkeys(linear, tuned["layout"])
    return layouts


def _given(values: Mapping[str, Any], *groups: Group, but: Container[str] = ()) -> dict[str, Any]:
    """The values of these groups' settings, in the order of the table."""
    names = [setting.name for setting in settings_of(*groups) if setting.name not in but]
    return {name: values[name] for name in names if name in values}


def _reduction(values: Mapping[str, Any]) -> Reduction:
    """Adds one setting at a time, so that the first to spoil the reduction is the one named."""
    for name, example in (("shape", "4,3136,8"), ("axes", "1, 0,2, all or none")):
        if name not in values:
            raise SettingError(name, f"{name} must be given, such as {example}")
    with blaming("dtype"):
        dtype = parse_dtype(values.get("dtype", "float"))
    with blaming("shape"):
        shape = Reduction(values["shape"], (), dtype="float").shape
    with blaming("axes"):
        axes = Reduction(shape, values["axes"], dtype="float").axes
    with blaming("op"):
        reduction = Reduction(shape, axes, values.get("op", "add"), dtype)
    finish = {}
    for name, value in _given(values, Group.REDUCTION, but=("shape", "axes", "op", "dtype")).items():
        finish[name] = value
        with blaming(name):
            reduction = Reduction(shape, axes, values.get("op", "add"), dtype, **finish)
    return reduction


def _linear(values: Mapping[str, Any]) -> dict[str, Any]:
    given = {}
    for name, value in _given(values, Group.LINEAR).items():
        given[name] = value
        with blaming(name):
            layout = Linear(**given)
            if str(values.get("layout", "linear")) != "linear":
                raise ValueError(f"{name} belongs to the layout linear")
    return {"layout": str(layout)} if given else {}


def _target(values: Mapping[str, Any]) -> Target:
    with blaming("target"):
        target = resolve_target(values.get("target", "mk2"))
    given = _given(values, Group.TARGET, but=["target"])
    with suppress(ValueError, TypeError, OverflowError):  # some fields are right only together
        return target.replace(**given) if given else target
    for name, value in given.items():
        with blaming(name):
            target = target.replace(**{name: value})
    return target


def _constraints(values: Mapping[str, Any]) -> Constraints:
    with blaming("constraints"):
        given = values.get("constraints", {})
        constraints = given if isinstance(given, Constraints) else Constraints(**given)
    for name, value in _given(values, Group.CONSTRAINTS, but=["constraints"]).items():
        with blaming(name):
            constraints = Constraints(**{**constraints.given(), name: value})
    return constraints
