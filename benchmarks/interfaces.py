"""The time and memory of every interface, beside an earlier commit: `python benchmarks/interfaces.py`.

Each case of `interface_cases.py` runs in a new process, first with the earlier commit and then with this
checkout, so both meet the same load. A Python call is timed alone, after a tiny plan has loaded the modules.
A command is timed whole. The earlier commit needs its own dependencies installed.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from figures import markdown
from interface_cases import Case, all_cases

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ["vertices", "exchange", "model", "planner"]
MOST_SECONDS = 120
MOST_BYTES = 8 << 30

TIMED_CALL = """
import json, time
from ortools.sat.python.cp_model import CpModel
from tilereduce.planner import *
plan(Reduction((8, 64), 1, "softmax", "float"), Target(tiles=4))
{setup}
start = time.process_time()
value = {call}
seconds = time.process_time() - start
cycles = getattr(value, "cycles", None)
print(json.dumps([seconds, cycles if isinstance(cycles, int) else None]))
"""
COMMAND = "import sys; from tilereduce.planner.cli import main; sys.exit(main())"


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: int
    cycles: int | None


def measure(case: Case, path: Path, folder: Path) -> Measured | None:
    """Runs the case with the tilereduce under `path`. None if it fails, or passes the limits."""
    if case.command:
        arguments = [COMMAND, *case.command.split()]
    else:
        arguments = [TIMED_CALL.format(setup=case.setup, call=case.call)]
    environment = os.environ | {"PYTHONPATH": str(path), "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-c", *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=set_limits,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        return None
    seconds, cycles = (usage.ru_utime + usage.ru_stime, None) if case.command else json.loads(output)
    return Measured(seconds, usage.ru_maxrss // 1024, cycles)


def set_limits() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))


def unpacked(commit: str | None, path: Path) -> Path:
    """Puts a commit's packages, or else this checkout's, under `path`, and compiles them."""
    package = path / "tilereduce"
    package.mkdir(parents=True)
    pack = ["git", "archive", commit, *PACKAGES] if commit else ["tar", "-c", *PACKAGES]
    archive = subprocess.run(pack, cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], cwd=package, input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", package], check=True)
    return path


def cells(found: Measured | None) -> list[str]:
    if found is None:
        return ["-", "-", "-"]
    return [f"{found.seconds:.2f}", f"{found.megabytes:,}", f"{found.cycles:,}" if found.cycles else "-"]


def summary_row(kind: str, pairs: list[tuple[Measured | None, Measured | None]]) -> list[str]:
    """Only the cases that both commits finish count towards the speed-up."""
    gains = [then.seconds / now.seconds for then, now in pairs if then and now]
    finished = [now for _, now in pairs if now]
    if not finished:
        return [kind, f"0 of {len(pairs)}", "-", "-", "-", "-"]
    return [
        kind,
        f"{len(finished)} of {len(pairs)}",
        f"{statistics.median(now.seconds for now in finished):.2f}",
        f"{max(now.seconds for now in finished):.2f}",
        f"{max(now.megabytes for now in finished):,}",
        f"{statistics.geometric_mean(gains):.2f}" if gains else "-",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="a3f379b", help="the earlier commit; '' for none")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression for 'kind: name'")
    parser.add_argument("--show", action="store_true", help="print the cases, and run nothing")
    args = parser.parse_args()
    kinds = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cases = [
            one for one in all_cases(args.seed, folder) if re.search(args.only, f"{one.kind}: {one.name}")
        ]
        if args.show:
            print(*cases, sep="\n")
            return
        earlier = unpacked(args.commit, folder / "then") if args.commit else None
        current = unpacked(None, folder / "now")
        print(markdown("Cases", ["case", "s then", "MB", "cycles", "s now", "MB", "cycles"], []), flush=True)
        for case in cases:
            then = measure(case, earlier, folder) if earlier else None
            now = measure(case, current, folder)
            kinds[case.kind].append((then, now))
            print("|", " | ".join([case.name, *cells(then), *cells(now)]), "|", flush=True)
    kinds["all"] = [pair for pairs in kinds.values() for pair in pairs]
    header = ["kind", "finished", "median s", "slowest s", "peak MB", "times as quick"]
    print("\n" + markdown("By kind", header, [summary_row(kind, pairs) for kind, pairs in kinds.items()]))


if __name__ == "__main__":
    main()
