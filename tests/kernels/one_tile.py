"""Runs `reduce_boxes` on made-up boxes in the shared checker's machine, and compares with NumPy."""

import numpy as np

from support import shared_checker
from tilereduce.planner import Reduction, Target
from tilereduce.planner.kernels.specs import KernelSpec
from tilereduce.planner.kernels.tiles import KernelOptions, reduce_boxes
from tilereduce.planner.layout.boxes import Boxes
from tilereduce.planner.schedules.steps import OPS, Kind


def spec_of(op, dtype, target=None, scatter=True, workers=None, **options):
    reduction = Reduction((2, 2), 1, op, dtype, **options)
    return KernelSpec.first(reduction, target or Target(strict=True), reduction.dtype, scatter, workers)


def box_of(a, r, b, at=0, padding=0, gap=0, p=1, q=1):
    """A box on tile 0, with `padding` after each row and a `gap` after each plane."""
    sr = b + padding
    return Boxes.of(1, at=at, p=p, q=q, a=a, r=r, b=b, sa=r * sr + gap, sr=sr).tidied()


def laid_out(boxes, tiles=None):
    """The boxes one after another, each `at` elements after the last, with outputs of their own."""
    boxes = Boxes.concat(boxes)
    boxes = boxes.replace(tile=0 if tiles is None else tiles, out=np.cumsum(boxes.width) - boxes.width)
    ends = boxes.address(boxes.depth - 1, boxes.width - 1) + 1
    return boxes.replace(at=boxes.at + np.cumsum(ends) - ends)


def tile_cycles(target, passes):
    """The cycles of the slowest tile."""
    busy = np.zeros(target.tiles, int)
    for calls in passes:
        loads = np.zeros((target.tiles, target.workers), int)
        np.add.at(loads, (calls.tile, calls.worker), calls.cycles)
        busy += target.pass_cycles(loads.max(axis=1))
    return int(busy.max())


def cycles_of(spec, *boxes, keep=0, **options):
    """The cycles for boxes on one tile. A `keep` of 0 finishes them."""
    boxes = laid_out(boxes)
    passes, _, _ = reduce_boxes(
        spec, boxes, np.full(len(boxes), not keep), [spec.src], KernelOptions(keep or 1, **options)
    )
    return tile_cycles(spec.target, passes)


def _as_json(step, names):
    def place(row, name):
        return [names[row[name]], int(row[f"{name}_at"])]

    found = []
    for n, row in enumerate(step.vertices):
        vertex = {
            name: int(row[name]) for name in ("tile", "worker", "outputs", "partials", "stride", "update")
        }
        vertex |= {"vertex": Kind(row["kind"]).label, "op": str(OPS[row["op"]]), "dst": place(row, "dst")}
        vertex |= {"src": place(row, "src"), "scale": None if np.isnan(row["scale"]) else row["scale"]}
        if row["kind"] == Kind.BINARY:
            vertex["other"] = place(row, "other")
        vertex["regions"] = [
            {
                "dst": place(step.regions[k], "dst"),
                "outputs": int(step.regions[k]["outputs"]),
                "partials": [
                    [*place(one, "src"), int(one["count"])] for one in step.slices[step.slices["region"] == k]
                ],
            }
            for k in np.flatnonzero(step.regions["vertex"] == n)
        ]
        found.append(vertex)
    return found


def _cells(box):
    """The addresses of a table's only box, by row and output."""
    return box.address(np.arange(box.depth[0])[:, None], np.arange(box.width[0])[None])


def run_checked(spec, boxes, final, keep=1, extra=None, **options):
    """Checks the rules, the cycles, the extents and the values. Returns the passes, partials and results."""
    checker, target, rng, buffers = shared_checker(), spec.target, np.random.default_rng(0), [spec.src] * 2
    passes, partials, results = reduce_boxes(
        spec, boxes, final, buffers, KernelOptions(keep, extra=extra, **options)
    )
    names, op = ["in", *(f"t{n}" for n in range(1, len(buffers)))], str(spec.op)
    machine = checker.Machine(
        {
            "version": 3,
            "target": target.replace(vertices={}).to_dict(),
            "buffers": {name: str(dtype) for name, dtype in zip(names, buffers, strict=True)},
            "problem": {"op": op, "partials_type": str(spec.partial), "scale": spec.scale, "shape": [1]},
        }
    )

    def each(table):
        for box in (table[np.array([n])] for n in np.flatnonzero(table.r)):
            at = _cells(box)
            memory = machine.view(int(box.tile[0]), names[box.buffer[0]], 0, int(at.max()) + 1)["value"]
            yield memory, at, slice(box.out[0], box.out[0] + box.width[0])

    ufunc, outputs = checker.UFUNC[op], int(boxes.width.sum())
    expected, got = np.full((2, outputs), checker.IDENTITY[op])
    for memory, at, out in each(boxes if extra is None else Boxes.concat([boxes, extra])):
        memory[at] = rng.uniform(0.9, 1.1, at.shape)
        expected[out] = ufunc(expected[out], checker.reduce(op, memory[at], 0, None, None))
    inputs = {key: memory.size for key, memory in machine.memory.items()}
    for memory, at, out in each(results):
        if spec.scale is not None:
            expected[out] = expected[out] + spec.scale if op == "log_add" else expected[out] * spec.scale
        if spec.update:
            memory[at], expected[out] = 3, ufunc(expected[out], 3)

    reduction, extents = Reduction((2, 2), 1, op, spec.src, scale=spec.scale, update=spec.update), {}
    for calls in passes:
        assert calls.worker.max() < spec.workers
        with np.errstate(all="ignore"):
            work = machine.compute(_as_json(calls.to_compute(reduction), names))
        assert work == {
            key: calls.cycles[(calls.tile == key[0]) & (calls.worker == key[1])].sum() for key in work
        }
        for tile, buffer, end in (row for used in calls.extents() for row in zip(*used, strict=True)):
            extents[tile, names[buffer]] = max(end, extents.get((tile, names[buffer]), 0))
    for key, memory in machine.memory.items():
        assert memory.size == max(extents.get(key, 0), inputs.get(key, 0))
        assert (
            key not in inputs
            or (memory.size - 1) * spec.src.size // 8 == (inputs[key] - 1) * spec.src.size // 8
        )

    rows = np.zeros(outputs, int)
    for table, dtype in ((partials, spec.partial), (results, spec.goal)):
        assert all(buffers[n] is dtype for n in table.buffer)
        for memory, at, out in each(table):
            got[out], rows[out] = ufunc(got[out], ufunc.reduce(memory[at])), rows[out] + len(at)
    np.testing.assert_allclose(got, expected, rtol=1e-9)
    assert (rows <= np.repeat(np.where(final & (not options.get("even")), 1, keep), boxes.width)).all()
    return passes, partials, results
