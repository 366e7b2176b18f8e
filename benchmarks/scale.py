"""Times what must stay quick as input grows: `python benchmarks/scale.py`.

Each case has a new process, and returns its seconds and the gap of its plan, if it makes one.
"""

import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from tilereduce.planner import Formula, Input, Reduction, check, plan, read_suite
from tilereduce.planner.formulas import global_norm

Measured = tuple[float, float | None]


def shuffled(elements: int, ranges: int = 100_000, tiles: int = 1472) -> list:
    """Ranges of random lengths, dealt out to the tiles in random order."""
    rng = np.random.default_rng(0)
    cuts = [0, *np.sort(rng.choice(elements - 1, ranges - 1, replace=False) + 1).tolist(), elements]
    order = rng.permutation(ranges).tolist()
    return [[[cuts[n], cuts[n + 1]] for n in order[tile::tiles]] for tile in range(tiles)]


def planning(shape: str, axes: str, op: str, dtype: str, layout: str) -> Measured:
    reduction = Reduction(shape, axes, op, dtype)
    mapping = shuffled(reduction.elements) if layout == "shuffled" else layout
    start = time.perf_counter()
    best = plan(reduction, layout=mapping)
    return time.perf_counter() - start, best.gap


def suite_formula(name: str) -> Measured:
    (case,) = (one for one in read_suite().only("formulas").problems if one.name == name)
    start = time.perf_counter()
    best = plan(case.reduction, case.target, case.layout, case.out_layout)
    return time.perf_counter() - start, best.gap


def global_norm_of_a_model() -> Measured:
    """The 272 gradients of a transformer with 30 layers of width 576, in half. Tracing is timed too."""
    layer = [
        (576, 576),
        (192, 576),
        (192, 576),
        (576, 576),
        (1536, 576),
        (1536, 576),
        (576, 1536),
        (576,),
        (576,),
    ]
    shapes = [(49152, 576), *layer * 30, (576,)]
    start = time.perf_counter()
    best = plan(Formula(global_norm, {f"g{n}": Input(shape, "half") for n, shape in enumerate(shapes)}))
    return time.perf_counter() - start, best.gap


def slowest_replay() -> Measured:
    times = []
    for case in read_suite().only("poplibs").problems:
        best, start = plan(case.reduction, case.target), time.perf_counter()
        check(best.schedule())
        times.append(time.perf_counter() - start)
    return max(times), None


def help_text() -> Measured:
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("tilereduce"), "--help"], check=True, capture_output=True)
    return time.perf_counter() - start, None


CASES = {
    "`tilereduce --help`": help_text,
    "building and checking a schedule, slowest of PopLibs' nine": slowest_replay,
    "planning a residual add and norm of half 1024,768": partial(suite_formula, "bert-add-norm"),
    "planning that norm's gradient": partial(suite_formula, "bert-norm-gradient"),
    "planning the norm of 272 tensors": global_norm_of_a_model,
    **{
        f"planning {op} of {dtype} {shape} over {axes}, {layout}": partial(
            planning, shape, axes, op, dtype, layout
        )
        for shape, axes, op, dtype, layout in [
            ("2,10000000", "1", "add", "half", "linear"),
            ("2,100000000", "1", "add", "half", "linear"),
            ("301,4099", "0", "add", "float", "linear"),
            ("3010,4099", "0", "add", "float", "linear"),
            ("30100,4099", "0", "add", "float", "linear"),
            ("1000,1000", "0", "add", "float", "shuffled"),
            ("1000,1000", "1", "add", "float", "shuffled"),
            ("1000,1000", "0", "add", "half", "shuffled"),
            ("1000,1000", "1", "add", "half", "shuffled"),
            ("1000,4000", "1", "add", "half", "shuffled"),
            ("64,3136,16", "1", "add", "half", "shuffled"),
            ("4096,4096", "0", "add", "half", "shuffled"),
            ("4096,4096", "1", "add", "half", "shuffled"),
            ("1472,143000", "0", "add", "float", "partials"),
        ]
    },
}


def _measure(name: str) -> str:
    plan(Reduction((64, 64), 0, "add", "float"))  # loads every module
    seconds, gap = CASES[name]()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return f"| {name} | {seconds:.2f} | {megabytes} | {f'{gap:.2f}' if gap else ''} |"


if __name__ == "__main__":
    print("| case | seconds | peak MB | gap |\n| --- | --- | --- | --- |")
    for case in CASES:
        with ProcessPoolExecutor(1) as pool:
            print(pool.submit(_measure, case).result(), flush=True)
