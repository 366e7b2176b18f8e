"""The rules for which nodes belong in one formula.

A group grows forwards from a reduction, along its statistic, to where that is applied to the data. It goes on
to further reductions while the data is only centred, and ends once the data is scaled, as in a softmax or a
norm. A few affine steps may follow: a gain, a bias, a residual add. Then it grows backwards by a few steps,
over what is computed only to be reduced, and over masks, scales and residual adds. `Clusters` refuses any
step that would let a path leave the group and return to it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from .clusters import Clusters
from .wiring import Member, Wiring

_MOST_STEPS = 4
"""How many nodes in a row a group takes in before its reductions, and likewise after its last statistic."""
_ACTIVATIONS = ("Relu", "Clip")
"""Before a pool or a norm, these belong to the layer before it."""
_ADDING = frozenset({"add", "subtract"})
_SCALING = frozenset({"mul", "divide"})


class _Stage(Enum):
    """What a tensor is to the reductions of its group."""

    STATISTIC = auto()
    CENTRED = auto()
    SCALED = auto()


@dataclass(frozen=True)
class Group:
    """Nodes that make one formula, in the model's order."""

    members: tuple[Member, ...]
    results: tuple[str, ...]
    """The tensors that the rest of the model reads, or that nothing reads."""
    normalises: bool
    """Whether it applies a statistic to data."""


def find_groups(wiring: Wiring) -> list[Group]:
    """The groups of one graph. Each member that reduces is in just one."""
    grouping = _Grouping(wiring)
    grouping.grow_forwards(wiring.members.values())
    if astray := grouping.dead_ends():
        grouping = _Grouping(wiring)
        grouping.grow_forwards(member for member in wiring.members.values() if member not in astray)
    for member in reversed(wiring.members.values()):
        grouping.grow_backwards(member)
    return grouping.groups()


def _clusters_of(wiring: Wiring) -> Clusters:
    """Vertex 2n + 1 is node n. Vertex 2n is fixed, and leads to it from what it must read from memory."""
    sources: list[list[int]] = []
    fixed = []
    for place, earlier in enumerate(wiring.sources):
        member = wiring.members.get(place)
        direct = earlier
        if member is not None:
            apart = set(member.node.proto.input) - set(member.reads)
            direct = earlier - {wiring.makers.get(name) for name in apart}
            direct = {source for source in direct if wiring.nodes[source].phase == member.node.phase}
        sources.append([_vertex(source) for source in earlier - direct])
        sources.append([_vertex(source) for source in direct])
        if direct != earlier:
            sources[-1].append(2 * place)
        fixed.append(2 * place)
        if member is None or member.is_sealed:
            fixed.append(_vertex(place))
    anchors = [_vertex(member.place) for member in wiring.members.values() if member.reduces]
    return Clusters(sources, fixed, anchors)


def _vertex(place: int) -> int:
    return 2 * place + 1


class _Grouping:
    """The groups of one graph while they grow."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._clusters = _clusters_of(wiring)
        self._stages: dict[str, _Stage] = {}
        self._reduced_sizes: dict[str, int] = {}
        """For each tensor that has a stage, the elements of the data that its statistics are of."""
        self._steps_after: dict[str, int] = defaultdict(int)
        self._steps_before: dict[int, int] = defaultdict(int)
        self._applied: set[str] = set()
        """The tensors that are broadcast to a larger one, at once or after steps of their own size."""
        self._feeding: set[int] = set()
        """The nodes from which members lead to a reduction."""
        self._summands: set[int] = set()
        """The plain reductions, and the nodes whose values go nowhere but to those."""
        for member in reversed(wiring.members.values()):
            self._look_ahead(member)
        for chain in wiring.chains:
            self._join(chain[0], chain[-1])

    def _look_ahead(self, member: Member) -> None:
        wiring = self._wiring
        readers = wiring.readers[member.output]
        if member.reduces or self._feeding.intersection(readers):
            self._feeding.add(member.place)
        if member.reduces:
            is_summand = not member.normalises
        else:
            is_summand = member.output not in wiring.outputs and self._summands.issuperset(readers)
        if is_summand:
            self._summands.add(member.place)
        if not member.reduces and member.node.kind != "Concat":
            self._applied.update(
                name for name in member.reads if member.output in self._applied or self._widens(member, name)
            )

    def _widens(self, member: Member, name: str) -> bool:
        maker = self._wiring.maker(name)
        return maker is not None and maker.size < member.size

    def _cluster(self, place: int) -> int:
        return self._clusters[_vertex(place)]

    def _is_grouped(self, place: int) -> bool:
        return self._clusters.is_anchored(_vertex(place))

    def _join(self, one: int, other: int, with_groups: bool = False) -> bool:
        return self._clusters.join(_vertex(one), _vertex(other), with_groups)

    def _has(self, cluster: int, name: str, but: Member) -> bool:
        """Whether the cluster makes or reads the tensor anyway."""
        if name in self._wiring.makers and self._cluster(self._wiring.makers[name]) == cluster:
            return True
        return any(self._cluster(each) == cluster for each in self._wiring.readers[name] if each != but.place)

    def grow_forwards(self, members: Iterable[Member]) -> None:
        """Joins each node to the groups whose values it carries on from, and notes what its own value is."""
        makers = self._wiring.makers
        for member in members:
            staged = [name for name in member.reads if name in self._stages]
            joined = [
                name
                for name in staged
                if self._carries_on(member, name) and self._join(makers[name], member.place, with_groups=True)
            ]
            sizes = [self._reduced_sizes[name] for name in joined or staged]
            self._reduced_sizes[member.output] = member.reduced_size or max(sizes, default=0)
            if member.reduces or joined:
                self._stages[member.output] = self._stage_after(member, staged)
            else:
                self._finish_with(member, staged)

    def _finish_with(self, member: Member, staged: list[str]) -> None:
        for name in staged:
            steps = self._steps_to_finish(member, name)
            if steps is not None and self._join(self._wiring.makers[name], member.place):
                self._stages[member.output] = self._stages[name]
                self._steps_after[member.output] = steps
                return

    def dead_ends(self) -> set[Member]:
        """The nodes that were taken in for the sake of later ones, which then could not join.

        In training, such nodes prepare a norm's statistics and its centred data for the gradients.
        """
        wiring = self._wiring
        scaled = (name for name, stage in self._stages.items() if stage is _Stage.SCALED)
        finished = {self._cluster(wiring.makers[name]) for name in scaled if name in wiring.makers}
        dead: set[int] = set()
        for member in reversed(wiring.members.values()):
            cluster = self._cluster(member.place)
            stage = self._stages.get(member.output)
            if stage is _Stage.CENTRED:
                leads_on = cluster in finished and member.place in self._feeding
            else:
                leads_on = stage is _Stage.STATISTIC and member.output in self._applied
            readers = set(wiring.readers[member.output]) - dead
            if leads_on and not member.reduces and cluster not in map(self._cluster, readers):
                dead.add(member.place)
        return {wiring.members[place] for place in dead}

    def _carries_on(self, member: Member, name: str) -> bool:
        """Whether the node continues the work of the group that made the tensor."""
        wiring = self._wiring
        stage = self._stages[name]
        others = [self._stages.get(other) for other in member.reads if other != name]
        if stage is _Stage.SCALED:
            return _Stage.CENTRED in others
        is_own_step = None not in others and member.node.kind != "Relu"
        if stage is _Stage.CENTRED:
            is_last_step = is_own_step and wiring.is_private(name)
            return member.place in self._feeding or _Stage.STATISTIC in others or is_last_step
        # A statistic that has several uses, such as the gradient of a bias, is data to whatever reduces it.
        is_free = wiring.is_private(name) or wiring.members[wiring.makers[name]].size == 1
        if member.reduces or member.node.kind == "Concat":
            return is_free and not member.normalises
        return name in self._applied or (is_free and is_own_step)

    def _stage_after(self, member: Member, staged: list[str]) -> _Stage:
        if member.normalises:
            return _Stage.CENTRED if "log" in member.ops else _Stage.SCALED
        if member.reduces or member.node.kind == "Concat":
            return _Stage.STATISTIC
        cluster = self._cluster(member.place)
        own = [name for name in staged if self._cluster(self._wiring.makers[name]) == cluster]
        stages = {self._stages[name] for name in own}
        applies = any(self._stages[name] is _Stage.STATISTIC and self._widens(member, name) for name in own)
        if member.output in self._applied and member.size < self._reduced_sizes[member.output]:
            applies = False  # a gain is folded into the statistic, as in a group norm
        if applies and member.ops & _SCALING:
            return _Stage.SCALED
        if _Stage.SCALED in stages and member.ops <= _ADDING:
            return _Stage.SCALED
        return _Stage.CENTRED if applies or _Stage.CENTRED in stages else _Stage.STATISTIC

    def _steps_to_finish(self, member: Member, name: str) -> int | None:
        """How many affine steps the group ends with if it takes in the node, or `None` if it should not."""
        wiring = self._wiring
        cluster = self._cluster(wiring.makers[name])
        others = [other for other in member.reads if other != name]
        steps = self._steps_after[name]
        if member.node.kind == "Expand":
            return None
        if others and all(self._has(cluster, other, but=member) for other in others):
            return steps
        is_gain = member.ops == {"mul"} and self._has_weight(member)
        if wiring.is_private(name):
            is_wanted = member.is_affine or is_gain
        else:  # in training, the gradients also read the value before its gain
            is_data = self._stages[name] is not _Stage.STATISTIC
            is_wanted = is_data and is_gain and member.is_affine and steps == 0
        steps += bool(member.ops)
        return steps if is_wanted and steps <= _MOST_STEPS else None

    def _has_weight(self, member: Member) -> bool:
        """Whether the node reads a tensor that no node computes, other than a single number."""
        node = member.node
        return any(
            name not in self._wiring.makers and math.prod(node.scope.shape(name) or ()) > 1
            for name in node.proto.input
        )

    def grow_backwards(self, member: Member) -> None:
        """Joins a node that is in no group to one that reads its value, if it prepares that group's data."""
        wiring = self._wiring
        readers = wiring.readers[member.output]
        grouped = [place for place in readers if self._is_grouped(place)]
        if self._is_grouped(member.place) or not grouped or member.node.kind in _ACTIVATIONS:
            return
        if member.ops and all(member.size < wiring.members[place].size for place in grouped):
            return  # it prepares a gain or a mask
        steps = min(self._steps_before[place] for place in grouped) + bool(member.ops)
        is_inner = len(grouped) == len(readers) and member.output not in wiring.outputs
        clusters = {self._cluster(place) for place in grouped}
        if is_inner and len(clusters) == 1:
            is_wanted = self._prepares(member, *clusters)
        else:  # a residual add, or a product that several gradients share
            is_residual = member.ops == {"add"} and len(member.reads) > 1 and steps == 1
            is_wanted = is_residual or (is_inner and member.ops == {"mul"} and len(member.reads) > 1)
        if not is_wanted or steps > _MOST_STEPS:
            return
        if any(self._join(member.place, place) for place in grouped):
            self._steps_before[member.place] = steps
            for place in grouped:
                if member.ops == {"mul"} and place in self._summands:
                    self._join(member.place, place)

    def _prepares(self, member: Member, cluster: int) -> bool:
        return (
            member.is_affine
            or member.place in self._summands
            or member.ops == {"exp"}
            or any(self._has(cluster, name, but=member) for name in member.reads)
        )

    def groups(self) -> list[Group]:
        """The clusters that reduce, in the order of their first nodes."""
        clusters = defaultdict(list)
        for member in self._wiring.members.values():
            if self._is_grouped(member.place):
                clusters[self._cluster(member.place)].append(member)
        return [self._group(members) for members in clusters.values()]

    def _group(self, members: list[Member]) -> Group:
        wiring = self._wiring
        places = {member.place for member in members}
        results = []
        for member in members:
            names = [name for name in member.node.proto.output if name]
            results += [
                name
                for name in names
                if name in wiring.outputs or not places.issuperset(wiring.readers[name])
            ]
            if member.is_sealed or not (member.output in wiring.outputs or wiring.readers[member.output]):
                results.append(member.output)
        stages = {self._stages.get(member.output) for member in members}
        return Group(
            tuple(members), tuple(dict.fromkeys(results)), bool(stages & {_Stage.CENTRED, _Stage.SCALED})
        )
