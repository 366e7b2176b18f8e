"""Prints the tables of docs/benchmarks.md as Markdown: `python benchmarks/figures.py PART...`.

    scores       what `tilereduce bench --json` saved as --results: gaps, rivals, limits, composites, formulas
    speed        the time and memory of `best` and of a draft, with cold caches, in a process of its own
    strategies   every strategy over `best`, and how that moves with the assumed sync and launch cycles

The last two plan again, since replay would hide the planner's own memory, and `compare` lets the strategies
share their searches.
"""

import argparse
import functools
import gc
import json
import resource
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from tilereduce.planner import BenchProblem, NoPlanError, compare, plan, plan_separately, read_suite
from tilereduce.planner.benchmarking.scores import ratio

ADDED_FAMILIES = ("chips", "composites", "formulas")  # the rest are plain reductions on one chip
ASSUMPTIONS = [(190, 93), (126, 93), (264, 93), (190, 400)]  # sync_cycles, launch_cycles
OPERATIONS = {
    "sums": ("add", "square_add"),
    "max, min": ("max", "min"),
    "log_add": ("log_add",),
    "mul": ("mul",),
    "logical": ("logical_and", "logical_or"),
}


def markdown(title: str, header: list[str], rows: list[list]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"{title}\n\n" + "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def mean_and_worst(ratios, worst=max) -> list[str]:
    known = [value for value in ratios if value is not None]
    return [f"{statistics.geometric_mean(known):,.2f}", f"{worst(known):,.2f}"] if known else ["-", "-"]


def arguments(problem: BenchProblem) -> tuple:
    return problem.reduction, problem.target, problem.layout, problem.out_layout


def scores(args: argparse.Namespace) -> Iterator[str]:
    results = json.loads(args.results.read_text())
    rows = results["problems"]
    plain = [row for row in rows if row["family"] not in ADDED_FAMILIES]
    groups = {family: [row for row in rows if row["family"] == family] for family in read_suite().families}
    groups |= {
        name: [row for row in plain if row["problem"]["op"] in ops] for name, ops in OPERATIONS.items()
    }
    groups["32-bit types"] = [row for row in plain if row["problem"]["dtype"] in ("float", "int", "unsigned")]
    groups["all plain, on one chip"] = plain
    gaps = [
        [name, len(some), *mean_and_worst(row["results"]["best"]["gap"] for row in some)]
        for name, some in groups.items()
    ]
    yield markdown(
        "Cycles of best over the lower bound", ["kind", "problems", "geometric mean", "worst"], gaps
    )

    nine = [
        [row["name"], f"{row['lower_bound']:,}"]
        + [f"{row['results'].get(name, {}).get('cycles') or 0:,}" for name in ("best", "popops")]
        for row in groups["poplibs"]
    ]
    yield markdown("PopLibs' nine", ["problem", "lower bound", "best", "popops"], nine)

    rivals = []
    for planner in results["planners"][1:]:
        for family in ("partials", "chips"):
            found = [row["results"][planner["name"]] for row in groups.get(family, [])]
            verdicts, ratios = Counter(one["verdict"] for one in found), [one["over_best"] for one in found]
            counts = [verdicts[verdict] for verdict in ("win", "tie", "loss", "failed")]
            name = planner["name"].rpartition(":")[2]
            rivals.append([name, family, *counts, *mean_and_worst(ratios, min), mean_and_worst(ratios)[1]])
    header = ["rival", "family", "wins", "ties", "losses", "unsolved", "geometric mean", "closest", "worst"]
    yield markdown("Rivals' cycles over those of best", header, rivals)

    limits = Counter(name for row in rows for name in row["results"]["best"]["limits_hit"] or ["none"])
    yield markdown("Effort limits that cut the search short", ["limit", "problems"], limits.most_common())

    problems, gains = {problem.name: problem for problem in read_suite().problems}, defaultdict(list)
    for row in groups.get("composites", []):
        separate = plan_separately(*arguments(problems[row["name"]]))
        gains[row["problem"]["op"]].append(ratio(separate.cycles, row["results"]["best"]["cycles"]))
    gains["all"] = [gain for some in gains.values() for gain in some]
    lines = [
        [op, len(some), *mean_and_worst(some), mean_and_worst(some, min)[1]] for op, some in gains.items()
    ]
    header = ["composite", "problems", "geometric mean", "most", "least"]
    yield markdown("Gain over the reductions planned one after another", header, lines)
    if groups.get("formulas"):
        yield formula_table(groups["formulas"], problems)


def formula_table(rows: list[dict], problems: dict[str, BenchProblem]) -> str:
    """Each formula's gap, and its gain over its nodes planned one after another."""
    lines, gaps, gains = [], [], []
    for row in rows:
        problem, best = problems[row["name"]], row["results"]["best"]
        try:
            separate = plan_separately(*arguments(problem)).cycles
        except NoPlanError:
            separate = None
        gaps.append(best["gap"])
        gains.append(ratio(separate, best["cycles"]))
        counts = [problem.target.total_tiles, best["cycles"], separate]
        cells = ["-" if count is None else f"{count:,}" for count in counts]
        lines.append([row["name"], *cells, mean_and_worst(gaps[-1:])[0], mean_and_worst(gains[-1:])[0]])
    lines.append(["geometric mean", "", "", "", mean_and_worst(gaps)[0], mean_and_worst(gains)[0]])
    return markdown("Formulas", ["formula", "tiles", "cycles", "node by node", "gap", "gain"], lines)


def speed(args: argparse.Namespace) -> Iterator[str]:
    problems, rows = read_suite().problems[:: args.every], []
    groups = {"plain, on one chip": [one for one in problems if one.family not in ADDED_FAMILIES]}
    groups |= {family: [one for one in problems if one.family == family] for family in ADDED_FAMILIES}
    for name, some in groups.items():
        if some:
            with ProcessPoolExecutor(1) as alone:
                rows.append([name, len(some), *alone.submit(timed, some).result()])
    header = [
        "kind",
        "problems",
        "median",
        "slowest",
        "total",
        "peak memory",
        "draft: speed",
        "draft: cycles",
    ]
    yield markdown("Planning best, in CPU time", header, rows)


def timed(problems: list[BenchProblem]) -> list[str]:
    plan(*arguments(problems[0]))  # loads every module
    wrappers = (item for item in gc.get_objects() if isinstance(item, functools._lru_cache_wrapper))
    caches = [one for one in wrappers if one.__module__.startswith("tilereduce")]

    def cold(problem: BenchProblem, effort: str) -> tuple[float, int]:
        for cache in caches:
            cache.cache_clear()
        start = time.process_time()
        cycles = plan(*arguments(problem), effort=effort).cycles
        return time.process_time() - start, cycles

    seconds, cycles = zip(*(cold(problem, "default") for problem in problems), strict=True)
    draft_seconds, draft_cycles = zip(*(cold(problem, "draft") for problem in problems), strict=True)
    return [
        *(f"{figure(seconds):.2f} s" for figure in (statistics.median, max, sum)),
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB",
        f"{sum(seconds) / sum(draft_seconds):.1f}",
        mean_and_worst(map(ratio, draft_cycles, cycles))[0],
    ]


def strategies(args: argparse.Namespace) -> Iterator[str]:
    problems = [one for one in read_suite().problems if one.family not in ADDED_FAMILIES][:: args.every]
    with ProcessPoolExecutor(args.jobs) as pool:
        rows = list(pool.map(compared, problems))
        varied = {ASSUMPTIONS[0]: rows[:: args.vary_every]}
        for sync, launch in ASSUMPTIONS[1:]:
            fields = {"sync_cycles": sync, "launch_cycles": launch}
            changed = [
                replace(one, target=one.target.replace(**fields)) for one in problems[:: args.vary_every]
            ]
            varied[sync, launch] = list(pool.map(compared, changed))
    others = [name for name in rows[0] if name not in ("best", "bound")]

    def over(some: list[dict], first: str, second: str = "best") -> list[str]:
        return mean_and_worst(ratio(row[first], row[second]) for row in some)

    lines = [[name, *over(rows, name), sum(row[name] is None for row in rows)] for name in others]
    yield markdown(
        "Cycles over those of best", ["strategy", "geometric mean", "worst", "does not fit"], lines
    )
    lines = []
    for assumed, some in varied.items():
        moved = (
            ratio(new["best"], old["best"]) for new, old in zip(some, varied[ASSUMPTIONS[0]], strict=True)
        )
        means = [mean_and_worst(moved), over(some, "best", "bound"), *(over(some, name) for name in others)]
        lines.append([*assumed, *(mean for mean, _ in means)])
    yield markdown(
        f"Assumptions, on {len(some)} problems", ["sync", "launch", "cycles", "gap", *others], lines
    )


def compared(problem: BenchProblem) -> dict[str, int | None]:
    plans = compare(*arguments(problem))
    return {"bound": plans[0].lower_bound} | {one.strategy: one.cycles for one in plans}


def main() -> None:
    parts = {part.__name__: part for part in (scores, speed, strategies)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts, metavar="PART")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "out" / "suite.json")
    parser.add_argument("--every", type=int, default=1, help="plan only every so many problems")
    parser.add_argument("--vary-every", type=int, default=5, help="of those, vary assumptions on so many")
    parser.add_argument("--jobs", type=int, default=2, help="processes for the strategies")
    args = parser.parse_args()
    for part in args.parts:
        for table in parts[part](args):
            print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
