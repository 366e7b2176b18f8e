"""The ways in which a task may store the rows that it gathers. They decide which vertices can read them."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import Kind
from ..kernels.specs import lanes
from ..kernels.toolkit import Toolkit, toolkit
from ..support.tables import Column, Rows
from .arcs import PartialFormat, States
from .shapes import Sizes
from .space import SearchSpace


class Tasks(Rows):
    """A row of `Sizes` with the way its tiles store their data, and then also with their kernel."""

    size = Column()
    panel = Column()
    pitch = Column()
    padded = Column()
    turned = Column()
    keep = Column()
    compute = Column()
    short_keep = Column()  # rows that the last band leaves
    between = Column()  # bytes between the first pass and the second


def stores(space: SearchSpace, form: PartialFormat, sizes: Sizes, states: States, free: bool) -> Tasks:
    """Each size in whole rows or transposed, padded or not, and in a panel per worker.

    The blocks of a `free` layout cannot be padded.
    """
    spec, kit, grain = form.spec, toolkit(form.spec), lanes(form.spec.src)
    tasks = _panels(form, sizes, free, space.problem.target.workers)
    size = sizes[tasks.size]
    whole_rows = (tasks.panel == size.width) & (kit.row_grain > 1 and not form.down)
    if free:  # a narrow last piece may be better off in columns
        narrow = states.columns[size.state] % tasks.panel > 1
        return Tasks.concat([tasks, tasks.replace(turned=1)[whole_rows & narrow]])

    readers = spec.table.variants(None, spec.op, spec.src, spec.partial)
    aligned = any(vertex.source_grain > 1 for vertex in readers if vertex.kind != Kind.STRIDED)
    odd_rows = (whole_rows | (tasks.panel == _step(kit))) & (tasks.panel % grain > 0)
    odd_runs = (tasks.panel == 1) & (size.width > 1) & ((size.factor | states.depth[size.state]) % grain > 0)
    padded = tasks.replace(pitch=np.where(odd_rows, round_up(tasks.panel, grain), tasks.panel), padded=1)
    # Where all vertices need alignment, odd rows pay only if they are narrow, or travel as fewer messages.
    wide = (tasks.panel > (1 if space.hasty else 2 * grain)) & (not space.problem.target.message_cycles)
    return Tasks.concat([tasks[~(odd_rows & wide & aligned)], padded[odd_rows | (odd_runs & aligned)]])


def _step(kit: Toolkit) -> int:
    """The elements that are merged in one step, if those are whole words but too few to keep a row aligned.

    Workers can then share a narrow row step by step only if each step is a padded panel. Otherwise 0.
    """
    steps = (tool.line.vector for tool in kit.pairing if 1 < tool.word <= tool.line.vector < tool.align)
    return min(steps, default=0)


def _panels(form: PartialFormat, sizes: Sizes, free: bool, workers: int) -> Tasks:
    """Each size with each width of panel that may pay. An own row lies as a row, and so must the others."""
    width, across = sizes.width[:, None], 1 if free else form.across
    choices: list[Count] = [width] * (not form.down) + [np.ones_like(width)] * (across == 1)
    if not form.down and (grain := toolkit(form.spec).panel_grain):
        for parts in sorted({workers, workers // 2, workers // 3, *range(min(workers, 6) * free)} - {0, 1}):
            choices.append(np.minimum(round_up(ceil_div(width, parts), max(across, grain)), width))
    if not (form.down or free) and (step := _step(toolkit(form.spec))):
        choices.append(np.where(width <= step * workers, np.minimum(width, step), width))
    panels = np.sort(np.concatenate(choices, axis=1), axis=1)
    usable = width % panels == 0 if free else (sizes.own_row[:, None] == 0) | (panels == width)
    usable[:, 1:] &= panels[:, 1:] > panels[:, :-1]
    size, which = np.nonzero(usable)
    return Tasks.of(len(size), size=size, panel=panels[size, which], pitch=panels[size, which])
