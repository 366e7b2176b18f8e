"""The planner beside an earlier commit, in one run: `python benchmarks/release.py [--commit 52a326f]`.

Each version plans the suite's plain reductions on one chip in a process of its own, with its own defaults.
They take turns problem by problem, so that both meet the same load on the machine, and caches are emptied
each time.
"""

import argparse
import functools
import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tilereduce.planner import Reduction, Target, plan

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ["vertices", "exchange", "model", "planner"]


def serve() -> None:
    """Plans each problem that arrives on standard input, with whichever version is on the path."""
    plan(Reduction((64, 64), 0, dtype="float"))  # loads every module
    wrappers = (item for item in gc.get_objects() if isinstance(item, functools._lru_cache_wrapper))
    caches = [one for one in wrappers if one.__module__.startswith("tilereduce")]
    for line in sys.stdin:
        reduction, target, *layouts = json.loads(line)
        target = Target(**{name: value for name, value in target.items() if name in Target().to_dict()})
        for cache in caches:
            cache.cache_clear()
        start = time.process_time()
        found = plan(Reduction(**reduction), target, *layouts)
        figures = {"seconds": time.process_time() - start, "cycles": found.cycles, "bound": found.lower_bound}
        print(
            json.dumps(figures | {"mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}),
            flush=True,
        )


def server(path: str | None) -> subprocess.Popen:
    environment = os.environ | ({"PYTHONPATH": path} if path else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, text=True, **pipes)


def ask(process: subprocess.Popen, problem, strict: bool) -> dict:
    target = problem.target.to_dict() | {"strict": strict}
    request = [problem.reduction.to_dict(), target, problem.layout, problem.out_layout]
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def tables(rows: list[tuple[str, dict, dict]]) -> list[str]:
    from figures import markdown

    families = defaultdict(list)
    for family, then, now in rows:
        families[family].append((then, now))
    families["all"] = pairs = [(then, now) for _, then, now in rows]

    def mean(ratios) -> str:
        return f"{statistics.geometric_mean(max(over, 1) / max(under, 1) for over, under in ratios):.2f}"

    quality = [
        [
            family,
            mean((then["cycles"], then["bound"]) for then, _ in some),
            mean((now["cycles"], then["cycles"]) for then, now in some),
            mean((now["bound"], then["bound"]) for then, now in some),
            mean((now["cycles"], now["bound"]) for _, now in some),
            sum(now["cycles"] > then["cycles"] for then, now in some),
        ]
        for family, some in families.items()
    ]
    speed = []
    for name, figure, key in [
        ("median s", statistics.median, "seconds"),
        ("total s", sum, "seconds"),
        ("slowest s", max, "seconds"),
        ("peak MB", max, "mb"),
    ]:
        then, now = (figure(pair[side][key] for pair in pairs) for side in (0, 1))
        speed.append([name, f"{then:.3g}", f"{now:.3g}", f"{now / then:.2f}"])
    header = ["family", "gap then", "cycles, now over then", "bound, now over then", "gap now", "dearer"]
    return [markdown("Plans", header, quality), markdown("CPU time", ["", "then", "now", "ratio"], speed)]


def main() -> None:
    from figures import ADDED_FAMILIES

    from tilereduce.planner import read_suite

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="52a326f", help="the earlier commit")
    parser.add_argument("--every", type=int, default=1, help="plan only every so many problems")
    parser.add_argument(
        "--not-strict", action="store_true", help="give both versions the same alignment rules"
    )
    args = parser.parse_args()
    problems = [one for one in read_suite().problems if one.family not in ADDED_FAMILIES][:: args.every]
    with tempfile.TemporaryDirectory() as folder:
        (package := Path(folder, "tilereduce")).mkdir()
        archive = subprocess.run(
            ["git", "archive", args.commit, *FOLDERS], cwd=ROOT, check=True, capture_output=True
        )
        subprocess.run(["tar", "-x"], cwd=package, input=archive.stdout, check=True)
        with server(folder) as then, server(None) as now:
            rows = [
                (one.family, ask(then, one, False), ask(now, one, not args.not_strict)) for one in problems
            ]
    print(*tables(rows), sep="\n\n")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
