"""What a schedule holds: which bytes move between which tiles, and which vertex each worker runs.

The reader, the writer and the back ends work on these records. `schedule.py` adds the methods that call them.
"""

from dataclasses import dataclass

from ...model.target import Target
from ...vertices.dtypes import DType
from ..problem.reduction import Reduction
from .steps import Compute, Exchange, Table

FORMAT = "tilereduce-schedule"
JOINT_FORMAT = "tilereduce-joint"
VERSION = 3


@dataclass(frozen=True, eq=False)
class ScheduleData:
    """The steps of one reduction, and where its input and its output lie.

    Buffers are numbered by their place in `buffers`; number 0 is the input, `in`. `input` is sorted by tile,
    each tile's ranges in the order of its `in`.
    """

    target: Target
    problem: Reduction
    cycles: int
    buffers: dict[str, DType]
    input: Table
    steps: tuple[Exchange | Compute, ...]
    output: Table
    any_scale: bool = False
    """Whether the vertices of a plain reduction may have other scales than the problem's."""


@dataclass(frozen=True, eq=False)
class JointData:
    """Schedules that run together: one target, and the same kinds of step in the same order."""

    cycles: int
    schedules: tuple[ScheduleData, ...]

    def __post_init__(self) -> None:
        if not self.schedules:
            raise ValueError("a joint schedule needs at least one member in schedules")

    @property
    def target(self) -> Target:
        """The target of the members."""
        return self.schedules[0].target
