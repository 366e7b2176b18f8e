"""What each buffer of a program holds, and so what each pass computes and each exchange carries.

A program knows only where its named values lie. Every other buffer is told by the flow of data: it holds a
copy of what it was moved from, or padding, or else work towards the values that it leads to.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..kernels.calls import Calls
from ..nodes.words import mean_word, reduction_word
from ..schedules.data import BufferLabel
from ..support.identifiers import Namespace
from ..support.tables import classes, unique
from .exchanges import ExchangeLoad
from .program import NamedValue, Pass, Program, Step
from .sweeps import NONE

PADDING = "padding"


class _How(Enum):
    SENT = auto()
    COPIED = auto()
    FILLED = auto()
    COMPUTED = auto()
    UPDATED = auto()


@dataclass(frozen=True)
class _Write:
    """Vertices or transfers of one step that write a `buffer` from the same `sources` in the same way."""

    buffer: int
    how: _How
    sources: tuple[int, ...]


@dataclass(frozen=True)
class Content:
    """A value, or work towards some values. With no values at all, it is padding."""

    values: tuple[NamedValue, ...] = ()
    finished: bool = True

    @property
    def is_partial(self) -> bool:
        """Whether it is the partials of reductions."""
        return not self.finished and all(value.is_reduced for value in self.values)

    @property
    def phrase(self) -> str:
        """A few words for it, such as `mean` or `partials of mean`."""
        names = " and ".join(value.name for value in self.values)
        if self.finished:
            return names or PADDING
        return f"{'partials' if self.is_partial else 'operands'} of {names}"

    @property
    def definition(self) -> str:
        """The phrase, and for a finished value its expression too."""
        if self.finished and self.values and self.values[0].expression:
            return f"{self.phrase} = {self.values[0].expression}"
        return self.phrase

    @property
    def identifier(self) -> str:
        """The phrase as a name."""
        names = "_".join(value.name for value in self.values[:2])
        if self.finished:
            return names or PADDING
        return f"{names}_{'partials' if self.is_partial else 'operands'}"


@dataclass(frozen=True)
class Work:
    """Something that a pass does, in words, and the names of the values that it makes or works towards."""

    phrase: str
    values: tuple[str, ...] = ()


class Contents:
    """The contents of one program's buffers."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._writes = {step: self._writes_of(step) for step in program.steps if step}
        self._made: dict[int, list[_Write]] = defaultdict(list)
        for writes in self._writes.values():
            for write in writes:
                self._made[write.buffer].append(write)
        self._held: dict[int, Content] = {}
        self._updates: dict[int, list[Content]] = defaultdict(list)
        for value in program.named_values() if program.named_values else _plain_values(program):
            for buffer in value.buffers:
                if value.in_place:
                    self._updates[buffer].append(Content((value,)))
                else:
                    self._held.setdefault(buffer, Content((value,)))
        self._add_senders_of_results()
        self._updated = self._updating_passes()
        self._goals = self._goals_of_buffers()
        self._at_first: dict[int, Content] = {}
        self._read: dict[tuple[Step, int], Content] = {}
        self._follow_steps()

    def carried(self, load: ExchangeLoad) -> tuple[str, ...]:
        """What an exchange sends."""
        sources = (source for write in self._writes[load] for source in write.sources)
        return _padding_last(self._read[load, source].phrase for source in sources)

    def computed(self, step: Pass) -> tuple[Work, ...]:
        """What a pass does."""
        found = dict.fromkeys(self._work(step, write) for write in self._writes[step])
        return tuple(sorted(found, key=lambda work: work.phrase == PADDING))

    def labels(self) -> dict[int, BufferLabel]:
        """A different name for each buffer that is used, and what it holds. Values get their names first."""
        namespace, labels = Namespace(), {}
        first_types: dict[str, DType] = {}
        for buffer in sorted(self._at_first, key=lambda buffer: (self._is_copy(buffer), buffer)):
            content, ways = self._at_first[buffer], {write.how for write in self._made[buffer]}
            name, holds, dtype = content.identifier, content.definition, self._program.buffers[buffer]
            if self._is_copy(buffer) and _How.SENT in ways:
                name, holds = f"{name}_received", f"{content.phrase}, received"
            elif self._is_copy(buffer):
                holds = self._copy_phrase(content, self._made[buffer])
                name += "_copy" if holds.startswith("copy") else f"_{dtype}"
            elif first_types.setdefault(name, dtype) is not dtype:
                name += f"_{dtype}"
            if content.values and any(self._pads(write) for write in self._made[buffer]):
                holds += ", with padding"
            holds += "".join(f"; then {later.definition}" for later in self._updates[buffer])
            labels[buffer] = BufferLabel(namespace.claim(name), holds)
        return dict(sorted(labels.items()))

    def _writes_of(self, step: Step) -> list[_Write]:
        if isinstance(step, Pass):
            return _vertex_writes(step.calls)
        types = self._program.buffers
        return [
            _Write(buffer, _How.SENT, tuple(sorted(one for one in load.reads if types[one] is types[buffer])))
            for load in step.parts or [step]
            for buffer in sorted(load.writes)
        ]

    def _add_senders_of_results(self) -> None:
        """Notes that a buffer from which a reduction's result is sent holds that result too."""
        for writes in reversed(self._writes.values()):
            for write in writes:
                content = self._held.get(write.buffer)
                if write.how is _How.SENT and content and content.values[0].is_reduced:
                    for source in write.sources:
                        self._held.setdefault(source, content)

    def _updating_passes(self) -> dict[tuple[Step, int], Content]:
        """The value that a pass leaves in a buffer by updating it in place. Those are its last updates."""
        found = {}
        left = {buffer: list(contents) for buffer, contents in self._updates.items()}
        for step, writes in reversed(self._writes.items()):
            for buffer in {write.buffer for write in writes if write.how is _How.UPDATED}:
                if left.get(buffer):
                    found[step, buffer] = left[buffer].pop()
        return found

    def _goals_of_buffers(self) -> dict[int, dict[NamedValue, None]]:
        """For each buffer, the first named values that its data goes into."""
        goals: dict[int, dict[NamedValue, None]] = defaultdict(dict)
        for step, writes in reversed(self._writes.items()):
            for write in writes:
                known = self._updated.get((step, write.buffer)) or self._held.get(write.buffer)
                reached = dict.fromkeys(known.values) if known else goals[write.buffer]
                for source in write.sources:
                    goals[source] |= reached
        return goals

    def _follow_steps(self) -> None:
        """Finds what each buffer holds when it is first written, and when each step reads it."""
        now = {buffer: self._held[buffer] for buffer in range(len(self._program.problem.input_buffers))}
        self._at_first.update(now)
        for step, writes in self._writes.items():
            for write in writes:
                for source in write.sources:
                    self._read[step, source] = now.get(source) or self._own_content(source)
            for write in writes:
                if write.buffer not in now:
                    now[write.buffer] = self._at_first[write.buffer] = self._first_content(write.buffer, now)
                now[write.buffer] = self._updated.get((step, write.buffer), now[write.buffer])

    def _first_content(self, buffer: int, now: dict[int, Content]) -> Content:
        if buffer not in self._held and self._is_only_moved(buffer):
            sources = (source for write in self._made[buffer] for source in write.sources)
            moved = {now[source] for source in sources if source in now and now[source].values}
            if len(moved) == 1:
                return moved.pop()
        return self._own_content(buffer)

    def _own_content(self, buffer: int) -> Content:
        if buffer in self._held:
            return self._held[buffer]
        goals = tuple(self._goals[buffer])
        unfinished = Content(goals, finished=False)
        if not goals or (unfinished.is_partial and self._is_only_filled(buffer)):
            return Content()
        return unfinished

    def _is_only_filled(self, buffer: int) -> bool:
        return all(write.how is _How.FILLED for write in self._made[buffer])

    def _is_only_moved(self, buffer: int) -> bool:
        ways = {write.how for write in self._made[buffer]} - {_How.FILLED}
        return bool(ways) and ways <= {_How.SENT, _How.COPIED}

    def _is_copy(self, buffer: int) -> bool:
        """Whether the buffer only gets what other buffers held already."""
        sources = (source for write in self._made[buffer] for source in write.sources)
        content = self._at_first[buffer]
        held_before = (
            one for source in sources for one in (self._at_first.get(source), *self._updates[source])
        )
        return self._is_only_moved(buffer) and content in held_before

    def _pads(self, write: _Write) -> bool:
        if write.how is _How.FILLED:
            return not self._is_only_filled(write.buffer) or not self._at_first[write.buffer].values
        return any(self._at_first.get(source) == Content() for source in write.sources)

    def _work(self, step: Pass, write: _Write) -> Work:
        content = self._updated.get((step, write.buffer), self._at_first[write.buffer])
        if write.how is _How.FILLED and self._pads(write):
            return Work(PADDING)
        if write.how is _How.COPIED:
            source = self._read[step, write.sources[0]]
            if source.finished or not content.finished:
                return Work(self._copy_phrase(source, [write]), _names(source))
        return Work(content.definition, _names(content))

    def _copy_phrase(self, content: Content, writes: Iterable[_Write]) -> str:
        types = self._program.buffers
        for write in writes:
            if any(types[source] is not types[write.buffer] for source in write.sources):
                return f"{content.phrase} as {types[write.buffer]}"
        return f"copy of {content.phrase}"


def _vertex_writes(calls: Calls) -> list[_Write]:
    first, _ = classes(calls.dst, calls.kind, calls.src, calls.other, calls.index, calls.updates)
    columns = (calls.dst, calls.index, calls.kind, calls.src, calls.other, calls.updates)
    writes = []
    for dst, index, kind, src, other, updates in np.array([one[first] for one in columns]).T.tolist():
        sources = () if kind == Kind.FILL else tuple(one for one in (src, other) if one != NONE)
        how = {Kind.FILL: _How.FILLED, Kind.CAST: _How.COPIED}.get(kind, _How.COMPUTED)
        how = _How.UPDATED if updates else how
        writes.append(_Write(dst, how, sources))
        if index != NONE:  # the extremes in `dst` serve only to find the indices
            writes.append(_Write(index, how, (*sources, dst)))
    return writes


def _plain_values(program: Program) -> list[NamedValue]:
    """The input and the result of a plain reduction."""
    reduction = program.problem.reduction
    buffers = tuple(unique(program.results.buffer).tolist())
    name = mean_word(reduction.op, reduction.scale or 1, reduction.depth) or reduction_word(reduction.op)
    return [NamedValue("x", "", (0,)), NamedValue(name, "", buffers, is_reduced=True)]


def _names(content: Content) -> tuple[str, ...]:
    return tuple(value.name for value in content.values)


def _padding_last(phrases: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(dict.fromkeys(phrases), key=lambda phrase: phrase == PADDING))
