"""Prints the tables of docs/cost-model.md, which hold the model against the counts in `timings`.

With `--write`, it puts them into the page, each in the place of the table that has the same header. The
timings of Tenstorrent's chips are not shipped, so that table is computed only with `--tenstorrent FOLDER`.
"""

import argparse
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import timings
from figures import ADDED_FAMILIES, arguments, compared, markdown, mean_and_worst

from tilereduce import vertices
from tilereduce.planner import Reduction, Target, fit_target, plan, read_suite
from tilereduce.planner.benchmarking.scores import ratio

PAGE = Path(__file__).parent.parent / "docs" / "cost-model.md"
MK1 = Target.preset("mk1")
ESTIMATED_LAUNCH = 11
"""The part of each of PopLibs' estimates that starts the workers."""
DEAR_LAUNCH = 400


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list]


def against(published: int, model: int) -> list[str]:
    return [f"{published:,}", f"{model:,}", f"{published / model:.2f}"]


def passes() -> Table:
    estimates = [
        (f"`BinaryOp1D`, adding {n:,} floats", cycles, vertices.binary("add", "float", n))
        for n, cycles in timings.FLOAT_ADDS.items()
    ]
    estimates += [
        (f"`Cast1D`, {n:,} halves to quarter", cycles, vertices.cast("half", "quarter", n))
        for n, cycles in timings.CASTS_TO_QUARTER.items()
    ]
    rows = []
    for name, cycles, estimate in estimates:
        net = cycles - timings.STAMP_CYCLES
        launch = net - estimate.cycles + ESTIMATED_LAUNCH
        rows.append([name, f"{cycles:,}", f"{net:,}", f"{estimate.cycles:,}", launch])
    header = ["pass", "hardware", "less the time stamps", "PopLibs' estimate", "`launch_cycles` that fits"]
    return Table("Passes on one tile", header, rows)


def one_tile() -> Table:
    rows = []
    cases = [("own", one) for one in timings.OWN_KERNELS] + [("the SDK's", timings.SDK_SOFTMAX)]
    for whose, one in cases:
        # The sums that were timed keep their partials in half. A composite chooses its own types.
        reduction = Reduction(one.shape, one.axis, one.op, "half", partials_type="half")
        name = f"`{one.op}` of {one.shape[0]} × {one.shape[1]:,}"
        rows.append([name, whose, *against(one.cycles, plan(reduction, Target(tiles=1)).cycles)])
    header = ["operation", "kernel", "hardware", "model", "hardware over model"]
    return Table("Whole operations on one tile", header, rows)


def exchanges() -> Table:
    rows = [
        [name, *against(published, int(MK1.fabric.cycles(4 * words, words)))]
        for name, (words, published) in timings.EXCHANGES.items()
    ]
    return Table("Exchanges on a Mk1", ["exchange", "hardware", "model", "hardware over model"], rows)


def links() -> Table:
    fabric = MK1.replace(chips=16).fabric
    rows = [
        [hops, published, f"{MK1.microseconds(fabric.cycles(4, 1, hops=hops)):.2f}"]
        for hops, published in timings.LINK_MICROSECONDS.items()
    ]
    return Table("Links", ["links crossed", "hardware, µs", "model, µs"], rows)


def programs() -> Table:
    cases = [
        (name, published, Reduction(each * MK1.tiles, 0, dtype="float"), MK1, f"grid:{each}", "free")
        for name, (each, published) in timings.SUMS.items()
    ]
    for one in read_suite().only("poplibs").problems:
        cases.append((f"IPUModel: `{one.name}`", timings.IPU_MODEL[one.name], *arguments(one)))
    rows = [
        [name, *against(published, plan(*problem, strategy="popops").cycles)]
        for name, published, *problem in cases
    ]
    return Table(
        "Whole programs on many tiles", ["program", "published", "model", "published over model"], rows
    )


def ranking() -> Table:
    problems = [one for one in read_suite("quick").problems if one.family not in ADDED_FAMILIES]
    changed = [replace(one, target=one.target.replace(launch_cycles=DEAR_LAUNCH)) for one in problems]
    columns = [[compared(one) for one in some] for some in (problems, changed)]
    rows = [
        [name, *(mean_and_worst(ratio(row[name], row["best"]) for row in column)[0] for column in columns)]
        for name in columns[0][0]
        if name not in ("best", "bound")
    ]
    rows.sort(key=lambda row: float(row[1]))
    header = ["strategy", "default", f"`launch_cycles` {DEAR_LAUNCH}"]
    return Table(f"Cycles over best, on {len(problems)} problems", header, rows)


def other_chips(folder: Path) -> Table:
    fields = ["sync_cycles", "message_cycles", "exchange_bytes_per_cycle"]
    rows = []
    for chip, pattern in product(("wormhole", "blackhole"), ("gathers", "scatters")):
        path = folder / f"{chip}_{pattern}.csv"
        fit, without = fit_target(path, fields), fit_target(path, "sync_cycles,exchange_bytes_per_cycle")
        values = [f"{fit.values[field]:.3g}" for field in fields]
        errors = [f"{each.held_out_error:.1%}" for each in (fit, without)]
        rows.append([f"{chip.title()}, {pattern}", len(fit.rows), *values, *errors])
    header = ["exchanges", "rows", *(f"`{field}`" for field in fields), "held-out error"]
    return Table("Exchanges on other chips", [*header, "the same with `message_cycles` 0"], rows)


def summary(tables: list[Table]) -> Table:
    """The range of each table's last column, which is a published count over the model's."""
    rows = []
    for table in tables:
        ratios = [float(row[-1]) for row in table.rows]
        rows.append([table.title, len(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}"])
    return Table("In short", ["what was timed", "counts", "published over model"], rows)


def with_table(page: str, titled: str) -> str:
    """The page, with this table in the place of the one that has its header."""
    table = titled.partition("\n\n")[2]
    header = table.partition("\n")[0]
    page, found = re.subn(rf"^{re.escape(header)}(\n\|.*)*", lambda _: table, page, flags=re.MULTILINE)
    if found != 1:
        raise SystemExit(f"{PAGE} must have one table with the header {header}, and has {found}")
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="also put the tables into the page")
    parser.add_argument(
        "--tenstorrent",
        type=Path,
        metavar="FOLDER",
        help="has wormhole_gathers.csv, blackhole_scatters.csv and so on, in the form that `fit` reads",
    )
    args = parser.parse_args()
    compared_tables = [one_tile(), exchanges(), programs()]
    found = [summary(compared_tables), passes(), *compared_tables, links(), ranking()]
    if args.tenstorrent:
        found.append(other_chips(args.tenstorrent))
    tables = [markdown(*table) for table in found]
    print(*tables, sep="\n\n")
    if args.write:
        page = PAGE.read_text("utf-8")
        for table in tables:
            page = with_table(page, table)
        PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
