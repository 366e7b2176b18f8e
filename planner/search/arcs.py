"""Arcs of the stage graph: stages with their kernels chosen, their cycles, and the memory that they need."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ..kernels.methods import Jobs, Methods, best, options
from ..kernels.recipes import Recipe, lanes, per_word
from ..layout.setting import BUFFER_BYTES
from ..layout.tables import Column, Ints, Mask, Rows
from ..plans.program import exchange_cycles
from .rules import MOST_TRANSFERS, Rules, Wire
from .states import KEEPS, Sizes, States

ROOT = END = -1
"""The state before the first stage, and the one after the last."""


class Arcs(Rows):
    """Stages from state `src` to state `dst`. Those from `ROOT` are `source`'s start, or a free layout's."""

    src = Column(ROOT)
    dst = Column(END)
    level = Column()
    source = Column(-1)
    factor = Column(1)
    width = Column(1)
    panel = Column(1)
    keep = Column(1)
    padded = Column()
    direct = Column()
    tasks = Column()
    inputs = Column()  # elements that a tile holds before the stage
    send = Column()  # bytes, like the next six
    receive = Column()
    copy = Column()  # for the closing copy that follows
    space = Column()
    code = Column()
    spare = Column()  # what they leave of a tile's memory
    spread = Column()  # code at both ends, in all rounds, averaged over the tiles
    compute = Column()
    cycles = Column()  # of all rounds, the closing copy included


def stages(rules: Rules, wire: Wire, states: States, sizes: Sizes, level: int) -> tuple[Arcs, States]:
    """The arcs of these sizes, and the state that each leads to.

    At `level` 0 the arcs are free layouts, which need no exchange. `src` is a row of `states`.
    """
    setting, recipe, free = rules.setting, wire.recipe, level == 0
    target, size = setting.target, recipe.src.size
    row, panel = _panels(wire, sizes, free, target.workers)
    odd = (
        (panel % lanes(recipe.src) > 0)
        & (panel == sizes.width[row])
        & (recipe.has_strided and not free and not wire.down)
    )
    pitch = np.append(panel, round_up(panel[odd], lanes(recipe.src)))
    sizes, panel = sizes[np.append(row, row[odd])], np.append(panel, panel[odd])
    state, f, w, final = states[sizes.state], sizes.factor, sizes.width, sizes.final == 1
    panels = ceil_div(w, panel)
    bands, pieces = ceil_div(state.depth, f), ceil_div(state.columns, w)
    short, narrow = state.depth - (bands - 1) * f, state.columns - (pieces - 1) * w

    def jobs(rows: Ints, a: Ints, b: Ints, sr: Ints) -> Jobs:
        sa = rows * sr if free else round_up(rows * sr, per_word(recipe.src))
        run = (rows == 1) & (sa == b)
        a, b = np.where(run, 1, a), np.where(run, a * b, b)
        sr = np.where(rows == 1, b, sr)
        return Jobs.of(
            len(a), a=a, r=rows, b=b, sa=np.where(a == 1, rows * b, sa), sr=sr, workers=target.workers
        )

    b = np.minimum(panel, state.columns)
    edge = np.where(free & (panels == 1), narrow, b)  # a free layout's last piece has no padding
    shapes = [
        jobs(f, panels, b, pitch),
        jobs(short, panels, b, pitch),
        jobs(f, panels, edge, edge if free else pitch),
    ]
    keeps = (1,) if rules.script is not None else KEEPS
    parts = [_kernels(recipe, shapes, final, (1,)), _kernels(recipe.unfinished, shapes, ~final, keeps)]
    row, keep, compute, left_short, between = (np.concatenate(column) for column in zip(*parts, strict=True))
    sizes, state, final = sizes[row], state[row], final[row]
    f, w, panel, pitch, panels, bands, pieces, narrow = (
        x[row] for x in (f, w, panel, pitch, panels, bands, pieces, narrow)
    )

    direct = sizes.direct == 1
    tasks = np.where(direct, 1, bands * pieces)
    runs = ceil_div(w, np.minimum(panel, wire.run_width))
    messages = (
        runs
        * np.where((pitch == wire.run_width) & (pitch == panel), ceil_div(f, wire.run_rows), f)
        * (not free)
    )
    receive = (w * round_up(f, wire.along)) * size * (not free) * ceil_div(tasks, rules.tiles)
    result = np.minimum(w, state.columns) * np.where(final, recipe.goal.size, keep * recipe.partial.size)
    copy = np.where(final, _copy_bytes(rules, state, sizes, result, tasks, free), 0)
    moving = 0 if free else target.sync_cycles + exchange_cycles(target, np.maximum(state.held, receive))
    closing = np.where(copy > 0, target.sync_cycles + exchange_cycles(target, copy), 0)

    gathered = round_up(
        ((panels - 1) * f * pitch + (f - 1) * pitch + np.minimum(panel, state.columns)) * size, BUFFER_BYTES
    )
    made = round_up(
        np.maximum(result, (between > 1) * between * np.minimum(w, state.columns) * recipe.partial.size),
        BUFFER_BYTES,
    )
    # Later rounds go to the emptiest tiles, so what they leave behind spreads over all of them.
    turns = np.where(direct, 1, np.minimum(tasks / len(rules.room), 1)) * (rules.rounds - 1)
    data = gathered * (not free) + made * (compute > 0) + turns * result * final
    if rules.rounds > 1 and not wire.raw:  # most receivers still hold what they send
        data = np.maximum(data, gathered + state.held * (2 * tasks > len(rules.room)))
    code = messages * target.message_bytes * (1 + turns * (2 - direct))
    arcs = Arcs.of(
        len(row), src=sizes.state, level=level, factor=f, width=w, panel=panel, keep=keep, direct=direct,
        padded=pitch > panel,
        tasks=tasks, inputs=state.held // size, send=state.held, receive=receive, copy=copy, space=data, code=code,
        compute=compute, cycles=(moving + compute) * rules.rounds + closing,
    )  # fmt: skip

    word = per_word(recipe.partial)
    want = w if free and setting.destination.name == "consumers" else state.want
    after = state.replace(
        level=level,
        depth=np.where(final, 0, (bands - 1) * keep + left_short),
        columns=(pieces - 1) * round_up(w, word) + narrow,
        held=keep * round_up(np.minimum(w, state.columns), word) * recipe.partial.size,
        want=want,
        span=np.maximum(
            want // w * round_up(w, word), want if free else np.minimum(state.span, state.columns)
        ),
    )
    full = np.clip(state.depth // f * (state.columns // w), 1, len(rules.room))
    room = np.where(direct, rules.room_at_end, rules.room[full - 1])
    if free:
        room = np.minimum(room, setting.capacity - round_up(f * w * size, BUFFER_BYTES))
    spare = room - (data + code) * rules.margin
    arriving = state.want * recipe.goal.size + ceil_div(state.want, w) * target.message_bytes
    spare_at_end = rules.room_at_end - arriving * rules.rounds * rules.margin
    spare = np.where(final & ~direct & (not free), np.minimum(spare, spare_at_end), spare)
    spread = 2 * messages * full * rules.rounds * target.message_bytes // len(rules.room)
    arcs = arcs.replace(spare=np.floor(spare), spread=spread)
    receivers = np.where(direct, len(setting.tiles), tasks)
    legal = (messages * receivers * rules.rounds <= MOST_TRANSFERS) | ((panels == 1) | wire.down) & ~direct
    legal |= (panels == 1) & (rules.direct or setting.reduction.update)
    legal &= ~final | (
        (level * rules.rounds + (copy > 0) <= rules.max_stages) & (level >= rules.fewest_levels)
    )
    legal &= final | (after.depth < state.depth) | free | (level <= rules.fewest_levels)
    return arcs[legal], after[legal]


def _panels(wire: Wire, sizes: Sizes, free: bool, workers: int) -> tuple[Ints, Ints]:
    """The panel widths to try for each size: whole rows, single columns, and shares for workers."""
    recipe, w = wire.recipe, sizes.width[:, None]
    if wire.down:
        return np.arange(len(sizes)), np.ones(len(sizes), np.int64)
    options: list[Count] = [w] + [np.ones_like(w)] * (free or wire.across == 1)
    if not recipe.has_strided:  # the regions vertex is quickest on a block of its own
        vector = max(1 if free else wire.across, recipe.costs.width if recipe.costs.vector_regions else 1)
        for parts in sorted({workers, workers // 2, workers // 3} - {0, 1}):
            options.append(np.minimum(round_up(ceil_div(w, parts), vector), w))
    panels = np.sort(np.concatenate(options, axis=1), axis=1)
    new = np.diff(panels, axis=1, prepend=0) > 0
    row, which = np.nonzero(new & (w % panels == 0) if free else new)
    return row, panels[row, which]


def _kernels(recipe: Recipe, shapes: list[Jobs], these: Mask, keeps: tuple[int, ...]) -> tuple[Ints, ...]:
    """For `these` rows and each way to leave `keep` rows: the row, `keep`, the slowest task's cycles, the rows
    that the short band leaves, and the rows between two passes."""
    rows = np.flatnonzero(these)
    if not len(rows):
        return (rows,) * 5
    distinct, which = Jobs.concat(jobs[rows] for jobs in shapes).distinct()
    which, methods = which.reshape(len(shapes), -1), options(recipe, distinct)
    found = []
    for keep in keeps:
        chosen: Methods = best(methods, keep)
        left = chosen.left[which] if keep > 1 else np.ones_like(which)
        columns = np.stack([rows, left[0], chosen.total[which].max(axis=0), left[1], chosen.left[which[0]]])
        found.append(columns[:, left[0] == keep])
    return tuple(np.concatenate(found, axis=1))


def _copy_bytes(rules: Rules, state: States, sizes: Sizes, result: Ints, tasks: Ints, free: bool) -> Count:
    """The most bytes that a tile sends or receives in the copy after a final stage."""
    destination = rules.setting.destination
    if destination.free or (free and destination.name == "consumers"):
        return 0
    word_padded = state.want // sizes.width * round_up(result, 4)
    copy = np.maximum(np.maximum(state.want * rules.setting.reduction.out_dtype.size, word_padded), result)
    stays = (sizes.direct == 1) | ((tasks == 1) & (free and destination.name == "replicated"))
    return np.maximum(np.where(stays, 0, round_up(copy * rules.rounds, 4)), state.owed)
