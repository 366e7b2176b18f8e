"""Three textbook collectives as outside planners, for the layout `partials`.

    tilereduce bench --family partials --planner examples/rivals/textbook.py:ring

Tile r, a rank, starts with partial r of every output. Each collective cuts the outputs into a chunk for each
rank, and first leaves each chunk reduced on its rank (a reduce-scatter). For a replicated result an
all-gather of the same pattern follows. Any other placement takes one more exchange.
`pieces.py` turns these moves into the transfers and vertices of a schedule.
"""

from collections.abc import Callable, Iterator

from pieces import Piece, ScheduleWriter, ranks_of

from tilereduce.planner import BenchProblem, NoPlanError, Schedule

Chunks = list[tuple[int, int]]
"""For each rank, the outputs `lo` to `hi` that it finishes. They follow each other, and may be empty."""


def ring(problem: BenchProblem) -> Schedule:
    """Each chunk goes round the ranks, and each adds its own partial: P − 1 exchanges."""
    return _quickest(problem, _ring, ranks_of(problem))


def halving_doubling(problem: BenchProblem) -> Schedule:
    """Pairs of ranks swap halves of what they have left: log₂ P exchanges, and as many to gather.

    Ranks beyond the greatest power of two first hand their partials to a partner.
    """
    return _quickest(problem, _halving_doubling, 1 << max(ranks_of(problem).bit_length() - 1, 0))


def all_pairs(problem: BenchProblem) -> Schedule:
    """Every rank sends each chunk straight to the rank that finishes it: one exchange."""
    return _quickest(problem, _all_pairs, ranks_of(problem))


def _ring(writer: ScheduleWriter, chunks: Chunks) -> None:
    ranks = len(chunks)
    owners = [rank for rank, (lo, hi) in enumerate(chunks) if lo < hi]
    busy = sum(min(-(-(hi - lo) // writer.grain), writer.problem.target.workers) for lo, hi in chunks)
    writer.require_room("vertices", (ranks - 1) * busy)
    moving = [writer.inputs[(owner + 1) % ranks].part(*chunks[owner]) for owner in owners]
    own = writer.widen(writer.inputs) if ranks > 2 else writer.inputs  # once, not in every step
    for _ in range(ranks - 1):
        arrived = writer.exchange([(piece, (piece.tile + 1) % ranks) for piece in moving])
        moving = writer.merge([(piece, own[piece.tile].part(piece.lo, piece.hi)) for piece in arrived])
    moving = writer.finish(moving)
    if not writer.replicated:
        return writer.deliver()
    for _ in range(ranks - 1):
        moving = writer.exchange([(piece, (piece.tile + 1) % ranks) for piece in moving])


def _halving_doubling(writer: ScheduleWriter, chunks: Chunks) -> None:
    ranks, held = len(chunks), dict(enumerate(writer.inputs))

    def share(rank: int, group: int) -> tuple[int, int]:
        """The outputs of the `group` neighbouring ranks that `rank` is among."""
        first = rank - rank % group
        return chunks[first][0], chunks[first + group - 1][1]

    def send_and_merge(moves: list[tuple[Piece, int]]) -> dict[int, Piece]:
        arrived = writer.exchange(moves)
        merged = writer.merge([(piece, held[piece.tile].part(piece.lo, piece.hi)) for piece in arrived])
        return {piece.tile: piece for piece in merged}

    extras = range(ranks, len(held))
    held |= send_and_merge([(held.pop(rank), rank - ranks) for rank in extras])
    distances = [1 << bit for bit in range(ranks.bit_length() - 1)]
    for far in reversed(distances):
        held = send_and_merge(
            [(piece.part(*share(rank ^ far, far)), rank ^ far) for rank, piece in held.items()]
        )
    writer.finish(list(held.values()))
    if not writer.replicated:
        return writer.deliver()
    for far in distances:
        writer.exchange([(writer.result(rank, *share(rank, far)), rank ^ far) for rank in range(ranks)])
    writer.exchange([(writer.result(rank - ranks, *share(0, ranks)), rank) for rank in extras])


def _all_pairs(writer: ScheduleWriter, chunks: Chunks) -> None:
    own = [writer.inputs[rank].part(lo, hi) for rank, (lo, hi) in enumerate(chunks) if lo < hi]
    held = {piece.tile: [piece] for piece in own}
    for stack in writer.collect(own):
        held[stack.tile].append(stack)
    # Each pass halves the rows on every tile: a stack's first half meets its second, and odd rows each other.
    for _ in range((len(chunks) - 1).bit_length()):
        pairs = []
        for tile, pieces in held.items():
            odd = [piece.last_row() for piece in pieces if piece.rows % 2]
            held[tile] = [odd.pop()] if len(odd) % 2 else []
            pairs += [piece.halves() for piece in pieces if piece.rows > 1]
            pairs += zip(odd[::2], odd[1::2], strict=True)
        for piece in writer.merge(pairs):
            held[piece.tile].append(piece)
    writer.finish([piece for [piece] in held.values()])
    writer.deliver()


def _quickest(
    problem: BenchProblem, collective: Callable[[ScheduleWriter, Chunks], None], ranks: int
) -> Schedule:
    schedules = []
    for chunks in _ways_to_cut(ScheduleWriter(problem), ranks):
        collective(writer := ScheduleWriter(problem), chunks)
        if schedule := writer.schedule():
            schedules.append(schedule)
    if not schedules:
        raise NoPlanError("it does not fit in a tile's memory")
    return min(schedules, key=lambda schedule: schedule.cycles)


def _ways_to_cut(writer: ScheduleWriter, ranks: int) -> Iterator[Chunks]:
    """Even chunks; and if the ranks are to end with a range each, those ranges, which need no delivery.

    For a result on one rank, the second way makes the ring a chain and the halving a binomial tree.
    """
    outputs, grain, wanted = writer.outputs, writer.grain, writer.problem.wanted
    size = -(-outputs // (ranks * grain)) * grain
    yield (even := [(min(rank * size, outputs), min(rank * size + size, outputs)) for rank in range(ranks)])
    chunks, end = [], 0
    for ranges in (wanted or [])[:ranks]:
        start = end
        if len(ranges) == 1 and ranges[0][0] == start and start % grain == 0:
            end = ranges[0][1]
        chunks.append((start, end))
    if end == outputs and chunks != even and not writer.replicated:
        yield chunks
