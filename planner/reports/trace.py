"""A plan as Chrome trace events, the JSON that Perfetto opens."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..analysis.activity import StageActivity
from ..analysis.stages import PARTS
from ..analysis.summary import PlanSummary, Summarised, summary_of
from ..support.files import FilePath, write_atomically
from ..support.tables import Ints, ints
from .steps import action_text, carries_text, computes_text, vertices_text
from .tables import cell
from .text import figures, heading, name_of, title_of

MOST_TILE_SLICES = 50_000
"""Beyond this many slices, only some tiles get a track."""

_PLAN, _TILES, _LINKS = 1, 2, 3  # process ids
_FIRST_LINK = 1_000
_FIRST_TILE = 100_000  # thread ids are shared by all processes; from here on they end in the tile's number

Event = dict[str, Any]


@dataclass(frozen=True)
class _Slice:
    """Cycles `start` to `start + cycles` of a thread."""

    thread: int
    name: str
    category: str
    start: int
    cycles: int
    args: dict[str, object] = field(default_factory=dict)


def save_trace(plan: Summarised, path: FilePath) -> None:
    """Writes a track of stages and a track for each working tile, gzipped if the name ends in `.gz`."""
    write_atomically(path, _trace(summary_of(plan)))


def _trace(plan: PlanSummary) -> str:
    problem, layouts = heading(plan)
    about = {"problem": problem, "layouts": layouts, **dict(figures(plan)), "clock_hz": plan.target.clock_hz}
    events = ",\n".join(json.dumps(event, separators=(",", ":")) for event in _events(plan))
    return f'{{"displayTimeUnit":"ns","traceEvents":[\n{events}\n],"otherData":{json.dumps(about)}}}\n'


def _events(plan: PlanSummary) -> Iterator[Event]:
    stages = plan.activity().stages
    tiles, working = _tracked(stages)
    yield _metadata("process_name", _PLAN, _PLAN, name=f"{cell(name_of(plan))}: {title_of(plan)}")
    yield _metadata("thread_name", _PLAN, _PLAN, name="stages")
    if working:
        name = "tiles" if len(tiles) == working else f"{len(tiles):,} of {working:,} working tiles"
        yield _metadata("process_name", _TILES, _TILES, name=name)
    for tile in tiles.tolist():
        name = f"tile {tile:0{len(str(plan.target.total_tiles - 1))}}"  # padded, to sort by name too
        if plan.target.chips > 1:
            name += f" (chip {tile // plan.target.tiles})"
        yield _metadata("thread_name", _TILES, _FIRST_TILE + tile, name=name)
        yield _metadata("thread_sort_index", _TILES, _FIRST_TILE + tile, sort_index=tile)

    crossed = np.flatnonzero(sum(one.link_bytes for one in stages)).tolist()
    if crossed:
        yield _metadata("process_name", _LINKS, _LINKS, name="links")
    for link in crossed:
        source, destination = plan.target.fabric.network.links[link]
        yield _metadata("thread_name", _LINKS, _FIRST_LINK + link, name=f"link {source} to {destination}")

    slices = [_Slice(_PLAN, "plan", "plan", 0, plan.cycles, {"lower_bound": plan.lower_bound})]
    for one in stages:
        slices += [
            part
            for part in (*_stage_slices(one), *_link_slices(one), *_tile_slices(one, tiles))
            if part.cycles
        ]
    for part in sorted(slices, key=lambda part: (part.start, -part.cycles)):  # a slice before those in it
        begin, end = (round(1000 * plan.target.microseconds(part.start + n)) for n in (0, part.cycles))
        yield {
            "ph": "X",
            "pid": _process_of(part.thread),
            "tid": part.thread,
            "name": part.name,
            "cat": part.category,
            "ts": _microseconds(begin),
            "dur": _microseconds(end - begin),
            "args": {"start_cycle": part.start, "cycles": part.cycles, **part.args},
        }


def _process_of(thread: int) -> int:
    if thread >= _FIRST_TILE:
        return _TILES
    return _LINKS if thread >= _FIRST_LINK else _PLAN


def _metadata(kind: str, process: int, thread: int, /, **args: object) -> Event:
    return {"ph": "M", "pid": process, "tid": thread, "name": kind, "args": args}


def _microseconds(nanoseconds: int) -> float:
    """Perfetto multiplies a start and a duration by 1000 and truncates each. One that came out a nanosecond
    short would make neighbours overlap, so this errs upwards."""
    value = nanoseconds / 1000
    return value if value * 1000 >= nanoseconds else math.nextafter(value, math.inf)


def _tracked(stages: Sequence[StageActivity]) -> tuple[Ints, int]:
    """The tiles with a track (first those that set a stage's pace, then the busiest), and how many work."""
    if not stages:
        return ints([]), 0
    busy = ints(sum(one.busy for one in stages))
    slices = ints(sum(2 * (one.moving > 0) + sum(step.cycles > 0 for step in one.passes) for one in stages))
    slowest = [load.argmax() for one in stages for load in (one.moving, one.computing) if load.any()]
    working = np.flatnonzero(busy)
    order = working[np.lexsort((-busy[working], ~np.isin(working, slowest)))]
    return np.sort(order[np.cumsum(slices[order]) <= MOST_TILE_SLICES]), len(working)


def _stage_slices(one: StageActivity) -> Iterator[_Slice]:
    stage = one.stage
    start = one.start
    vertices = ", then ".join(map(vertices_text, stage.passes))
    args = {"tiles": stage.tiles, "fan_in": stage.reduction_factor, "vertices": vertices}
    yield _Slice(_PLAN, f"stage {one.number}: {action_text(stage)}", "stage", start, stage.cycles, args)
    for part in PARTS:
        terms = {**one.terms, "set_by": stage.exchange_set_by, "carries": carries_text(stage)}
        yield _Slice(_PLAN, part, part, start, getattr(stage, part), {**terms} if part == "exchange" else {})
        start += getattr(stage, part)
    start -= stage.compute
    for step in stage.passes:
        yield _Slice(
            _PLAN, computes_text(step), "pass", start, step.cycles, {"vertices": vertices_text(step)}
        )
        start += step.cycles


def _link_slices(one: StageActivity) -> Iterator[_Slice]:
    start = one.start + one.stage.sync + one.terms["latency"]
    for link in np.flatnonzero(one.link_bytes).tolist():
        args: dict[str, object] = {"stage": one.number, "bytes": int(one.link_bytes[link])}
        yield _Slice(_FIRST_LINK + link, "carry", "link", start, int(one.link_cycles[link]), args)


def _tile_slices(one: StageActivity, tiles: Ints) -> Iterator[_Slice]:
    """All tiles enter and leave the exchange together; then each runs its passes without waiting."""
    stage = one.stage
    number = {"stage": one.number}
    for tile in tiles[one.moving[tiles] > 0].tolist():
        thread = _FIRST_TILE + tile
        sizes = {"sent": int(one.sent[tile]), "received": int(one.received[tile])}
        name = " + ".join(
            verb for verb, size in zip(("send", "receive"), sizes.values(), strict=True) if size
        )
        args: dict[str, object] = {**number, **{f"bytes_{key}": size for key, size in sizes.items()}}
        yield _Slice(thread, "sync", "sync", one.start, stage.sync, {**number})
        yield _Slice(
            thread,
            name,
            "exchange",
            one.start + stage.sync + one.terms["latency"],
            int(one.moving[tile]),
            args,
        )
    clock = np.full(len(one.moving), one.start + stage.sync + stage.exchange)
    for step, name in zip(one.passes, map(computes_text, stage.passes), strict=True):
        for tile in tiles[step.cycles[tiles] > 0].tolist():
            vertices = " + ".join(kind for kind, runs in step.vertices.items() if runs[tile])
            args = {**number, "vertices": vertices, "workers": int(step.workers[tile])}
            yield _Slice(_FIRST_TILE + tile, name, "compute", int(clock[tile]), int(step.cycles[tile]), args)
        clock = clock + step.cycles
