"""`tilereduce check`: replays schedule files."""

import argparse
import json
import sys
from typing import Any

from ...model.target import Target
from ..problem.targets import resolve_target
from ..support.errors import CheckError
from ..support.files import naming


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument("schedules", nargs="+", metavar="SCHEDULE", help="a single or joint schedule file")
    parser.add_argument(
        "--target", help="count on this target instead: mk1, mk2, bow, or a TOML or JSON file"
    )
    parser.add_argument("--tiles", type=int, metavar="N", help="count on a target with this many tiles")
    parser.add_argument("--json", action="store_true", help="print an object, or a list for several files")


def run(args: argparse.Namespace) -> int:
    """Checks every file, and returns the worst status."""
    other = None if args.target is None else resolve_target(args.target)
    resolve_target(other or Target(), tiles=args.tiles)  # a bad --tiles is no file's fault
    reports, status = [], 0
    for path in args.schedules:
        try:
            report = _check_file(path, other, args.tiles)
        except (CheckError, ValueError, OSError) as error:
            message = f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error)
            report = {"file": path, "ok": False, "cycles": None, "peak_bytes": None, "error": message}
            status = max(status, 1 if isinstance(error, CheckError) else 2)
            print(f"tilereduce: {message}", file=sys.stderr)
        else:
            if not args.json:
                print(_line(report), flush=True)
        reports.append(report)
    if args.json:
        print(json.dumps(reports if len(reports) > 1 else reports[0], indent=2))
    return status


def _check_file(path: str, other: Target | None, tiles: int | None) -> dict[str, Any]:
    from ..replay import check  # NumPy is not needed for --help
    from ..schedules import load_schedule

    schedule = load_schedule(path)
    target = resolve_target(other or schedule.target, tiles=tiles)
    try:
        with naming(path):
            checked = check(schedule, target)
    except CheckError as error:
        raise CheckError(f"{path}: {error}") from None
    except MemoryError:
        raise ValueError(f"{path}: this computer has too little memory to replay it") from None
    return {
        "file": path,
        "ok": True,
        "cycles": checked.cycles,
        "claimed_cycles": schedule.cycles,
        "microseconds": target.microseconds(checked.cycles),
        "peak_bytes": checked.peak_bytes,
        "target": target.to_dict(),
    }


def _line(report: dict[str, Any]) -> str:
    line = (
        f"{report['file']}: ok, {report['cycles']:,} model cycles ({report['microseconds']:,.3f} us), "
        f"{report['peak_bytes']:,} of {report['target']['bytes_per_tile']:,} bytes on the fullest tile"
    )
    if report["cycles"] != report["claimed_cycles"]:
        line += f"; it claims {report['claimed_cycles']:,} cycles on its own target"
    return line
