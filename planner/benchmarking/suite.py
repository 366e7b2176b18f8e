"""The problems to score planners on: those that ship in `suite.csv`, or a user's list.

Scores can be compared only on the same problems. So any change to `suite.csv`, or to the default rules,
takes a new `SUITE_VERSION`.
"""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from ...vertices.names import spelling, unknown
from ..items.workload import Item, Workload
from ..layout.posing import make_problem
from ..problem.constraints import Constraints
from ..settings.requests import problem_of
from ..support.files import FilePath, naming, write_atomically
from ..support.overwrites import claim_output
from ..workloads.reading import read_workload
from .problems import EXPORT_FORMAT, BenchProblem

SUITE_VERSION = 3
SUITES = ("standard", "quick")

_LONGEST_NAME = 60  # characters of up to four bytes, where a file's name may have 255
_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(?=\.|$)", re.IGNORECASE)  # no file on Windows
_JSON: dict[str, Any] = {"separators": (",", ":"), "check_circular": False}


@dataclass(frozen=True)
class Suite:
    """Problems with names of their own. `version` is `None` for a user's list."""

    name: str
    version: int | None
    problems: tuple[BenchProblem, ...]
    notes: tuple[str, ...] = ()
    """What the reader wants the user to know."""

    @property
    def families(self) -> list[str]:
        """The families of the problems, in their order."""
        return list(dict.fromkeys(problem.family for problem in self.problems))

    def only(self, *families: str) -> "Suite":
        """The problems of these families."""
        known = {spelling(family) for family in self.families}
        for family in families:
            if spelling(family) not in known:
                raise unknown("family", family, self.families)
        kept = set(map(spelling, families))
        return replace(self, problems=tuple(one for one in self.problems if spelling(one.family) in kept))

    def export(self, folder: FilePath) -> None:
        """Writes NAME.json for each problem. Only a file of an earlier export is ever replaced."""
        paths = [Path(folder, f"{problem.name}.json") for problem in self.problems]
        start = json.dumps({"format": EXPORT_FORMAT}, **_JSON).removesuffix("}").encode()
        for path in paths:
            claim_output("--export", path)
            if path.exists():
                with path.open("rb") as file:
                    if file.read(len(start)) != start:
                        raise ValueError(f"{path} is no exported problem; export to another folder")
        if os.path.isfile(folder):
            raise ValueError(f"{os.fspath(folder)} is a file; --export needs a folder")
        os.makedirs(folder, exist_ok=True)
        for problem, path in zip(self.problems, paths, strict=True):
            write_atomically(path, json.dumps(problem.to_dict(), **_JSON) + "\n")


def read_suite(source: Any = "standard") -> Suite:
    """The suite `standard` or its part `quick`, or the problems of anything that `read_workload` takes.

    A column `family` groups the problems. A bad row is a `ValueError`: scores need all of their problems.

    >>> read_suite([{"name": "loss / 2", "shape": (8, 4), "axes": 1}]).problems[0].name
    'loss-2'
    """
    if isinstance(source, Suite):
        return source
    if isinstance(source, str) and source.lower() in SUITES:
        return _shipped(source.lower())
    if not isinstance(source, str | os.PathLike):
        return _from_workload("list", read_workload(source))
    if not os.path.exists(source) and not {".", os.sep} & set(os.fspath(source)):
        raise unknown("suite", os.fspath(source), [*SUITES, "a file"])
    workload = read_workload(source)
    with naming(source):
        return _from_workload(Path(source).name, workload)


def _shipped(name: str) -> Suite:
    with as_file(files(__package__) / "suite.csv") as path:
        items = [item for item in read_workload(path).items if name != "quick" or item.extras["quick"]]
    return Suite(name, SUITE_VERSION, tuple(_problem(item, item.name)[0] for item in items))


def _from_workload(name: str, workload: Workload) -> Suite:
    """A model's node that cannot be planned is not the user's fault, and is left out with a note."""
    problems, notes, ignored = [], list(workload.notes), set()
    for item, safe_name in zip(workload.items, _file_names(workload.items), strict=True):
        try:
            problem, unused = _problem(item, safe_name)
            make_problem(problem.reduction, problem.target, problem.layout, problem.out_layout, Constraints())
        except ValueError as error:
            place = item.name if item.row is None else f"row {item.row}"
            cause = str(error) if str(error).startswith(place) else f"{place}: {error}"
            if not workload.is_model:
                raise ValueError(cause) from None
            notes.append(f"left out {cause}")
        else:
            problems.append(problem)
            ignored |= unused
    if not problems:
        raise ValueError("; ".join(["there are no problems to plan", *notes[:1]]))
    notes += [
        f"{setting} is ignored, since it is no part of a benchmark problem" for setting in sorted(ignored)
    ]
    return Suite(name, None, tuple(problems), tuple(notes))


def _problem(item: Item, name: str) -> tuple[BenchProblem, set[str]]:
    """The item's problem, and the settings that it has no place for."""
    if item.error is not None:
        raise ValueError(item.error)
    asked = problem_of(item.settings)
    extras = {spelling(column): value for column, value in item.extras.items()}
    family = str(extras.get("family") or extras.get("operator") or "other")
    layouts = map(_plain_layout, (asked.layout, asked.out_layout))
    unused = {*asked.constraints.given(), *{"strategy", "time_limit", "effort"} & item.settings.keys()}
    problem = BenchProblem(name, family, asked.reduction, asked.target, *layouts)
    return problem, unused | ({"count"} if item.count != 1 else set())


def _plain_layout(layout: Any) -> Any:
    """Text or lists, so that two copies of a problem can be compared."""

    def plain(value: Any) -> Any:
        if isinstance(value, range | slice) and value.step in (None, 1):
            return [value.start, value.stop]
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps(layout, default=plain))


def _file_names(items: Sequence[Item]) -> Iterable[str]:
    """A name for each that any file system takes and tells from the others. A good name stays as it is."""
    stems = [_safe(item.name) for item in items]
    owners = {stem.casefold(): n for n, stem in reversed(list(enumerate(stems)))}
    owners |= {stem.casefold(): n for n, stem in reversed(list(enumerate(stems))) if stem == items[n].name}
    numbers: dict[str, int] = {}
    for n, stem in enumerate(stems):
        name, key = stem, stem.casefold()
        while owners.setdefault(name.casefold(), n) != n:
            numbers[key] = numbers.get(key, 1) + 1
            name = f"{stem}-{numbers[key]}"
        yield name


def _safe(name: str) -> str:
    stem = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", name))[:_LONGEST_NAME].strip(".-")
    return f"_{stem}" if _DEVICE.match(stem) else stem or "problem"
