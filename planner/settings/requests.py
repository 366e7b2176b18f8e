"""From values under the names of the command's flags to the arguments of `plan`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from ...model.target import PRESETS, TARGET_FIELDS, Target
from ...vertices.dtypes import parse_dtype
from ...vertices.names import spelling, unknown
from ..layout.problem import Linear, is_named, make_problem
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..problem.targets import resolve_target
from ..support.files import read_json
from .cells import flag_cell, per_tile_cell, real_cell, sizes_cell, whole_cell, word_cell
from .strategies import allow_code, strategy_cell

CONSTRAINTS = tuple(field.name for field in fields(Constraints) if field.name != "rule")  # that is code
_FINISH = ("out_dtype", "partials_type", "scale", "update", "epsilon", "fast_math")
_LINEAR = tuple(field.name for field in fields(Linear))
_SEARCH = ("layout", "out_layout", "strategy", "time_limit")
SETTINGS = (
    *("shape", "axes", "op", "dtype", *_FINISH),
    *("target", *TARGET_FIELDS, "vertices"),
    *(*_SEARCH, *_LINEAR, *CONSTRAINTS, "constraints"),
)

_ALIASES = {
    "axes": "axis reduceaxes reductionaxes reducedims reductiondims dims dim",
    "op": "operation",
    "dtype": "datatype type",
    "epsilon": "eps",
    "tiles": "tilesperipu",
    "chips": "ipus",
    "exchange_bytes_per_cycle": "exchangerate",
    "sync_cycles": "sync",
    "data_path_bits": "datapath",
    "pins": "pin",
}


def names_file(setting: str | None, value: object) -> bool:
    """Whether the value stands for a file, and not for a preset, a layout or a number."""
    if not isinstance(value, str):
        return False
    if setting == "target":
        return spelling(value) not in PRESETS
    if setting == "max_temp_bytes":
        return value.lower().endswith((".json", ".gz"))
    return setting in ("layout", "out_layout") and not is_named(value, output=setting == "out_layout")


def _layout_cell(setting: str, value: Any) -> object:
    """A mapping file is read here: its content belongs in the task's key, and the task may run elsewhere."""
    if isinstance(value, os.PathLike) or names_file(setting, value):
        return read_json(value) if os.path.exists(value) and not os.path.isdir(value) else value
    return value.strip().lower() if isinstance(value, str) else value


_BY_TYPE: dict[type, Callable[[Any], Any]] = {
    int: whole_cell,
    float: real_cell,
    bool: flag_cell,
    str: spelling,
}
_CELLS: dict[str, Callable[[Any], Any]] = {
    **{name: _BY_TYPE[field.type] for name, field in TARGET_FIELDS.items()},
    **dict.fromkeys(("max_stages", "max_fan_in", *_LINEAR), whole_cell),
    **dict.fromkeys(("scale", "epsilon", "time_limit"), real_cell),
    **dict.fromkeys(("shape", "axes"), sizes_cell),
    **{name: partial(_layout_cell, name) for name in ("layout", "out_layout")},
    **dict.fromkeys(("op", "dtype", "out_dtype", "partials_type"), word_cell),
    **dict.fromkeys(("update", "fast_math"), flag_cell),
    "strategy": strategy_cell,
    "max_temp_bytes": lambda value: (
        read_json(value) if names_file("max_temp_bytes", value) else per_tile_cell(value)
    ),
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
    """The setting, or one of `others`, that each word names.

    An alias counts only if the real name and the aliases before it are absent, so that a column `dim`
    beside a column `axis` can mean something else.

    >>> setting_names(["Out-Layout", "type", "axis", "Axes"])
    ['out_layout', 'dtype', None, 'axes']
    """
    keys = [re.sub(r"[\W_]", "", str(word).lower()) for word in words]
    known = {name.replace("_", ""): name for name in (*SETTINGS, *others)}
    for name, aliases in _ALIASES.items():
        present = [key for key in (name.replace("_", ""), *aliases.split()) if key in keys]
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
        value = _CELLS[name](given) if name in _CELLS else given
        if name in ("dtype", "out_dtype", "partials_type"):
            return str(parse_dtype(value))
        if name == "op":
            _require_op(value)
        if name in ("layout", "out_layout") and isinstance(value, str) and names_file(name, value):
            layouts: dict[str, Any] = {
                "layout": "free",
                "out_layout": "free",
                name: value,
            }  # for the planner's own message
            make_problem(Reduction(1, (), dtype="float"), Target(), **layouts, constraints=Constraints())
    if name == "shape":
        return list(problem_of({"shape": value, "axes": ()}).reduction.shape)
    if name not in ("axes", "op"):
        lenient = {"op": "layer_norm" if name == "epsilon" else "add", "tiles": 1, "topology": "ring"}
        problem_of({"shape": 1, "axes": 0, **lenient, name: value})
    return given if names_file(name, given) else value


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
    reduction = _reduction(values)
    search: dict[str, Any] = {"out_layout": "input" if reduction.keeps_shape else "free"}
    search |= {name: values[name] for name in _SEARCH if name in values} | _linear(values)
    return Request(reduction, _target(values), _constraints(values), **search)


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


def _linear(values: Mapping[str, Any]) -> dict[str, Any]:
    given = {}
    for name in filter(values.__contains__, _LINEAR):
        given[name] = values[name]
        with blaming(name):
            layout = Linear(**given)
            if str(values.get("layout", "linear")) != "linear":
                raise ValueError(f"{name} belongs to the layout linear")
    return {"layout": str(layout)} if given else {}


def _target(values: Mapping[str, Any]) -> Target:
    with blaming("target"):
        target = resolve_target(values.get("target", "mk2"))
    given = {name: values[name] for name in (*TARGET_FIELDS, "vertices") if name in values}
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
    for name in filter(values.__contains__, CONSTRAINTS):
        with blaming(name):
            constraints = Constraints(**{**constraints.given(), name: values[name]})
    return constraints
