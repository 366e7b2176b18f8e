"""A batch of candidate stages, and how each of them cuts its matrix. Their costs are worked out from this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div
from ..support.tables import Ints, ints
from .arcs import PartialFormat, Shapes, States, Tasks
from .sites import SiteModel
from .space import SearchSpace


def full_tasks_on_a_tile(
    space: SearchSpace, form: PartialFormat, site: SiteModel, states: States, shapes: Shapes
) -> Count:
    """The tasks with all rows and columns that some tile is sure to get. `states` has a row for each shape.

    Only raw input is known to have every row in every column.
    """
    if not form.raw:
        return 1
    full_tasks = (states.depth // shapes.factor) * (states.columns // shapes.width)
    return np.where(shapes.direct, 1, ceil_div(full_tasks, space.chip_tiles * site.chips).clip(1))


@dataclass(frozen=True, eq=False)
class StageBatch:
    """Stages of one form, site and level. `states`, `shapes` and `tasks` have a row for each."""

    space: SearchSpace
    form: PartialFormat
    site: SiteModel
    level: int
    states: States
    shapes: Shapes
    tasks: Tasks

    @property
    def free_layout(self) -> bool:
        """Whether the stages are layouts for the planner to choose, which need no exchange."""
        return self.level == 0

    @cached_property
    def bands(self) -> Ints:
        """The number of bands of rows."""
        return np.where(self.shapes.final, 1, ceil_div(self.states.depth, self.shapes.factor))

    @cached_property
    def pieces(self) -> Ints:
        """The number of pieces of columns."""
        return ints(ceil_div(self.states.columns, self.shapes.width))

    @cached_property
    def panels(self) -> Ints:
        """The number of panels in a task."""
        return ints(ceil_div(self.shapes.width, self.tasks.panel))

    @cached_property
    def outputs(self) -> Ints:
        """The width of a full piece, without padding."""
        return np.minimum(self.shapes.width, self.states.columns)

    @cached_property
    def last_width(self) -> Ints:
        """The width of the last piece."""
        return self.states.columns - (self.pieces - 1) * self.shapes.width

    @cached_property
    def held_elements(self) -> Ints:
        """The elements that the fullest tile holds before the stage."""
        return self.states.held // self.form.spec.src.size

    @cached_property
    def result_bytes(self) -> Ints:
        """The bytes that a task leaves."""
        spec = self.form.spec
        per_output = np.where(self.shapes.final, spec.goal.size, self.tasks.keep * spec.partial.size)
        return ints(self.outputs * per_output)

    @cached_property
    def task_count(self) -> Ints:
        """The tasks that need a tile of the stage's choosing, or 1 where the result's place decides."""
        return np.where(self.shapes.direct, 1, self.bands * self.pieces)

    @cached_property
    def messages_received(self) -> Ints:
        """A lower bound on the messages that a task receives."""
        if self.free_layout:
            return np.zeros(len(self.shapes), np.int64)
        form, factor, tasks = self.form, self.shapes.rows(self.states), self.tasks
        # Rows that follow one another on both tiles travel as one message.
        rows_join = (tasks.pitch == form.run_width) & (tasks.pitch == tasks.panel)
        per_column = np.where(rows_join, ceil_div(factor, form.run_rows), factor) - self.shapes.local_rows
        longest_run = np.clip(self.held_elements, 1, form.run_width)
        per_row = ceil_div(self.outputs, np.minimum(tasks.panel, longest_run))
        return ints(per_row * per_column)

    @property
    def messages_sent(self) -> Ints:
        """A lower bound on the messages that the fullest tile sends: one for each panel that a run meets.

        The pieces of a direct stage are not known here, so it gets 0.
        """
        run = np.minimum(np.minimum(self.held_elements, self.states.columns), self.form.run_width)
        return np.where(self.shapes.direct, 0, ceil_div(run, self.tasks.panel))
