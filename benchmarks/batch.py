"""Times `tilereduce batch` on a CSV of seeded, different problems: `python benchmarks/batch.py`.

Each figure is the wall clock of the whole command. With several `--jobs`, the outputs must be equal.
"""

import argparse
import csv
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

COMMAND = [sys.executable, "-c", "import sys; from tilereduce.planner.cli import main; sys.exit(main())"]
COLUMNS = ("shape", "axes", "op", "dtype", "tiles", "layout")
OPS = ("add", "add", "mean", "square_add", "max", "min", "log_add", "mul")


def problems(seed: int) -> Iterator[tuple[object, ...]]:
    """Ranks 1 to 4, round and odd sizes, from 1,000 elements to 8,192 a tile; half are on 1,472 tiles."""
    rng, seen = random.Random(seed), set()
    while True:
        rank, tiles = rng.randint(1, 4), rng.choice((16, 64, 1216, 1472, 1472, 1472))
        sizes = [2 ** rng.uniform(0.5, 6 + 14 / rank) for _ in range(rank)]
        shape = [2 ** round(math.log2(size)) if rng.random() < 0.6 else round(size) + 1 for size in sizes]
        axes = sorted(rng.sample(range(rank), rng.randint(1, max(1, rank - 1))))
        key = "x".join(map(str, shape)), " ".join(map(str, axes))
        if key not in seen and 1000 <= math.prod(shape) <= 8192 * tiles:
            seen.add(key)
            yield (
                *key,
                rng.choice(OPS),
                rng.choice(("half", "float")),
                tiles,
                rng.choice(("linear",) * 4 + ("free",)),
            )


def cpu_seconds() -> float:
    """Used so far by the commands and their processes."""
    times = os.times()
    return times.children_user + times.children_system


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--jobs", type=int, nargs="+", default=[2], help="a run for each")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    outputs = set()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "problems.csv")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *islice(problems(args.seed), args.rows)])
        for jobs in args.jobs:
            start, used = time.perf_counter(), cpu_seconds()
            done = subprocess.run(
                [*COMMAND, "batch", path, "--json", f"--jobs={jobs}"], stdout=subprocess.PIPE
            )
            seconds = time.perf_counter() - start
            rows = json.loads(done.stdout)
            statuses = ", ".join(
                f"{n:,} {status}" for status, n in Counter(row["status"] for row in rows).items()
            )
            cpu = cpu_seconds() - used
            print(f"{len(rows):,} rows, --jobs {jobs}: {seconds:.1f} s, {cpu:.1f} s of CPU ({statuses})")
            for row in rows:
                if row["error"]:
                    print(" ", *(row[column] for column in COLUMNS), row["error"])
            outputs.add(done.stdout)
    if len(args.jobs) > 1:
        print("The outputs are equal." if len(outputs) == 1 else "The outputs differ.")
    return int(len(outputs) > 1)


if __name__ == "__main__":
    sys.exit(main())
