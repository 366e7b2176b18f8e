"""Shards a model over the chips along one of its symbolic sizes.

The model is read again with another value of that size, and the axes that change are the ones that have it.
So an axis is found even where a reshape has merged it, and no other is mistaken for it by its size.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...vertices.names import unknown
from ..formula.formula import Formula
from ..formula.steps import Shape
from ..items.workload import Item, Workload
from ..layout.formula_shards import followed, layout_for
from ..layout.shards import EACH_CHIP, Shard, as_shard
from ..problem.reduction import Reduction
from ..settings.by_name import ByName
from ..settings.requests import problem_of

_Subject = Reduction | Formula


def sharded(workload: Workload, dim: str | None) -> Workload:
    """The model with the layouts that cut `dim` over the chips. A `+` joins several names of one size."""
    if dim is None:
        return workload
    if workload.resized is None:
        raise ValueError("--shard is for models; a row of a list takes the layout shard:AXIS")
    names = _full_names(dim, workload.dims)
    size = _common_size(names, workload.dims)
    items = list(workload.items)
    waiting = _subjects(workload)
    for other_size in _other_sizes(size):
        if not waiting:
            break
        others = _subjects(workload.resized({"other_dim": dict.fromkeys(names, other_size)}))
        for key in waiting.keys() & others.keys():
            place, subject = waiting[key]
            _, other = others[key]
            if _ranks(subject) == _ranks(other):
                items[place] = _sharded_item(items[place], {size: subject, other_size: other})
                del waiting[key]
    for place, _ in waiting.values():
        items[place] = _not_followed(items[place], dim, size)
    notes = workload.notes
    if copied := sum(item.on_each_chip for item in items):
        notes += (
            f"{dim} cuts no tensor of {copied:,} row{'s' * (copied > 1)}: each chip works on a copy "
            "of its own, which is planned on one chip",
        )
    return replace(workload, items=tuple(items), notes=notes)


def require_no_layout(settings: Container[str]) -> None:
    """Refuses a layout for all rows of a sharded model, since it would undo the sharding or be ignored."""
    if "layout" in settings:
        raise ValueError("--shard sets the layout of every input, so it does not go with --layout")


def with_plainest_shards(item: Item) -> Item:
    """The row without those settings of its shards that make no difference on its target."""
    request = problem_of(item.settings)

    def plainest(layout: Any, shape: Shape) -> Any:
        shard = as_shard(layout)
        return str(shard.plainest(shape, request.target.chips)) if shard else layout

    layout, subject = item.settings["layout"], request.reduction
    if isinstance(subject, Formula):
        layout = ByName({name: plainest(each, subject.shapes[name]) for name, each in layout.named.items()})
    else:
        layout = plainest(layout, subject.shape)
    return replace(item, settings={**item.settings, "layout": layout})


def _full_names(dim: str, dims: Mapping[str, int | None]) -> list[str]:
    """The start of a name will do if it fits only one, as it does for `--dim`."""
    if not isinstance(dim, str):
        raise ValueError(f"--shard takes the name of a symbolic size, not {dim!r}")
    if not dims:
        raise ValueError(
            f"the model has no symbolic size {dim!r}, nor any other; --layout shard:AXIS cuts a fixed axis"
        )
    names = []
    for word in [dim] if dim in dims else [word.strip() for word in dim.split("+")]:
        fitting = [word] if word in dims else [name for name in dims if name.lower().startswith(word.lower())]
        if len(fitting) != 1 or not word:
            raise unknown("dimension", word, dims)
        names += fitting
    return names


def _common_size(names: Sequence[str], dims: Mapping[str, int | None]) -> int:
    size = dims[names[0]]
    if size is None:
        raise ValueError(f"--shard needs the size of {names[0]}; bind it with --dim {names[0]}=SIZE")
    if any(dims[name] != size for name in names):
        raise ValueError(f"{' and '.join(names)} are sharded as one size, so they must be bound to the same")
    return size


def _other_sizes(size: int) -> Iterator[int]:
    """The sizes to try. A larger one may outgrow a table of positions, and 1 would broadcast."""
    for other in dict.fromkeys((2 * size, size // 2, size - 1, size + 1)):
        if other > 1:
            yield other


def _subjects(workload: Workload) -> dict[object, tuple[int, _Subject]]:
    """The place of each row that can be planned and what it computes, under a key that no size changes."""
    subjects: dict[object, tuple[int, _Subject]] = {}
    seen = Counter[object]()
    for place, item in enumerate(workload.items):
        seen[item.node, item.name] += 1
        try:
            subjects[item.node, item.name, seen[item.node, item.name]] = place, item.reduction
        except ValueError:  # the row says so when it is planned
            continue
    return subjects


def _ranks(subject: _Subject) -> object:
    if isinstance(subject, Reduction):
        return len(subject.shape)
    return {name: len(subject.shapes[name]) for name in (*subject.inputs, *subject.outputs)}


def _on_one_chip(item: Item) -> Item:
    return replace(item, settings={**item.settings, "chips": 1}, on_each_chip=True)


def _not_followed(item: Item, dim: str, size: int) -> Item:
    if size == 1:  # there is nothing to cut, and an axis of size 1 may have been squeezed away
        return _on_one_chip(item)
    return replace(
        item,
        error=f"its axis of {dim} is not known, since its shape is lost at any other size; "
        "if the model has several names for that size, give them all, as in --shard a+b",
    )


def _changing_axis(larger: Shape, smaller: Shape, large: int, small: int) -> Shard | None:
    """The layout that cuts the first axis that changes when the size goes from `large` to `small`.

    In a merged axis the size is taken to be the outermost part. If it is not, each chip still has a part of
    the right shape.
    """
    for axis, (more, less) in enumerate(zip(larger, smaller, strict=True)):
        if more != less:
            is_multiple = more > 0 and more % large == 0 and more * small == less * large
            return Shard(axis, inner=more // large if is_multiple else 1)
    return None


def _sharded_item(item: Item, at_size: Mapping[int, _Subject]) -> Item:
    """The row with its layouts, from what it computes at two sizes. The same layouts suit both."""
    small, large = sorted(at_size)
    larger, smaller = at_size[large], at_size[small]
    changing_axis = partial(_changing_axis, large=large, small=small)
    if isinstance(larger, Formula) and isinstance(smaller, Formula):
        layouts = _layouts_of_formula(larger, smaller, changing_axis)
    else:
        assert isinstance(larger, Reduction) and isinstance(smaller, Reduction)
        layouts = _layouts_of_reduction(larger, changing_axis(larger.shape, smaller.shape))
    if not layouts:
        return _on_one_chip(item)
    return replace(item, settings={**item.settings, **layouts}, sharded=True)


def _layouts_of_reduction(reduction: Reduction, shard: Shard | None) -> dict[str, Any]:
    if shard is None:
        return {}
    if shard.axis in reduction.axes and not reduction.keeps_shape:
        return {"layout": str(shard), "out_layout": EACH_CHIP}
    return {"layout": str(shard)}


def _layouts_of_formula(
    formula: Formula, smaller: Formula, changing_axis: Callable[[Shape, Shape], Shard | None]
) -> dict[str, Any]:
    """One axis is followed through the formula, so that the tensors that meet in it are cut alike."""
    shapes = formula.shapes
    seeds = {}
    for name, shape in shapes.items():
        other = smaller.shapes.get(name)
        if other is not None and len(other) == len(shape) and (shard := changing_axis(shape, other)):
            seeds[name] = shard
    if not seeds:
        return {}
    # The largest tensor decides, in a shape that has the size as an axis of its own if there is one.
    order = sorted(seeds, key=lambda name: (-math.prod(shapes[name]), seeds[name].inner))
    cuts = followed(formula, [(name, seeds[name].cut_of(shapes[name])) for name in order])
    layouts = {name: layout_for(cuts.get(name), shapes[name]) for name in formula.inputs}
    out_layouts = {}
    for name, shape in formula.result_shapes.items():
        layout = layout_for(cuts.get(name), shape)
        by_default = next((layouts[each] for each in formula.inputs if shapes[each] == shape), None)
        if layout == EACH_CHIP or by_default not in (None, layout):
            out_layouts[name] = layout
    return {"layout": ByName(layouts)} | ({"out_layout": ByName(out_layouts)} if out_layouts else {})
