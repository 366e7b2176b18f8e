"""Which methods are worth costing for a job.

A pass divides a box (a, r, b) between workers along a and b. It may also cut the rows into bands, or fold
narrow rows into wide ones; both leave several rows for a later pass, or for the next exchange.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..steps.tables import Kind
from ..support.tables import Ints, Mask
from .divisions import divide
from .jobs import IDLE, Jobs, Methods
from .specs import MOST_COUNT, QUICK_OPS, KernelSpec, lanes, per_word

_DEEP = 16  # rows from which even shares can repay a second pass


def one_row(spec: KernelSpec, jobs: Jobs) -> Methods:
    """The methods that leave one row."""
    return _also_on_padding(_one_row, spec, jobs)


def several_rows(spec: KernelSpec, jobs: Jobs) -> Methods:
    """The methods that leave several rows: bands, folds, and bands of folds."""
    return _also_on_padding(_several_rows, spec, jobs)


def _also_on_padding(
    find: Callable[[KernelSpec, Jobs], Iterator[Methods]], spec: KernelSpec, jobs: Jobs
) -> Methods:
    """What `find` gives, also with the padding of rows as more columns: such rows are one slice, and fold."""
    column, sr = lanes(spec.src), jobs.sr
    spare = -(jobs.phase + (jobs.r - 1) * sr + jobs.b) % column  # buffers end on a whole column
    padded = (jobs.a == 1) & (jobs.r > 1) & (sr > jobs.b) & (sr <= jobs.b + spare)
    if spec.has_strided:  # which reads whole columns anyway
        padded &= (sr % column > 0) | ((sr > 2 * column) & (jobs.r >= _DEEP))
    if not padded.any():
        return Methods.concat(find(spec, jobs))
    methods = Methods.concat(find(spec, Jobs.concat([jobs, jobs[padded].replace(b=sr[padded])])))
    return methods.replace(job=np.append(np.arange(len(jobs)), np.flatnonzero(padded))[methods.job])


def _one_row(spec: KernelSpec, jobs: Jobs) -> Iterator[Methods]:
    idle, single_row = spec.plain and spec.src is spec.goal, jobs.r == 1
    reduces = ~single_row | (not idle and (not spec.plain or spec.stored is spec.goal))
    if idle:
        yield Methods.of(int(single_row.sum()), job=np.flatnonzero(single_row), kind=IDLE)
    kinds = {kind: able & reduces for kind, able in _kinds(spec, jobs).items()}
    kinds[Kind.SINGLE] &= spec.has_single
    kinds[Kind.CAST] = single_row & (spec.plain and not idle)
    for kind, able in kinds.items():
        if able.any():
            yield divide(spec, kind, jobs, np.flatnonzero(able))


def _several_rows(spec: KernelSpec, jobs: Jobs) -> Iterator[Methods]:
    kinds = _kinds(spec, jobs)
    folds = _folds(spec, jobs, kinds)
    for kind, able in kinds.items():
        tried = [(able & (jobs.r > 2)).astype(np.int64), *folds.get(kind, ())]
        which, index = np.nonzero(tried)
        if len(index):
            yield divide(spec, kind, jobs, index, np.stack(tried)[which, index])


def _aligned_planes(spec: KernelSpec, jobs: Jobs) -> Mask:
    """Whether there is a strided vertex, and all indices of a start at the same place in a column."""
    aligned: Mask = (jobs.a == 1) | (jobs.sa % lanes(spec.src) == 0)
    return aligned & spec.has_strided


def _kinds(spec: KernelSpec, jobs: Jobs) -> dict[Kind, Mask]:
    """The jobs for each reduce vertex. The regions vertex gets only those that the others may not manage."""
    a, r, b, column = jobs.a, jobs.r, jobs.b, lanes(spec.src)
    strided = _aligned_planes(spec, jobs) & (jobs.phase == 0)
    strided &= ((r == 1) | (jobs.sr % column == 0)) & ((a == 1) | (b % column == 0))
    runs = (b == 1) & (jobs.sr == 1) & (spec.op in QUICK_OPS)
    return {
        Kind.STRIDED: strided,
        Kind.CONTINUOUS: runs,
        Kind.SINGLE: runs & spec.op.accumulates,
        Kind.REGIONS: ~(strided | runs) | (r > MOST_COUNT) | (a * b > MOST_COUNT),
    }


def _folds(spec: KernelSpec, jobs: Jobs, kinds: dict[Kind, Mask]) -> dict[Kind, list[Ints]]:
    """Per vertex, the folds to try for each job, with 0 for none.

    Rows are folded until they fill the vertex's vectors, or words. One more doubling may let workers share
    the columns evenly.
    """
    b, costs, column = jobs.b, spec.costs, lanes(spec.src)
    dense, slow = jobs.sr == b, kinds[Kind.REGIONS]
    folds: dict[Kind, list[Ints]] = {}

    def where(able: Mask, fold: Ints | int) -> Ints:
        return np.where(able & (fold > 1) & (jobs.r >= fold), fold, 0)

    if spec.has_strided:
        vector = max(column, costs.pass_width)
        fold = vector // np.gcd(b, vector)
        able = dense & _aligned_planes(spec, jobs) & (jobs.phase % np.gcd(b, column) == 0)
        able &= ~kinds[Kind.SINGLE]  # which reads a run as fast, and starts sooner
        vectors = b * fold // vector
        uneven = (
            ((vectors > 2) | (jobs.a > 1)) & (jobs.a * vectors % jobs.workers > 0) & (jobs.r >= _DEEP * fold)
        )
        folds[Kind.STRIDED] = [where(able, fold), where(able & uneven, 2 * fold)]
        slow = slow & ~(able & (fold > 1) & (jobs.r >= 3 * fold))
    word = per_word(spec.partial)
    vector = max(word, costs.width if costs.vector_regions else 1)
    folds[Kind.REGIONS] = [
        where(slow & dense & (b * fold % word == 0) & (b * fold // 2 % vector > 0), fold)
        for fold in (1 << bit for bit in range(1, vector.bit_length()))
    ]
    return folds
