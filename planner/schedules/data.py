"""What a schedule holds: which bytes move between which tiles, and which vertex each worker runs.

The reader, the writer and the back ends work on these records. `schedule.py` adds the methods that call them.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

from ...model.target import Target
from ...vertices.dtypes import DType
from ..formula.formula import Formula
from ..problem.reduction import Reduction
from .steps import Compute, Exchange, Table

FORMAT = "tilereduce-schedule"
JOINT_FORMAT = "tilereduce-joint"
VERSION = 3
LINK_FIELDS = ("topology", "link_bytes_per_cycle", "link_cycles", "hop_cycles")
"""The fields of a target that mean nothing to a schedule for one chip."""


def input_buffers(problem: Reduction | Formula) -> list[str]:
    """The name of the buffer that holds each input."""
    return [f"in.{name}" for name in problem.inputs] if isinstance(problem, Formula) else ["in"]


@dataclass(frozen=True)
class BufferLabel:
    """What code calls a buffer, and what it holds, in words. It has no effect on what a schedule does."""

    name: str
    holds: str


@dataclass(frozen=True, eq=False)
class MappedTensor:
    """An input or a result, and the table of where its ranges lie. Only a formula's have a name."""

    name: str | None
    shape: tuple[int, ...]
    dtype: DType
    mapping: Table

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class ScheduleData:
    """The steps of one reduction or formula, and where its input and its output lie.

    Buffers are numbered by their place in `buffers`, and input number n is buffer n. `input` is sorted by
    tile, each tile's ranges in the order of its buffer. For a formula, `input` and `output` have a table for
    each name. `inputs` and `results` show both sorts of problem in one form.
    """

    target: Target
    problem: Reduction | Formula
    cycles: int
    buffers: dict[str, DType]
    input: Table | dict[str, Table]
    steps: tuple[Exchange | Compute, ...]
    output: Table | dict[str, Table]
    any_scale: bool = False
    """Whether the vertices of a plain reduction may have other scales than the problem's."""
    labels: dict[str, BufferLabel] = field(default_factory=dict)
    """The labels of those buffers that have one, by their names in `buffers`."""

    @cached_property
    def inputs(self) -> tuple[MappedTensor, ...]:
        """Every input, in the order of the buffers."""
        problem, mappings = self.problem, self.input
        if isinstance(problem, Reduction):
            assert not isinstance(mappings, dict)
            return (MappedTensor(None, problem.shape, problem.dtype, mappings),)
        return tuple(
            MappedTensor(name, given.shape, given.dtype, mappings[name])
            for name, given in problem.inputs.items()
        )

    @cached_property
    def results(self) -> tuple[MappedTensor, ...]:
        """Every result, with the shape that NumPy gives it."""
        problem, mappings = self.problem, self.output
        if isinstance(problem, Reduction):
            assert not isinstance(mappings, dict)
            return (MappedTensor(None, problem.out_shape, problem.out_dtype, mappings),)
        shapes = problem.result_shapes
        return tuple(
            MappedTensor(name, shapes[name], dtype, mappings[name]) for name, dtype in problem.outputs.items()
        )

    def label_name(self, buffer: str) -> str:
        """What code calls a buffer: the name in its label, if it has one."""
        return self.labels[buffer].name if buffer in self.labels else buffer

    @property
    def plain(self) -> Reduction | None:
        """The problem if it is a plain reduction, and `None` if it is a composite or a formula."""
        problem = self.problem
        return problem if isinstance(problem, Reduction) and problem.composite is None else None

    @property
    def operation(self) -> str:
        """The `op` of the problem in a file."""
        return str(self.problem.op) if isinstance(self.problem, Reduction) else "formula"

    @property
    def updates(self) -> bool:
        """Whether the output starts with old values."""
        return self.plain is not None and self.plain.update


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
