"""The ways in which a task may store the rows that it gathers. They decide which vertices can read them.

`StageDecision` has a drawing of panels.
"""

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ...vertices.specs import Kind
from ..kernels.specs import KernelSpec, per_double_word
from ..kernels.toolkit import toolkit
from ..support.tables import Ints
from .arcs import PartialFormat, Shapes, States, Tasks
from .space import SearchSpace

_FEW_PANELS = 5  # a free layout is tried with every number of panels up to this


def stored(
    space: SearchSpace, form: PartialFormat, shapes: Shapes, states: States, free_layout: bool
) -> Tasks:
    """Each shape in whole rows, transposed, and in a panel per worker; and padded where that may pay."""
    tasks = _in_panels(form, shapes, free_layout, space.problem.target.workers)
    shapes = shapes[tasks.shape]
    rows_want_alignment = toolkit(form.spec).row_grain > 1 and not form.down
    whole_rows = (tasks.panel == shapes.width) & rows_want_alignment
    if free_layout:  # it cannot be padded, but a narrow last piece may be better off in columns
        has_narrow_piece = states.columns[shapes.state] % tasks.panel > 1
        return Tasks.concat([tasks, tasks.replace(turned=1)[whole_rows & has_narrow_piece]])

    grain = per_double_word(form.spec.src)
    odd_rows = (whole_rows | (tasks.panel == _short_step(form.spec))) & (tasks.panel % grain > 0)
    padded = tasks.replace(pitch=np.where(odd_rows, round_up(tasks.panel, grain), tasks.panel), padded=1)
    if not _needs_alignment(form.spec):
        return Tasks.concat([tasks, padded[odd_rows]])

    odd_bands = (shapes.factor % grain > 0) | (states.depth[shapes.state] % grain > 0)
    odd_bands |= shapes.direct & (states.ragged[shapes.state] == 1)
    odd_columns = (tasks.panel == 1) & (shapes.width > 1) & odd_bands
    # Odd rows then pay without padding only if they are narrow, or if they save messages that cost cycles.
    narrow = tasks.panel <= (1 if space.hasty else 2 * grain)
    may_pay_unpadded = ~odd_rows | narrow | bool(space.problem.target.message_cycles)
    return Tasks.concat([tasks[may_pay_unpadded], padded[odd_rows | odd_columns]])


def _needs_alignment(spec: KernelSpec) -> bool:
    """Whether some vertex other than the strided one can read the data only from aligned addresses."""
    readers = spec.table.variants(None, spec.op, spec.src, spec.partial)
    return any(vertex.source_grain > 1 for vertex in readers if vertex.kind != Kind.STRIDED)


def _short_step(spec: KernelSpec) -> int:
    """The elements that are merged in one step, if those are whole words but too few to keep a row aligned.

    Workers can then share a narrow row step by step only if each step is a padded panel. Otherwise it is 0.
    """
    tools = toolkit(spec).pairing
    steps = (tool.line.vector for tool in tools if 1 < tool.word <= tool.line.vector < tool.align)
    return min(steps, default=0)


def _in_panels(form: PartialFormat, shapes: Shapes, free_layout: bool, workers: int) -> Tasks:
    """Each shape with each different width of panel that it can have."""
    width = shapes.width[:, None]
    panels = np.sort(np.concatenate(_panel_widths(form, width, free_layout, workers), axis=1), axis=1)
    # A row that stays on its tile lies as a whole row, and so must the others.
    usable = (shapes.local_rows[:, None] == 0) | (panels == width)
    if free_layout:  # it cannot pad its last panel
        usable &= width % panels == 0
    usable[:, 1:] &= panels[:, 1:] > panels[:, :-1]
    shape, column = np.nonzero(usable)
    panel = panels[shape, column]
    return Tasks.of(len(shape), shape=shape, panel=panel, pitch=panel)


def _panel_widths(form: PartialFormat, width: Ints, free_layout: bool, workers: int) -> list[Ints]:
    """The widths of panel that may pay for tasks of this `width`."""
    transposed = np.ones_like(width)
    if form.down:
        return [transposed]
    word = 1 if free_layout else form.width_grain
    found = [width, transposed] if word == 1 else [width]
    if grain := toolkit(form.spec).panel_grain:
        counts = {workers, workers // 2, workers // 3}  # a panel for one worker, for two or for three
        if free_layout:
            counts.update(range(min(workers, _FEW_PANELS + 1)))
        for count in sorted(counts - {0, 1}):
            found.append(np.minimum(round_up(ceil_div(width, count), max(word, grain)), width))
    if not free_layout and (step := _short_step(form.spec)):
        found.append(np.where(width <= step * workers, np.minimum(width, step), width))
    return found
