"""Programs that run together: their steps lined up, and counted as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from ..problem.constraints import Constraints
from ..support.tables import Ints, ints
from .loads import ExchangeLoad
from .program import Cost, Pass, Program, stage_costs

Slot = Sequence[ExchangeLoad | Pass | None]
"""What each member does in one step."""


@dataclass(frozen=True, eq=False)
class JointProgram:
    """Programs with the same number of steps, where step n is of one kind in all that have it."""

    programs: tuple[Program, ...]

    @cached_property
    def steps(self) -> list[list[ExchangeLoad | Pass]]:
        """The parts of each step."""
        return [
            [part for part in slot if part] for slot in zip(*(p.steps for p in self.programs), strict=True)
        ]

    @cached_property
    def costs(self) -> list[Cost]:
        """The cost of each stage."""
        return stage_costs(self.programs[0].problem.target, self.steps)

    @property
    def cycles(self) -> int:
        """The count of the joint schedule."""
        return sum(cost.cycles for cost in self.costs)

    @cached_property
    def temporary_bytes(self) -> Ints:
        """Per tile, the most that is ever live beyond the inputs."""
        # Each program's table is steps × tiles, so a long list adds them up without keeping them.
        return ints(ints(sum(replace(program).temporary_bytes for program in self.programs)).max(axis=0))

    @property
    def peak_bytes(self) -> int:
        """The most that is ever live on one tile."""
        return int(
            (self.temporary_bytes + sum(program.problem.input_bytes for program in self.programs)).max()
        )

    def meets(self, constraints: Constraints) -> bool:
        """Whether the limits that add up over members hold: memory, and the number of exchanges."""
        exchanges = sum(isinstance(parts[0], ExchangeLoad) for parts in self.steps)
        if constraints.max_stages is not None and exchanges > constraints.max_stages:
            return False
        within = (
            constraints.max_temp_bytes is None or (self.temporary_bytes <= constraints.max_temp_bytes).all()
        )
        return bool(within) and self.peak_bytes <= self.programs[0].problem.target.bytes_per_tile


def in_turn(programs: Sequence[Program]) -> JointProgram:
    """One program after another."""
    lengths = [len(program.steps) for program in programs]
    return JointProgram(
        tuple(
            replace(
                program, steps=(*[None] * sum(lengths[:n]), *program.steps, *[None] * sum(lengths[n + 1 :]))
            )
            for n, program in enumerate(programs)
        )
    )


def side_by_side(programs: Sequence[Program]) -> JointProgram:
    """The programs' first exchanges as one, their second as one, and so on; closing copies come last."""
    slots: list[Slot] = []
    stages = [_stages(program) for program in programs]
    for level in range(max(map(len, stages))):
        moves, *passes = zip_longest(*(own[level] if level < len(own) else [None] for own in stages))
        slots += [moves, *map(_on_idle_workers, passes)]
    slots.append([next((move for move in program.moves if move.closing), None) for program in programs])
    slots = [slot for slot in slots if any(slot)]
    return JointProgram(
        tuple(replace(program, steps=tuple(slot[n] for slot in slots)) for n, program in enumerate(programs))
    )


def _stages(program: Program) -> list[list[ExchangeLoad | Pass | None]]:
    """Each stage as its exchange and its passes. The first has no exchange."""
    stages = [[move, *passes] for move, passes in program.stages if not (move and move.closing)]
    return stages if stages and stages[0][0] is None else [[None], *stages]


def _on_idle_workers(slot: Slot) -> Slot:
    """Renumbers each pass's workers, so that on every tile its longest work goes to the least busy worker."""
    placed: list[ExchangeLoad | Pass | None] = []
    load: Ints | None = None
    for one in slot:
        if isinstance(one, Pass):
            if load is not None:
                worker = np.empty_like(load)
                np.put_along_axis(
                    worker, np.argsort(-one.work, 1, kind="stable"), np.argsort(load, 1, kind="stable"), 1
                )
                one = Pass(one.calls.replace(worker=worker[one.calls.tile, one.calls.worker]), one.target)
            load = one.work if load is None else load + one.work
        placed.append(one)
    return placed
