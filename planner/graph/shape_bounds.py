"""Lower bounds on stages whose kernels are not chosen yet, each with all that must follow it.

The constants here only say when a closer bound is worth its time. They hide no plan.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div
from ..kernels.lower_bounds import kernel_lower_bound, least_pass, merge_rate
from ..lowering.stage_decision import Site
from ..support.tables import Ints, Mask
from .arcs import PartialFormat, Shapes, States
from .batch import full_tasks_on_a_tile
from .chips import least_crossing
from .lower_bounds import copy_bound, depth_bound, links_bound, rest_bound
from .shapes import KEEPS, keeps_of
from .sites import SiteModel
from .space import SearchSpace

WORTH_SIEVING = 5000  # shapes, from which on `rough_bound` is worked out
_WORTH_CLOSER = 300  # shapes within the limit, beyond which they get `depth_bound` too
_HOPELESS = 1.5  # times the least bound: a search in haste will not look at such a stage


def rough_bound(
    space: SearchSpace, form: PartialFormat, states: States, state: Ints, factor: Ints, width: Ints
) -> Count:
    """A bound on stages from the rows `state` of `states`, cheap enough for very many. A last one gets 0."""
    spec, depth = form.spec, states.depth[state]
    most_bytes = np.maximum(factor * width * spec.src.size, states.held[state])
    moving = space.problem.target.fabric.cycles(most_bytes, factor // form.run_rows)
    merging = least_pass(spec) + merge_rate(spec) * np.maximum(factor - KEEPS[-1], 0) * width
    rest = depth_bound(space, spec.later, states, ceil_div(depth, factor))
    _, latency = least_crossing(space.problem.target.fabric, form.chip_map)
    return np.where(factor >= depth, 0, (moving + merging) * space.repeats + rest + latency)


def shape_bounds(
    space: SearchSpace,
    form: PartialFormat,
    site: SiteModel,
    states: States,
    shapes: Shapes,
    level: int,
    slack: Ints,
) -> tuple[Count, Count]:
    """A bound on each stage and all that follows it, and the same without the stage's own kernel.

    `slack` has the cycles that are left from each state. The stages within it may get a closer bound.
    """
    own_states = states[shapes.state]
    if level == 0 and space.problem.destination.name == "consumers":
        own_states = own_states.replace(want=shapes.width)
    terms = _Terms(space, form, site, level, own_states, shapes)
    bound, without_kernel = _within_a_chip(terms, slack[shapes.state])
    if space.problem.target.chips == 1 or level == 0:
        return bound, without_kernel
    if site.kind is Site.ON_CHIP:
        return _with_a_crossing_to_come(terms, bound, without_kernel)
    return _with_its_own_crossing(terms, bound, without_kernel)


@dataclass(frozen=True, eq=False)
class _Terms:
    """Bounds on the parts of a path that begins with each of `shapes`. `states` has a row for each."""

    space: SearchSpace
    form: PartialFormat
    site: SiteModel
    level: int
    states: States
    shapes: Shapes

    @property
    def repeats(self) -> float:
        """How many times the stage runs."""
        return self.space.repeats if self.level else 1

    @cached_property
    def goes_on(self) -> Mask:
        """A mask of the stages that leave partials."""
        return np.asarray(self.shapes.final == 0)

    @cached_property
    def bands(self) -> Ints:
        """The number of bands, which is the least depth after the stage."""
        return np.asarray(ceil_div(self.states.depth, self.shapes.factor))

    @property
    def held_after(self) -> Ints:
        """The fewest bytes that the fullest tile holds after the stage."""
        return np.minimum(self.shapes.width, self.states.columns) * self.form.spec.partial.size

    @cached_property
    def tile_width(self) -> Count:
        """The columns of all the full tasks of the busiest tile."""
        return self.shapes.width * full_tasks_on_a_tile(
            self.space, self.form, self.site, self.states, self.shapes
        )

    @cached_property
    def exchange(self) -> Count:
        """A bound on the stage's exchange, leaving the links aside."""
        if self.level == 0:
            return np.zeros(len(self.shapes))
        form, states, shapes = self.form, self.states, self.shapes
        fabric, size = self.space.problem.target.fabric, form.spec.src.size
        rows = shapes.rows(states)
        messages = (rows - shapes.local_rows) // form.run_rows
        if fabric.message_cycles:  # a tile sends each piece of its columns apart
            columns = np.minimum(np.minimum(states.held // size, states.columns), form.run_width)
            messages = np.maximum(messages, np.where(shapes.direct, 0, ceil_div(columns, shapes.width)))
        row_bytes = shapes.width * size
        moving = fabric.port_time(np.maximum(states.held, rows * self.tile_width * size), messages)
        saved = fabric.port_time(shapes.local_rows * row_bytes)
        return (fabric.sync_cycles + moving - saved) * self.repeats

    @cached_property
    def kernel(self) -> Count:
        """A bound on the stage's kernel, which leaves as many rows as it may."""
        spec, shapes = self.form.spec, self.shapes
        most_kept = keeps_of(spec, self.level)[-1]
        depth = shapes.rows(self.states)
        cycles = np.empty(len(shapes))
        for rows, its_spec, keep in ((self.goes_on, spec.unfinished, most_kept), (~self.goes_on, spec, 1)):
            if rows.any():
                cycles[rows] = kernel_lower_bound(its_spec, depth[rows], self.tile_width[rows], keep)
        return cycles * self.repeats

    @cached_property
    def rest(self) -> Count:
        """A bound on what follows the stage: more stages, or the closing copy."""
        closing = copy_bound(self.space, self._bytes_copied()).astype(float)
        if not self.goes_on.any():
            return closing
        after = self.states.replace(level=self.level, depth=self.bands, held=self.held_after, rows_spared=0)
        more_stages = rest_bound(self.space, self.form.spec.later, after, apart=True)
        return np.where(self.goes_on, more_stages, closing)

    def _bytes_copied(self) -> Count:
        """The fewest bytes that the closing copy after a last stage brings to some tile."""
        problem, states, shapes = self.space.problem, self.states, self.shapes
        if self.level == 0 or problem.destination.free:
            return states.bytes_to_deliver
        kept = np.where(shapes.results_stay, np.minimum(shapes.width, states.want - 1), 0)
        fetched = np.where(shapes.direct, 0, states.want - kept)
        return np.maximum(states.bytes_to_deliver, fetched * problem.reduction.out_dtype.size)


def _within_a_chip(terms: _Terms, slack: Ints) -> tuple[Count, Count]:
    """The two bounds of `shape_bounds`, as if no link had to be crossed."""
    space, spec, shapes, states = terms.space, terms.form.spec, terms.shapes, terms.states
    bound = terms.exchange + terms.kernel + terms.rest
    without_kernel = terms.exchange + terms.rest
    close = np.flatnonzero((bound <= slack) & terms.goes_on)
    if len(close) <= _WORTH_CLOSER:
        return bound, without_kernel

    closer = terms.exchange[close] + depth_bound(space, spec.later, states, terms.bands[close])
    without_kernel[close] = np.maximum(without_kernel[close], closer)
    bound = np.maximum(bound, without_kernel + terms.kernel)

    # A kernel that leaves more rows is quicker but leaves more to do, so try each number of rows.
    ceiling = np.minimum(slack, _HOPELESS * bound.min()) if space.hasty else slack
    close = close[bound[close] <= ceiling[close]]
    keeps = np.array(keeps_of(spec, terms.level))[:, None]
    depths = (terms.bands[close] - 1) * keeps + 1
    others = terms.exchange[close] + depth_bound(space, spec.later, states, depths)
    kernels = kernel_lower_bound(spec.unfinished, shapes.factor[close], terms.tile_width[close], keeps)
    bound[close] = np.maximum(bound[close], (kernels * terms.repeats + others).min(axis=0))
    return bound, without_kernel


def _with_a_crossing_to_come(terms: _Terms, bound: Count, without_kernel: Count) -> tuple[Count, Count]:
    """The two bounds for stages on each chip, after which partials or results have yet to cross the links."""
    space, form = terms.space, terms.form
    after = terms.states.replace(depth=terms.bands * form.chip_map.chips_per_output, held=terms.held_after)
    later = links_bound(space, form.spec.later, form.chip_map, after, 0)
    by_links = np.where(terms.goes_on, later + terms.exchange, 0)
    _, latency = least_crossing(space.problem.target.fabric, form.chip_map)
    return (
        np.maximum(bound + latency, by_links + terms.kernel),
        np.maximum(without_kernel + latency, by_links),
    )


def _with_its_own_crossing(terms: _Terms, bound: Count, without_kernel: Count) -> tuple[Count, Count]:
    """The two bounds for stages whose own exchanges cross the links."""
    fabric = terms.space.problem.target.fabric
    exchanges = terms.site.exchanges(terms.form.chip_map)
    crossing = terms.site.gathering(fabric, terms.form, terms.states, terms.shapes)
    by_links = (fabric.sync_cycles + crossing.time) * exchanges + terms.rest
    latency = fabric.latency(crossing.hops) * exchanges
    return np.maximum(bound, by_links) + latency, np.maximum(without_kernel, by_links) + latency
