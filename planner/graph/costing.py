"""Turns sizes of stages into arcs: their kernels, their cycles, and the memory that they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.tile import WORD_BYTES
from ..kernels.costing import Jobs, kernel_costs
from ..kernels.even import even_estimate
from ..kernels.lower_bounds import least_pass
from ..kernels.specs import NEVER, KernelSpec, lanes, per_word
from ..layout.boxes import Boxes
from ..layout.layouts import innermost_run
from ..layout.problem import BUFFER_BYTES
from ..support.tables import Ints, Mask, ints
from .arcs import Arcs, PartialFormat, States
from .chips import NO_CROSSING, copy_crossing, gather_crossing
from .shapes import Sizes, keeps_of
from .space import SearchSpace
from .storage import Tasks, stores


@dataclass(frozen=True, eq=False)
class _Stages:
    """Candidate stages, row for row. At `level` 0 they are free layouts, which need no exchange."""

    space: SearchSpace
    form: PartialFormat
    level: int
    state: States
    sizes: Sizes
    tasks: Tasks

    @cached_property
    def bands(self) -> Ints:
        return np.where(self.sizes.final, 1, ceil_div(self.state.depth, self.sizes.factor))

    @cached_property
    def pieces(self) -> Ints:
        return ints(ceil_div(self.state.columns, self.sizes.width))

    @cached_property
    def panels(self) -> Ints:
        return ints(ceil_div(self.sizes.width, self.tasks.panel))

    @property
    def narrow(self) -> Ints:
        """The width of the last piece."""
        return self.state.columns - (self.pieces - 1) * self.sizes.width

    @cached_property
    def result(self) -> Ints:
        """Bytes that a task leaves."""
        spec, columns = self.form.spec, np.minimum(self.sizes.width, self.state.columns)
        return ints(columns * np.where(self.sizes.final, spec.goal.size, self.tasks.keep * spec.partial.size))

    @cached_property
    def count(self) -> Ints:
        """Tasks that need a tile of the stage's choosing, or 1 where the result's place decides."""
        return np.where(self.sizes.direct, 1, self.bands * self.pieces)

    @cached_property
    def messages(self) -> Ints:
        """At most as many as a task receives."""
        form, f, panel, pitch = self.form, self.sizes.factor, self.tasks.panel, self.tasks.pitch
        down = np.where((pitch == form.run_width) & (pitch == panel), ceil_div(f, form.run_rows), f)
        run = np.clip(self.state.held // form.spec.src.size, 1, form.run_width)  # no tile has a longer one
        across = ceil_div(np.minimum(self.sizes.width, self.state.columns), np.minimum(panel, run))
        return ints(across * (down - self.sizes.own_row) * (self.level > 0))

    @property
    def pieces_sent(self) -> Ints:
        """At most as many messages as the fullest tile sends."""
        columns = np.minimum(self.state.held // self.form.spec.src.size, self.state.columns)
        return ints(
            ceil_div(np.minimum(columns, self.form.run_width), self.tasks.panel) * (1 - self.sizes.direct)
        )

    def jobs(self) -> list[Jobs]:
        """The box of a full task, of one in the last band, and of one in the last piece."""
        own = self.sizes.own_row
        free, f, pitch = not self.level, self.sizes.factor - own, self.tasks.pitch
        src = self.form.spec.src
        word = 1 if free else np.where(self.tasks.padded, lanes(src), per_word(src))

        def boxes(rows: Ints, b: Ints, sr: Ints) -> Jobs:
            shape = Boxes.of(len(rows), a=self.panels, r=rows, b=b, sa=round_up(rows * sr, word), sr=sr)
            return Jobs.from_boxes(shape.tidied(), own)

        b = np.minimum(self.tasks.panel, self.state.columns)
        full, edge = boxes(f, b, pitch), np.where(self.panels == 1, self.narrow, b)
        short = boxes(np.minimum(self.state.depth - (self.bands - 1) * f, f), b, pitch)
        if not free:  # the last piece is padded to the width of the others
            return [full, short]
        columns = Boxes.of(len(f), a=edge, r=f, b=1, sa=f, sr=1).tidied()
        turned = Jobs.from_boxes(columns)
        return [full, short, Jobs(np.where(self.tasks.turned, turned.data, boxes(f, edge, edge).data))]

    def copy(self) -> Count:
        """The most bytes that a tile sends or receives in the copy after a final stage."""
        problem, state, free = self.space.problem, self.state, not self.level
        if problem.destination.free or (free and problem.destination.name == "consumers"):
            return 0
        fetched, size = state.want - self.kept, problem.reduction.out_dtype.size
        in_words = fetched // self.sizes.width * round_up(self.result, WORD_BYTES)
        sent = np.where(self.kept, self.narrow * size, self.result)
        most = np.maximum(np.maximum(fetched * size, in_words), sent)
        stays = (self.sizes.direct == 1) | (
            (self.count == 1) & (free and problem.destination.name == "replicated")
        )
        rounds = 1 if self.space.pipelined else self.space.repeats
        return self.sizes.final * np.maximum(np.where(stays, 0, most * rounds), state.bytes_to_deliver)

    @cached_property
    def kept(self) -> Ints:
        """The most outputs that the neediest tile may have finished itself. Some other has to be copied."""
        space, sizes = self.space, self.sizes
        stays = (sizes.near + sizes.own_row > 0) | (not self.level)  # a free layout begins on such tiles
        kept = sizes.width
        if space.all_want_all:
            kept = np.where(self.count == space.wanting, self.narrow, kept) * (self.count >= space.wanting)
        return ints(stays * np.minimum(kept, self.state.want - 1).clip(0))

    def cycles(self) -> dict[str, Count]:
        """The columns of `Arcs` about time."""
        space, form, state, sizes, site = self.space, self.form, self.state, self.sizes, self.form.site
        fabric, size, moves = space.problem.target.fabric, form.spec.src.size, self.level > 0
        gathering = copying = NO_CROSSING
        if fabric.chips > 1 and moves:
            shape = sizes.width, state.columns
            gathering = gather_crossing(fabric, form.chip_map, site, state.depth * size, *shape, sizes.direct)
            copying = copy_crossing(fabric, form.chip_map, site, form.spec.goal.size, *shape)
        turns = ceil_div(self.count, space.chip_tiles * site.chips)
        rows = round_up(sizes.factor, form.along) - sizes.own_row
        # Unless every output has all rows, a tile's further tasks may have few.
        receive = sizes.width * size * (rows + (turns - 1) * (rows if form.raw or form.row_width else 1))
        holders = state.depth * ceil_div(state.columns, form.row_width or 1)
        send = state.held - sizes.own_row * (self.count >= holders) * self.narrow * size
        send = np.where(
            sizes.own_row * sizes.direct, send - sizes.width * size * (space.wanting >= holders), send
        )
        sending = fabric.cycles(send, self.pieces_sent, *gathering)
        receiving = fabric.cycles(receive, self.messages, *gathering)
        moving, copy = np.maximum(sending, receiving) * moves, self.copy()
        closing = fabric.cycles(
            copy, (ceil_div(state.want, sizes.width) - (self.kept > 0)) * (1 - sizes.direct), *copying
        ) * (copy > 0)
        exchanges = (max(form.chip_map.span - 1, 1) if site.ring else 1) * moves
        cycles = (moving + self.tasks.compute) * max(exchanges, 1) * space.repeats + closing
        cycles = cycles + (space.rounds - space.repeats) * (
            fabric.sync_cycles * moves + np.minimum(self.tasks.compute, least_pass(form.spec))
        )
        if space.pipelined and self.level == 1:  # a delivery may outlast the exchange that it is part of
            cycles = cycles + np.maximum(closing - moving, 0) * (space.repeats - 1)
        return {
            "exchanges": exchanges * space.rounds + (copy > 0),
            "sending": sending - fabric.sync_cycles,
            "receiving": receiving - fabric.sync_cycles,
            "copying": np.maximum(closing - fabric.sync_cycles, 0),
            "cycles": cycles,
        }

    def memory(self) -> dict[str, Count]:
        """The columns of `Arcs` about memory. With one round, no plan needs less."""
        space, state, sizes, tasks, spec = self.space, self.state, self.sizes, self.tasks, self.form.spec
        f, w, tiles, per_message = (
            sizes.factor,
            sizes.width,
            len(space.room),
            space.problem.target.message_bytes,
        )
        rows = (self.panels * f - 1 - sizes.own_row) * tasks.pitch + np.minimum(tasks.panel, state.columns)
        gathered = round_up(rows * spec.src.size, BUFFER_BYTES) * (self.level > 0)
        made = round_up(np.maximum(self.result, tasks.between), BUFFER_BYTES) * (tasks.compute > 0)
        # Later rounds go to the emptiest tiles, so what they leave behind spreads over all of them.
        turns = np.where(sizes.direct, 1, np.minimum(self.count / tiles, 1)) * (space.rounds - 1)
        data = gathered + made + turns * self.result * sizes.final
        if space.rounds > 1 and not self.form.raw:  # most receivers still hold what they send
            data = np.maximum(data, gathered + state.held * (2 * self.count > tiles))
        code = self.messages * per_message * (1 + turns * (2 - sizes.direct))

        full = np.clip(state.depth // f * (state.columns // w), 1, tiles)
        room = np.where(sizes.direct, space.room_at_end, space.room[full - 1])
        if not self.level:
            room = np.minimum(room, space.problem.capacity - round_up(f * w * spec.src.size, BUFFER_BYTES))
        spare = room - (data + code) * space.margin
        if self.level and not space.problem.destination.free:
            arriving = (state.want * spec.goal.size + ceil_div(state.want, w) * per_message) * space.rounds
            at_end = np.minimum(spare, space.room_at_end - arriving * space.margin)
            spare = np.where(sizes.final > sizes.direct, at_end, spare)
        mean_code = 2 * self.messages * full * space.rounds * per_message // tiles
        return {"space": data, "code": code, "spare": np.floor(spare), "mean_code": mean_code}

    def arcs(self) -> Arcs:
        """The stages with their cycles. `src` is as in `sizes`."""
        sizes, tasks, state, form = self.sizes, self.tasks, self.state, self.form
        site, chips = form.site, form.chip_map.chips if form.site.on_chip or form.site.per_chip else 1
        return Arcs.of(
            len(sizes),
            src=sizes.state,
            level=self.level,
            **{name: getattr(sizes, name) for name in ("factor", "width", "direct", "near", "own_row")},
            **{name: getattr(tasks, name) for name in ("panel", "keep", "padded", "turned", "compute")},
            **{name: getattr(site, name) for name in ("on_chip", "spread", "per_chip", "ring")},
            tasks=self.count * chips,
            inputs=state.held // form.spec.src.size,
            outputs=np.minimum(sizes.width, state.columns),
            copied=state.want,
            flood=self.flood(),
            **self.cycles(),
            **self.memory(),
        )

    def after(self) -> States:
        """The state that each stage leads to. A depth of 0 is the end."""
        state, w, partial = self.state, self.sizes.width, self.form.spec.partial
        padded, keep = round_up(w, per_word(partial)), self.tasks.keep
        want = w if not self.level and self.space.problem.destination.name == "consumers" else state.want
        return state.replace(
            level=self.level,
            depth=np.where(self.sizes.final, 0, (self.bands - 1) * keep + self.tasks.short_keep),
            columns=(self.pieces - 1) * padded + self.narrow,
            held=keep * round_up(np.minimum(w, state.columns), per_word(partial)) * partial.size,
            want=want,
            want_columns=np.maximum(
                want // w * padded, np.minimum(state.want_columns, state.columns) if self.level else want
            ),
        )

    def flood(self) -> Mask:
        """Which have needlessly many transfers. A free layout has ranges instead."""
        space, problem, direct = self.space, self.space.problem, self.sizes.direct == 1
        if not self.level:
            rows, columns = innermost_run(problem.reduction)
            panel, whole_rows = self.tasks.panel, self.tasks.panel == self.state.columns
            run = np.where(panel == 1, np.minimum(self.sizes.factor, rows), np.minimum(panel, columns))
            run = np.where((panel == columns) | whole_rows, run * self.sizes.factor, run)
            return np.asarray(problem.reduction.elements // run > problem.effort.layout_ranges)
        transfers = self.messages * np.where(direct, len(problem.tiles), self.count) * space.rounds
        forced = ~direct | bool(space.fixed or problem.reduction.update)
        needed: Mask = ((self.panels == 1) | self.form.down) & forced
        flood: Mask = (transfers > problem.effort.transfers) & ~needed
        return flood

    def allowed(self, arcs: Arcs, after: States) -> Mask:
        """Which make progress, and keep to the number of stages."""
        space, level, stages = (
            self.space,
            self.level,
            (self.level - 1) * self.space.rounds * (self.level > 0) + arcs.exchanges,
        )
        in_time = (stages <= space.domains.most_stages) & (stages >= space.domains.fewest_stages)
        progress = (after.depth < self.state.depth) | (level <= space.fewest_levels or bool(space.fixed))
        return np.where(self.sizes.final, in_time, progress)


def costed_stages(
    space: SearchSpace, form: PartialFormat, states: States, sizes: Sizes, level: int
) -> tuple[Arcs, States]:
    """The arcs of these sizes with every way to store and reduce them, and the states they lead to."""

    def candidates(tasks: Tasks) -> _Stages:
        return _Stages(space, form, level, states[sizes.state[tasks.size]], sizes[tasks.size], tasks)

    stored = candidates(stores(space, form, sizes, states, not level))
    jobs, final = stored.jobs(), stored.sizes.final == 1
    stays = (stored.sizes.direct == 1) & (not form.spec.scatter)
    finishing = [
        *_with_kernels(form.spec, stored, jobs, final & ~stays, [1]),
        *_with_kernels(form.spec.scattered, stored, jobs, stays, [1]),
    ]
    keeps = [1] if space.fixed else keeps_of(form.spec, level)
    others = _with_kernels(form.spec.unfinished, stored, jobs, ~final, keeps)
    if not len(tasks := Tasks.concat([*finishing, *others])):
        return Arcs.of(0), States.of(0)
    found = candidates(tasks)
    arcs, after = found.arcs(), found.after()
    allowed = found.allowed(arcs, after)
    return arcs[allowed], after[allowed]


def _with_kernels(
    spec: KernelSpec, stages: _Stages, jobs: list[Jobs], these: Mask, keeps: Sequence[int]
) -> Iterator[Tasks]:
    """`these` tasks with their best kernel for each number of rows that it may leave."""
    if not these.any():
        return
    chosen, tasks = Jobs.concat(boxes[these] for boxes in jobs), stages.tasks[these]
    under = np.concatenate([stages.sizes.budget[these]] * len(jobs))
    found = kernel_costs(spec, chosen, keeps, under)
    if chosen.a.max() > 1:
        even = even_estimate(spec, chosen)
        quicker = (even < under) & (even < found[0].cycles)
        found[0] = found[0].replace(
            cycles=np.where(quicker, even, found[0].cycles), between=found[0].between * ~quicker
        )
    for fewer, keep, costs in zip((0, *keeps), keeps, found, strict=False):
        slowest, left = costs.cycles.reshape(len(jobs), -1).max(axis=0), costs.left.reshape(len(jobs), -1)
        # Like any start, a free layout may leave a number of rows between two of those.
        if len(rows := ((left[0] > (keep - 1 if stages.level else fewer)) & (slowest < NEVER)).nonzero()[0]):
            full, short = left[0, rows], left[:2, rows].min(axis=0)
            yield tasks.take(
                rows, keep=full, compute=slowest[rows], short_keep=short, between=costs.between[rows]
            )
