"""A lower bound on the kernels whose first pass has a reduce vertex.

Two things hold such a pass back. Its work is at best *shared* evenly between the workers. And its longest
vertex reads its part of the rows *alone*; the way round that is more bands, which take further passes. So
for each vertex and each *sequel* of further passes there are two bounds, of which the higher counts, and the
lowest of all those holds for the kernel.

Every bound is linear in a few terms of the job, so one product of matrices gives all of them for many jobs.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count
from ..support.tables import matrix_product
from .pass_lines import PassLine, pass_line, rates_of
from .specs import NEVER
from .toolkit import Toolkit

_ONE = 0
_ROWS_EACH = 1  # the rows that go into each row that is kept
_OUTPUTS = 2
_MERGES = 3  # the values that are merged away on the way to one row
_ALSO_KEPT = 4  # the values in the kept rows after the first
_COMMON_TERMS = 5
# Each vertex then has two terms of its own: the vectors of its slowest worker, and their further rows.

_MOST_IN_PAIRS = 3  # passes, from which any number of bands is allowed for


class _Sequel(NamedTuple):
    """Passes after the first."""

    bands: float
    """The most bands that they merge into each row that is kept."""
    start: float
    """The least cycles of starting them."""
    least: float
    """The least cycles of all that they do."""


class _Coefficients(NamedTuple):
    """The bounds, with a row for each vertex and sequel, and a column for each term."""

    alone: NDArray[np.float64]
    shared: NDArray[np.float64]
    step_outputs: NDArray[np.float64]
    """For each vertex, the outputs that all workers make in one step."""


def first_pass_bound(kit: Toolkit, rows: Count, width: Count, keep: Count) -> Count:
    """Tile cycles that no such kernel beats when it takes `rows` rows of `width` outputs to `keep`."""
    if not rates_of(kit).reducing:
        return NEVER
    coefficients = _coefficients(kit)
    shape = np.broadcast(rows, keep, width).shape
    terms = np.empty((coefficients.alone.shape[1], *shape))
    terms[_ONE] = 1
    terms[_ROWS_EACH] = rows / keep
    terms[_OUTPUTS] = width
    terms[_MERGES] = width * (rows - 1)
    terms[_ALSO_KEPT] = width * (keep - 1)
    terms = terms.reshape(len(terms), math.prod(shape))

    # Only a pass that leaves one row is known to cut no vector between workers.
    vectors = terms[_COMMON_TERMS::2]
    np.ceil(terms[_OUTPUTS] / coefficients.step_outputs, out=vectors)
    np.copyto(vectors, 1, where=terms[_ALSO_KEPT] > 0)
    np.multiply(vectors, terms[_ROWS_EACH] - 1, out=terms[_COMMON_TERMS + 1 :: 2])

    alone = matrix_product(coefficients.alone, terms)
    shared = matrix_product(coefficients.shared, terms[:_COMMON_TERMS])
    return np.maximum(alone, shared).min(axis=0).reshape(shape)


@lru_cache(maxsize=512)
def _coefficients(kit: Toolkit) -> _Coefficients:
    lines = rates_of(kit).reducing
    sequels = _sequels(kit)
    alone = [_alone(kit, lines, vertex, sequel) for vertex in range(len(lines)) for sequel in sequels]
    shared = [_shared(kit, line, sequel) for line in lines for sequel in sequels]
    step_outputs = [[float(line.vector * kit.workers)] for line in lines]
    return _Coefficients(np.array(alone), np.array(shared), np.array(step_outputs))


def _sequels(kit: Toolkit) -> list[_Sequel]:
    """No pass, one or two passes in pairs if they can beat a reduce vertex, and anything longer."""
    own = rates_of(kit)
    later = rates_of(kit.later)
    pairing = own.pairing + later.pairing if kit.exact else later.pairing
    reducing = own.reducing + later.reducing
    pair_start = min((line.start for line in pairing), default=NEVER)
    pair_least = min((line.least for line in pairing), default=NEVER)
    reduce_start = min(line.start for line in reducing)
    reduce_least = min(line.least for line in reducing)
    in_pairs = [_Sequel(2.0**n, n * pair_start, n * pair_least) for n in range(_MOST_IN_PAIRS)]
    in_pairs = [sequel for sequel in in_pairs if sequel.least < reduce_least]
    start = min(len(in_pairs) * pair_start, reduce_start)
    return [*in_pairs, _Sequel(math.inf, start, min(_MOST_IN_PAIRS * pair_least, reduce_least))]


def _alone(kit: Toolkit, lines: list[PassLine], vertex: int, sequel: _Sequel) -> NDArray[np.float64]:
    """The bound from the longest vertex."""
    line = lines[vertex]
    first_row = kit.workers * line.vector * line.per_output
    further_row = kit.workers * line.vector * line.per_merge
    bound = np.zeros(_COMMON_TERMS + 2 * len(lines))
    if sequel.bands == 1:
        bound[_ONE] = line.start
        bound[_COMMON_TERMS + 2 * vertex] = first_row
        bound[_COMMON_TERMS + 2 * vertex + 1] = further_row
        return bound
    bound[_ONE] = line.start + sequel.least + first_row
    if sequel.bands < math.inf:  # one vector of one band, whose first row is already counted
        bound[_ONE] -= further_row
        bound[_ROWS_EACH] = further_row / sequel.bands
    return bound


def _shared(kit: Toolkit, line: PassLine, sequel: _Sequel) -> NDArray[np.float64]:
    """The bound from all the work."""
    per_merge = line.per_merge if sequel.bands == 1 else min(line.per_merge, rates_of(kit).merge)
    per_stray = min((pass_line(kit, tool).per_output for tool in kit.converting), default=0)
    bound = np.zeros(_COMMON_TERMS)
    bound[_ONE] = line.start + sequel.start
    bound[_OUTPUTS] = line.per_output
    bound[_MERGES] = per_merge
    # Each further value that is kept saves a merge, but has to be written.
    bound[_ALSO_KEPT] = min(0, min(per_stray, line.per_output) - per_merge)
    return bound
