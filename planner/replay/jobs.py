"""A compute pass in one form for all kinds of vertex."""

from dataclasses import dataclass

import numpy as np

from ..schedules.writing import SCALING
from ..steps.tables import VERTEX, Compute, Kind, Table
from .arrays import Array, Ints, ramps, starts_of, sums

JOB = np.dtype([*VERTEX.descr, ("vertex", np.int64), ("slices", np.int64), ("first_slice", np.int64)])

# What the columns that a kind of vertex does not have are set to.
_IMPLIED: dict[Kind, dict[str, int]] = {
    Kind.STRIDED: {},
    Kind.CONTINUOUS: {},
    Kind.SINGLE: {"outputs": 1},
    Kind.REGIONS: {"src": 0, "src_at": 0},
    Kind.CAST: {"op": 0, "partials": 1},
    Kind.FILL: {"src": 0, "src_at": 0, "partials": 1},
}
_NOT_STRIDED = {"stride": 0, "outer": 1, "outer_stride": 0}
_NOT_SCALING = {"scale": np.nan, "update": 0}


@dataclass(frozen=True, eq=False)
class PassJobs:
    """A job writes one run of `outputs` elements: it is a region, or a vertex of any other kind.

    Jobs stand in the order of their vertices. Each output comes from `outer` × `partials` elements. A region
    has its rows as `partials`, the buffer of its first slice as `src`, and `slices` from `first_slice` on.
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
        unused = (_NOT_STRIDED if kind is not Kind.STRIDED else {}) | implied
        for name, value in (unused | ({} if kind in SCALING else _NOT_SCALING)).items():
            jobs[name][rows] = value
    jobs["update"] = jobs["update"] != 0

    rows = ramps(starts_of(counts), listed)
    for name in ("dst", "dst_at", "outputs"):
        jobs[name][rows] = regions[name]
    region = slices["region"]
    lengths = sums(region, 1, len(regions))
    jobs["slices"][rows], jobs["first_slice"][rows] = lengths, starts_of(lengths)
    jobs["partials"][rows] = sums(region, slices["count"], len(regions)) // np.maximum(regions["outputs"], 1)
    jobs["src"][rows[lengths > 0]] = slices["src"][starts_of(lengths)[lengths > 0]]
    return PassJobs(jobs, slices, rows[region])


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
