"""From the decisions of a tree to its tasks on a builder."""

from dataclasses import dataclass, replace

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import Kind
from ...builder.builder import Builder
from ...builder.exchanges import ExchangeLoad
from ...builder.maps import mapped
from ...builder.moves import deliver
from ...builder.placed import Placed
from ...layout.problem import Destination, Problem
from ...layout.ranges import Ranges
from ...lowering.unsuited import UnsuitedError
from ...nodes.kinds import Arg
from ...support.tables import expand, ints, unique
from ..tensors import Tensor, View, as_runs, viewed
from .bands import dealt, dealt_where_wanted
from .moves import gathered
from .parts import Parts, parts_of
from .scans import copied_into_runs, scanned
from .trees import Hosts, IndexStage, IndexTree, Scan


@dataclass(frozen=True, eq=False)
class IndexJob:
    """The sets of `x`, whose rows are their indices, and those that each tile wants, if that is settled."""

    problem: Problem
    op: Op
    x: Tensor
    wanted: Ranges | None


@dataclass(frozen=True, eq=False)
class Standing:
    """A tree so far: the parts of the sets that are `open`, and where the indices of all others lie."""

    builder: Builder
    open: Parts
    found: Ranges


def index_job(problem: Problem, node: Arg, value: Placed, destination: Destination) -> IndexJob:
    """The job of a node whose argument has this value."""
    view = View.of(node.args[0].shape, node.axes)
    x = viewed(value, view, once=True)
    if x.element_numberings and any(len(one.axes) > 1 for one in problem.input_reductions):
        x = viewed(as_runs(value), view, once=True)  # a grid over several axes has its own order of rows
    return IndexJob(problem, node.op, x, _wanted(x, destination))


def _wanted(x: Tensor, destination: Destination) -> Ranges | None:
    if destination.free:
        return None
    if destination.ranges is not None:
        return x.as_columns(destination.ranges).within_any(x.holders).united()
    if destination.name != "replicated":
        return x.holders
    tiles, sets = unique(x.holders.tile), x.holders.replace(tile=0).united()
    nth, run = expand(ints([len(sets)] * len(tiles)))
    return sets.take(run, tile=tiles[nth])


def with_tree(builder: Builder, job: IndexJob, tree: IndexTree) -> tuple[Builder, Placed]:
    """Adds the tree, and returns the indices. Raises `UnsuitedError` if it does not suit the job."""
    standing = started(builder, job, tree.start)
    for stage in tree.stages:
        standing = after_scan(after_exchange(standing, job, stage), job, stage.scan)
    if len(standing.open):
        raise UnsuitedError("the stages of an index end before each set has a single winner")
    return standing.builder, Placed.of_runs(DType.INT, standing.found, job.x.numberings)


def started(builder: Builder, job: IndexJob, scan: Scan | None) -> Standing:
    """The elements where they lie, after their scan if they have one."""
    standing = Standing(builder, parts_of(job.x.boxes), Ranges.of(0))
    return after_scan(standing, job, scan) if scan else standing


def after_scan(standing: Standing, job: IndexJob, scan: Scan) -> Standing:
    """Adds the passes of a scan, and sets aside the sets that it finishes."""
    builder, parts = standing.builder, standing.open
    if scan.copies:
        builder, parts = copied_into_runs(builder, parts)
    if not parts.are_runs:
        raise UnsuitedError("sets that are columns need copies before they can be scanned")
    builder, parts = scanned(builder, parts, job.op, scan.cuts)
    while scan.merges and (several := parts.count > 1).any():
        builder, merged = scanned(builder, parts[several], job.op, cuts=False)
        parts = Parts.concat([parts[~several], merged])
    finished = (parts.count == 1) & (parts.end - parts.row == job.x.view.depth)
    return Standing(builder, parts[~finished], Ranges.concat([standing.found, parts[finished].outputs]))


def after_exchange(standing: Standing, job: IndexJob, stage: IndexStage) -> Standing:
    """Adds the exchange of a stage. One to the tiles that want the indices also brings those found before."""
    builder, parts, found = standing.builder, standing.open, standing.found
    if not len(parts):
        raise UnsuitedError("an index has more stages than its sets need here")
    if builder.buffers[parts.buffer[0]] is DType.HALF and not stage.scan.copies:
        builder, floats = mapped(builder, Kind.CAST, None, [job.x], DType.FLOAT)
        parts = parts_of(floats.boxes)
    action = "gather the elements" if parts.are_elements else "gather the winners and their indices"
    if stage.hosts is not Hosts.WANTED:
        pieces, tile = dealt(job.problem, parts, stage)
        builder, parts, load = gathered(builder, pieces, tile, stage.scan.copies, False, action)
        return Standing(builder.then(load), parts, found)

    if job.wanted is None:
        raise UnsuitedError("no tile wants the indices, so no stage can end where they are wanted")
    pieces, tile = dealt_where_wanted(parts, job.wanted)
    multicast = (pieces.sets * pieces.count).sum() > (parts.sets * parts.count).sum()
    action += " where the result is wanted"
    builder, parts, load = gathered(builder, pieces, tile, stage.scan.copies, multicast, action)
    if len(found) and len(missing := job.wanted.within_any(found).without(found)):
        branch, arrived = deliver(builder.branch(), Placed.of_runs(DType.INT, found), missing, action)
        (copying,) = branch.steps
        assert isinstance(copying, ExchangeLoad)
        load = replace(ExchangeLoad.together([load, copying]), width=load.width)
        builder, found = builder.then(buffers=branch.buffers), Ranges.concat([found, arrived])
    return Standing(builder.then(load), parts, found)
