"""Shards a model over the chips along one of its symbolic sizes.

The model is read again with another value of that size, and the axes that change are the ones that have it.
So an axis is found even where a reshape has merged it, and no other is mistaken for it by its size.
"""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from ..support.wording import counted


def sharded(workload: Workload, dim: str | None) -> Workload:
    """The model with the layouts that cut `dim` over the chips. A `+` joins several names of one size."""
    if dim is None:
        return workload
    if workload.resized is None:
        raise ValueError("--shard is for models; a row of a list takes the layout shard:AXIS")
    names = _full_names(dim, workload.dims)
    size = _common_size(names, workload.dims)
    items = list(workload.items)
    waiting = _rows(workload, size)
    for other_size in _other_sizes(size):
        if not waiting:
            break
        others = _rows(workload.resized({"other_dim": dict.fromkeys(names, other_size)}), other_size)
        for key in waiting.keys() & others.keys():
            if waiting[key].outline == others[key].outline:
                row = waiting.pop(key)
                items[row.place] = _sharded_item(items[row.place], row, others[key])
    for row in waiting.values():
        items[row.place] = _not_followed(items[row.place], dim, size)
    notes = workload.notes
    if copied := sum(item.on_each_chip for item in items):
        notes += (
            f"{dim} cuts no tensor of {counted(copied, 'row')}: each chip works on a copy "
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
    if isinstance(subject, Reduction):
        layout = plainest(layout, subject.shape)
    elif isinstance(layout, ByName):
        named = {name: plainest(each, subject.shapes[name]) for name, each in layout.named.items()}
        layout = replace(layout, named=named)
    return replace(item, settings={**item.settings, "layout": layout})


def _full_names(dim: str, dims: Mapping[str, int | None]) -> list[str]:
    """The start of a name will do if it fits only one, as it does for `--dim`."""
    if not isinstance(dim, str):
        raise ValueError(f"--shard takes the name of a symbolic size, not {dim!r}")
    if not dims:
        raise ValueError(
            f"the model has no symbolic size {dim!r}, nor any other; --layout shard:AXIS cuts a fixed axis, "
            "and torch.export.export takes dynamic_shapes"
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


@dataclass(frozen=True)
class _Row:
    """What the row at a `place` computes when the sharded size is `size`."""

    place: int
    size: int
    subject: Reduction | Formula
    inputs: Mapping[str, Shape]
    """In the order of the model's names for them, since a formula's own names and order follow the shapes."""

    @property
    def outline(self) -> object:
        """What must be equal at two sizes for their shapes to be compared."""
        results = len(self.subject.outputs) if isinstance(self.subject, Formula) else None
        return [len(shape) for shape in self.inputs.values()], results


def _rows(workload: Workload, size: int) -> dict[object, _Row]:
    """The rows that can be planned, each under a key that no size changes."""
    rows: dict[object, _Row] = {}
    seen = Counter[object]()
    for place, item in enumerate(workload.items):
        seen[item.node, item.name] += 1
        try:
            subject = item.reduction
        except ValueError:  # the row says so when it is planned
            continue
        rows[item.node, item.name, seen[item.node, item.name]] = _Row(
            place, size, subject, _inputs(item, subject)
        )
    return rows


def _inputs(item: Item, subject: Reduction | Formula) -> dict[str, Shape]:
    if isinstance(subject, Reduction):
        return {"x": subject.shape}
    names = sorted(subject.inputs, key=lambda name: item.tensors[name].name if name in item.tensors else "")
    return {name: subject.shapes[name] for name in names}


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


def _sharded_item(item: Item, row: _Row, other: _Row) -> Item:
    """The item with its layouts. Axes are followed at the larger size, where none has shrunk to 1."""
    smaller, larger = sorted((row, other), key=lambda each: each.size)
    shards = _changing_axes(larger, smaller)
    if not shards:
        return _on_one_chip(item)
    if isinstance(larger.subject, Reduction):
        layouts = _layouts_of_reduction(larger.subject, shards["x"])
    else:
        layouts = _layouts_of_formula(row, larger, shards)
    return replace(item, settings={**item.settings, **layouts}, sharded=True)


def _changing_axes(larger: _Row, smaller: _Row) -> dict[str, Shard]:
    """For each input or step of `larger` whose shape changes, the layout that cuts the first axis that does.

    In a merged axis the size is taken to be the outermost part. If it is not, each chip still has a part of
    the right shape.
    """
    before = dict(zip(larger.inputs, smaller.inputs.values(), strict=True))
    after = larger.inputs
    one, other = larger.subject, smaller.subject
    if isinstance(one, Formula) and isinstance(other, Formula):
        after = one.shapes
        if [step.op for step in one.steps] == [step.op for step in other.steps]:
            before |= {a.name: other.shapes[b.name] for a, b in zip(one.steps, other.steps, strict=True)}
    shards = {}
    for name, shape in before.items():
        if len(shape) != len(after[name]):
            continue
        for axis, (less, more) in enumerate(zip(shape, after[name], strict=True)):
            if more != less:
                inner, left_over = divmod(more, larger.size)
                is_multiple = inner > 0 and not left_over and less == inner * smaller.size
                shards[name] = Shard(axis, inner=inner if is_multiple else 1)
                break
    return shards


def _layouts_of_reduction(reduction: Reduction, shard: Shard) -> dict[str, Any]:
    if shard.axis in reduction.axes and not reduction.keeps_shape:
        return {"layout": str(shard), "out_layout": EACH_CHIP}
    return {"layout": str(shard)}


def _layouts_of_formula(row: _Row, larger: _Row, shards: Mapping[str, Shard]) -> dict[str, Any]:
    """One axis is followed through the formula, so that the tensors that meet in it are cut alike."""
    own, formula = row.subject, larger.subject
    assert isinstance(own, Formula) and isinstance(formula, Formula)
    shapes = formula.shapes
    # The largest tensor decides, in a shape that has the size as an axis of its own if there is one.
    order = sorted(shards, key=lambda name: (-math.prod(shapes[name]), shards[name].inner))
    cuts = followed(formula, [(name, shards[name].cut_of(shapes[name])) for name in order])
    twins = dict(zip(row.inputs, larger.inputs, strict=True))
    layouts = {name: layout_for(cuts.get(twins[name]), shapes[twins[name]]) for name in own.inputs}
    out_layouts = {}
    for (name, shape), twin in zip(own.result_shapes.items(), formula.outputs, strict=True):
        twin_shape = formula.result_shapes[twin]
        layout = layout_for(cuts.get(twin), twin_shape)
        by_default = next((layouts[each] for each in layouts if own.shapes[each] == shape), layout)
        if layout == EACH_CHIP or (layout != by_default and len(shape) == len(twin_shape)):
            out_layouts[name] = layout
    return {"layout": ByName(layouts)} | ({"out_layout": ByName(out_layouts)} if out_layouts else {})
