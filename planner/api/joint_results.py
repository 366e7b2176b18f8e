"""What planning several reductions together returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ...model.target import Target
from ..analysis.bound import joint_bound_scope, joint_lower_bound
from ..analysis.naming import Subject
from ..builder.exchanges import ExchangeLoad
from ..builder.program import Cost
from ..layout.problem import Problem
from ..lowering.joint import JointProgram
from ..lowering.lower import to_schedule
from ..schedules.schedule import JointSchedule


@dataclass(frozen=True, eq=False, repr=False)
class JointPlan:
    """A plan for reductions that run together. `in_turn_cycles` is the sum of their best plans alone."""

    status: str
    _problems: tuple[Problem, ...]  # as they were asked, with any layout that was free
    in_turn_cycles: int
    _program: JointProgram
    limits_hit: tuple[str, ...] = ()

    @property
    def reductions(self) -> tuple[Subject, ...]:
        """What the plan computes."""
        return tuple(program.problem.subject for program in self._program.programs)

    @property
    def target(self) -> Target:
        """The chip that it is counted on."""
        return self._program.programs[0].problem.target

    @property
    def cycles(self) -> int:
        """The count of the joint schedule."""
        return self._program.cycles

    @cached_property
    def lower_bound(self) -> int:
        """Cycles that no schedule within `bound_scope` beats. They are worked out when first asked for."""
        return joint_lower_bound(self._problems)

    @property
    def bound_scope(self) -> str:
        """A sentence on the schedules that `lower_bound` ranges over."""
        return joint_bound_scope([program.problem for program in self._program.programs])

    @property
    def peak_bytes(self) -> int:
        """The most that is ever live on one tile."""
        return self._program.peak_bytes

    @property
    def stages(self) -> tuple[Cost, ...]:
        """The `sync`, `exchange` and `compute` cycles of each stage."""
        return tuple(self._program.costs)

    def schedule(self) -> JointSchedule:
        """Every member's transfers and vertices, in the joint format."""
        kinds = [isinstance(parts[0], ExchangeLoad) for parts in self._program.steps]
        return JointSchedule(
            self.cycles, tuple(to_schedule(one, kinds, self.cycles) for one in self._program.programs)
        )

    def run(self, *inputs: Any) -> list[Any]:
        """Executes each member on its own argument, and returns their results.

        An argument is an array, or a dict of what `Plan.run` takes by name.
        """
        from ..replay import execute

        if len(inputs) != len(self.reductions):
            raise ValueError(
                f"run takes an argument for each of {len(self.reductions)} members, and got {len(inputs)}"
            )
        return [
            execute(member, **given) if isinstance(given, Mapping) else execute(member, given)
            for member, given in zip(self.schedule().schedules, inputs, strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        """The figures, for JSON."""
        figures = {
            name: getattr(self, name)
            for name in ("status", "cycles", "in_turn_cycles", "lower_bound", "bound_scope", "peak_bytes")
        }
        problems = [reduction.to_dict() for reduction in self.reductions]
        return {
            "strategy": "joint",
            **figures,
            "limits_hit": list(self.limits_hit),
            "problems": problems,
            "stages": [asdict(stage) for stage in self.stages],
        }

    def __repr__(self) -> str:
        return f"<JointPlan of {len(self.reductions)}: {self.cycles} cycles, {self.in_turn_cycles} in turn>"
