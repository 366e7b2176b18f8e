"""Independent reductions that run together, as PopLibs' reduceMany has them: they share syncs and tiles."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..graph.prefixes import Starts
from ..graph.space import Rules
from ..layout.problem import Setting
from ..lowering.decisions import Decisions, UnsuitedError
from ..lowering.lower import build
from ..lowering.program import Program
from ..solver.stage_model import StageModel
from ..support.tables import Ints
from .best import settle
from .groups import menu
from .walks import Found, Incumbent, chain_of

_TRIES = 3


def divided(alone: Sequence[tuple[Starts, Found]], clock: Incumbent) -> Iterator[list[Program]]:
    """The members' programs under CP-SAT's best divisions of the tiles."""
    members, graphs, settings = [], [], list[Setting]()
    whole = sum(own.setting.reduction.elements for own, _ in alone)
    for n, (own, found) in enumerate(alone):
        elements = own.setting.reduction.elements
        if not elements:
            continue
        starts, _ = settle(own, found)
        sources = [
            source for source in dict.fromkeys([*starts.usual, starts.get(found.decisions.start)]) if source
        ]
        graph = menu(Rules(starts.setting), sources, clock, [1 / len(alone), elements / whole])
        if len(graph.arcs):
            members.append(n)
            graphs.append(graph)
            settings.append(starts.setting)
    if len(members) < 2:
        return
    tiles = np.unique(np.concatenate([setting.tiles for setting in settings]))
    tiles = tiles[np.argsort(sum(setting.input_bytes for setting in settings)[tiles], kind="stable")]  # type: ignore[index]
    model = StageModel(settings[0], graphs)
    for _ in range(_TRIES):
        if (solution := model.solve(clock.seconds)) is None:
            return
        programs, taken = [found.program for _, found in alone], np.zeros(model.levels, np.int64)
        for n, graph, setting, path in zip(members, graphs, settings, solution[0], strict=True):
            arcs, pools = graph.arcs[path], list[Ints]()
            for level, tasks in enumerate((arcs.tasks * (1 - arcs.direct))[1:]):
                pools.append(np.roll(tiles, -taken[level]))
                taken[level] += tasks
            with suppress(UnsuitedError):  # the member then keeps its own plan
                programs[n] = build(
                    setting,
                    Decisions(graph.sources[arcs.source[0]].start, (chain_of(arcs),)),
                    clock.check,
                    pools,
                )
        yield programs
        model.forbid(solution[0])
