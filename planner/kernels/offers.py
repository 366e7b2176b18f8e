"""Which tools offer openings for which jobs, and in what order they are asked."""

from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...vertices.specs import Kind
from ..support.tables import Mask
from . import columns, pairs, realign, runs
from .jobs import Jobs
from .openings import Openings
from .toolkit import RUN_KINDS, Tool, Toolkit


class Suits(IntEnum):
    """The jobs for which an offer is made."""

    ONE_ROW = auto()
    COLUMNS = auto()
    RUNS = auto()
    SEVERAL_ROWS = auto()
    AWKWARD = auto()
    """Those that no vertex so far has read in one pass, an output at a time or in whole columns."""


class Offer(NamedTuple):
    """One use of a tool."""

    openings: Callable[[Toolkit, Tool, Jobs, Mask, bool], Iterator[Openings]]
    """Called with the toolkit, the tool, the jobs, a mask of those to consider, and `splits`."""
    tool: Tool
    suits: Suits
    splits: bool = False
    """Whether its openings leave several rows: one for each band, each row abreast, or each stack."""

    @property
    def is_one_pass(self) -> bool:
        """Whether its openings take a job to one row in one pass."""
        return not self.splits and self.suits in (Suits.ONE_ROW, Suits.COLUMNS, Suits.RUNS)


def suited_jobs(kit: Toolkit, jobs: Jobs) -> dict[Suits, Mask]:
    """A mask of the jobs for each member of `Suits`. All are awkward at first."""
    one_buffer = jobs.extra == 0
    several_rows = jobs.depth > 1
    within_limits = np.maximum(jobs.depth, jobs.outputs) <= kit.summed_runs
    best_as_runs = jobs.are_runs & within_limits & jobs.aligned_to(kit.run_grain)
    return {
        Suits.ONE_ROW: one_buffer & (jobs.depth == 1),
        Suits.COLUMNS: one_buffer & several_rows & ~best_as_runs,
        Suits.RUNS: jobs.are_runs & several_rows,
        Suits.SEVERAL_ROWS: several_rows,
        Suits.AWKWARD: np.ones(len(jobs), bool),
    }


@lru_cache(maxsize=512)
def waves(kit: Toolkit) -> list[list[Offer]]:
    """The toolkit's offers. Those that usually win come in early waves, so that their totals prune the rest.

    Kernels of one pass come before those of several, and the slow regions vertex after all others.
    """
    one_pass = [Offer(columns.openings, t, Suits.ONE_ROW) for t in kit.closing if t.kind is not Kind.SINGLE]
    one_pass += [Offer(runs.openings, t, Suits.ONE_ROW) for t in kit.closing if t.kind is Kind.SINGLE]
    one_pass += [_reducing(tool, splits=False) for tool in kit.ending]
    longer = [_reducing(tool, splits=True) for tool in kit.merging if not kit.outdone(tool)]
    longer += [Offer(pairs.openings, tool, Suits.SEVERAL_ROWS) for tool in kit.pairing]
    longer += [Offer(realign.openings, tool, Suits.AWKWARD) for tool in kit.copying + kit.widening]
    return [
        [offer for offer in one_pass if offer.tool.kind is not Kind.REGIONS],
        [offer for offer in longer if offer.tool.kind is not Kind.REGIONS],
        [offer for offer in one_pass if offer.tool.kind is Kind.REGIONS],
        [offer for offer in longer if offer.tool.kind is Kind.REGIONS],
    ]


def _reducing(tool: Tool, splits: bool) -> Offer:
    if tool.kind in RUN_KINDS:
        return Offer(runs.openings, tool, Suits.RUNS, splits)
    return Offer(columns.openings, tool, Suits.COLUMNS, splits)
