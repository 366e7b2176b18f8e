"""Runs the benchmark suite (`make bench`): prints Markdown tables, and writes a CSV and plots."""

import argparse
import csv
import functools
import gc
import io
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import ortools.sat.python.cp_model  # noqa: F401  # imports are not planning time
from baselines import baseline_rows
from cases import Case, suite
from plots import draw
from tqdm import tqdm

from tilereduce.planner import STRATEGIES, compare, plan
from tilereduce.planner.support.files import write_atomically

ASSUMPTIONS = [(190, 11), (126, 11), (264, 11), (190, 290)]  # sync_cycles, launch_cycles
KINDS = {
    "sums": ("add", "square_add"),
    "max, min": ("max", "min"),
    "log_add": ("log_add",),
    "mul": ("mul",),
    "logical": ("logical_and", "logical_or"),
}


@functools.cache
def _caches() -> list:
    plan(suite()[0].reduction)  # loads every module
    wrappers = (item for item in gc.get_objects() if isinstance(item, functools._lru_cache_wrapper))
    return [wrapper for wrapper in wrappers if wrapper.__module__.startswith("tilereduce")]


def timed(case: Case) -> dict:
    """The best plan's time with cold caches, and the process's peak memory so far."""
    for cache in _caches():
        cache.cache_clear()
    start = time.perf_counter()
    plan(case.reduction, case.target, case.layout, case.out_layout)
    seconds = time.perf_counter() - start
    return {
        "seconds": round(seconds, 4),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def compared(case: Case) -> dict:
    """The case, its bound, and each strategy's cycles."""
    plans = compare(case.reduction, case.target, case.layout, case.out_layout)
    problem = {
        "family": case.family,
        "name": case.name,
        "reduction": str(case.reduction),
        "op": str(case.reduction.op),
    }
    chip = {name: getattr(case.target, name) for name in ("tiles", "sync_cycles", "launch_cycles")}
    layouts = {"layout": case.layout, "out_layout": case.out_layout, "lower_bound": plans[0].lower_bound}
    return problem | chip | layouts | {one.strategy: one.cycles for one in plans}


def ratios(rows: list[dict], over: str, under: str) -> list[float]:
    return [max(row[over], 1) / max(row[under], 1) for row in rows if row[over] is not None]


def mean_and_worst(values: list[float]) -> list[str]:
    return [f"{statistics.geometric_mean(values):.2f}", f"{max(values):.2f}"] if values else ["-", "-"]


def markdown(title: str, header: list[str], rows: list[list]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"{title}\n\n" + "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def tables(rows: list[dict], varied: dict[tuple[int, int], list[dict]]) -> list[str]:
    others, seconds = STRATEGIES[1:], sorted(row["seconds"] for row in rows)
    by_strategy = [
        [name, *mean_and_worst(ratios(rows, name, "best")), sum(row[name] is None for row in rows)]
        for name in others
    ]
    groups = {kind: [row for row in rows if row["op"] in ops] for kind, ops in KINDS.items()} | {"all": rows}
    by_kind = [
        [kind, len(some), *mean_and_worst(ratios(some, "best", "lower_bound"))]
        for kind, some in groups.items()
    ]
    moved = []
    for assumed, some in varied.items():
        cycles = [
            max(a["best"], 1) / max(b["best"], 1) for a, b in zip(some, varied[ASSUMPTIONS[0]], strict=True)
        ]
        means = [
            cycles,
            ratios(some, "best", "lower_bound"),
            *(ratios(some, name, "best") for name in others),
        ]
        median = statistics.median(row["seconds"] for row in some)
        moved.append([*assumed, *(mean_and_worst(values)[0] for values in means), f"{median:.2f}"])
    speed = [
        f"{statistics.median(seconds):.2f} s",
        f"{seconds[-1]:.2f} s",
        f"{max(row['peak_mb'] for row in rows)} MB",
    ]
    return [
        markdown(
            "Cycles over those of best", ["strategy", "geometric mean", "worst", "does not fit"], by_strategy
        ),
        markdown(
            "Cycles over the lower bound", ["operations", "problems", "geometric mean", "worst"], by_kind
        ),
        markdown("Planning", ["median", "slowest", "peak memory"], [speed]),
        markdown("Assumptions", ["sync", "launch", "cycles", "gap", *others, "median s"], moved),
    ]


def run(cases: list[Case], label: str, jobs: int) -> list[dict]:
    """Times come from a process that does nothing else; the comparisons then share the cores."""
    with ProcessPoolExecutor(1) as alone:
        times = list(tqdm(alone.map(timed, cases), f"timing {label}", len(cases), leave=False))
    with ProcessPoolExecutor(jobs) as pool:
        rows = list(tqdm(pool.map(compared, cases), f"comparing {label}", len(cases), leave=False))
    return [row | figures for row, figures in zip(rows, times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parent / "out", help="folder for CSV and plots"
    )
    parser.add_argument("--every", type=int, default=1, help="run only every so many problems")
    parser.add_argument(
        "--vary-every", type=int, default=5, help="of those, vary the assumptions on every so many"
    )
    parser.add_argument("--jobs", type=int, default=2, help="processes for the comparisons")
    args = parser.parse_args()

    cases = suite()[:: args.every]
    rows = run(cases, f"{len(cases)} problems", args.jobs)
    varied = {ASSUMPTIONS[0]: rows[:: args.vary_every]}
    for sync, launch in ASSUMPTIONS[1:]:
        fields = {"sync_cycles": sync, "launch_cycles": launch}
        changed = [replace(case, target=case.target.replace(**fields)) for case in cases[:: args.vary_every]]
        varied[sync, launch] = run(changed, f"sync {sync}, launch {launch}", args.jobs)
    report = "\n\n".join([*tables(rows, varied), markdown("Searches", *baseline_rows())])

    args.out.mkdir(parents=True, exist_ok=True)
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows([*rows, *(row for assumed in ASSUMPTIONS[1:] for row in varied[assumed])])
    write_atomically(args.out / "suite.csv", text.getvalue())
    write_atomically(args.out / "suite.md", report + "\n")
    by_strategy = {name: ratios(rows, name, "best") for name in STRATEGIES[1:]}
    gaps = {
        kind: ratios([row for row in rows if row["op"] in ops], "best", "lower_bound")
        for kind, ops in KINDS.items()
    }
    write_atomically(args.out / "suite.png", draw(by_strategy, gaps, [row["seconds"] for row in rows]))
    print(f"{report}\n\n{len(rows)} problems, in model cycles. The CSV and the plots are in {args.out}.")


if __name__ == "__main__":
    main()
