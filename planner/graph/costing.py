"""Turns sizes of stages into arcs: their kernels, their cycles, and the memory that they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.tile import WORD_BYTES
from ..kernels.costing import Jobs, kernel_costs
from ..kernels.specs import NEVER, KernelSpec, lanes, per_word
from ..kernels.toolkit import toolkit
from ..layout.boxes import Boxes
from ..layout.layouts import innermost_run
from ..layout.problem import BUFFER_BYTES
from ..support.tables import Column, Ints, Mask, Rows, ints
from .arcs import Arcs, PartialFormat, States
from .sizes import KEEPS, Sizes
from .space import SearchSpace


class _Tasks(Rows):
    """A row of `Sizes` with the way its tiles store their data, and then also with their kernel."""

    size = Column()
    panel = Column()
    pitch = Column()
    turned = Column()
    keep = Column()
    compute = Column()
    short_keep = Column()  # rows that the last band leaves
    between = Column()  # bytes between the first pass and the second


@dataclass(frozen=True, eq=False)
class _Stages:
    """Candidate stages, row for row. At `level` 0 they are free layouts, which need no exchange."""

    space: SearchSpace
    form: PartialFormat
    level: int
    state: States
    sizes: Sizes
    tasks: _Tasks

    @cached_property
    def bands(self) -> Ints:
        return ints(ceil_div(self.state.depth, self.sizes.factor))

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
        return ints(ceil_div(self.sizes.width, np.minimum(panel, form.run_width)) * down * (self.level > 0))

    @property
    def pieces_sent(self) -> Ints:
        """At most as many messages as the fullest tile sends."""
        columns = np.minimum(self.state.held // self.form.spec.src.size, self.state.columns)
        return ints(np.minimum(columns, self.form.run_width) // self.tasks.panel * (1 - self.sizes.direct))

    def jobs(self) -> list[Jobs]:
        """The box of a full task, of one in the last band, and of one in the last piece."""
        free, f, pitch = not self.level, self.sizes.factor, self.tasks.pitch
        word = 1 if free else per_word(self.form.spec.src)

        def boxes(rows: Ints, b: Ints, sr: Ints) -> Jobs:
            shape = Boxes.of(len(rows), a=self.panels, r=rows, b=b, sa=round_up(rows * sr, word), sr=sr)
            return Jobs.from_boxes(shape.tidied())

        b = np.minimum(self.tasks.panel, self.state.columns)
        full, edge = boxes(f, b, pitch), np.where(self.panels == 1, self.narrow, b)
        short = boxes(self.state.depth - (self.bands - 1) * f, b, pitch)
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
        in_words = state.want // self.sizes.width * round_up(self.result, WORD_BYTES)
        most = np.maximum(np.maximum(state.want * problem.reduction.out_dtype.size, in_words), self.result)
        stays = (self.sizes.direct == 1) | (
            (self.count == 1) & (free and problem.destination.name == "replicated")
        )
        return self.sizes.final * np.maximum(
            np.where(stays, 0, most * self.space.rounds), state.bytes_to_deliver
        )

    def memory(self) -> dict[str, Count]:
        """The columns of `Arcs` about memory. With one round, no plan needs less."""
        space, state, sizes, tasks, spec = self.space, self.state, self.sizes, self.tasks, self.form.spec
        f, w, tiles, per_message = (
            sizes.factor,
            sizes.width,
            len(space.room),
            space.problem.target.message_bytes,
        )
        rows = (self.panels * f - 1) * tasks.pitch + np.minimum(tasks.panel, state.columns)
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
        space, sizes, tasks, held = self.space, self.sizes, self.tasks, self.state.held
        target, size, copy = space.problem.target, self.form.spec.src.size, self.copy()
        values = sizes.width * round_up(sizes.factor, self.form.along) * ceil_div(self.count, space.tiles)
        receive = values * size * (self.level > 0)
        fabric, sync, pieces = target.fabric, target.sync_cycles, self.pieces_sent
        moving = fabric.cycles(np.maximum(held, receive), np.maximum(pieces, self.messages)) * (
            self.level > 0
        )
        closing = fabric.cycles(copy, ceil_div(self.state.want, sizes.width) * (1 - sizes.direct)) * (
            copy > 0
        )
        return Arcs.of(
            len(sizes),
            src=sizes.state,
            level=self.level,
            factor=sizes.factor,
            width=sizes.width,
            panel=tasks.panel,
            keep=tasks.keep,
            padded=tasks.pitch > tasks.panel,
            turned=tasks.turned,
            direct=sizes.direct,
            tasks=self.count,
            inputs=held // size,
            outputs=np.minimum(sizes.width, self.state.columns),
            exchanges=space.rounds * (self.level > 0) + (copy > 0),
            sending=fabric.cycles(held, pieces) - sync,
            receiving=fabric.cycles(receive, self.messages) - sync,
            copying=np.maximum(closing - sync, 0),
            copied=self.state.want,
            flood=self.flood(),
            compute=tasks.compute,
            cycles=(moving + tasks.compute) * space.rounds + closing,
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
            span=np.maximum(
                want // w * padded, np.minimum(state.span, state.columns) if self.level else want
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
            return np.greater(problem.reduction.elements // run, problem.effort.layout_ranges)
        transfers = self.messages * np.where(direct, len(problem.tiles), self.count) * space.rounds
        forced = ~direct | bool(space.fixed or problem.reduction.update)
        needed: Mask = ((self.panels == 1) | self.form.down) & forced
        return np.greater(transfers * ~needed, problem.effort.transfers)

    def allowed(self, arcs: Arcs, after: States) -> Mask:
        """Which make progress, and keep to the number of stages."""
        space, level, stages = self.space, self.level, self.level * self.space.rounds + (arcs.copying > 0)
        in_time = (stages <= space.domains.most_stages) & (stages >= space.domains.fewest_stages)
        progress = (after.depth < self.state.depth) | (level <= space.fewest_levels or bool(space.fixed))
        return np.where(self.sizes.final, in_time, progress)


def costed_stages(
    space: SearchSpace, form: PartialFormat, states: States, sizes: Sizes, level: int
) -> tuple[Arcs, States]:
    """The arcs of these sizes with every way to store and reduce them, and the states they lead to."""

    def candidates(tasks: _Tasks) -> _Stages:
        return _Stages(space, form, level, states[sizes.state[tasks.size]], sizes[tasks.size], tasks)

    stored = candidates(
        _stores(form, sizes, states.columns[sizes.state], not level, space.problem.target.workers)
    )
    jobs, final = stored.jobs(), stored.sizes.final == 1
    finishing = _with_kernels(form.spec, stored.tasks, jobs, final, [1])
    others = _with_kernels(
        form.spec.unfinished, stored.tasks, jobs, ~final, KEEPS if not space.fixed else [1]
    )
    found = candidates(_Tasks.concat([*finishing, *others]))
    arcs, after = found.arcs(), found.after()
    allowed = found.allowed(arcs, after)
    return arcs[allowed], after[allowed]


def _stores(form: PartialFormat, sizes: Sizes, columns: Ints, free: bool, workers: int) -> _Tasks:
    """The ways to store each size: in whole rows, padded or not; transposed; or in a panel per worker."""
    spec, w = form.spec, sizes.width[:, None]
    if form.down:
        return _Tasks.of(len(sizes), size=np.arange(len(sizes)), panel=1, pitch=1)
    choices: list[Count] = [w] + [np.ones_like(w)] * (free or form.across == 1)
    if grain := toolkit(spec).panel_grain:
        vector = max(1 if free else form.across, grain)
        for parts in sorted({workers, workers // 2, workers // 3, *range(min(workers, 6) * free)} - {0, 1}):
            choices.append(np.minimum(round_up(ceil_div(w, parts), vector), w))
    panels = np.sort(np.concatenate(choices, axis=1), axis=1)
    new = np.diff(panels, axis=1, prepend=0) > 0
    size, which = np.nonzero(new & (w % panels == 0) if free else new)
    plain = _Tasks.of(len(size), size=size, panel=panels[size, which], pitch=panels[size, which])
    whole_rows = (plain.panel == sizes.width[size]) & (toolkit(spec).row_grain > 1)
    if free:  # a narrow last piece may be better off in columns
        return _Tasks.concat([plain, plain.replace(turned=1)[whole_rows & (columns[size] % plain.panel > 1)]])
    padded = plain.replace(pitch=round_up(plain.panel, lanes(spec.src)))
    return _Tasks.concat([plain, padded[whole_rows & (padded.pitch > plain.pitch)]])


def _with_kernels(
    spec: KernelSpec, tasks: _Tasks, jobs: list[Jobs], these: Mask, keeps: Sequence[int]
) -> Iterator[_Tasks]:
    """`these` tasks with their best kernel for each number of rows that it may leave."""
    if not these.any():
        return
    chosen, tasks = Jobs.concat(boxes[these] for boxes in jobs), tasks[these]
    for keep, costs in zip(keeps, kernel_costs(spec, chosen, keeps), strict=True):
        slowest, left = costs.cycles.reshape(len(jobs), -1).max(axis=0), costs.left.reshape(len(jobs), -1)
        found = tasks.replace(
            keep=keep, compute=slowest, short_keep=left[1], between=costs.between[: len(tasks)]
        )
        yield found[(left[0] == keep) & (slowest < NEVER)]
