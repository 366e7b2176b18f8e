"""Plans a reduction, or a whole workload, at every combination of some settings."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

from ...vertices.counting import listed, whole
from ..items.workload import SIZE_KINDS, Item, Workload
from ..settings.cells import whole_cell
from ..settings.element_types import notes_on_types
from ..settings.formulas import FORMULA_SETTINGS, is_formula
from ..settings.requests import check_setting, only_settings
from ..support.files import FilePath
from ..support.limits import require_within
from .batches import checked_settings, plan_workloads
from .lists import MAX_ROWS
from .reading import read_workload
from .results import Batch
from .rows import as_cell
from .running import Runner
from .sharding import require_no_layout, sharded


@dataclass(frozen=True)
class Point:
    """The workload, planned with one value of each setting that varies."""

    values: Mapping[str, Any]
    batch: Batch

    @property
    def cycles(self) -> int | None:
        """Model cycles of the rows that have a plan, or `None` if none has."""
        return self.batch.cycles if len(self.batch.unplanned) < len(self.batch.rows) else None

    def to_record(self) -> dict[str, Any]:
        """The values and the totals. `fan_ins` are the dearest row's, and `error` the first failed row's."""
        batch, failed = self.batch, self.batch.unplanned
        dearest = max(batch.rows, key=lambda row: -1 if row.cycles is None else row.share or 0, default=None)
        totals = {
            "cycles": batch.cycles,
            "microseconds": round(batch.microseconds, 6),
            "lower_bound": batch.lower_bound,
            "gain": batch.gain,
            "peak_bytes": max((row.peak_bytes or 0 for row in batch.rows), default=0),
            "limited_by": batch.limited_by,
            "fan_ins": as_cell(dearest and dearest.fan_ins),
            "limits_hit": sorted({name for row in batch.rows for name in row.limits_hit or ()}),
        }
        stopped = any(row.status == "stopped" for row in batch.rows)
        return {
            **{name: as_cell(value) for name, value in self.values.items()},
            **(dict.fromkeys(totals) if self.cycles is None else totals),
            "unplanned": len(failed),
            "status": failed[0].status if failed else "stopped" if stopped else "complete",
            "error": failed[0].error if failed else None,
        }


@dataclass(frozen=True)
class Sweep:
    """A point for each combination; the last setting varies fastest."""

    points: tuple[Point, ...]

    @property
    def varied(self) -> tuple[str, ...]:
        """The names of the settings."""
        return tuple(self.points[0].values)

    @property
    def notes(self) -> tuple[str, ...]:
        """The notes of all points, each once."""
        return tuple(dict.fromkeys(note for point in self.points for note in point.batch.notes))

    def to_list(self) -> list[dict[str, Any]]:
        """What `tilereduce sweep --json` prints."""
        return [point.to_record() for point in self.points]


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
    `input_shape:x` and `tensor_shape:boxes`, and so may `shard`. The other arguments
    are those of `plan_batch`.

    >>> sweep = plan_sweep({"tiles": [4, 16], "sync_cycles": [0, 190]}, shape=(64, 8), axes=0)
    >>> sweep.points[1].values
    {'tiles': 4, 'sync_cycles': 190}
    """
    choices = _choices(vary)
    on_types = notes_on_types([only_settings(settings), choices])
    settings = checked_settings(settings)
    if shard is not None or "shard" in choices:
        require_no_layout({*settings, *choices})
    combinations = math.prod(map(len, choices.values()))
    require_within("points in the sweep", combinations, MAX_ROWS)
    if workload is None:
        _require_a_problem({**settings, **choices})
        workload = Workload((Item(""),))
    workload = read_workload(workload, dtype=settings.get("dtype"))
    if workload.is_model and (fixed := sorted({"shape", "axes", "op", *FORMULA_SETTINGS} & set(choices))):
        raise ValueError(f"the {fixed[0]} of a model's nodes cannot vary")
    if workload.is_model and is_formula(settings):
        raise ValueError("a sweep takes a model or a formula, but not both")
    require_within("rows in the sweep", combinations * len(workload.items), MAX_ROWS)
    choices = {name: _checked_values(name, values) for name, values in choices.items()}
    points = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    models = {}
    workloads = []
    for point in points:
        sizes, dim = _sizes(point), point.get("shard", shard)
        if (key := repr((sizes, dim))) not in models:
            model = sharded(_resized(workload, sizes, settings.get("dtype")), dim)
            models[key] = replace(model, notes=model.notes + on_types).with_defaults(settings)
        workloads.append(models[key].overridden({name: point[name] for name in point if _is_setting(name)}))
    with Runner(jobs, executor, journal, progress) as runner:
        return Sweep(tuple(map(Point, points, plan_workloads(workloads, runner, joint))))


def _require_a_problem(given: Mapping[str, Any]) -> None:
    for name in ("shape", "axes"):
        if name not in given and not is_formula(given):
            raise ValueError(f"a sweep needs a model, a list, --formula, or --{name}")


def _is_size(name: object) -> bool:
    return str(name).startswith(tuple(f"{kind}:" for kind in SIZE_KINDS))


def _is_setting(name: object) -> bool:
    """Whether it is a column of the rows, and not a way to read a model."""
    return name != "shard" and not _is_size(name)


def _sizes(point: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    sizes: dict[str, dict[str, Any]] = {}
    for name in filter(_is_size, point):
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
    return check_setting("shape" if _is_size(name) else name, value)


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
