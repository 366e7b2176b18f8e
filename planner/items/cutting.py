"""Cuts a formula in two, for a chip that cannot hold it whole."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

from ...vertices.dtypes import DType
from ..formula.formula import Formula, Step


def reduces(formula: Formula) -> bool:
    """Whether any of the formula's steps is a reduction."""
    return any(step.axes is not None for step in formula.steps)


def only_prepares(formula: Formula) -> bool:
    """Whether the formula does no more than add, scale and reshape."""
    return all(step.op in ("add", "subtract", "mul", "divide", "reshape") for step in formula.steps)


def halves(formula: Formula) -> tuple[Formula, ...]:
    """Two formulas that together do each step once, or none if the formula is a single step.

    The cut is where the larger half has the fewest bytes of inputs and results. What the first half hands to
    the second keeps its name, and is float unless it was a result already.

    >>> from tilereduce.planner import Input
    >>> rows = Input((4, 8), "half")
    >>> whole = Formula("t = a + b; y = sum(t * c, 1, keepdims=True)", {"a": rows, "b": rows, "c": rows})
    >>> [(list(half.inputs), list(half.outputs)) for half in halves(whole)]
    [(['a', 'b'], ['t']), (['c', 't'], ['y'])]
    """
    steps = formula.steps
    working = [place for place, step in enumerate(steps) if step.op != "reshape"]
    if len(working) < 2:
        return ()
    types = {name: given.dtype for name, given in formula.inputs.items()}
    types |= {step.name: formula.outputs.get(step.name, DType.FLOAT) for step in steps}
    first, second = _bytes_by_cut(formula, types)

    def cost(cut: int) -> tuple[int, ...]:
        return max(first[cut], second[cut]), first[cut] + second[cut], abs(2 * cut - len(steps))

    cut = min(range(working[0] + 1, working[-1] + 1), key=cost)
    return _part(formula, steps[:cut], steps[cut:], types), _part(formula, steps[cut:], (), types)


def _bytes_by_cut(formula: Formula, types: Mapping[str, DType]) -> tuple[list[int], list[int]]:
    """The bytes that each half reads and leaves, by the number of steps in the first."""
    made = {step.name: place for place, step in enumerate(formula.steps)}
    reads: dict[str, list[int]] = {name: [] for name in types}
    for place, step in enumerate(formula.steps):
        for arg in step.args:
            if isinstance(arg, str):
                reads[arg].append(place)
    count = len(made)
    first = [0] * (count + 2)
    second = [0] * (count + 2)

    def hold(changes: list[int], name: str, from_cut: int, to_cut: int) -> None:
        size = math.prod(formula.shapes[name]) * types[name].size
        changes[from_cut] += size
        changes[to_cut + 1] -= size

    for name, places in reads.items():
        if name in formula.outputs:
            hold(first, name, made[name] + 1, count)
            hold(second, name, 0, max(places, default=made[name]))
        elif name in made and places:
            hold(first, name, made[name] + 1, places[-1])
            hold(second, name, made[name] + 1, places[-1])
        elif places:
            hold(first, name, places[0] + 1, count)
            hold(second, name, 0, places[-1])
    return list(accumulate(first)), list(accumulate(second))


def _part(
    formula: Formula, own: Sequence[Step], later: Sequence[Step], types: Mapping[str, DType]
) -> Formula:
    made = {step.name for step in own}
    read = {arg for step in own for arg in step.args}
    wanted = {arg for step in later for arg in step.args} | formula.outputs.keys()
    problem = formula.to_dict()
    index_shapes = problem.pop("index_shapes", {})
    problem["inputs"] = {
        name: {"shape": list(formula.shapes[name]), "dtype": str(dtype)}
        for name, dtype in types.items()
        if name in read and name not in made
    }
    problem["nodes"] = [node for node in problem["nodes"] if node["name"] in made]
    problem["outputs"] = {step.name: str(types[step.name]) for step in own if step.name in wanted}
    if kept := {name: shape for name, shape in index_shapes.items() if name in made}:
        problem["index_shapes"] = kept
    return Formula.from_dict(problem)
