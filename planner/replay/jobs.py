"""A compute pass in one form for all kinds of vertex."""

from dataclasses import dataclass

import numpy as np

from ...vertices.specs import SCALING, WITH_ROWS
from ..schedules.steps import ARG_COLUMNS, VERTEX, Compute, Kind, Table, reads_other, spec_indices
from .arrays import Array, Ints, ramps, starts_of, sums

_JOB_COLUMNS = ("vertex", "slices", "first_slice", "run", "writes_index")
JOB = np.dtype([*VERTEX.descr, *((name, np.int64) for name in _JOB_COLUMNS)])

# What the columns that a kind of vertex does not have are set to.
_IMPLIED: dict[Kind, dict[str, int]] = {
    Kind.STRIDED: {},
    Kind.CONTINUOUS: {},
    Kind.SINGLE: {"outputs": 1},
    Kind.REGIONS: {"src": 0, "src_at": 0},
    Kind.CAST: {"op": 0, "partials": 1},
    Kind.FILL: {"src": 0, "src_at": 0, "partials": 1},
    Kind.BINARY: {"partials": 1},
    Kind.UNARY: {"partials": 1},
    Kind.BROADCAST: {"partials": 1},
    Kind.VECTOR: {"partials": 1},
    Kind.ARG: {"outputs": 1},
}
_EXACT = 2.0**53
# The kinds that have some columns, and what those are set to in all others.
_ONLY_IN: list[tuple[tuple[Kind, ...], dict[str, float]]] = [
    ((Kind.STRIDED,), {"stride": 0, "outer": 1, "outer_stride": 0}),
    (SCALING, {"scale": np.nan, "update": 0}),
    (WITH_ROWS, {"rows": 1}),
    ((Kind.BROADCAST,), {"constant": np.nan}),
    ((Kind.ARG,), dict.fromkeys(ARG_COLUMNS, 0)),
]


@dataclass(frozen=True, eq=False)
class PassJobs:
    """A job writes one run of `outputs` elements: it is a region, or a vertex of any other kind.

    Jobs stand in the order of their vertices. Each output comes from `outer` × `partials` elements. A region
    has its rows as `partials`, the buffer of its first slice as `src`, and `slices` from `first_slice` on.
    The `outputs` of a broadcast or a vector are all its `rows` together, and `run` is one of them; elsewhere
    the two are equal. An arg vertex has a second job, which `writes_index`; those come last of all.
    """

    jobs: Table
    slices: Table
    slice_job: Ints


def lower(step: Compute) -> PassJobs:
    """The jobs of a pass. Any numbers are taken: the rules are checked on the result."""
    vertices, regions, slices = step.vertices, step.regions, step.slices
    listed = sums(regions["vertex"], 1, len(vertices))
    counts = np.where(vertices["kind"] == Kind.REGIONS, listed, 1)
    jobs = np.zeros(counts.sum(), JOB)
    jobs["vertex"] = vertex = np.repeat(np.arange(len(vertices)), counts)
    for name in VERTEX.names or ():
        jobs[name] = vertices[name][vertex]
    for kind, implied in _IMPLIED.items():
        rows = np.flatnonzero(jobs["kind"] == kind)
        unused = {name: value for kinds, its in _ONLY_IN if kind not in kinds for name, value in its.items()}
        for name, value in (unused | implied).items():
            jobs[name][rows] = value
    jobs["update"], jobs["spec"] = jobs["update"] != 0, spec_indices(jobs)
    for name in ("other", "other_at"):
        jobs[name] *= reads_other(jobs)

    rows = ramps(starts_of(counts), listed)
    for name in ("dst", "dst_at", "outputs"):
        jobs[name][rows] = regions[name]
    region = slices["region"]
    lengths = sums(region, 1, len(regions))
    jobs["slices"][rows], jobs["first_slice"][rows] = lengths, starts_of(lengths)
    jobs["partials"][rows] = sums(region, slices["count"], len(regions)) // np.maximum(regions["outputs"], 1)
    jobs["src"][rows[lengths > 0]] = slices["src"][starts_of(lengths)[lengths > 0]]
    jobs["run"] = jobs["outputs"]
    jobs["outputs"] = np.clip(jobs["run"] * jobs["rows"].astype(float), -_EXACT, _EXACT)
    return PassJobs(jobs, slices, rows[region])


def with_index_jobs(step: PassJobs) -> PassJobs:
    """The pass with the second job of each arg vertex, whose `dst` is the vertex's `index`."""
    second = step.jobs[step.jobs["kind"] == Kind.ARG]
    if not len(second):
        return step
    second["dst"] = second["index"]
    second["dst_at"] = second["index_at"]
    second["writes_index"] = 1
    return PassJobs(np.concatenate([step.jobs, second]), step.slices, step.slice_job)


def other_counts(jobs: Table) -> Ints:
    """How many elements of `other` each job reads, if it reads any."""
    return np.where(jobs["kind"] == Kind.BROADCAST, jobs["rows"], jobs["run"] * jobs["partials"])


def read_axes(jobs: Table) -> list[tuple[Ints, Ints]]:
    """The (length, stride) of the outer loop, the rows and the outputs, for jobs that read one block."""
    strided = jobs["kind"] == Kind.STRIDED
    axes = [
        (jobs["outer"], jobs["outer_stride"]),
        (jobs["partials"], np.where(strided, jobs["stride"], 1)),
        (jobs["outputs"], np.where(strided, 1, jobs["partials"])),
    ]
    return [(length, np.where(length > 1, stride, 0)) for length, stride in axes]


def handled(jobs: Table) -> Array:
    """Elements that each job reads, or fills. As floats, since a damaged file may overflow."""
    return np.asarray(jobs["outputs"].astype(float) * jobs["partials"] * jobs["outer"])
