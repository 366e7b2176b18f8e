"""Divides the sweeps of one pass between the workers of every tile.

Tiles are of one kind if their strips have the same shapes and their workers are equally busy. Only one tile
of each kind, its *model*, is worked out. That is enough to count the pass, and the others' calls are listed
only on request.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cached_property

import numpy as np

from ..kernels.calls import Calls
from ..kernels.work_blocks import Pieces, WorkBlocks, share
from ..support.memos import remembered
from ..support.tables import Ints, classes, classes_of_lists, expand, ints, total
from .sweeps import Sweep

_MOST_REMEMBERED = 20_000  # blocks in a pass whose division is kept, which takes a megabyte or two


class Division:
    """How workers share `sweeps`, when each is already `busy[tile, worker]` for so many cycles.

    The strips of all sweeps stand in one *line*, tile after tile.
    """

    def __init__(self, sweeps: Sequence[Sweep], busy: Ints) -> None:
        self._sweeps = sweeps
        self._workers = busy.shape[1]
        tile = np.concatenate([sweep.strips.tile for sweep in sweeps])
        sweep, strip = expand(ints([len(sweep.strips) for sweep in sweeps]))
        line = np.argsort(tile, kind="stable")
        self._sweep = sweep[line]
        self._strip = strip[line]
        self._counts = np.bincount(tile, minlength=len(busy))

        shapes = np.concatenate([sweep.shapes for sweep in sweeps], axis=1)
        _, shape = classes(sweep, *shapes)
        _, strips_kind = classes_of_lists(self._counts, shape[line])
        models, self._kind = classes(strips_kind, *busy.T)
        self._model_counts = self._counts[models]
        self._kind_of_block, nth = expand(self._model_counts)
        self._in_models = _firsts(self._counts)[models][self._kind_of_block] + nth

        columns = [self._kind_of_block]
        for field in fields(WorkBlocks)[1:]:
            column = np.concatenate([getattr(sweep.blocks, field.name) for sweep in sweeps])
            columns.append(column[line[self._in_models]])
        sharing = _shared if len(self._in_models) > _MOST_REMEMBERED else _remembered
        self._pieces = sharing(busy[models], *columns)
        self._models = models

    def work(self, sweeps: Iterable[Sweep]) -> Ints:
        """The cycles that these sweeps take, by tile and worker."""
        work = np.zeros(len(self._models) * self._workers, np.int64)
        for sweep in sweeps:
            calls = self._model_calls[sweep]
            work += total(self._kind[calls.tile] * self._workers + calls.worker, calls.cycles, len(work))
        return work.reshape(-1, self._workers)[self._kind]

    @cached_property
    def _model_calls(self) -> dict[Sweep, Calls]:
        return self._calls_of(self._pieces._replace(block=self._in_models[self._pieces.block]))

    @cached_property
    def calls(self) -> dict[Sweep, Calls]:
        """The calls of each sweep, on all tiles."""
        tile, nth = expand(self._counts)
        like = _firsts(self._model_counts)[self._kind[tile]] + nth
        counts = np.bincount(self._pieces.block, minlength=len(self._in_models))
        block, nth = expand(counts[like])
        piece = _firsts(counts)[like[block]] + nth
        _, worker, lo, hi = self._pieces
        return self._calls_of(Pieces(block, worker[piece], lo[piece], hi[piece]))

    def _calls_of(self, pieces: Pieces) -> dict[Sweep, Calls]:
        """The calls for pieces of the line's strips."""
        block, worker, lo, hi = pieces
        owner, strip = self._sweep[block], self._strip[block]
        ends = np.bincount(owner, minlength=len(self._sweeps)).cumsum()
        owned = np.split(np.argsort(owner, kind="stable"), ends[:-1])
        return {
            sweep: sweep.calls(strip[own], worker[own], lo[own], hi[own])
            for sweep, own in zip(self._sweeps, owned, strict=True)
        }


def _firsts(counts: Ints) -> Ints:
    """Where each of several lists starts, when they lie end to end."""
    return counts.cumsum() - counts


def _shared(busy: Ints, *columns: Ints) -> Pieces:
    """How workers share the blocks with these columns."""
    return share(WorkBlocks(*columns), busy)


_remembered = remembered(_shared, most=48)
"""The same, from memory if possible. Most passes recur in a search, on other buffers."""
