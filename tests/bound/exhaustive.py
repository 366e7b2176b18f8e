"""The fewest cycles of a tiny reduction, by trying every schedule. It shares no reasoning with the bound.

A value is (output, inputs in it, type, its place in the tile's input or LOOSE). Every step that the rules
allow is tried: any vertices on any workers, and any values to any tiles. Vertices cost what the table says,
and exchanges what the fabric says. A value that has been written or sent may lie wherever suits the next
vertex, and rows are padded for nothing, so the result is at most the cycles of the best legal schedule.

Types must be a word long, or a tile's inputs must all be of one output.
"""

import heapq
import math
from collections import Counter
from functools import cache
from itertools import pairwise, product

from tilereduce.vertices.counting import round_up
from tilereduce.vertices.dtypes import DType
from tilereduce.vertices.specs import REDUCING, Kind

LOOSE = -1


def can_read(variant, values):
    """Whether those of one output's values that still lie in the input are where the vertex looks."""
    places = sorted(value[3] for value in values if value[3] != LOOSE)
    steps = [b - a for a, b in pairwise(places)]
    if variant.kind in (Kind.CONTINUOUS, Kind.SINGLE):
        return all(step == 1 for step in steps)
    return all(step % max(variant.column, variant.source_grain) == 0 for step in steps)


def partitions(items):
    if not items:
        yield ()
        return
    for rest in partitions(items[1:]):
        yield ((items[0],), *rest)
        for n, block in enumerate(rest):
            yield (*rest[:n], (items[0], *block), *rest[n + 1 :])


class Exhaustive:
    """`held[tile]` lists the output of each input there. `wanted[output]` is its tile, or `None`."""

    def __init__(self, reduction, target, held, wanted):
        self.reduction, self.target, self.wanted = reduction, target, wanted
        inputs = ([(out, 1, reduction.dtype, place) for place, out in enumerate(outs)] for outs in held)
        self.start = tuple(tuple(sorted(values)) for values in inputs)
        partials = reduction.partials_type
        self.wide = (DType.HALF, DType.FLOAT) if partials is DType.HALF else (partials,)
        for name in ("vertex", "worker", "passes", "bursts"):
            setattr(self, name, cache(getattr(self, name)))

    def vertex(self, groups):
        """The least cycles of one vertex. Each group is the values that it reads, and the type it writes."""
        sources = {value[2] for values, _ in groups for value in values}
        if len(sources) > 1 or len({dst for _, dst in groups}) > 1:
            return math.inf
        (src,), dst, least = sources, groups[0][1], math.inf
        for update in (False, True)[: 1 + (src is dst)]:
            rows = max(len(values) for values, _ in groups) - update
            if not rows or (
                update and any(all(value[3] != LOOSE for value in values) for values, _ in groups)
            ):
                continue
            for variant in self.target.vertex_table.variants(
                None, self.reduction.op, src, dst, update=update
            ):
                most = {Kind.CAST: 1, Kind.BINARY: 2}.get(variant.kind, 99 * (variant.kind in REDUCING))
                if rows > most or len(groups) > variant.max_outputs:
                    continue
                if not all(can_read(variant, values) for values, _ in groups):
                    continue
                outputs = round_up(len(groups), variant.column)
                padded = range(rows, rows + 8) if variant.kind in REDUCING else [1]
                least = min(least, variant.setup + min(variant.cycles(outputs, n, 1024) for n in padded))
        return least

    def worker(self, groups):
        return min(sum(self.vertex(block) for block in blocks) for blocks in partitions(groups))

    def written_types(self, values):
        inputs, reduction = sum(value[1] for value in values), self.reduction
        return {*self.wide, *[reduction.out_dtype] * (inputs == reduction.depth)}

    def passes(self, values):
        """What one pass can make of a tile's values, with its least cycles."""
        found = {}
        for blocks in {tuple(sorted(tuple(sorted(b)) for b in blocks)) for blocks in partitions(values)}:
            if any(len({value[0] for value in block}) > 1 for block in blocks):
                continue
            options = [[*self.written_types(block), *[None] * (len(block) == 1)] for block in blocks]
            for types in product(*options):
                groups = tuple((block, dst) for block, dst in zip(blocks, types, strict=True) if dst)
                if not groups or any(v[1] > 1 and v[2] not in self.wide for b, _ in groups for v in b):
                    continue
                shares = (shares for shares in partitions(groups) if len(shares) <= self.target.workers)
                slowest = min(max(map(self.worker, each)) for each in shares)
                after = [block[0] for block, dst in zip(blocks, types, strict=True) if not dst]
                after += [(block[0][0], sum(v[1] for v in block), dst, LOOSE) for block, dst in groups]
                if slowest < math.inf:
                    key = tuple(sorted(after))
                    found[key] = min(found.get(key, math.inf), self.target.pass_cycles(slowest))
        return found

    def bursts(self, values):
        """The same for any number of passes."""
        return dict(shortest_paths(values, lambda state: self.passes(state).items()))

    def steps(self, state):
        tiles, computing = state
        if computing:
            for outcome in product(*(self.bursts(values).items() for values in tiles)):
                yield (tuple(values for values, _ in outcome), False), max(time for _, time in outcome)
            return
        target, values = self.target, [(tile, value) for tile, held in enumerate(tiles) for value in held]
        for goals in product([None, *range(len(tiles))], repeat=len(values)):
            after, routes = [[] for _ in tiles], Counter()
            for (tile, value), goal in zip(values, goals, strict=True):
                after[tile if goal is None else goal].append(value if goal is None else (*value[:3], LOOSE))
                if goal is not None:
                    routes[tile, goal] += value[2].size
            if routes:
                yield (
                    (tuple(tuple(sorted(held)) for held in after), True),
                    exchange_cycles(target, frozenset(routes.items())),
                )

    def done(self, tiles):
        reduction = self.reduction
        return all(
            inputs == reduction.depth and dtype is reduction.out_dtype and self.wanted[out] in (None, tile)
            for tile, values in enumerate(tiles)
            for out, inputs, dtype, _ in values
        )

    def cycles(self):
        found = shortest_paths((self.start, True), self.steps)
        return next((time for (tiles, _), time in found if self.done(tiles)), math.inf)


@cache
def exchange_cycles(target, routes):
    """With one message of whole words for each (source, destination)."""
    size, count = Counter(), Counter()
    messages = [(source, goal, round_up(amount, 4)) for (source, goal), amount in routes]
    for source, goal, amount in messages:
        size.update({(source, "out"): amount, (goal, "in"): amount})
        count.update([(source, "out"), (goal, "in")])
    sources, goals, amounts = zip(*messages, strict=True)
    chips = [tile // target.tiles for tile in sources], [1 << tile // target.tiles for tile in goals]
    return target.fabric.cycles(
        max(size.values()), max(count.values()), *target.fabric.crossing(*chips, amounts)
    )


def shortest_paths(start, steps):
    queue, best, order = [(0, 0, start)], {start: 0}, 0
    while queue:
        time, _, state = heapq.heappop(queue)
        if time == best[state]:
            yield state, time
            for after, cycles in steps(state):
                if time + cycles < best.get(after, math.inf):
                    best[after], order = time + cycles, order + 1
                    heapq.heappush(queue, (time + cycles, order, after))
