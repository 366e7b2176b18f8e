"""Independent reductions that run together, as PopLibs' reduceMany has them: they share syncs and tiles."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..builder.program import Program
from ..graph.space import SearchSpace
from ..graph.stage_graph import StageGraph
from ..lowering.joint import JointProgram, in_turn, side_by_side
from ..lowering.lower import build
from ..lowering.unsuited import CANNOT_BUILD
from ..problem.constraints import Constraints
from ..solver.domains import domains_of
from ..starts.cache import PrefixCache
from ..support.clock import OutOfTime
from ..support.tables import Ints, ints
from .best import on_chosen_layout
from .choosing import chain_of
from .incumbent import Incumbent, SearchResult, violations
from .tile_shares import divisions, graph_of_shares

Member = tuple[PrefixCache, SearchResult]
"""A reduction's starts, and its best plan when it has the chip to itself."""


def search_jointly(
    members: Sequence[Member], constraints: Constraints
) -> tuple[JointProgram | None, bool, tuple[str, ...]]:
    """The best joint program that fits, whether there was time to finish, and the effort limits hit."""
    incumbent = Incumbent(members[0][0].problem)
    programs = [found.program for _, found in members]
    best = None
    complete = False

    def candidates() -> Iterator[JointProgram]:
        yield from (in_turn(programs), side_by_side(programs))
        yield from map(side_by_side, _divided(incumbent, members))

    with suppress(OutOfTime):
        for joint in candidates():
            if joint.cycles <= incumbent.limit and joint.meets(constraints):
                best = joint
                incumbent.limit = joint.cycles - 1
        complete = True
    return best, complete, incumbent.limits_hit


def _graph_of(member: Member, members: int, all_elements: int) -> StageGraph | None:
    """The member's paths for several shares of the tiles, or `None` if it is to keep its own plan."""
    own, found = member
    elements = own.problem.reduction.elements
    if own.problem.is_composite or not elements or not (domains := domains_of(own.problem)):
        return None
    starts = on_chosen_layout(own, found)
    prefixes = [*starts.usual, starts.get(found.decisions.start)]
    unmoved = [one for one in dict.fromkeys(prefixes) if one and not one.program.moves]
    space = SearchSpace(starts.problem, domains)
    graph = graph_of_shares(space, unmoved, [1 / members, elements / all_elements])
    return graph if len(graph.arcs) else None


def _divided(incumbent: Incumbent, members: Sequence[Member]) -> Iterator[list[Program]]:
    """The members' programs under the solver's best divisions of the tiles."""
    whole = sum(one.elements for starts, _ in members for one in starts.problem.input_reductions)
    offered = {member: _graph_of(member, len(members), whole) for member in dict.fromkeys(members)}
    graphs = {n: graph for n, member in enumerate(members) if (graph := offered[member])}
    if len(graphs) < 2:
        return
    problems = [graph.prefixes[0].problem for graph in graphs.values()]
    tiles = np.unique(np.concatenate([problem.tiles for problem in problems]))
    input_bytes = ints(sum(problem.input_bytes for problem in problems))
    tiles = tiles[np.argsort(input_bytes[tiles], kind="stable")]  # the emptiest get tasks first
    reductions = [(problem, [graph]) for problem, graph in zip(problems, graphs.values(), strict=True)]
    for paths in divisions(incumbent, reductions):
        programs = [found.program for _, found in members]
        taken = np.zeros(max(map(len, paths)), np.int64)  # the tiles that each stage has given out
        for (n, graph), arcs in zip(graphs.items(), paths, strict=True):
            prefix = graph.prefixes[int(arcs.prefix[0])]
            pools: list[Ints] = []
            for level, tasks in enumerate(np.where(arcs.direct, 0, arcs.tasks)[1:]):
                pools.append(np.roll(tiles, -taken[level]))
                taken[level] += tasks
            with suppress(*CANNOT_BUILD):  # the member then keeps its own plan
                program = build(prefix.problem, replace(prefix.decisions, chains=(chain_of(arcs),)), pools)
                if not violations(program):
                    programs[n] = program
        yield programs
