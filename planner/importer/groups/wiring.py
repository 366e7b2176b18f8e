"""The nodes of one graph as the grouping sees them: which could be in a formula, and who reads what."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ....vertices.dtypes import DType
from ...formula.stand_ins import StandIn
from ...formula.steps import Shape, Step
from ...items.model_tensors import ModelTensor
from ..loading import graphs_in, subgraphs
from ..nodes import NODE_FAULTS, Node
from ..operators import operators_of
from .infinities import Infinities
from .meanings import ELEMENT_WISE, extreme_chosen, is_arithmetic, results_of
from .operands import Operands
from .reducing import INNER
from .trace import ModelTrace, key_of


@dataclass(frozen=True, eq=False)
class Member:
    """A node that a formula can compute."""

    place: int
    node: Node
    reads: tuple[str, ...]
    """The tensors that it may take straight from another node of its group."""
    output: str
    shape: Shape
    """That of its first output's value, which is smaller than the tensor's if it is only broadcast."""
    steps: tuple[Step, ...]
    """What it computes, traced alone."""
    ops: frozenset[str]
    """Those of its steps, other than reshapes."""
    reduced_size: int
    """The elements of the tensor that it reduces, or 0."""
    normalises: bool
    """Whether it applies its own statistics, as a softmax does."""
    is_affine: bool
    is_sealed: bool
    """Whether its formula starts or ends inside the operator, so that no other node can join it."""
    may_be_infinite: bool
    """Whether it is a `Where` whose tensor may hold infinities."""

    def traced(
        self, trace: ModelTrace, values: Mapping[str, StandIn], floats: DType | None
    ) -> dict[str, StandIn]:
        """Records its steps on the `values` of earlier members, and returns its outputs by name."""
        return results_of(Operands(self.node, trace, values, floats, self.may_be_infinite))

    @property
    def reduces(self) -> bool:
        """Whether any of its steps is a reduction."""
        return self.reduced_size > 0

    @property
    def size(self) -> int:
        """The elements of its value."""
        return math.prod(self.shape)


class Wiring:
    """The nodes go by their places. `reducing` has those whose reductions can be planned."""

    def __init__(self, nodes: Sequence[Node], reducing: Collection[Node], floats: DType | None) -> None:
        self.nodes = nodes
        self.members: dict[int, Member] = {}
        self.makers: dict[str, int] = {}
        self.readers: dict[str, list[int]] = defaultdict(list)
        self.sources: list[set[int]] = []
        """For each node, the nodes whose outputs it reads."""
        self.refusals: dict[Node, str] = {}
        """Why a node that reduces cannot be in a formula."""
        self.outputs = nodes[0].scope.outputs
        self._floats = floats
        self._infinities = Infinities(nodes[0].scope)
        for place, node in enumerate(nodes):
            names = [name for name in dict.fromkeys(_data_read(node)) if name not in node.scope.values]
            self.sources.append({self.makers[name] for name in names if name in self.makers})
            for name in names:
                self.readers[name].append(place)
            if node in reducing or is_arithmetic(node):
                self._admit(place, node, names)
            member = self.members.get(place)
            self._infinities.note(node, member.steps if member else None)
            self.makers |= dict.fromkeys(filter(None, node.proto.output), place)
        self.chains = list(self._chains())
        """Each `Concat`, with the nodes that lead from it to the reduction of all its elements."""

    def maker(self, name: str) -> Member | None:
        """The node that makes the tensor, if it is a member."""
        return self.members.get(self.makers.get(name, -1))

    def is_private(self, name: str) -> bool:
        """Whether one node reads the tensor, and nothing else needs it."""
        return len(self.readers[name]) == 1 and name not in self.outputs

    def _admit(self, place: int, node: Node, names: list[str]) -> None:
        try:
            self.members[place] = self._member(place, node, names)
        except (ValueError, *NODE_FAULTS) as error:
            if not is_arithmetic(node):
                self.refusals[node] = str(error)

    def _member(self, place: int, node: Node, names: list[str]) -> Member:
        """Traces the node alone, to see what it does."""
        reduces = not is_arithmetic(node)
        if not reduces and node.proto.output[0] in node.scope.values:
            raise ValueError("it is a constant")
        if self._infinities.may_drop_nan(node):
            raise ValueError("it may keep out a NaN, which no step of a formula would")
        may_be_infinite = self._infinities.may_drop_infinity(node)
        trace = ModelTrace()
        shapes = {name: shape for name in names if (shape := self._smaller_shape(name)) is not None}
        is_element_wise = node.kind in ELEMENT_WISE
        values = {
            name: trace.input(ModelTensor(name), shape, DType.FLOAT)
            for name, shape in shapes.items()
            if is_element_wise
        }
        results = results_of(Operands(node, trace, values, self._floats, may_be_infinite))
        steps = [
            trace.steps[key] for key in trace.behind(map(key_of, results.values())) if key in trace.steps
        ]
        ops = frozenset(step.op for step in steps if step.shape is None and not trace.is_joined(step.name))
        output, value = next(iter(results.items()))
        return Member(
            place,
            node,
            tuple(name for name in names if is_element_wise or name not in shapes),
            output,
            value.tensor.shape,
            tuple(steps),
            ops,
            reduced_size=max(
                (trace.size(step.args[0]) for step in steps if step.axes is not None), default=0
            ),
            normalises=reduces and operators_of(node)[0].applies,
            is_affine=all(map(trace.is_affine, steps)),
            is_sealed=output == INNER or len(trace.sources) < len(trace.inputs),
            may_be_infinite=may_be_infinite,
        )

    def _smaller_shape(self, name: str) -> Shape | None:
        """The shape of the value, if the tensor is only a broadcast of it."""
        maker = self.maker(name)
        if maker is None or maker.output != name or maker.shape == maker.node.scope.shape(name):
            return None
        return maker.shape

    def _chains(self) -> Iterator[list[int]]:
        """A `Concat` that leads to no such reduction is no member."""
        for first in [member for member in self.members.values() if member.node.kind == "Concat"]:
            if chain := self._chain_from(first):
                yield chain
            else:
                del self.members[first.place]

    def _chain_from(self, first: Member) -> list[int]:
        trace = ModelTrace()
        values: dict[str, StandIn] = {}
        chain = []
        member: Member | None = first
        with suppress(ValueError):
            while member and not member.is_sealed and (member is first or member.node.kind != "Concat"):
                values |= member.traced(trace, values, self._floats)
                chain.append(member.place)
                if not trace.is_joined(key_of(values[member.output])):
                    return chain
                if not self.is_private(member.output) or self.readers[member.output][0] <= member.place:
                    break
                member = self.members.get(self.readers[member.output][0])
        return []


def _data_read(node: Node) -> Iterator[str]:
    """The tensors whose elements the node reads, in its branches and its body too."""
    if node.kind in ("Shape", "Size"):
        return
    if node.kind == "CastLike":
        yield from filter(None, node.proto.input[:1])
    else:
        yield from filter(None, node.proto.input[1:] if extreme_chosen(node) else node.proto.input)
    for body in subgraphs(node.proto).values():
        for graph in graphs_in(body):
            yield from (name for inner in graph.node for name in inner.input if name)
            yield from (result.name for result in graph.output)
