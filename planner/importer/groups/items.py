"""The row of a group."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from ....vertices.dtypes import DType
from ...formula.stand_ins import StandIn
from ...formula.steps import largest_of
from ...items.model_tensors import ModelTensor
from ...items.workload import Item
from ..operators import operators_of
from ..rows import element_type
from .grouping import Group
from .naming import Named, Result, named
from .recognition import recognised
from .reducing import INNER
from .trace import ModelTrace, key_of


def is_plain(group: Group) -> bool:
    """Whether the group is one reduction with no arithmetic around it, and so needs no formula."""
    working = [member for member in group.members if member.ops or member.node.kind == "Concat"]
    return len(working) == 1 and operators_of(working[0].node)[0].is_plain


@dataclass(frozen=True)
class GroupItems:
    """Makes the rows of one model's groups. The formula of equal layers is worked out once."""

    floats: DType | None
    _known: dict[Hashable, tuple[Named, dict[str, Any]]] = field(default_factory=dict)

    def item(self, group: Group, blank: Item) -> Item:
        """The row `blank` with the group's formula. Raises `ValueError` if that is over a limit."""
        trace = ModelTrace()
        values: dict[str, StandIn] = {}
        for member in group.members:
            values |= member.traced(trace, values, self.floats)
        distinct: dict[Hashable, tuple[str, Result]] = {}  # another view of a result is no further work
        for name in filter(values.__contains__, group.results):
            result = self._result(group, trace, name, values[name])
            distinct.setdefault((trace.unshaped(result.key), result.dtype), (name, result))
        outputs = [name for name, _ in distinct.values()]
        results = [result for _, result in distinct.values()]
        masks = tuple(map(trace.is_mask, trace.inputs))
        identity = (tuple(trace.inputs.values()), masks, tuple(trace.steps.values()), tuple(results))
        if identity not in self._known:
            self._known[identity] = _described(trace, results)
        found, description = self._known[identity]
        tensors = {name: trace.sources[key] for name, key in found.input_keys.items() if key in trace.sources}
        for name, output in zip(found.formula.outputs, outputs, strict=True):
            if output != INNER:
                tensors[name] = ModelTensor(output)
        kinds = dict.fromkeys(member.node.outermost.kind for member in group.members if member.reduces)
        is_in_pieces = group.normalises and not any(member.normalises for member in group.members)
        return replace(
            blank,
            settings={"formula": found.formula},
            extras={"operator": f"{description['op']} in pieces" if is_in_pieces else "+".join(kinds)},
            description=description,
            tensors=tensors,
            nodes=tuple(dict.fromkeys(member.node.outermost.name for member in group.members)),
        )

    def _result(self, group: Group, trace: ModelTrace, name: str, value: StandIn) -> Result:
        """A result has the type of its tensor. One inside an operator has that of the operator's data."""
        scope = group.members[0].node.scope
        code = scope.element_type(name)
        if value.tensor.dtype is DType.INT:
            dtype = DType.INT
        elif code:
            dtype = element_type(code, self.floats)
        else:
            dtype = next(iter(trace.inputs.values())).dtype
        return Result(
            key_of(value), value.shape, dtype, is_broadcast=scope.shape(name) not in (None, value.shape)
        )


def _described(trace: ModelTrace, results: list[Result]) -> tuple[Named, dict[str, Any]]:
    """The formula in its usual spelling, and the cells that say what it computes."""
    keys, use = recognised(trace, [result.key for result in results])
    found = named(trace, [replace(result, key=key) for result, key in zip(results, keys, strict=True)])
    largest = largest_of(found.formula.inputs)
    description = {
        "shape": list(use.sets.shape),
        "axes": list(use.sets.axes),
        "op": use.op,
        "dtype": str(largest.dtype),
    }
    return found, description if use.epsilon is None else description | {"epsilon": use.epsilon}
