"""Plans PopLibs' nine benchmark reductions, replays each schedule, and checks it against NumPy."""

import numpy as np

from tilereduce.planner import Reduction, Target, check, compare

BENCHMARKS = {  # shape, axes, operation and tiles; all are of half, laid out linearly
    "bert_0": ((16, 4, 16, 32, 8), (1, 3), "max", 1024),
    "bert_1": ((16, 4, 16, 32, 8), (1, 3), "add", 1024),
    "bert_2": ((16, 256, 8, 4), (1, 3), "add", 1024),
    "bert_3": ((16, 256, 8, 4), (1, 3), "square_add", 1024),
    "bert_4": ((128, 16, 8, 16), (0, 2), "add", 1472),
    "resnet_0": ((4, 3136, 8), (1,), "add", 1472),
    "resnet_1": ((4, 6272, 8), (1,), "add", 1200),
    "resnet_2": ((4, 12544, 8), (1,), "add", 1472),
    "resnet_3": ((4, 25088, 8), (1,), "square_add", 1472),
}
NUMPY = {"max": np.max, "add": np.sum, "square_add": lambda x, axis: np.sum(x * x, axis)}


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"{'':9}{'reduction':48}{'fan-ins':9}{'cycles':>7}{'bound':>7}{'popops':>8}  replay  NumPy")
    for name, (shape, axes, op, tiles) in BENCHMARKS.items():
        reduction = Reduction(shape, axes, op, dtype="half")
        best, popops = compare(reduction, Target.preset("mk2", tiles=tiles), strategies=["best", "popops"])

        # The checker knows nothing of the search: it tests every rule of the machine, and counts again.
        assert check(best.schedule()).cycles == best.cycles
        x = rng.random(shape).astype(np.float16)
        expected = NUMPY[op](x.astype(np.float64), axis=axes)
        np.testing.assert_allclose(best.run(x), expected, rtol=best.precision.error_bound)

        fan_ins = " ".join(map(str, best.fan_ins))
        figures = f"{best.cycles:7,}{best.lower_bound:7,}{popops.cycles:8,}"
        print(f"{name:9}{reduction!s:48}{fan_ins:9}{figures}  legal   agrees", flush=True)
    print("\nAll figures are model cycles. popops is PopLibs' rule for the stages, with the same kernels.")
    print(f"The last plan in full:\n\n{best}")


if __name__ == "__main__":
    main()
