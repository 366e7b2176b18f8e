"""Divides the sweeps of one pass between the workers of every tile.

Tiles are of one kind if their strips have the same shapes and their workers are equally busy. Only one tile
of each kind, its *model*, is worked out. That is enough to count the pass, and the others' calls are listed
only on request.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        self._busy = busy
        tile = np.concatenate([sweep.strips.tile for sweep in sweeps])
        self._counts = np.bincount(tile, minlength=len(busy))  # of each tile's strips
        self._line = np.argsort(tile, kind="stable")
        self._sweep, self._strip = expand(ints([len(sweep.strips) for sweep in sweeps]))

        _, shape = classes(self._sweep, *np.concatenate([sweep.shapes for sweep in sweeps], axis=1))
        _, kind_of_strips = classes_of_lists(self._counts, shape[self._line])
        self._models, self._kind = classes(kind_of_strips, *busy.T)
        self._model_strips, self._pieces = self._divided()

    def _divided(self) -> tuple[Ints, Pieces]:
        """The strips of the models, and the pieces that workers take of those."""
        model, nth = expand(self._counts[self._models])
        strips = self._line[_firsts(self._counts)[self._models][model] + nth]
        columns = [
            np.concatenate([getattr(sweep.blocks, field.name) for sweep in self._sweeps])[strips]
            for field in fields(WorkBlocks)
            if field.name != "tile"
        ]
        sharing = _shared if len(strips) > _MOST_REMEMBERED else _remembered
        return strips, sharing(self._busy[self._models], model, *columns)

    def work(self, sweeps: Iterable[Sweep]) -> Ints:
        """The cycles that these sweeps take, by tile and worker."""
        workers = self._busy.shape[1]
        work = np.zeros(len(self._models) * workers, np.int64)
        for sweep in sweeps:
            calls = self._model_calls[sweep]
            work += total(self._kind[calls.tile] * workers + calls.worker, calls.cycles, len(work))
        return work.reshape(-1, workers)[self._kind]

    @cached_property
    def _model_calls(self) -> dict[Sweep, Calls]:
        return self._calls_of(self._pieces._replace(block=self._model_strips[self._pieces.block]))

    @cached_property
    def calls(self) -> dict[Sweep, Calls]:
        """The calls of each sweep, on all tiles."""
        tile, nth = expand(self._counts)
        like = _firsts(self._counts[self._models])[self._kind[tile]] + nth
        counts = np.bincount(self._pieces.block, minlength=len(self._model_strips))
        block, nth = expand(counts[like])
        piece = _firsts(counts)[like[block]] + nth
        _, worker, lo, hi = self._pieces
        return self._calls_of(Pieces(self._line[block], worker[piece], lo[piece], hi[piece]))

    def _calls_of(self, pieces: Pieces) -> dict[Sweep, Calls]:
        """The calls for pieces whose blocks count the strips of one sweep after another."""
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
    return ints(counts.cumsum() - counts)


def _shared(busy: Ints, *columns: NDArray[Any]) -> Pieces:
    """How workers share the blocks with these columns."""
    return share(WorkBlocks(*columns), busy)


_remembered = remembered(_shared, most=48)
"""`_shared`, from memory if possible. Most passes recur in a search, on other buffers."""
