"""The buffers and the steps of a program that is being written."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ...model.target import Target
from ...vertices.dtypes import DType
from ..kernels.calls import Calls
from .program import Pass, Step
from .sweeps import Sweep

Made = TypeVar("Made")


@dataclass(frozen=True, eq=False)
class InOrder:
    """Steps that keep their order when they are packed, even where one does not need the one before."""

    steps: tuple[Step, ...]


Task = Step | Sweep | InOrder


@dataclass(frozen=True, eq=False)
class Builder:
    """A program so far. Every operation returns a new builder, so a search can share and abandon beginnings.

    The `tasks` stand in an order in which they can run one after another. `packing` lets them share steps.
    A builder whose `known` is not `None` remembers what `once` has made.
    """

    target: Target
    buffers: tuple[DType, ...]
    tasks: tuple[Task, ...] = ()
    known: Mapping[Hashable, Any] | None = None

    @property
    def steps(self) -> tuple[Step, ...]:
        """The tasks as the steps of a program. None may still wait to be packed."""
        steps = tuple(task for task in self.tasks if isinstance(task, Step))
        assert len(steps) == len(self.tasks)
        return steps

    def with_buffer(self, dtype: DType) -> tuple["Builder", int]:
        """The builder with one more buffer, and that buffer's number."""
        return replace(self, buffers=(*self.buffers, dtype)), len(self.buffers)

    def then(self, *tasks: Task, buffers: Sequence[DType] | None = None) -> "Builder":
        """The builder after these tasks. If they use new buffers, `buffers` has the types of all."""
        return Builder(self.target, tuple(buffers or self.buffers), (*self.tasks, *tasks), self.known)

    def with_passes(self, passes: Iterable[Calls], buffers: Sequence[DType] | None = None) -> "Builder":
        """The builder after these passes, of which empty ones are left out."""
        return self.then(*(Pass(calls, self.target) for calls in passes if len(calls)), buffers=buffers)

    def branch(self) -> "Builder":
        """A builder with the same buffers and no tasks, for a part that is costed or packed by itself."""
        return replace(self, tasks=())

    def joined(self, branch: "Builder") -> "Builder":
        """The builder after the steps of its latest branch, which keep their order."""
        return replace(branch, tasks=(*self.tasks, InOrder(branch.steps)))

    def once(
        self, key: Callable[[], Hashable], make: Callable[["Builder"], tuple["Builder", Made]]
    ) -> tuple["Builder", Made]:
        """What `make` adds and returns, unless it was made before under the same key.

        That is how two reductions of one tensor share the exchange that gathers it.
        """
        if self.known is None:
            return make(self)
        if (name := key()) in self.known:
            return self, self.known[name]
        builder, made = make(self)
        return replace(builder, known={**self.known, name: made}), made
