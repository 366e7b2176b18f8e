"""Prints the tables of docs/accuracy.md, which hold the model against published cycle counts.

The hardware counts are from Citadel's microbenchmarks of a Mk1 (arXiv 1912.03413), taken second-hand from a
public note that quotes its tables. The IPUModel counts are those that Graphcore's PopLibs expected of its
nine reduction benchmarks on a Mk2 in March 2021.
"""

from dataclasses import replace

from figures import ADDED_FAMILIES, arguments, compared, markdown, mean_and_worst

from tilereduce.planner import Fit, Reduction, Target, fit_target, plan, read_suite
from tilereduce.planner.workloads.bench.scores import ratio

MK1 = Target.preset("mk1")
EXCHANGES = {  # the words through the busiest port, and the cycles on hardware
    "a word from tile to tile, on an idle chip": (1, 213),
    "the same on a loaded chip": (1, 264),
    "a word from each of 1,216 tiles to one": (1216, 1336),
    "a word broadcast to 16 tiles": (1, 150),
    "a word broadcast to all tiles": (1, 310),
    "all to all on 2 tiles, taken as a word a pair": (1, 210),
    "the same on 608 tiles": (607, 883),
}
SUMS = {  # the floats on each tile, and the cycles on hardware
    "hardware: sum of 1,216 floats, one a tile": (1, 3152),
    "hardware: sum of 19,456 floats, taken as 16 a tile": (16, 3360),
}
IPU_MODEL = {
    "bert_0": 1466,
    "bert_1": 1882,
    "bert_2": 2758,
    "bert_3": 2758,
    "bert_4": 2587,
    "resnet_0": 2536,
    "resnet_1": 2811,
    "resnet_2": 3357,
    "resnet_3": 3040,
}


def exchanges() -> str:
    rows = []
    for name, (words, published) in EXCHANGES.items():
        cycles = int(MK1.fabric.cycles(4 * words, words))
        rows.append([name, f"{published:,}", f"{cycles:,}", f"{published / cycles:.2f}"])
    return markdown("Exchanges", ["exchange", "hardware", "model", "hardware over model"], rows)


def fit_launch_cycles() -> Fit:
    rows = [
        {"name": one.name, "tiles": one.target.tiles, "cycles": IPU_MODEL[one.name]} | one.reduction.to_dict()
        for one in read_suite().only("poplibs").problems
    ]
    return fit_target(rows, "launch_cycles", strategy="popops")


def programs(launch_cycles: int) -> str:
    cases = [
        (name, published, Reduction(each * MK1.tiles, 0, dtype="float"), MK1, f"grid:{each}", "free")
        for name, (each, published) in SUMS.items()
    ]
    for one in read_suite().only("poplibs").problems:
        cases.append((f"IPUModel: `{one.name}`", IPU_MODEL[one.name], *arguments(one)))
    rows = []
    for name, published, reduction, target, *layouts in cases:
        default, fitted = (
            plan(reduction, each, *layouts, strategy="popops").cycles
            for each in (target, target.replace(launch_cycles=launch_cycles))
        )
        ratios = [f"{published / cycles:.2f}" for cycles in (default, fitted)]
        rows.append([name, f"{published:,}", f"{default:,}", *ratios])
    header = ["program", "published", "model", "published over model", "the same, fitted"]
    return markdown("Whole programs", header, rows)


def ranking(launch_cycles: int) -> str:
    problems = [one for one in read_suite("quick").problems if one.family not in ADDED_FAMILIES]
    changed = [replace(one, target=one.target.replace(launch_cycles=launch_cycles)) for one in problems]
    columns = [[compared(one) for one in some] for some in (problems, changed)]
    rows = [
        [name, *(mean_and_worst(ratio(row[name], row["best"]) for row in column)[0] for column in columns)]
        for name in columns[0][0]
        if name not in ("best", "bound")
    ]
    rows.sort(key=lambda row: float(row[1]))
    return markdown(f"Cycles over best, on {len(problems)} problems", ["strategy", "default", "fitted"], rows)


def main() -> None:
    fit = fit_launch_cycles()
    launch_cycles, errors = fit.target.launch_cycles, (fit.error, fit.held_out_error)
    header = ["`launch_cycles`", "median error", "leave-one-out error"]
    fitted = markdown("The fit", header, [[launch_cycles, *(f"{error:.0%}" for error in errors)]])
    print(exchanges(), programs(launch_cycles), fitted, ranking(launch_cycles), sep="\n\n")


if __name__ == "__main__":
    main()
