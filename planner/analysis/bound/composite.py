"""The bound of a graph of nodes, over all schedules that have the steps of one of its outlines.

An outline is bounded in two ways. In `times`, the first reduction of a chain is bounded like a plain one, and
the other steps add their latency to that, or their work. In `in_lockstep`, every step of a course pays both.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np

from ....model.target import Target
from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp, Kind
from ...layout.layouts import Layout, from_ranges
from ...layout.problem import Destination
from ...nodes.graph import Graph
from ...nodes.kinds import Axes, Input, Shape
from ...problem.reduction import Reduction
from .courses import Course, Role
from .forests import Forest, variants_among
from .holdings import Holdings
from .lockstep import Lockstep, Setting, Time
from .meeting import Meetings
from .menus import Menu, whole_up
from .outlines import Chain, Outline, Step, Trees
from .placements import GIVEN, Placements
from .prices import IMPOSSIBLE
from .readings import Ops
from .relaxation import Relaxation

Layouts: TypeAlias = Mapping[Input, tuple[Layout, Shape, Axes]]
"""For each input that is not free: its layout, and the shape and axes whose sets that layout's boxes show."""


class GraphRelaxation:
    """The schedules of a graph whose inputs lie in `layouts`, and whose results end at `destinations`."""

    def __init__(
        self, graph: Graph, target: Target, layouts: Layouts, destinations: Sequence[Destination]
    ) -> None:
        self._graph = graph
        self._target = target
        self._layouts = layouts
        self._destinations = destinations
        self._meetings = Meetings(
            graph, target, {given: one[0] for given, one in layouts.items()}, destinations
        )
        reads_half = any(arg.dtype is DType.HALF for node in graph.nodes for arg in node.args)
        self._partial_types = (DType.HALF, DType.FLOAT) if graph.has_half or reads_half else (DType.FLOAT,)
        # Outlines have much in common, and each of these takes a while.
        self._menus: dict[tuple[Ops, int, Kind | None], Menu] = {}
        self._relaxations: dict[tuple[Trees, int | None], Relaxation] = {}
        self._handling = cache(self._merging_or_sending)
        self._first_times = cache(Relaxation.times)
        self._course_time = cache(self._time_of_course)
        self._placements = cache(self._placements_of)
        self._lockstep = Lockstep(self._any_vertex)

    def in_lockstep(self, outline: Outline) -> Time:
        """The time of the outline's slowest course."""
        needs_exchange = self._meetings.needs_exchange or any(map(self._starts_split, outline.chains))
        return max((self._course_time(one, needs_exchange) for one in outline.courses), default=Time(0, 0, 0))

    def _starts_split(self, chain: Chain) -> bool:
        """Whether some set of the chain's first reduction starts on several tiles."""
        placements = self._placements(chain.first.source, (chain.first.shape, chain.first.axes))
        return placements.has_layout and bool(placements.is_split[GIVEN])

    def _time_of_course(self, course: Course, needs_exchange: bool) -> Time:
        source = course.source
        placements = self._placements(source, course.sets or self._graph.sets_of(source))
        destination = self._destinations[course.result]
        returns = (
            destination.name == "input"
            and self._graph.results[course.result].size == source.size
            and course.legs[-1].role is Role.MAP
            and self._lie_alike(source, self._graph.inputs[destination.like])
        )
        side_work = [
            task for task, inputs in course.side_work if any(self._lie_alike(source, one) for one in inputs)
        ]
        setting = Setting(
            placements,
            side_work,
            returns,
            has_other_results=len(self._graph.results) > 1,
            needs_exchange=needs_exchange,
            meeting=self._meeting_time,
        )
        return self._lockstep.time(course, setting)

    def _lie_alike(self, one: Input, other: Input) -> bool:
        """Whether two inputs are both free, or have the same elements on the same tiles."""
        if one is other or not (one in self._layouts or other in self._layouts):
            return True
        if not (one in self._layouts and other in self._layouts and one.size == other.size):
            return False
        first, second = (self._layouts[given][0].ranges() for given in (one, other))
        return all(np.array_equal(getattr(first, key), getattr(second, key)) for key in ("tile", "lo", "hi"))

    def _placements_of(self, source: Input, sets: tuple[Shape, Axes]) -> Placements:
        """The placements of an input's sets."""
        trees = Trees(source, *sets, ops=())
        layout = None if source in self._meetings.copied else self._layout(source, trees)
        held = Holdings(self._any_vertex, layout.boxes) if layout else None
        return Placements(self._target, trees.sets, trees.depth, held)

    @cached_property
    def _meeting_time(self) -> float:
        received = self._meetings.most_received * self._any_vertex.result_bytes
        return float(self._target.fabric.port_time(received))

    def times(self, outline: Outline, exchanges: int | None) -> tuple[float, float]:
        """The compute time and the exchange time, without syncs, for so many exchanges (`None`: any)."""
        if exchanges == 0 and self._meetings.needs_exchange:
            return IMPOSSIBLE, IMPOSSIBLE
        working = max(
            self._working(outline.steps, 1 / self._target.total_tiles), self._latency(outline.longest)
        )
        if exchanges == 0:
            working = max(working, self._working_in_place(outline.steps))
        moving = self._meeting_time
        waiting = []
        for chain in outline.chains:
            first = self._relaxation(chain)
            compute, exchange = self._first_times(first, exchanges)
            waiting.append((compute + self._latency(chain.after), exchange))
            working = max(working, self._working_after(chain, outline, exchanges))
            moving = max(moving, first.least_exchange(exchanges))
        working = max(working, self._handling(outline) - moving)
        return max([*waiting, (working, moving)], key=sum)

    def _merging_or_sending(self, outline: Outline) -> float:
        """The compute and port time of the tile that has most to reduce, of all inputs together.

        It merges or sends each element, but for one of each set.
        """
        held = self._meetings.held
        sending = self._target.fabric.port_time(self._any_vertex.result_bytes)
        cycles = np.zeros(self._target.total_tiles)
        counted: set[Input] = set()  # a value that is sent may serve several steps
        for step in outline.steps:
            source = self._placed_input(step)
            if step.depth > 1 and source and counted.isdisjoint(step.beside):
                counted |= step.beside
                if source.size == step.values * step.depth:
                    cycles += np.maximum(held[source] - step.values, 0) * min(sending, self._menu(step).rate)
        return float(cycles.max())

    def _placed_input(self, step: Step) -> Input | None:
        """An input on whose elements the step works, and of which each element starts on one given tile."""
        meetings = self._meetings
        placed = (one for one in step.beside if one in meetings.held and one not in meetings.copied)
        return min(placed, key=lambda one: one.name, default=None)

    def _latency(self, steps: Sequence[Step]) -> float:
        """The time of a shortest pass for each step."""
        return sum(self._menu(step).least for step in steps)

    def _working(self, steps: Sequence[Step], share: float) -> float:
        """The compute time of a tile that does this share of the steps."""
        return self._target.launch_cycles + sum(map(self._work, steps)) * share if steps else 0.0

    def _work(self, step: Step) -> float:
        """The cycles of a step, if one tile does all of it."""
        menu = self._menu(step)
        return step.values * (menu.steady_rate * (step.depth - 1) if step.depth > 1 else menu.writing_rate)

    def _working_in_place(self, steps: Sequence[Step]) -> float:
        """The compute time of the busiest tile, if every step stays with the elements that it reads."""
        work = np.zeros(self._target.total_tiles)
        for step in steps:
            if source := self._placed_input(step):
                work += self._work(step) * self._meetings.held[source] / source.size
        return self._target.launch_cycles + float(work.max()) if work.any() else 0.0

    def _working_after(self, chain: Chain, outline: Outline, exchanges: int | None) -> float:
        """The compute time that follows from where a chain's input lies, and from its last step.

        That step starts only once some set has been through the rest of the chain.
        """
        first = self._relaxation(chain)
        trees = chain.first
        even = 1 / self._target.total_tiles
        share = even
        working = 0.0
        if exchanges == 0:
            fullest = first.held.elements.max() if first.held else first.bursts.share * trees.depth
            share = float(fullest) / trees.source.size
            working = self._working([step for step in outline.steps if trees.source in step.beside], share)
        if not chain.after:
            return working
        *before, last = chain.after
        merging = first.bursts.merging
        ready = merging.chain(trees.depth, merging.any) + self._latency(before)
        values = last.values * (share if trees.source in last.beside else even)
        return max(working, float(ready + self._menu(last).writing(whole_up(values / self._target.workers))))

    def _menu(self, step: Step) -> Menu:
        if (key := (step.ops, step.depth, step.kind)) not in self._menus:
            forest = self._forest(step.ops, 1, step.depth, DType.FLOAT, step.kind)
            self._menus[key] = Menu(forest, forest.merges)
        return self._menus[key]

    def _forest(self, ops: Ops, sets: int, depth: int, dtype: DType, kind: Kind | None) -> Forest:
        """The trees of a reduction by `ops`, perhaps of one `kind`. Any other vertex may pass a value on."""
        every = self._any_vertex
        variants = tuple(one for one in every.variants if one.op in ops or not one.update)
        return replace(every, outputs=sets, depth=depth, dtype=dtype, variants=variants, ops=ops, kind=kind)

    @cached_property
    def _any_vertex(self) -> Forest:
        """A forest with all vertices that the graph's types allow."""
        ends = (node.dtype for node in (*self._graph.inputs, *self._graph.results))
        types = tuple(dict.fromkeys([*self._partial_types, *ends]))
        variants = tuple(variants_among(self._target, types, types, {*Op, *ElementOp}))
        return Forest(self._target, 1, 1, DType.FLOAT, self._partial_types, types, variants, ())

    def _relaxation(self, chain: Chain) -> Relaxation:
        """The schedules of the chain's first reduction."""
        trees = chain.first
        if (key := (trees, chain.result if chain.keeps_sets else None)) not in self._relaxations:
            # Where inputs have copies, several tiles may each compute a set, and none need send it.
            is_copied = trees.source in self._meetings.copied
            layout = None if is_copied else self._layout(trees.source, trees)
            forest = self._forest(trees.ops, trees.sets, trees.depth, trees.source.dtype, trees.kind)
            destination = self._wanted(chain) if chain.keeps_sets and not is_copied else None
            wanted = None
            if destination and layout:
                wanted = destination.wanted(layout, trees.sets)
            elif destination and destination.ranges is not None:
                wanted = destination.ranges.united()
            self._relaxations[key] = Relaxation(forest, layout.boxes if layout else None, wanted)
        return self._relaxations[key]

    def _layout(self, source: Input, trees: Trees) -> Layout | None:
        """The layout of an input, in boxes that show the sets of the trees."""
        if source not in self._layouts:
            return None
        layout, shape, axes = self._layouts[source]
        if (shape, axes) == (trees.shape, trees.axes):
            return layout
        sets = Reduction(trees.shape, trees.axes, dtype=source.dtype)
        return from_ranges(layout.name, layout.spec, sets, layout.ranges())

    def _wanted(self, chain: Chain) -> Destination | None:
        """The sets whose value each tile needs, for the part of the result that it must end with."""
        trees = chain.first
        result = self._graph.results[chain.result]
        destination = self._destinations[chain.result]
        of_sets = result.size == trees.sets
        if destination.name not in ("input", "consumers"):
            return destination if of_sets else None
        like = self._graph.inputs[destination.like]
        if like not in self._layouts:
            return None
        if of_sets and like.size == result.size:
            return replace(destination, name="mapping", ranges=self._layouts[like][0].ranges())
        behind = self._graph.sets_behind(result, like)
        if like.size != trees.source.size or (of_sets and behind != (trees.shape, trees.axes)):
            return None
        if self._layouts[like] == self._layouts.get(trees.source):
            return Destination("consumers", "consumers")
        layout = self._layout(like, trees)
        assert layout is not None
        sets = layout.boxes.outputs.united()
        return Destination("mapping", None, layout.numbering().backward(sets) if layout.numbering else sets)
