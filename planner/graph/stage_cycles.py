"""Estimates the cycles of a batch of stages: exchange, kernel and closing copy, over all rounds."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ..kernels.lower_bounds import kernel_lower_bound, least_pass
from .batch import StageBatch, full_tasks_on_a_tile
from .chips import NO_CROSSING
from .endings import bytes_not_sent, closing_copy


def time_columns(batch: StageBatch) -> dict[str, Count]:
    """The columns of `Arcs` about time."""
    space = batch.space
    sync = space.problem.target.sync_cycles
    sending, receiving = _exchange_cycles(batch)
    closing, has_copy = _closing_cycles(batch)
    if batch.free_layout:
        exchanges = 0
        exchange = 0
        one_round = batch.tasks.compute
    else:
        exchanges = batch.site.exchanges(batch.form.chip_map)
        exchange = np.maximum(sending, receiving)
        one_round = (exchange + _compute_cycles(batch)) * exchanges
    cycles = one_round * space.repeats + closing + _overhead_of_short_rounds(batch)
    return {
        "exchanges": exchanges * space.rounds + np.where(has_copy, 1, 0),
        "sending": sending - sync,
        "receiving": receiving - sync,
        "copying": np.maximum(closing - sync, 0),
        "cycles": cycles + _waiting_for_deliveries(batch, exchange, closing),
    }


def _compute_cycles(batch: StageBatch) -> Count:
    """The cycles of a task's kernel, or more where a tile has so many tasks that they must take longer."""
    shapes, tasks = batch.shapes, batch.tasks
    each = full_tasks_on_a_tile(batch.space, batch.form, batch.site, batch.states, shapes)
    if np.max(each) == 1:
        return tasks.compute
    together = kernel_lower_bound(batch.form.spec.unfinished, shapes.factor, shapes.width * each, tasks.keep)
    return np.where(each > 1, np.maximum(tasks.compute, together), tasks.compute)


def _exchange_cycles(batch: StageBatch) -> tuple[Count, Count]:
    """The cycles of the stage's exchange for the slowest sender, and for the slowest receiver."""
    fabric, crossing = batch.space.problem.target.fabric, NO_CROSSING
    if fabric.chips > 1 and not batch.free_layout:
        crossing = batch.site.gathering(fabric, batch.form, batch.states, batch.shapes)
    sent = batch.states.held - bytes_not_sent(batch)
    return (
        fabric.cycles(sent, batch.messages_sent, *crossing),
        fabric.cycles(_bytes_received(batch), batch.messages_received, *crossing),
    )


def _bytes_received(batch: StageBatch) -> Count:
    """The bytes that the busiest tile receives. With more tasks than tiles, it has several tasks."""
    form, shapes = batch.form, batch.shapes
    rows = round_up(shapes.rows(batch.states), form.factor_grain) - shapes.local_rows
    further_tasks = ceil_div(batch.task_count, batch.space.chip_tiles * batch.site.chips) - 1
    # Unless every output has all rows, a further task may have just one.
    further_rows = rows if form.raw or form.row_width else 1
    return shapes.width * form.spec.src.size * (rows + further_tasks * further_rows)


def _closing_cycles(batch: StageBatch) -> tuple[Count, Count]:
    """The cycles of the closing copy, and a mask of the stages that need one."""
    fabric, crossing = batch.space.problem.target.fabric, NO_CROSSING
    if fabric.chips > 1 and not batch.free_layout:
        crossing = batch.site.closing(fabric, batch.form, batch.shapes.width, batch.states.columns)
    most_bytes, messages = closing_copy(batch)
    has_copy = most_bytes > 0
    return np.where(has_copy, fabric.cycles(most_bytes, messages, *crossing), 0), has_copy


def _overhead_of_short_rounds(batch: StageBatch) -> Count:
    """The cycles that scaling the first round by `repeats` misses.

    Later rounds may have less data, but each still pays for a whole sync and for starting a pass.
    """
    space = batch.space
    sync = 0 if batch.free_layout else space.problem.target.sync_cycles
    opening = np.minimum(batch.tasks.compute, least_pass(batch.form.spec))
    return (space.rounds - space.repeats) * (sync + opening)


def _waiting_for_deliveries(batch: StageBatch, exchange: Count, closing: Count) -> Count:
    """In a pipeline, the cycles by which each round's delivery outlasts the exchange that it is part of."""
    if not (batch.space.pipelined and batch.level == 1):
        return 0
    return np.maximum(closing - exchange, 0) * (batch.space.repeats - 1)
