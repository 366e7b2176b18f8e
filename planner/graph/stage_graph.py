"""The stage graph: its paths from `ROOT` to `END` are plans.

Shortest distances are used here only to prune. The solver chooses among the paths that are left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..problem.effort import Cuts
from ..support.tables import Ints, ints
from .arcs import END, ROOT, Arcs, StageSizes, States
from .domains import UNLIMITED
from .prefixes import Prefix, exact_sizes

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False)
class StageGraph:
    """`arcs` between `states`. The arcs from `ROOT` refer to `prefixes`.

    `cuts` has what the effort limits dropped while it grew, and `memory_pruned` tells whether memory ruled
    out a stage that might have won.
    """

    prefixes: tuple[Prefix, ...]
    states: States
    arcs: Arcs
    cuts: Cuts = field(default_factory=Cuts)
    memory_pruned: bool = False

    @cached_property
    def _levels(self) -> list[Ints]:
        return [np.flatnonzero(self.arcs.level == n) for n in range(int(self.arcs.level.max(initial=0)) + 1)]

    def _distances(self, inner: Ints, outer: Ints, levels: Sequence[Ints]) -> Ints:
        """Per arc, the least cycles between one end of the graph and the arc's `inner` state.

        That is the state on the side of that end, and `levels` has the arcs in order from there.
        """
        of_state = np.append(np.full(len(self.states), UNLIMITED), 0)  # `ROOT` and `END` are -1
        of_arc = np.empty(len(inner), np.int64)
        for arcs in levels:
            of_arc[arcs] = of_state[inner[arcs]]
            np.minimum.at(of_state, outer[arcs], of_arc[arcs] + self.arcs.cycles[arcs])
        return of_arc

    @cached_property
    def before(self) -> Ints:
        """Per arc, the cycles of the shortest path up to it."""
        return self._distances(self.arcs.src, self.arcs.dst, self._levels)

    @cached_property
    def after(self) -> Ints:
        """Per arc, the cycles of the shortest path on from it."""
        return self._distances(self.arcs.dst, self.arcs.src, self._levels[::-1])

    @cached_property
    def through(self) -> Ints:
        """Per arc, the cycles of the shortest path through it, or `UNLIMITED` if it lies on none."""
        return ints(np.minimum(self.before + self.arcs.cycles + self.after, UNLIMITED))

    @property
    def shortest(self) -> int:
        """The cycles of the shortest path, or `UNLIMITED` if there is none."""
        return int(self.through.min(initial=UNLIMITED))

    def shortest_paths(self, begun: tuple[int, ...] = ()) -> Iterator[Ints]:
        """The arcs of each shortest path, in order. `begun` may give their first arcs."""
        state = self.arcs.dst[begun[-1]] if begun else ROOT
        if begun and state == END:
            yield ints(begun)
            return
        leaving = np.flatnonzero(self.arcs.src == state)
        to_end = self.arcs.cycles[leaving] + self.after[leaving]
        for arc in leaving[to_end == to_end.min()].tolist():
            yield from self.shortest_paths((*begun, arc))

    def pruned(self, limit: int) -> "StageGraph":
        """The graph of the arcs that lie on a path of at most `limit` cycles."""
        kept = self.through <= min(limit, UNLIMITED - 1)
        return self if kept.all() else replace(self, arcs=self.arcs[kept])

    def nearest(self, count: int) -> Ints:
        """About `count` arcs: all those on paths up to some number of cycles, and at least the shortest."""
        if len(self.arcs) <= count:
            return np.arange(len(self.arcs))
        limit = max(self.shortest, int(np.partition(self.through, count)[count]) - 1)
        return np.flatnonzero(self.through <= limit)

    def corrected(self, path: Ints, counted: Sequence[Prefix | None]) -> "StageGraph":
        """The graph in which the first arcs of `path` have their exact cycles.

        `counted[n]` is the prefix that ends with arc `path[n]`, or `None` if nothing more is to come of it.
        Each becomes an arc from the root to a state of its own, whose stages are those of the state that it
        had, less the next one on the path. So the estimate that was too low is on no path any more:

            ROOT --a--> 1 --b--> END        ROOT --a, counted--> twin of 1 --c--> END
                        1 --c--> END
        """
        arcs = self.arcs
        prefixes = list(self.prefixes)
        states = [self.states]
        found = [arcs[np.arange(len(arcs)) != path[0]]]
        for n, prefix in enumerate(filter(None, counted)):
            state = arcs.dst[path[n]]
            twin = len(self.states) + n
            leaving = arcs.src == state
            if n + 1 < len(counted):
                leaving[path[n + 1]] = False
            found += [prefix.arc.replace(prefix=len(prefixes), dst=twin), arcs[leaving].replace(src=twin)]
            prefixes.append(prefix)
            states.append(self.states[ints([state])])
        return replace(self, prefixes=tuple(prefixes), states=States.concat(states), arcs=Arcs.concat(found))

    def stage_sizes(self, one_round: bool) -> StageSizes:
        """The stages with an exchange that each arc stands for. With several rounds, those of the first."""
        arcs = self.arcs
        most_tiles = len(self.prefixes[0].problem.tiles) if self.prefixes else UNLIMITED
        estimated = StageSizes.of(
            len(arcs),
            arc=np.arange(len(arcs)),
            number=arcs.level,
            inputs=arcs.inputs,
            factor=arcs.factor,
            outputs=arcs.outputs,
            tiles=np.minimum(arcs.tasks, most_tiles),
        )
        found = [estimated[arcs.level > 0]]
        last_exchange = arcs.level.copy()
        for arc in np.flatnonzero(arcs.prefix >= 0).tolist():
            if loads := self.prefixes[int(arcs.prefix[arc])].program.moves:
                found.append(exact_sizes(loads, arc))
                last_exchange[arc] = len(loads)
        if one_round:
            copies = estimated.replace(
                number=last_exchange + 1, inputs=arcs.outputs, factor=1, outputs=arcs.copied, tiles=1
            )
            found.append(copies[arcs.copying > 0])
        return StageSizes.concat(found)

    def to_networkx(self) -> "nx.MultiDiGraph[Any]":
        """Paths from "start" to "end" are plans. An edge's `cycles` are its stage's, and a closing copy's."""
        import networkx as nx

        graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
        graph.add_nodes_from(["start", "end"])
        edges = {name: ints(getattr(self.arcs, name)).tolist() for name in _OF_EDGES}
        for arc, (src, dst) in enumerate(zip(self.arcs.src.tolist(), self.arcs.dst.tolist(), strict=True)):
            if dst != END:
                graph.add_node(dst, **{name: int(getattr(self.states, name)[dst]) for name in _OF_NODES})
            shown = {name: values[arc] for name, values in edges.items()}
            graph.add_edge("start" if src == ROOT else src, "end" if dst == END else dst, **shown)
        return graph


_OF_NODES = ("level", "depth", "columns", "held")
_OF_EDGES = ("cycles", "factor", "width", "panel", "keep", "direct", "tasks")
