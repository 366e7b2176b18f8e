"""`tilereduce check`: replays schedule files."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...model.target import Target
from ..problem.constraints import Constraints
from ..problem.targets import resolve_target
from ..support.errors import CheckError
from ..support.files import naming
from .options import (
    add_json_argument,
    add_target_arguments,
    print_json,
    target_overrides,
    warn,
)

if TYPE_CHECKING:
    from ..schedules import Schedule
    from ..schedules.steps import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument("schedules", nargs="+", metavar="SCHEDULE", help="a single or joint schedule file")
    add_target_arguments(parser, default=None)
    add_json_argument(parser, "print an object, or a list for several files")


def run(args: argparse.Namespace) -> int:
    """Checks every file, and returns the worst status."""
    other = None if args.target is None else resolve_target(args.target)
    overrides = target_overrides(args)
    resolve_target(other or Target(tiles=1, topology="ring"), **overrides)  # a bad flag is no file's fault
    reports, status = [], 0
    for path in args.schedules:
        try:
            report, line = _check_file(path, other, overrides)
        except (CheckError, ValueError, OSError) as error:
            message = f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error)
            report = {"file": path, "ok": False, "cycles": None, "peak_bytes": None, "error": message}
            status = max(status, 1 if isinstance(error, CheckError) else 2)
            print(f"tilereduce: {message}", file=sys.stderr)
        else:
            if not args.json:
                print(line, flush=True)
        reports.append(report)
    if args.json:
        print_json(reports if len(reports) > 1 else reports[0])
    return status


def _check_file(path: str, other: Target | None, overrides: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The report on a legal schedule, for JSON and as a line."""
    from ..replay import check
    from ..reports.text import scope_of_bound
    from ..schedules import Schedule, load_schedule

    schedule = load_schedule(path)
    members = (schedule,) if isinstance(schedule, Schedule) else schedule.schedules
    try:
        with naming(path):
            target = resolve_target(other or schedule.target, **overrides)
            checked = check(schedule, target)
            bound, scope = _lower_bound(path, members, target)
    except MemoryError:
        raise ValueError(f"{path}: this computer has too little memory to replay it") from None
    report = {
        "file": path,
        "ok": True,
        "cycles": checked.cycles,
        "claimed_cycles": schedule.cycles,
        "microseconds": target.microseconds(checked.cycles),
        "peak_bytes": checked.peak_bytes,
        "lower_bound": bound,
        "bound_scope": scope,
        "gap": checked.cycles / bound if bound else None,
        "target": target.to_dict(),
    }
    return report, _line(report, scope_of_bound([member.problem for member in members]))


def _lower_bound(path: str, members: "Sequence[Schedule]", target: Target) -> tuple[int | None, str | None]:
    """The bound and its scope for the members' own problems, with input and output where they have them."""
    from ..analysis.bound import bound_scope, joint_bound_scope, joint_lower_bound, lower_bound_of
    from ..layout.posing import make_problem

    try:
        problems = [
            make_problem(one.problem, target, _layout(one.input), _layout(one.output), Constraints())
            for one in members
        ]
        if len(problems) > 1:
            return joint_lower_bound(problems), joint_bound_scope(problems)
        return lower_bound_of(problems[0]), bound_scope(problems[0])
    except ValueError as error:  # a legal schedule may have more ranges than the planner takes
        warn([f"{path}: no lower bound, since {error}"])
        return None, None


def _layout(mappings: "Table | dict[str, Table]") -> object:
    """A schedule's `input` or `output`, as a layout that `plan` takes."""
    if isinstance(mappings, dict):
        return {name: _mapping(ranges) for name, ranges in mappings.items()}
    return _mapping(mappings)


def _mapping(ranges: "Table") -> dict[int, list[list[int]]]:
    tiles: dict[int, list[list[int]]] = {}
    for tile, lo, hi in ranges[ranges["lo"] < ranges["hi"]][["tile", "lo", "hi"]].tolist():
        tiles.setdefault(tile, []).append([lo, hi])
    return tiles


def _line(report: dict[str, Any], scope: str) -> str:
    line = (
        f"{report['file']}: ok, {report['cycles']:,} model cycles ({report['microseconds']:,.3f} us), "
        f"{report['peak_bytes']:,} of {report['target']['bytes_per_tile']:,} bytes on the fullest tile"
    )
    if report["lower_bound"] is not None:
        line += f"; lower bound {report['lower_bound']:,}{scope}"
        line += f", gap {report['gap']:.2f}x" if report["gap"] else ""
    if report["cycles"] != report["claimed_cycles"]:
        line += f"; it claims {report['claimed_cycles']:,} cycles on its own target"
    return line
