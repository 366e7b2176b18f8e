"""Turns shapes of stages into arcs: it stores each in every useful way, and finds its best kernels."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...vertices.counting import round_up
from ..kernels.costing import Jobs, KernelCosts, kernel_costs
from ..kernels.even import even_estimate
from ..kernels.specs import NEVER, KernelSpec, per_double_word, per_word
from ..layout.boxes import Boxes
from ..layout.layouts import innermost_run
from ..support.tables import Ints, Mask
from .arcs import SITES, Arcs, PartialFormat, Shapes, States, Tasks
from .batch import StageBatch
from .shapes import keeps_of
from .sites import SiteModel
from .space import SearchSpace
from .stage_cycles import time_columns
from .stage_memory import memory_columns
from .storage import stored


def costed_stages(
    space: SearchSpace, form: PartialFormat, site: SiteModel, states: States, shapes: Shapes, level: int
) -> tuple[Arcs, States]:
    """The arcs of these shapes, and the states that they lead to as seen from their site.

    An arc's `src` is a row of `states`.
    """

    def batch_of(tasks: Tasks) -> StageBatch:
        own = shapes[tasks.shape]
        return StageBatch(space, form, site, level, states[own.state], own, tasks)

    tasks = _with_kernels(batch_of(stored(space, form, shapes, states, free_layout=level == 0)))
    if not len(tasks):
        return Arcs.of(0), States.of(0)
    batch = batch_of(tasks)
    arcs = _arcs(batch)
    after = _states_after(batch)
    allowed = _allowed(batch, arcs, after)
    return arcs[allowed], after[allowed]


def _with_kernels(batch: StageBatch) -> Tasks:
    """The batch's tasks with their best kernel, once for each number of rows that it may leave."""
    spec, jobs = batch.form.spec, _jobs(batch)
    final = batch.shapes.final == 1
    # Results that stay where they are made need not be whole words.
    scattered = batch.shapes.direct & (not spec.scatter)
    keeps = [1] if batch.space.fixed else keeps_of(spec, batch.level)
    return Tasks.concat(
        [
            *_best_kernels(spec, batch, jobs, final & ~scattered, [1]),
            *_best_kernels(spec.scattered, batch, jobs, scattered, [1]),
            *_best_kernels(spec.unfinished, batch, jobs, ~final, keeps),
        ]
    )


def _jobs(batch: StageBatch) -> list[Jobs]:
    """The work of a full task, of one in the last band, and for a free layout of one in the last piece.

    After an exchange, the last piece is padded to the width of the others.
    """
    shapes, tasks, src = batch.shapes, batch.tasks, batch.form.spec.src
    panel_grain = 1 if batch.free_layout else np.where(tasks.padded, per_double_word(src), per_word(src))

    def in_panels(rows: Ints, width: Ints, pitch: Ints) -> Jobs:
        stride = round_up(rows * pitch, panel_grain)
        boxes = Boxes.of(len(rows), a=batch.panels, r=rows, b=width, sa=stride, sr=pitch)
        return Jobs.from_boxes(boxes.tidied(), shapes.local_rows)

    rows = np.maximum(shapes.rows(batch.states) - shapes.local_rows, 1)
    last_rows = np.minimum(batch.states.depth - (batch.bands - 1) * rows, rows)
    width = np.minimum(tasks.panel, batch.states.columns)
    jobs = [in_panels(rows, width, tasks.pitch), in_panels(last_rows, width, tasks.pitch)]
    if batch.free_layout:
        last_width = np.where(batch.panels == 1, batch.last_width, width)
        by_rows = in_panels(rows, last_width, last_width)
        by_columns = Jobs.from_boxes(Boxes.of(len(rows), a=last_width, r=rows, b=1, sa=rows, sr=1).tidied())
        jobs.append(Jobs(np.where(tasks.turned, by_columns.data, by_rows.data)))
    return jobs


def _best_kernels(
    spec: KernelSpec, batch: StageBatch, jobs: list[Jobs], selected: Mask, keeps: Sequence[int]
) -> Iterator[Tasks]:
    """For each of `keeps`, the `selected` tasks whose best kernel is within budget and needs so many rows."""
    if not selected.any():
        return
    all_jobs = Jobs.concat(kind[selected] for kind in jobs)
    budget = np.tile(batch.shapes.budget[selected], len(jobs))
    costs_by_keep = kernel_costs(spec, all_jobs, keeps, budget)
    costs_by_keep[0] = _with_even_filling(spec, all_jobs, costs_by_keep[0], budget)
    tasks = batch.tasks[selected]
    for previous_keep, keep, costs in zip((0, *keeps), keeps, costs_by_keep, strict=False):
        slowest = costs.cycles.reshape(len(jobs), -1).max(axis=0)
        full_left, short_left, *_ = costs.left.reshape(len(jobs), -1)
        # Like any start, a free layout may leave a number of rows between two of `keeps`.
        fewest_left = previous_keep + 1 if batch.free_layout else keep
        rows = np.flatnonzero((full_left >= fewest_left) & (slowest < NEVER))
        if len(rows):
            yield tasks.take(
                rows,
                keep=full_left[rows],
                compute=slowest[rows],
                short_keep=np.minimum(full_left, short_left)[rows],
                between=costs.between[rows],
            )


def _with_even_filling(spec: KernelSpec, jobs: Jobs, costs: KernelCosts, budget: Ints) -> KernelCosts:
    """`costs`, lowered for the jobs of several panels that are quicker if the workers are filled evenly."""
    if jobs.a.max() <= 1:
        return costs
    even = even_estimate(spec, jobs)
    quicker = (even < budget) & (even < costs.cycles)
    return costs.replace(
        cycles=np.where(quicker, even, costs.cycles), between=np.where(quicker, 0, costs.between)
    )


def _arcs(batch: StageBatch) -> Arcs:
    """The stages with their decisions and costs."""
    shapes, tasks, site = batch.shapes, batch.tasks, batch.site
    return Arcs.of(
        len(shapes),
        src=shapes.state,
        level=batch.level,
        factor=shapes.factor,
        width=shapes.width,
        panel=tasks.panel,
        keep=tasks.keep,
        padded=tasks.padded,
        site=SITES.index(site.kind),
        spread=site.spread,
        ending=shapes.ending,
        turned=tasks.turned,
        tasks=batch.task_count * site.copies(batch.form.chip_map),
        inputs=batch.held_elements,
        outputs=batch.outputs,
        copied=batch.states.want,
        compute=tasks.compute,
        too_fine=_too_many_ranges(batch) if batch.free_layout else _too_many_transfers(batch),
        **time_columns(batch),
        **memory_columns(batch),
    )


def _states_after(batch: StageBatch) -> States:
    """The state that each stage leads to. Each piece of it starts on a word."""
    states, tasks, width = batch.states, batch.tasks, batch.shapes.width
    partial = batch.form.spec.partial
    padded_width = round_up(width, per_word(partial))
    if batch.free_layout:
        want = width if batch.space.problem.destination.name == "consumers" else states.want
        least_want_columns = want
    else:
        want = states.want
        least_want_columns = np.minimum(states.want_columns, states.columns)
    return states.replace(
        level=batch.level,
        depth=np.where(batch.shapes.final, 0, (batch.bands - 1) * tasks.keep + tasks.short_keep),
        columns=(batch.pieces - 1) * padded_width + batch.last_width,
        held=tasks.keep * round_up(batch.outputs, per_word(partial)) * partial.size,
        want=want,
        rows_spared=0,
        ragged=0,
        want_columns=np.maximum(want // width * padded_width, least_want_columns),
    )


def _too_many_ranges(batch: StageBatch) -> Mask:
    """A mask of the free layouts that have more ranges than `Effort.layout_ranges`."""
    problem, factor, panel = batch.space.problem, batch.shapes.factor, batch.tasks.panel
    rows, columns = innermost_run(problem.reduction)
    range_size = np.where(panel == 1, np.minimum(factor, rows), np.minimum(panel, columns))
    rows_join = (panel == columns) | (panel == batch.states.columns)
    range_size = np.where(rows_join, range_size * factor, range_size)
    return np.asarray(problem.reduction.elements // range_size > problem.effort.layout_ranges)


def _too_many_transfers(batch: StageBatch) -> Mask:
    """A mask of the stages that have more than `Effort.transfers`, though they could do with fewer."""
    space, problem, direct = batch.space, batch.space.problem, batch.shapes.direct
    receivers = np.where(direct, len(problem.tiles), batch.task_count)
    transfers = batch.messages_received * receivers * space.rounds
    finer_than_needed = (batch.panels > 1) & (not batch.form.down)
    direct_by_choice = direct & (not (space.fixed or problem.reduction.update))
    return np.asarray((transfers > problem.effort.transfers) & (finer_than_needed | direct_by_choice))


def _allowed(batch: StageBatch, arcs: Arcs, after: States) -> Mask:
    """A mask of the arcs that finish with an allowed number of exchanges, or else reduce the depth.

    A stage that a constraint or a strategy demands need not reduce it.
    """
    space, domains = batch.space, batch.space.domains
    exchanges = max(batch.level - 1, 0) * space.rounds + arcs.exchanges
    within_limits = (exchanges >= domains.fewest_stages) & (exchanges <= domains.most_stages)
    demanded = batch.level <= space.fewest_levels or bool(space.fixed)
    return np.where(batch.shapes.final, within_limits, (after.depth < batch.states.depth) | demanded)
