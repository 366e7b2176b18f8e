"""Moves steps to other buffers, so that what was lowered once can serve wherever the same is needed."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..kernels.calls import Calls
from ..layout.ranges import Ranges
from ..schedules.steps import Table
from ..support.tables import Ints
from .builder import Builder
from .exchanges import ExchangeLoad, Touches
from .program import Pass, Step
from .sweeps import NONE


def with_only(builder: Builder, buffers: Ints) -> Builder:
    """A builder with no tasks, whose buffers are these of another."""
    return Builder(builder.target, tuple(builder.buffers[buffer] for buffer in buffers.tolist()))


def relocated(builder: Builder, buffers: Ints, apart: Builder) -> tuple[Builder, Ints]:
    """A branch of `builder` with the steps that `apart` has added to `with_only(builder, buffers)`.

    It comes with the number that each buffer of `apart` has there.
    """
    added = apart.buffers[len(buffers) :]
    numbers = np.append(buffers, len(builder.buffers) + np.arange(len(added)))
    steps = apart.steps
    if not np.array_equal(numbers, np.arange(len(numbers))):
        steps = tuple(_step(step, numbers) for step in steps)
    return builder.branch().then(*steps, buffers=(*builder.buffers, *added)), numbers


def relocated_runs(runs: Ranges, numbers: Ints) -> Ranges:
    """The runs in the buffers of these `numbers`. There may be millions, so they are listed only if read."""
    return Ranges.later(len(runs), lambda: runs.replace(buffer=numbers[runs.buffer]))


def _step(step: Step, numbers: Ints) -> Step:
    if isinstance(step, ExchangeLoad):
        return _exchange(step, numbers)
    return _RelocatedPass(step, numbers)


class _RelocatedPass(Pass):
    """A pass on the buffers of these `numbers`. It is counted by the `original`, which many may share."""

    def __init__(self, original: Pass, numbers: Ints) -> None:
        self._original = original
        self._numbers = numbers
        self.target = original.target

    @cached_property
    def calls(self) -> Calls:
        calls = self._original.calls
        or_none = np.append(self._numbers, NONE)  # as an index, `NONE` picks this last entry
        return calls.replace(
            **{name: or_none[getattr(calls, name)] for name in ("src", "other", "dst", "index")}
        )

    @cached_property
    def work(self) -> Ints:
        return self._original.work

    @cached_property
    def reach(self) -> int:
        return self._original.reach

    @cached_property
    def touches(self) -> Touches:
        return _touches(self._original.touches, self._numbers)

    @cached_property
    def reads(self) -> set[int]:
        return {int(self._numbers[buffer]) for buffer in self._original.reads}

    @cached_property
    def writes(self) -> set[int]:
        return {int(self._numbers[buffer]) for buffer in self._original.writes}


def _touches(touches: Touches, numbers: Ints) -> Touches:
    return [(int(numbers[buffer]), extent) for buffer, extent in touches]


def _exchange(load: ExchangeLoad, numbers: Ints) -> ExchangeLoad:
    def transfers() -> Table:
        table = load.transfers().copy()
        for end in ("src", "dst"):
            table[end] = numbers[table[end]]
        return table

    return replace(
        load,
        sources=_touches(load.sources, numbers),
        destinations=_touches(load.destinations, numbers),
        transfers=transfers,
        parts=tuple(_exchange(part, numbers) for part in load.parts),
    )
