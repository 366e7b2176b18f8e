"""Plans a reduction, or a whole workload, at every combination of some settings."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import filterfalse, islice, product
from typing import Any

from ...vertices.counting import listed, whole
from ..items.workload import Item, Workload
from ..settings.cells import whole_cell
from ..settings.element_types import notes_on_types
from ..settings.formulas import FORMULA_SETTINGS, is_formula
from ..settings.requests import check_setting, only_settings
from ..support.files import FilePath
from ..support.limits import require_within
from .batches import checked_settings, plan_workloads
from .lists import MAX_ROWS
from .points import WORKLOAD, Point, Sweep, is_size
from .reading import read_workload
from .running import Runner
from .several import by_name_if_several
from .sharding import require_no_layout, sharded


def plan_sweep(
    vary: Mapping[str, Iterable[Any]],
    workload: Any = None,
    *,
    shard: str | None = None,
    joint: bool = False,
    jobs: int | None = 1,
    executor: Any = None,
    journal: FilePath | None = None,
    progress: bool = False,
    **settings: Any,
) -> Sweep:
    """Plans `workload`, or else the reduction or formula of `settings`, for each combination in `vary`.

    A setting that varies overrides the rows' own. A model's sizes vary under names such as `dim:batch`,
    `input_shape:x` and `tensor_shape:boxes`, and so may `shard`. Several workloads are a list of them, or a
    dict by name. Each is planned at every combination, and a size passes over those that lack it. The other
    arguments are those of `plan_batch`.

    >>> sweep = plan_sweep({"tiles": [4, 16], "sync_cycles": [0, 190]}, shape=(64, 8), axes=0)
    >>> sweep.points[1].values
    {'tiles': 4, 'sync_cycles': 190}
    """
    several = by_name_if_several(workload)
    choices = {} if several and not vary else _choices(vary)
    on_types = notes_on_types([only_settings(settings), choices])
    settings = checked_settings(settings)
    if shard is not None or "shard" in choices:
        require_no_layout({*settings, *choices})
    combinations = math.prod(map(len, choices.values()))
    require_within("points in the sweep", combinations * len(several or [workload]), MAX_ROWS)
    if workload is None:
        _require_a_problem({**settings, **choices})
        workload = Workload((Item(""),))
    read = {
        name: read_workload(source, dtype=settings.get("dtype"))
        for name, source in (several or {"": workload}).items()
    }
    if any(each.is_model for each in read.values()):
        _require_fit_for_a_model(choices, settings)
    require_within(
        "rows in the sweep", combinations * sum(len(each.items) for each in read.values()), MAX_ROWS
    )
    choices = {name: _checked_values(name, values) for name, values in choices.items()}
    points = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    common = {} if shard is None else {"shard": shard}
    lacking = _lacking(read, common | points[0]) if several else {"": {}}
    values, workloads = [], []
    for name, each in read.items():
        passed_over = lacking[name]
        notes = on_types + tuple(
            f"{name} is planned without {key}: {why}" for key, why in passed_over.items()
        )
        own = [
            {key: value for key, value in (common | point).items() if key not in passed_over}
            for point in points
        ]
        values += [{WORKLOAD: name, **point} if several else point for point in points]
        workloads += [replace(one, notes=one.notes + notes) for one in _at_points(each, own, settings)]
    with Runner(jobs, executor, journal, progress) as runner:
        return Sweep(tuple(map(Point, values, plan_workloads(workloads, runner, joint))))


def _at_points(
    workload: Workload, points: Iterable[Mapping[str, Any]], settings: Mapping[str, Any]
) -> Iterator[Workload]:
    """The workload with the values of each point. A model is read once for each set of sizes."""
    models = {}
    for point in points:
        sizes, dim = _sizes(point), point.get("shard")
        key = repr((sizes, dim))
        if key not in models:
            resized = _resized(workload, sizes, settings.get("dtype"))
            models[key] = sharded(resized, dim).with_defaults(settings)
        yield models[key].overridden({name: point[name] for name in point if _is_setting(name)})


def _lacking(workloads: Mapping[str, Workload], point: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """For each workload, the reasons why it does not take some of the point's sizes, or its `shard`.

    One that no workload takes is an error.
    """
    lacking: dict[str, dict[str, str]] = {name: {} for name in workloads}
    for key in filterfalse(_is_setting, point):
        for name, workload in workloads.items():
            if not workload.is_model:
                lacking[name][key] = "it is a list"
                continue
            try:
                _resized(workload, _sizes({key: point[key]}), None)
            except ValueError as error:
                lacking[name][key] = str(error)
        if all(key in reasons for reasons in lacking.values()):
            why = "; ".join(f"{name}: {reasons[key]}" for name, reasons in lacking.items())
            raise ValueError(f"no workload takes {key} ({why})")
    return lacking


def _require_fit_for_a_model(choices: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    if fixed := sorted({"shape", "axes", "op", *FORMULA_SETTINGS} & set(choices)):
        raise ValueError(f"the {fixed[0]} of a model's nodes cannot vary")
    if is_formula(settings):
        raise ValueError("a sweep takes a model or a formula, but not both")


def _require_a_problem(given: Mapping[str, Any]) -> None:
    for name in ("shape", "axes"):
        if name not in given and not is_formula(given):
            raise ValueError(f"a sweep needs a model, a list, --formula, or --{name}")


def _is_setting(name: object) -> bool:
    """Whether it is a column of the rows, and not a way to read a model."""
    return name != "shard" and not is_size(name)


def _sizes(point: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    sizes: dict[str, dict[str, Any]] = {}
    for name in filter(is_size, point):
        kind, _, which = name.partition(":")
        sizes.setdefault(kind, {})[which] = point[name]
    return sizes


def _resized(workload: Workload, sizes: Mapping[str, Mapping[str, Any]], dtype: object) -> Workload:
    if not sizes:
        return workload
    if workload.resized is None:
        raise ValueError(f"--{next(iter(sizes)).replace('_', '-')} is for ONNX models, and there is none")
    return read_workload(workload.resized(sizes), dtype=dtype)


def _checked_values(name: str, values: list[Any]) -> list[Any]:
    """The last value is checked first, so that a long range that runs past a limit is refused at once."""
    last = _checked(name, values[-1])
    return [*(_checked(name, value) for value in values[:-1]), last]


def _checked(name: str, value: Any) -> Any:
    if name == "shard":
        return value
    if name.startswith("dim:"):
        return whole(name, whole_cell(value))
    return check_setting("shape" if is_size(name) else name, value)


def _choices(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """The values of each setting under its real name. They are only counted, since checking takes time."""
    if not isinstance(vary, Mapping) or not vary:
        raise ValueError("a sweep needs a setting to vary, such as tiles, and a list of its values")
    choices = {}
    real_names = iter(only_settings({name: None for name in vary if _is_setting(name)}))
    for word, values in vary.items():
        name = next(real_names) if _is_setting(word) else word
        if isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping):
            values = islice(values, MAX_ROWS + 1)
        given = listed(f"the values of {name}", values)
        require_within(f"or more values of {name}", len(given), MAX_ROWS)
        if not given:
            raise ValueError(f"there are no values of {name} to sweep")
        choices[name] = list(given)
    return choices
