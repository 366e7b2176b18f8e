"""A plan's steps as sums per tile: enough to count its cycles and bytes exactly without listing transfers."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..kernels.calls import Calls
from ..layout.problem import BUFFER_BYTES, Problem
from ..layout.ranges import Ranges
from ..support.tables import Ints, ints, total, unique
from .exchanges import ExchangeLoad, Touches, touches
from .placed import Placed


def work_of(calls: Calls, target: Target) -> Ints:
    """The cycles of the calls, by tile and worker."""
    tiles, workers = target.total_tiles, target.workers
    return total(calls.tile * workers + calls.worker, calls.cycles, tiles * workers).reshape(tiles, workers)


class Pass:
    """A compute pass."""

    def __init__(self, calls: Calls, target: Target) -> None:
        self._calls = calls
        self.target = target

    @property
    def calls(self) -> Calls:
        """Its vertices."""
        return self._calls

    def _outline(self) -> Iterable[Calls]:
        """Calls that use the same memory as its own, and may be fewer."""
        return [self.calls]

    @cached_property
    def work(self) -> Ints:
        """Worker cycles, by tile and worker."""
        return work_of(self.calls, self.target)

    @cached_property
    def slowest(self) -> Ints:
        """The cycles of each tile's busiest worker."""
        return ints(np.ascontiguousarray(self.work.T).max(axis=0))  # far quicker than along short rows

    @cached_property
    def touches(self) -> Touches:
        """The buffers read and written."""
        # A deferred table is listed in a copy, so that a search does not keep the calls of all its plans.
        extents = (used for calls in self._outline() for used in copy(calls).extents())
        return [one for used in extents for one in touches(*used, self.target.total_tiles)]

    @cached_property
    def reach(self) -> int:
        """One past the highest element that it writes."""
        return max(calls.reach for calls in self._outline())

    @cached_property
    def reads(self) -> set[int]:
        """The buffers that it reads."""
        return set().union(*map(buffers_read, self._outline()))

    @cached_property
    def writes(self) -> set[int]:
        """The buffers that it writes."""
        written = (part for calls in self._outline() for part in (calls.dst, calls.index[calls.index >= 0]))
        return set(unique(*written).tolist())


Step = ExchangeLoad | Pass


def buffers_read(calls: Calls) -> set[int]:
    """The sources of the calls, and the destinations that they add to."""
    sources = calls.src[calls.kind != Kind.FILL], calls.other[calls.other >= 0], calls.dst[calls.updates > 0]
    return set(unique(*sources).tolist())


@dataclass(frozen=True)
class Cost:
    """The cycles of one stage, or of several, by what they go on."""

    sync: int = 0
    exchange: int = 0
    compute: int = 0

    @property
    def cycles(self) -> int:
        """All three together."""
        return self.sync + self.exchange + self.compute


def stage_costs(target: Target, steps: Iterable[Sequence[ExchangeLoad | Pass]]) -> list[Cost]:
    """The cost of each stage, when each step is given as the parts that run in it at the same time."""
    costs: list[Cost] = []
    busy = np.zeros(target.total_tiles, np.int64)
    for parts in steps:
        if moves := [part for part in parts if isinstance(part, ExchangeLoad)]:
            moving = ExchangeLoad.together(moves).traffic.cycles(target)
            costs.append(Cost(target.sync_cycles, moving - target.sync_cycles))
            busy = np.zeros_like(busy)
        else:
            passes = [part for part in parts if isinstance(part, Pass)]
            slowest = passes[0].slowest if len(passes) == 1 else _sum(one.work for one in passes).max(axis=1)
            busy += target.pass_cycles(slowest)
            last = costs.pop() if costs else Cost()
            costs.append(Cost(last.sync, last.exchange, int(busy.max())))
    return costs


@dataclass(frozen=True)
class NamedValue:
    """A value of the formula, the `expression` that defines it, and some `buffers` that hold it.

    One that is computed `in_place` takes those buffers over from an earlier value.
    """

    name: str
    expression: str
    buffers: tuple[int, ...] = field(compare=False)
    is_reduced: bool = False
    in_place: bool = field(default=False, compare=False)


@dataclass(frozen=True, eq=False)
class Program:
    """Steps on a problem whose layout is settled. `results` uses the layout's numbering of the outputs.

    In a joint plan, a step is `None` where this program waits. A composite also has its results as `outputs`,
    each with a numbering of its own, and a function that works out its `named_values`.
    """

    problem: Problem
    buffers: tuple[DType, ...]
    steps: tuple[ExchangeLoad | Pass | None, ...]
    results: Ranges
    outputs: tuple[Placed, ...] = ()
    named_values: Callable[[], Sequence[NamedValue]] | None = None

    @cached_property
    def costs(self) -> list[Cost]:
        """The cost of each stage."""
        return stage_costs(self.problem.target, ([step] for step in self.steps if step))

    @property
    def cycles(self) -> int:
        """The count of the schedule."""
        return sum(cost.cycles for cost in self.costs)

    def flat_results(self) -> list[Ranges]:
        """Where each result lies, with the indices of its flattened tensor."""
        if self.outputs:
            return [output.as_sets(output.runs) for output in self.outputs]
        layout = self.problem.layout
        return [layout.numbering().backward(self.results) if layout and layout.numbering else self.results]

    @property
    def fan_in(self) -> int:
        """The most values of one output that a tile gathers in any exchange."""
        return max((move.fan_in for move in self.moves), default=1)

    @cached_property
    def code_bytes(self) -> Ints:
        """Exchange code on each tile."""
        messages = [step.messages for step in self.steps if isinstance(step, ExchangeLoad)]
        return (
            _sum([np.zeros(self.problem.target.total_tiles, np.int64), *messages])
            * self.problem.target.message_bytes
        )

    @cached_property
    def temporary_bytes(self) -> Ints:
        """Live bytes beyond the input, by step and tile. Step 0 is the time before the first."""
        tiles, end, results = self.problem.target.total_tiles, len(self.steps), self.results
        kept = touches(results.tile, results.buffer, results.at + results.size, tiles)
        uses = [(0, kept)] if self.problem.reduction.update else []
        uses += [(n, step.touches) for n, step in enumerate(self.steps, 1) if step] + [(end, kept)]
        lives: dict[int, tuple[Count, Count, Count]] = {}
        for step, touched in uses:
            for buffer, extent in touched:
                if buffer in lives:
                    size, first, last = lives[buffer]
                    first, last = np.where(size, first, step), np.where(extent, step, last)
                    lives[buffer] = np.maximum(size, extent), first, last
                elif buffer >= len(self.problem.input_buffers):
                    lives[buffer] = extent, step, step
        # Each step first gets the change from the one before, and then the sum of all changes so far.
        live, every = np.zeros((end + 2, tiles), np.int64), np.arange(tiles)
        live[0] = self.code_bytes
        for buffer, (size, first, last) in lives.items():
            size = round_up(size * self.buffers[buffer].size, BUFFER_BYTES)
            np.add.at(live.ravel(), first * tiles + every, size)
            np.subtract.at(live.ravel(), (last + 1) * tiles + every, size)
        for step in range(end):  # far quicker than `cumsum` down the columns
            live[step + 1] += live[step]
        return live[:-1]

    @property
    def peak_bytes(self) -> int:
        """The most that is ever live on one tile."""
        return int((self.temporary_bytes.max(axis=0) + self.problem.input_bytes).max())

    @property
    def excess(self) -> Ints:
        """Per tile, the bytes by which it goes over its memory or the limit on temporaries, if positive."""
        return ints(self.temporary_bytes.max(axis=0) - self.problem.room)

    @cached_property
    def fits(self) -> bool:
        """Whether every tile stays within its room. Mostly a rough bound shows that, and spares the count."""
        if "temporary_bytes" in vars(self):  # they have been counted already
            return bool(self.excess.max() <= 0)
        written = [step.reach for step in self.passes]
        written += [int(extent.max()) for move in self.moves for _, extent in move.touches]
        if self.problem.reduction.update:  # any other result lies in the input, or where a step writes it
            written.append(int((self.results.at + self.results.size).max(initial=0)))
        # Reading may go on into padding, but not for as far again as the longest buffer is written.
        longest = 2 * max(written, default=0) + 64
        most = (
            sum(dtype.size for dtype in self.buffers[len(self.problem.input_buffers) :]) * longest
            + self.code_bytes
        )
        return bool((most <= self.problem.room).all() or self.excess.max() <= 0)

    def on(self, problem: Problem) -> "Program":
        """The same steps for a problem that differs only in its memory. Their bytes are counted only once."""
        other = replace(self, problem=problem)
        vars(other).update(costs=self.costs, temporary_bytes=self.temporary_bytes)
        return other

    @property
    def stages(self) -> list[tuple[ExchangeLoad | None, list[Pass]]]:
        """Each stage's exchange, which only the first may lack, and its passes."""
        stages: list[tuple[ExchangeLoad | None, list[Pass]]] = []
        for step in filter(None, self.steps):
            if isinstance(step, ExchangeLoad) or not stages:
                stages.append((step if isinstance(step, ExchangeLoad) else None, []))
            if isinstance(step, Pass):
                stages[-1][1].append(step)
        return stages

    @property
    def moves(self) -> list[ExchangeLoad]:
        """The exchanges."""
        return [step for step in self.steps if isinstance(step, ExchangeLoad)]

    @property
    def passes(self) -> list[Pass]:
        """The compute passes."""
        return [step for step in self.steps if isinstance(step, Pass)]


def _sum(arrays: Iterable[Ints]) -> Ints:
    return ints(sum(arrays))
