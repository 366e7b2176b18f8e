"""What each stage of a plan does, in sentences.

The table of stages gives the largest sizes only. The sentences also follow one output through the schedule,
and so can say why fan-ins do not multiply to the depth: 64 partials have fan-ins 32 and 10 when each of two
tiles gathers 32, and leaves one partial for each of five workers.
"""

from collections.abc import Iterator

import numpy as np

from ..analysis.activity import PassActivity, StageActivity
from ..analysis.lineage import Level
from ..analysis.origins import TooLargeError
from ..analysis.summary import PlanSummary
from ..analysis.techniques import Technique
from ..problem.reduction import Reduction
from ..support.wording import counted
from .steps import carries_text, computes_text
from .text import spread

_MOST_PASSES = 8  # that a stage's paragraph describes
_VERTICES = {
    "strided": "reduces columns that lie side by side",
    "continuous": "reduces runs of neighbours, one for each output",
    "single": "reduces one run of neighbours",
    "regions": "reduces any slices, but slowly",
    "cast": "converts, or copies to line data up",
    "fill": "writes the identity, as padding or a start",
    "binary": "combines two vectors element by element",
    "unary": "applies a function to each element",
    "broadcast": "combines each row with one number",
    "vector": "combines each row with one vector",
    "arg": "finds the first extreme of a run, and its index",
}


def stage_paragraphs(plan: PlanSummary) -> list[tuple[int, str]]:
    """Each stage's number and description. Of several rounds, only the first is described."""
    stages, levels = plan.activity().stages, _levels(plan)
    per_round, paragraphs = len(plan.fan_ins), []
    explained: set[Technique] = set()
    for one in stages:
        if per_round < one.number <= per_round * plan.rounds:
            continue
        later = [level for number, level in levels.items() if number > one.number]
        sentences = [
            *(_exchange(plan, one) if one.stage.exchange else [_holding(plan, one)]),
            *(_gathering(one, levels[one.number]) if one.number and one.number in levels else []),
            *_computing(plan, one),
            *(_sentence(technique) for technique in one.stage.techniques if technique not in explained),
            *(_leaving(plan, levels[one.number], later[0]) if later and one.number in levels else []),
        ]
        explained.update(one.stage.techniques)
        paragraphs.append((one.number, f"{one.stage.action.capitalize()}. {' '.join(sentences)}"))
    return paragraphs


def stage_notes(plan: PlanSummary) -> list[str]:
    """What holds for all stages: the plan's own decisions, and the meaning of each vertex that is used."""
    used = dict.fromkeys(kind for stage in plan.stages for counts in stage.vertices for kind in counts)
    meanings = [f"{kind} {_VERTICES.get(kind, 'is a vertex of this target')}" for kind in used]
    notes = [_sentence(technique) for technique in plan.techniques]
    if meaning := plan.method_meaning():
        notes.insert(0, f"Method {plan.method}: {meaning}")
    if used:
        notes.append(f"Vertices: {'; '.join(meanings)}.")
    return notes


def compute_overheads(plan: PlanSummary) -> list[str]:
    """What the compute goes to on the slowest tile of each stage, if there is any."""
    passes = [
        (step.cycles[tile], step.work[tile])
        for one in plan.activity().stages
        for tile in [one.computing.argmax()]
        for step in one.passes
        if step.cycles[tile]
    ]
    if not passes:
        return []
    cycles, work = map(sum, zip(*passes, strict=True))
    launches = plan.target.launch_cycles * len(passes)
    return [
        f"Of the {cycles:,} cycles of compute, {work:,} run vertices, {launches:,} start passes, and "
        f"{cycles - work - launches:,} are turns on the pipeline that idle workers leave unused."
    ]


def _levels(plan: PlanSummary) -> dict[int, Level]:
    """The tree of the output whose inputs lie on the most tiles, by the stage numbers of the first round."""
    if plan.method or (isinstance(plan.reduction, Reduction) and not plan.reduction.elements):
        return {}
    try:
        levels = plan.tree().levels
    except TooLargeError:
        return {}
    count, found = len(plan.fan_ins), dict[int, Level]()
    for level in levels:  # a pipelined delivery would fall on a stage that the output has passed already
        in_rounds = 0 < level.stage <= count * plan.rounds
        found.setdefault((level.stage - 1) % count + 1 if in_rounds else level.stage, level)
    return found


def _holding(plan: PlanSummary, one: StageActivity) -> str:
    stage = one.stage
    outputs = counted(stage.outputs_per_tile, "reduced set" if plan.method else "output")
    if not stage.inputs_per_tile:
        return f"There is no input, so {_tiles(stage.tiles, 'write')} up to {outputs}."
    held = counted(stage.inputs_per_tile, "input")
    if isinstance(plan.reduction, Reduction):  # a formula's inputs may each have other sets
        held += f" of {outputs}"
    if stage.tiles > 1:
        held += " each"
    return f"With no exchange, {_tiles(stage.tiles, 'work')} on up to {held}."


def _exchange(plan: PlanSummary, one: StageActivity) -> Iterator[str]:
    stage, terms = one.stage, one.terms
    senders = int(np.count_nonzero(one.sent))
    yield f"{_tiles(senders, 'send')} {carries_text(stage)} to {counted(stage.tiles, 'tile')}."
    verb, size = max(("receives", one.received.max()), ("sends", one.sent.max()), key=lambda pair: pair[1])
    causes = {
        "ports": f"the busiest tile {verb} {counted(int(size), 'byte')}",
        "messages": f"the busiest tile sends or receives {counted(int(one.messages.max()), 'message')}",
    }
    if one.hops:
        link = int(one.link_cycles.argmax())
        source, destination = plan.target.fabric.network.links[link]
        causes["links"] = (
            f"the link from chip {source} to {destination} carries {one.link_bytes[link]:,} bytes"
        )
    slowest = max(causes, key=terms.__getitem__)
    start = f"After a sync of {counted(stage.sync, 'cycle')}, the exchange takes {stage.exchange:,}"
    if one.hops:
        latency = f"{terms['latency']:,} of latency over {counted(one.hops, 'link')} between chips"
        yield f"{start}: {latency}, and {terms[slowest]:,} since {causes[slowest]}."
    else:
        where = " within the chips" if plan.target.chips > 1 else ""
        yield f"{start}{where}, since {causes[slowest]}."


def _gathering(one: StageActivity, level: Level) -> Iterator[str]:
    arriving, tiles = int(level.values.sum()), len(level.tiles)
    if arriving == 1:
        return
    where = "all meet on one tile" if tiles == 1 else f"go to {tiles:,} tiles, {spread(level.values)} to each"
    what = "inputs" if arriving == level.inputs.sum() else "partials"
    yield f"The {arriving:,} {what} of an output {where}."
    if one.stage.reduction_factor > level.values.max():
        yield f"The fan-in of {one.stage.reduction_factor:,} includes padding, or is that of other outputs."


def _computing(plan: PlanSummary, one: StageActivity) -> Iterator[str]:
    if not one.passes:
        return
    cycles = one.computing
    tile, mean = int(cycles.argmax()), cycles[cycles > 0].mean()
    average = f"; the average tile takes {mean:,.0f}" if mean < 0.9 * cycles[tile] else ""
    start = f"The slowest tile computes for {counted(one.stage.compute, 'cycle')}"
    if len(one.passes) == 1:
        yield f"{start} ({_workers(plan, one.passes[0], tile)}){average}."
        yield f"Its one pass: {computes_text(one.stage.passes[0])}."
        return
    yield f"{start}, in {len(one.passes):,} passes{average}."
    dearest = sorted(range(len(one.passes)), key=lambda n: -one.stage.passes[n].cycles)[:_MOST_PASSES]
    if len(dearest) < len(one.passes):
        yield f"These are the {len(dearest)} longest."
    for number in sorted(dearest):
        named, how = one.stage.passes[number], _workers(plan, one.passes[number], tile)
        cost = f"{named.cycles:,} cycles ({how})" if named.cycles else "on other tiles"
        yield f"Pass {number + 1}, {cost}: {computes_text(named)}."


def _workers(plan: PlanSummary, step: PassActivity, tile: int) -> str:
    vertices = " + ".join(kind for kind, runs in step.vertices.items() if runs[tile])
    return f"{vertices} on {step.workers[tile]} of {plan.target.workers} workers"


def _leaving(plan: PlanSummary, level: Level, following: Level) -> Iterator[str]:
    """Why the next stage has more partials to gather than there are tiles."""
    tiles, left, had = len(level.tiles), int(following.values.sum()), int(level.values.sum())
    if tiles == left:
        if not level.stage and tiles > 1:
            yield f"An output's {had:,} inputs lie on up to {tiles:,} tiles, and each leaves one partial."
    elif left == had:
        yield f"None of an output's {had:,} values is merged yet."
    else:
        each = f"{left // tiles}" if left % tiles == 0 else f"about {left / tiles:.1f}"
        yield (
            f"A tile does not merge all that it has of an output, which would take another pass: "
            f"it keeps {each} partials apart, so {_tiles(tiles, 'leave')} {left:,} for the next stage."
        )


def _sentence(technique: Technique) -> str:
    return f"{technique.phrase.capitalize()}: {technique.meaning}."


def _tiles(count: int, verb: str) -> str:
    return counted(count, f"tile {verb}s", f"tiles {verb}")
