"""Checks that each index is chosen among all of its set's elements, in order, each under its own index.

Data shows a wrong index, or a wrong order of ties, only where that element happens to win. So the schedule is
also run on origins in place of numbers. A cell holds padding, an element of an input, a computed value, or a
*choice*: the value or the index that an arg vertex wrote.

A choice stands for the list of the indices that it was made among, which may have repeats. The list is in
order if no index is more than one above all that came before it. Three numbers tell enough about it:

    list           skips_to   end   in order
    0 1 2 1 3         0        4    yes
    4 5 6             4        7    only after a list whose end is at least 4
    0 2 1             2        3    only after one whose end is at least 2

The third, `owner`, is the set that its input elements belong to.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...vertices.dtypes import DType
from ..schedules.data import MappedTensor
from ..schedules.steps import Kind
from .arrays import Ints
from .batches import Copies, JobBatch, input_runs, memory_size, output_places, place_input, run
from .definitions import Search, search_behind
from .probe import forbid_results
from .program import PreparedSchedule

# Origins. The elements of the searched input count up from 0, and choices go on from there.
_PADDING, _COMPUTED, _OTHER_INPUT = -1, -2, -3
# Owners. The sets count up from 0.
_NO_SET, _WRONG_SET = -1, -2
_NEVER_IN_ORDER = 1 << 62


def require_indices_in_order(program: PreparedSchedule, todo: Sequence[Copies | JobBatch]) -> None:
    """Raises `CheckError` for an index that some data would show to be wrong."""
    for result in program.schedule.results:
        if result.dtype is DType.INT:
            _require_in_order(program, todo, result)


def _require_in_order(
    program: PreparedSchedule, todo: Sequence[Copies | JobBatch], result: MappedTensor
) -> None:
    search = search_behind(program.schedule.problem, result.name)
    choices = _Choices(search, todo)
    origins = np.full(memory_size(program), _PADDING)
    inputs = [
        np.arange(given.size) if number == search.input else np.full(given.size, _OTHER_INPUT)
        for number, given in enumerate(program.schedule.inputs)
    ]
    place_input(input_runs(program), origins, inputs)
    for batch in run(todo, [origins]):
        if batch.kind is Kind.ARG:
            batch.write(origins, choices.made_by(batch, origins)[:, None])
        elif batch.kind is Kind.CAST:
            batch.write(origins, batch.read(origins)[:, 0])
        else:
            batch.write(origins, _PADDING if batch.kind is Kind.FILL else _COMPUTED)

    places, elements = output_places(program, result)
    skips_to, end, owner = choices.summaries(origins[places])
    disordered = (skips_to > 0) | (end != search.shape[search.axis])
    forbid_results(program, result, disordered, "is not chosen among all of its set's elements, in order")
    if search.input is not None:
        foreign = (owner != _NO_SET) & (owner != elements)
        forbid_results(
            program, result, foreign, "is chosen among elements that are not under their own index"
        )


class _Choices:
    """The three numbers of every choice so far. Choice 0 stands for whatever is not a choice."""

    def __init__(self, search: Search, todo: Sequence[Copies | JobBatch]) -> None:
        self._elements = math.prod(search.shape)
        self._length = search.shape[search.axis]
        self._stride = math.prod(search.shape[search.axis + 1 :])
        jobs = sum(len(one.jobs) for one in todo if isinstance(one, JobBatch) and one.kind is Kind.ARG)
        self._table = np.empty((3, 1 + jobs), np.int64)
        self._table[:, 0] = _NEVER_IN_ORDER, 0, _NO_SET
        self._count = 1

    def summaries(self, origins: Ints) -> Ints:
        """`skips_to`, `end` and `owner` for each origin."""
        return self._table[:, np.maximum(origins - self._elements, 0)]

    def made_by(self, batch: JobBatch, origins: Ints) -> Ints:
        """Records the choice of each arg job, and returns its origin."""
        values = batch.read(origins)[:, :, 0]
        candidates = self._counted if batch.others is None else self._merged
        skips_to, end, owner = candidates(values, batch.read_indices(origins))
        real = values != _PADDING
        reached = np.maximum.accumulate(np.where(real, end, 0), axis=1)
        reached_before = np.pad(reached[:, :-1], ((0, 0), (1, 0)))
        owner = np.where(real, owner, _NO_SET)
        greatest = owner.max(axis=1, keepdims=True)
        one_owner = ((owner == greatest) | (owner == _NO_SET)).all(axis=1)

        new = self._count + np.arange(len(values))
        self._count += len(values)
        self._table[0, new] = np.where(real & (skips_to > reached_before), skips_to, 0).max(axis=1)
        self._table[1, new] = reached[:, -1]
        self._table[2, new] = np.where(one_owner, greatest[:, 0], _WRONG_SET)
        return self._elements + new

    def _counted(self, values: Ints, indices: Ints) -> tuple[Ints, Ints, Ints]:
        """The three numbers of each candidate whose index is counted up from `first`."""
        outer, within = np.divmod(values, self._length * self._stride)
        own_index, inner = np.divmod(within, self._stride)
        searched = (values >= 0) & (values < self._elements)
        owner = np.select(
            [searched & (own_index == indices), searched | (values == _OTHER_INPUT)],
            [outer * self._stride + inner, _WRONG_SET],
            _NO_SET,
        )
        return np.where(indices < 0, _NEVER_IN_ORDER, indices), indices + 1, owner

    def _merged(self, values: Ints, indices: Ints) -> tuple[Ints, Ints, Ints]:
        """The same for candidates that are earlier choices. A value must lie beside its own index."""
        of_indices = self.summaries(indices)
        parted = (values > self._elements) & (self.summaries(values) != of_indices).any(axis=0)
        skips_to, end, owner = of_indices
        return np.where(parted, _NEVER_IN_ORDER, skips_to), end, owner
