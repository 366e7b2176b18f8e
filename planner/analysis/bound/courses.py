"""The *course* of a recipe: a row of its steps from an input to a result, each with its types.

A course is cut into *legs*. Each is one step on the input's elements, and the steps on statistics after it:

    x ── max ── subtract ── exp ── add ── inverse ── multiply
        [max]  [subtract]  [exp]  [add,   inverse]  [multiply]

The other steps on tensors of that size are its *side work*.
"""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, replace
from enum import Enum, auto

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp, Kind
from ...nodes import kinds
from ...nodes.graph import is_broadcast
from ...nodes.kinds import Arg, Axes, Cast, Input, Map, Node, Reduce, Shape, Update, depth_of
from .readings import EXTREME, SHIFT, SQUARE, Ops, Reading, mapped_by, merged_by

_ELEMENT_WEIGHTS = (1, 3)  # of a step on elements against one on statistics, in choosing the longest row


@dataclass(frozen=True)
class Task:
    """Vertices of `ops` read `source` and write so many `values`, each from `depth` elements.

    A task without `ops` is a conversion. Any task may also be done in float.
    """

    ops: Ops
    source: DType
    values: int
    depth: int = 1
    kind: Kind | None = None
    """The only kind of vertex that will do, if there is one."""
    broadcasts: bool = False
    """Whether its second operand is a number, or is smaller than the first."""


class Role(Enum):
    """What a leg does with the sets."""

    MAP = auto()
    """It treats each element alone."""
    PARTS = auto()
    """Each tile reduces its own part of each set."""
    SETS = auto()
    """It reduces whole sets."""


@dataclass(frozen=True)
class Leg:
    """A `task` on all elements, and the `tail` of tasks on statistics that wait for it in turn."""

    role: Role
    task: Task
    sets: tuple[Shape, Axes] | None
    tail: tuple[Task, ...] = ()
    gathers: bool = False
    """Whether the tail brings together what tiles have found for their own parts."""


@dataclass(frozen=True)
class Course:
    """The `legs` from the `source` to the graph's result of the number `result`."""

    source: Input
    legs: tuple[Leg, ...]
    result: int
    side_work: tuple[tuple[Task, frozenset[Input]], ...]
    """Each task with the inputs on whose elements it works."""

    @property
    def sets(self) -> tuple[Shape, Axes] | None:
        """The shape and the axes of the first reduction."""
        return next((leg.sets for leg in self.legs if leg.sets), None)


def courses_of(reading: Reading) -> tuple[Course, ...]:
    """The longest courses from the largest inputs."""
    inputs = [node for node in reading.nodes if isinstance(node, Input)]
    size = max((given.size for given in inputs), default=0)
    sources = [given for given in inputs if given.size == size]
    if not sources:
        return ()
    tasks = {
        (node, operand): task
        for node in reading.nodes
        for operand in reading.operands[node]
        if (task := _task(reading, node, operand))
    }
    found = []
    for weight in _ELEMENT_WEIGHTS:
        weights = {edge: weight if _elements(task) == size else 1 for edge, task in tasks.items()}
        path = _longest_path(reading, sources, weights)
        found.append(_course(reading, path, tasks))
    return tuple(dict.fromkeys(course for course in found if course.legs))


def _elements(task: Task) -> int:
    return task.values * task.depth


def _longest_path(
    reading: Reading, sources: list[Input], weights: dict[tuple[Node, Node], int]
) -> list[Node]:
    lengths = dict.fromkeys(reading.results, 0)
    readers: dict[Node, Node] = {}
    for node in reversed(reading.nodes):
        for operand in reading.operands[node]:
            length = lengths[node] + weights.get((node, operand), 0)
            if length > lengths.get(operand, -1):
                lengths[operand] = length
                readers[operand] = node
    path: list[Node] = [max(sources, key=lengths.__getitem__)]
    while path[-1] in readers:
        path.append(readers[path[-1]])
    return path


def _course(reading: Reading, path: list[Node], tasks: dict[tuple[Node, Node], Task]) -> Course:
    source = path[0]
    assert isinstance(source, Input)
    legs: list[Leg] = []
    for operand, node in itertools.pairwise(path):
        task = tasks.get((node, operand))
        if task and _elements(task) == source.size and source in _inputs_under(reading, node, operand):
            legs.append(_leg(node, operand, task))
        elif task and legs:
            legs[-1] = replace(legs[-1], tail=(*legs[-1].tail, task))
        elif isinstance(node, kinds.Gather) and legs:
            legs[-1] = replace(legs[-1], gathers=True)
    on_course = {_identity(node, operand) for operand, node in itertools.pairwise(path)}
    has_indices = any(isinstance(node, Arg) for node in reading.nodes)
    side_work = {
        _identity(node, operand): (task, _inputs_under(reading, node, operand))
        for (node, operand), task in tasks.items()
        if _elements(task) == source.size and _identity(node, operand) not in on_course
        if not _may_be_spared(node, operand, source, has_indices)
    }
    return Course(source, tuple(legs), reading.results.index(path[-1]), tuple(side_work.values()))


def _may_be_spared(node: Node, operand: Node, source: Input, has_indices: bool) -> bool:
    """Whether a reduction beside the course may need no vertex.

    An arg vertex also writes the extreme itself. The plain sum of another input may only be there to correct
    a rewritten sum, as Σ p is in Σ x p − max x Σ p.
    """
    if not isinstance(node, Reduce):
        return False
    if node.op in EXTREME:
        return has_indices
    return node.op is Op.ADD and isinstance(operand, Input) and operand is not source


def _identity(node: Node, operand: Node) -> Hashable:
    """What tells one step from another. Reductions that differ only in how they finish may share merges."""
    return (node.op, operand, node.axes) if isinstance(node, Reduce) else node


def _inputs_under(reading: Reading, node: Node, operand: Node) -> frozenset[Input]:
    return reading.carried[operand if isinstance(node, Reduce | Arg) else node]


def _leg(node: Node, operand: Node, task: Task) -> Leg:
    if not isinstance(node, Reduce | Arg):
        return Leg(Role.MAP, task, None)
    on_tiles = isinstance(node, Reduce) and node.on_tiles
    return Leg(Role.PARTS if on_tiles else Role.SETS, task, (operand.shape, node.axes))


def _task(reading: Reading, node: Node, operand: Node) -> Task | None:
    """The task that the operand goes through in the node, unless it may need no pass of its own."""
    task = _whole_task(node, operand)
    if task and (node in reading.gathered or operand in reading.gathered):
        return replace(task, values=0, depth=1)
    return task


def _whole_task(node: Node, operand: Node) -> Task | None:
    """The same task, if the node has as many elements as its shape says."""
    match node:
        case Reduce() | Arg() if (depth := depth_of(operand, node.axes)) > 1:
            kind = Kind.ARG if isinstance(node, Arg) else None
            return Task(merged_by(node.op), operand.dtype, node.size, depth, kind)
        case Cast() if not isinstance(operand, Reduce):  # a reduction can write either type
            return Task((), operand.dtype, node.size)
        case Update(op, (_, term)) if operand is term:
            return Task(SQUARE if op is Op.SQUARE_ADD else SHIFT, term.dtype, node.size, broadcasts=True)
        case Map() if not _is_optional(node):
            return Task(_able_ops(node), node.dtype, node.size, broadcasts=_broadcasts(node))
    return None


def _able_ops(node: Map) -> Ops:
    match node:
        case Map(Op.MUL, (one, other)) if one is other:
            return SQUARE
        case Map(Op.MUL, (_, kinds.Number(-1))):
            return (Op.MUL, ElementOp.SUBTRACT)
        case Map(ElementOp.INVERSE):
            return (ElementOp.INVERSE, ElementOp.DIVIDE)
    return mapped_by(node.op)


def _is_optional(node: Map) -> bool:
    """Whether the step only repeats a value, as an exchange could, or only guards against an extreme case."""
    match node:
        case Map(Op.ADD, (kinds.Constant(), _)) | Map(ElementOp.ABS, (Update(),)):
            return True
        case Map(Op.MAX, (Reduce(), kinds.Constant() | Map(ElementOp.SQUARE))):
            return True
    return False


def _broadcasts(node: Map) -> bool:
    return isinstance(node.args[-1], kinds.Number) or is_broadcast(node)
