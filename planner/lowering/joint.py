"""Programs that run together: their steps lined up, and counted as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..builder import packing
from ..builder.builder import Builder, InOrder
from ..builder.exchanges import ExchangeLoad
from ..builder.program import Cost, Pass, Program, Step, stage_costs
from ..problem.constraints import Constraints
from ..support.tables import Ints, ints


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
    return _joint(programs, packing.in_turn([_steps(program) for program in programs]))


def side_by_side(programs: Sequence[Program]) -> JointProgram:
    """The programs' first exchanges as one, their second as one, and so on; closing copies come last."""
    target = programs[0].problem.target
    threads = [Builder(target, program.buffers, (InOrder(_steps(program)),)) for program in programs]
    return _joint(programs, packing.side_by_side(threads))


def _steps(program: Program) -> tuple[Step, ...]:
    return tuple(filter(None, program.steps))


def _joint(programs: Sequence[Program], slots: Sequence[packing.Slot]) -> JointProgram:
    members = (replace(program, steps=tuple(slot[n] for slot in slots)) for n, program in enumerate(programs))
    return JointProgram(tuple(members))
