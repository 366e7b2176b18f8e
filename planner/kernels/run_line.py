"""Lays the runs of each tile on a line of cycles, and finds where even filling cuts them.

    | head, start | body ......... | head, start | body ..... | reserved |
    |  worker 0          |  worker 1                   |  worker 2       |

A head stays with the first piece of its body, and only a few budgets are tried. The least budget, which
`work_blocks` finds for element-wise work, is not wanted here. Each cut leaves one more partial, which may
cost the next stage more than the cut saves. The stages of a saved plan also suit the number of partials that
these cuts leave, so a change to them makes saved plans dearer.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..support.tables import Column, Ints, Rows, ints, starts, unique
from .work_blocks import Floats

_BUDGETS = 8  # that are tried for each tile
_ROUNDING = 1e-6  # cycles, so that work which just fits is not lost to floating point


class RunPieces(Rows):
    """Each `worker` takes the elements `lo` to `hi` after the head of a `run`."""

    run = Column()
    worker = Column()
    lo = Column()
    hi = Column()


@dataclass(frozen=True, eq=False)
class RunLine:
    """Runs, sorted by tile. A piece of a body takes `start + elements × rate` cycles."""

    tile: Ints
    head_cycles: Ints
    body: Ints
    """The elements of each run after its head."""
    tail_cycles: Floats
    """What each run's last piece takes beyond that formula, since it ends within a step of the vertex."""
    start: float
    rate: float
    grain: int
    """Bodies are cut at multiples of this."""
    workers: int

    def pieces(self, reserved: Ints, same_budget: bool) -> RunPieces:
        """The pieces under the best budget, where each tile keeps `reserved` cycles after its last run.

        The `same_budget` for all tiles, the slowest one's, makes fewer partials and leaves some workers free.
        """
        ends = self._first_cycle[self._end_run] + reserved[self.tile[self._first_run]]
        even_share = (ends - self._first_cycle[self._first_run]) / self.workers
        dearest_cut = self._lead.max() + self.start + self.rate * self.grain
        budgets = even_share + np.linspace(0, 1, _BUDGETS)[:, None] * dearest_cut
        cuts, last_begins = self._fill(budgets)
        slowest = np.maximum(budgets, ends - last_begins)
        if same_budget:
            cuts, _ = self._fill(np.full_like(even_share, slowest.min(axis=0).max()))
        else:
            cuts = cuts[:, slowest.argmin(axis=0), np.arange(len(ends))]

        edges = unique(cuts, self._first_element)
        lo, hi = edges[:-1], edges[1:]
        run = self._first_element.searchsorted(lo, "right") - 1
        worker = (cuts.T.ravel().searchsorted(lo, "right") - 1) % self.workers
        base = self._first_element[run]
        return RunPieces.of(len(run), run=run, worker=worker, lo=lo - base, hi=hi - base)

    def _fill(self, budgets: Floats) -> tuple[Ints, Floats]:
        """The element at which each worker begins, and the cycle of the line at which the last one does.

        The last axis of `budgets` is the tiles.
        """
        run = np.broadcast_to(self._first_run, budgets.shape)
        done = np.zeros_like(run)  # elements of that run's body
        begins = self._first_cycle[run]
        cuts = [self._first_element[run]]
        for _ in range(self.workers - 1):
            stop = begins + budgets + _ROUNDING
            reached = np.clip(self._first_cycle.searchsorted(stop, "right") - 1, run, self._end_run)
            within = np.minimum(reached, len(self.body) - 1)
            affordable = (stop - self._first_cycle[within] - self._lead[within]) / self.rate
            taken = ints(np.minimum(affordable, self.body[within] - 1) // self.grain) * self.grain
            done = np.maximum(taken, np.where(reached == run, done, 0))
            done[reached == self._end_run] = 0
            run = reached
            # A worker that goes on in the middle of a run starts a vertex of its own, but has no head.
            skipped = np.where(done > 0, self.head_cycles[within] + self.rate * done, 0)
            begins = self._first_cycle[run] + skipped
            cuts.append(self._first_element[run] + done)
        return np.array(cuts), begins

    @cached_property
    def _lead(self) -> Floats:
        """The cycles of each run before the first element of its body."""
        return np.add(self.head_cycles, self.start, dtype=np.float64)

    @cached_property
    def _first_cycle(self) -> Floats:
        """The cycles before each run if none is cut, and at the end all of them."""
        return np.append(0, np.cumsum(self._lead + self.rate * self.body + self.tail_cycles))

    @cached_property
    def _first_element(self) -> Ints:
        """The elements of all bodies before each run, and at the end all of them."""
        return np.append(0, np.cumsum(self.body))

    @cached_property
    def _first_run(self) -> Ints:
        """The first run of each tile."""
        return np.flatnonzero(starts(self.tile))

    @cached_property
    def _end_run(self) -> Ints:
        """The run after the last of each tile."""
        return np.append(self._first_run[1:], len(self.tile))
