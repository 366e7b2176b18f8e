"""Follows an axis that is cut over the chips through the steps of a formula, to its other tensors."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from ..formula.formula import Formula
from ..formula.steps import Shape, Step
from .shards import EACH_CHIP, Cut, Shard


def layouts_of_inputs(formula: Formula, shard: Shard) -> dict[str, str]:
    """What one `shard` for all the inputs of a formula means for each.

    The axis is that of the largest input. An input that meets it is cut where it has that axis, and is on
    each chip if it is broadcast along it, as a gain is. An input that never meets it has an axis of its own.

    >>> formula = Formula("x * gain", {"x": ((8, 4), "half"), "gain": ((4,), "half")})
    >>> layouts_of_inputs(formula, Shard(0)), layouts_of_inputs(formula, Shard(1))
    ({'x': 'shard:0', 'gain': 'each-chip'}, {'x': 'shard:1', 'gain': 'shard:0'})
    """
    shapes = formula.shapes
    lead, *others = sorted(formula.inputs, key=lambda name: -formula.inputs[name].elements)
    if shard.cut_of(shapes[lead]).size == 1:  # there is nothing to cut, so the first chip has everything
        return {name: str(shard) if name == lead else EACH_CHIP for name in formula.inputs}
    own = {name: shard for name in others if shard.suits(shapes[name]) and shard == Shard(shard.axis)}
    seeds = {name: each.cut_of(shapes[name]) for name, each in ({lead: shard} | own).items()}
    cuts = followed(formula, seeds.items())
    layouts = {name: layout_for(cuts.get(name), shapes[name]) for name in formula.inputs}
    return layouts | {name: str(shard) for name, cut in seeds.items() if cuts.get(name) == cut}


def layout_for(cut: Cut | None, shape: Shape) -> str:
    """The layout of a tensor that is cut so, or else is whole on each chip."""
    return EACH_CHIP if cut is None else str(cut.shard_of(shape))


def followed(formula: Formula, seeds: Iterable[tuple[str, Cut]]) -> dict[str, Cut | None]:
    """The cut of each input and step that the `seeds` reach; `None` for one that has lost or lacks the axis.

    The seeds are followed in turn. One that an earlier seed has reached is passed over.
    """
    around: dict[str, list[tuple[str, Step]]] = defaultdict(list)
    for step in formula.steps:
        for arg in step.args:
            if isinstance(arg, str):
                around[arg].append((step.name, step))
                around[step.name].append((arg, step))
    cuts: dict[str, Cut | None] = {}
    for seed, cut in seeds:
        if seed in cuts or cut.size == 1:
            continue
        cuts[seed] = cut
        reached, lacking = deque([seed]), set()
        while reached:
            name = reached.popleft()
            for other, step in around[name]:
                if other in cuts:
                    continue
                known = cuts[name]
                assert known is not None
                if step.op != "reshape":
                    known = _carried(known, formula.shapes[name], formula.shapes[other])
                if known is None:
                    lacking.add(other)
                else:
                    cuts[other] = known
                    reached.append(other)
        for step in reversed(formula.steps):  # the operands of a value without the axis lack it too
            if step.name in lacking and step.name not in cuts and step.axes is None:
                lacking.update(arg for arg in step.args if isinstance(arg, str))
        cuts = dict.fromkeys(lacking) | cuts
    return cuts


def _carried(cut: Cut, known: Shape, other: Shape) -> Cut | None:
    """The cut in the `other` of two shapes, one of which is a broadcast or a reduction of the other."""
    rank = max(len(known), len(other))
    known, other = ((1,) * (rank - len(shape)) + shape for shape in (known, other))
    axes = cut.axes_in(known)
    if any(known[axis] != other[axis] for axis in axes):
        return None
    after = slice(axes[-1] + 1, None)
    return Cut(cut.size, max(1, cut.stride * math.prod(other[after]) // math.prod(known[after])))
