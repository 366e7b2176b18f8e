"""From values under the names of the command's flags to the arguments of `plan`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

from ...model.target import Target
from ...vertices.dtypes import parse_dtype
from ...vertices.names import unknown
from ..layout.problem import make_problem
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..problem.targets import resolve_target
from ..strategies.rules import parse_strategy
from ..support.files import read_json
from .cells import flag_cell, real_cell, sizes_cell, whole_cell

TARGET_FIELDS = tuple(field.name for field in fields(Target))
_CONSTRAINTS = tuple(field.name for field in fields(Constraints))
_FINISH = ("out_dtype", "partials_type", "scale", "update")
_SEARCH = ("layout", "out_layout", "strategy", "time_limit")
SETTINGS = (
    "shape",
    "axes",
    "op",
    "dtype",
    *_FINISH,
    "target",
    *TARGET_FIELDS,
    *_SEARCH,
    *_CONSTRAINTS,
    "constraints",
)

_ALIASES = {
    "axes": "axis dims",
    "op": "operation",
    "dtype": "type datatype",
    "tiles": "tilesperipu",
    "exchange_bytes_per_cycle": "exchangerate",
    "sync_cycles": "sync",
    "data_path_bits": "datapath",
    "pins": "pin",
}


def _layout_cell(value: object) -> object:
    """A mapping file is read here, since the process that plans may run on another machine."""
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value) and "." in value):
        return read_json(value)
    return value.strip().lower() if isinstance(value, str) and "." not in value else value


_CELLS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys((*TARGET_FIELDS, "max_stages", "max_fan_in", "max_temp_bytes"), whole_cell),
    **dict.fromkeys(("scale", "exchange_bytes_per_cycle", "clock_hz", "time_limit"), real_cell),
    **dict.fromkeys(("update", "interleaved"), flag_cell),
    **dict.fromkeys(("shape", "axes"), sizes_cell),
    **dict.fromkeys(("layout", "out_layout"), _layout_cell),
    "use_tiles": lambda value: [value] if isinstance(value, int) else value,
    "pins": lambda value: re.split(r"[;\s]+(?=[0-9]+\s*:)", value) if isinstance(value, str) else value,
}


class SettingError(ValueError):
    """Bad input, with the name of the setting that is at fault."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(message)
        self.setting = setting


@contextmanager
def blaming(setting: str) -> Iterator[None]:
    """Lays any bad input inside the block at the door of `setting`."""
    try:
        yield
    except OSError as error:
        raise SettingError(setting, f"{error.filename}: {error.strerror}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise SettingError(setting, str(error)) from None


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of one call of `plan`."""

    reduction: Reduction
    target: Target
    constraints: Constraints
    layout: Any = "linear"
    out_layout: Any = "free"
    strategy: Any = "best"
    time_limit: float | None = None


def setting_names(words: Iterable[object], others: Iterable[str] = ()) -> list[str | None]:
    """The setting, or one of `others`, that each word names. An alias counts only if the real name is absent.

    >>> setting_names(["Out-Layout", "type", "axis", "Axes"])
    ['out_layout', 'dtype', None, 'axes']
    """
    keys = [re.sub(r"[\W_]", "", str(word).lower()) for word in words]
    known = {name.replace("_", ""): name for name in (*SETTINGS, *others)}
    for name, aliases in _ALIASES.items():
        if name.replace("_", "") not in keys:
            known |= dict.fromkeys(aliases.split(), name)
    return [known.get(key) for key in keys]


def only_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` under their real names. A name that is no setting is an error."""
    names = setting_names(values)
    for word, name in zip(values, names, strict=True):
        if name is None or names.count(name) > 1:
            raise ValueError(f"{name} is given twice") if name else unknown("setting", word, SETTINGS)
    return dict(zip(map(str, names), values.values(), strict=True))


def check_setting(name: str, value: Any) -> Any:
    """One setting's value as the planner takes it. Raises `ValueError` if it would suit no row at all."""
    with blaming(name):
        value = _CELLS[name](value) if name in _CELLS else value
        if name in ("dtype", "out_dtype", "partials_type"):
            return str(parse_dtype(value))
        if name == "op":
            _require_op(value)
        if name == "strategy":
            parse_strategy(value)
        if name in ("layout", "out_layout") and isinstance(value, str):
            layouts = {"layout": "free", "out_layout": "free", name: value}
            nothing = Reduction(0, (), dtype="float")  # it suits every layout that has a name
            make_problem(nothing, Target(tiles=1 << 16), **layouts, constraints=Constraints())
    if name == "shape":
        return list(problem_of({"shape": value, "axes": ()}).reduction.shape)
    if name not in ("axes", "op"):
        problem_of({"shape": 1, "axes": 0, name: value})
    return value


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
                values[name] = _CELLS[name](value) if name in _CELLS else value
    with blaming("time_limit"):
        if "time_limit" in values and not float(values["time_limit"]) >= 0:
            raise ValueError(f"the time limit must be seconds, not {values['time_limit']!r}")
    search = {name: values[name] for name in _SEARCH if name in values}
    return Request(_reduction(values), _target(values), _constraints(values), **search)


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
    for name in filter(values.__contains__, _FINISH):
        finish[name] = values[name]
        with blaming(name):
            reduction = Reduction(shape, axes, values.get("op", "add"), dtype, **finish)
    return reduction


def _target(values: Mapping[str, Any]) -> Target:
    with blaming("target"):
        target = resolve_target(values.get("target", "mk2"))
    for name in filter(values.__contains__, TARGET_FIELDS):
        with blaming(name):
            target = target.replace(**{name: values[name]})
    return target


def _constraints(values: Mapping[str, Any]) -> Constraints:
    with blaming("constraints"):
        given = values.get("constraints", {})
        constraints = given if isinstance(given, Constraints) else Constraints(**given)
    for name in filter(values.__contains__, _CONSTRAINTS):
        with blaming(name):
            constraints = Constraints(**{**constraints.given(), name: values[name]})
    return constraints
