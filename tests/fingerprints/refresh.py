"""The cycles and a hash of the schedule for every problem of the suite, and for `cases.jsonl`.

    python tests/fingerprints/refresh.py [--quick] [--only TEXT] [--write]

It lists what differs from `fingerprints.csv`, and with `--write` records the new state. A change that only
restructures must leave all of them as they are. One that merges two mechanisms may change plans, if the mean
is no worse and none is over 2% worse. The tests check the quick part.
"""

import argparse
import csv
import hashlib
import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from tilereduce.planner import Constraints, Reduction, Target, plan, plan_jointly, read_suite

FOLDER = Path(__file__).parent
RECORD = FOLDER / "fingerprints.csv"
ARG_COLUMNS = ("index", "index_at", "first", "counts_up")
BUFFER_COLUMNS = {"src", "dst", "other", "index", "buffer"}


def planners(quick):
    """A function that makes the plan, by the problem's name."""
    found = {
        one.name: partial(plan, one.reduction, one.target, one.layout, one.out_layout)
        for one in read_suite("quick" if quick else "standard").problems
    }
    for case in map(json.loads, (FOLDER / "cases.jsonl").read_text().splitlines()):
        if case.get("quick") or not quick:
            found[case["name"]] = partial(plan_case, case)
    return found


def plan_case(case):
    target = Target(**case["target"])
    if "members" in case:
        reductions = [Reduction(**member) for member in case["members"]]
        return plan_jointly(reductions, target, out_layouts=[case.get("out_layout")] * len(reductions))
    constraints = Constraints(**case.get("constraints", {}))
    return plan(
        Reduction(**case["problem"]), target, case["layout"], case.get("out_layout"), "best", constraints
    )


def schedule_hash(schedule):
    """A hash of every transfer, vertex and range. It does not depend on how the buffers are numbered."""
    digest = hashlib.sha256()
    for member in getattr(schedule, "schedules", [schedule]):
        types = np.array([dtype.size for dtype in member.buffers.values()])
        tables = [tensor.mapping for tensor in (*member.inputs, *member.results)]
        parts = [part for step in member.steps for part in vars(step).values()]
        tables += [part for part in parts if isinstance(part, np.ndarray)]
        for table in tables:
            for name in table.dtype.names:
                if name in ARG_COLUMNS and not table["index"].any():
                    continue  # the pass has no arg vertex
                column = types[table[name]] if name in BUFFER_COLUMNS else table[name]
                digest.update(np.ascontiguousarray(column).tobytes())
    return digest.hexdigest()[:12]


def fingerprint(planner):
    found = planner()
    return found.cycles, schedule_hash(found.schedule())


def recorded():
    with RECORD.open(newline="") as file:
        return {row["name"]: (int(row["cycles"]), row["schedule"]) for row in csv.DictReader(file)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="only the part that the tests check")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only the problems with this in their names"
    )
    parser.add_argument("--write", action="store_true", help="record the new fingerprints")
    args = parser.parse_args()
    old, new, start = recorded(), {}, time.process_time()
    for name, planner in planners(args.quick).items():
        if args.only in name:
            new[name] = fingerprint(planner)
            if name in old and new[name] != old[name]:
                print(f"{name}: {old[name][0]} -> {new[name][0]} ({new[name][0] / old[name][0]:.3f})")
    changed = [name for name in new if new[name] != old.get(name)]
    ratios = [new[name][0] / old[name][0] for name in new if old.get(name, [0])[0]] or [1]
    print(
        f"{len(changed)} of {len(new)} differ; mean {statistics.geometric_mean(ratios):.4f}, "
        f"worst {max(ratios):.3f}; {time.process_time() - start:.0f} CPU s"
    )
    if args.write:
        rows = [f"{name},{cycles},{digest}\n" for name, (cycles, digest) in (old | new).items()]
        RECORD.write_text("name,cycles,schedule\n" + "".join(rows))
    return int(bool(changed) and not args.write)


if __name__ == "__main__":
    sys.exit(main())
