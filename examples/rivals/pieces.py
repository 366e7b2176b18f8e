"""Writes the schedule of a collective, for `textbook.py`. It uses only tilereduce's public interface.

A collective moves and merges pieces: runs of partial results on a tile. Each call here adds the steps for
all tiles at once. Three habits keep the schedule legal on a strict target:

- Pieces start on 8 bytes, in every type that is in use.
- Each step writes a new buffer, so no pass reads what it writes, and memory is free again soon.
- Input travels in its own type, and is cast to the partials type just before it is merged.

Finished results lie in one buffer, each at its own index, where they can be gathered without a copy.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from tilereduce.planner import BenchProblem, NoPlanError, Reduction, Schedule
from tilereduce.planner.replay import measure

SIZES = {"half": 2, "float": 4, "int": 4, "unsigned": 4, "bool": 1}
MERGES = ("add", "mul", "max", "min", "logical_and", "logical_or")  # what the vertex `binary` can do
MOST = {"transfers": 4_000_000, "vertices": 500_000}
"""In one schedule. As Python lists and dicts, more take gigabytes."""


class Piece(NamedTuple):
    """The outputs `lo` to `hi`, each merged from `partials` inputs, in `buffer` from `at` on.

    A stack has several such `rows`, `pitch` elements apart.
    """

    tile: int
    buffer: str
    at: int
    lo: int
    hi: int
    partials: int = 1
    rows: int = 1
    pitch: int = 0

    @property
    def size(self) -> int:
        """Elements from its first to its last."""
        return (self.rows - 1) * self.pitch + self.hi - self.lo

    def part(self, lo: int, hi: int) -> "Piece":
        """Some of its outputs."""
        return Piece(self.tile, self.buffer, self.at + lo - self.lo, lo, hi, self.partials)

    def halves(self) -> tuple["Piece", "Piece"]:
        """A stack's first rows, and as many after them."""
        first = self._replace(rows=self.rows // 2)
        return first, first._replace(at=self.at + first.rows * self.pitch)

    def last_row(self) -> "Piece":
        """The row that `halves` leaves over, if the rows are odd."""
        return self._replace(at=self.at + (self.rows - 1) * self.pitch, rows=1)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def ranks_of(problem: BenchProblem) -> int:
    """How many partials each output has."""
    if not isinstance(problem.reduction, Reduction):
        raise NoPlanError("it takes a reduction, not a formula")
    return problem.reduction.depth


class ScheduleWriter:
    """Collects the steps of one schedule."""

    def __init__(self, problem: BenchProblem) -> None:
        reduction = problem.reduction
        if problem.layout != "partials" or not reduction.elements:
            raise NoPlanError("it needs the layout partials, and some input")
        if reduction.op not in MERGES or reduction.scale is not None or reduction.update:
            raise NoPlanError(f"it does only {', '.join(MERGES)}, with no scale or update")
        self.problem, self.depth, self.outputs = problem, reduction.depth, reduction.outputs
        self.op, self.partials_type = str(reduction.op), str(reduction.partials_type)
        self.buffers = {"in": str(reduction.dtype), "result": str(reduction.out_dtype)}
        self.grain = 8 // min(SIZES[dtype] for dtype in (*self.buffers.values(), self.partials_type))
        self.inputs = [Piece(rank, "in", 0, 0, self.outputs) for rank in range(self.depth)]
        everywhere = [[[0, self.outputs]]] * self.depth + [[]] * (problem.target.total_tiles - self.depth)
        self.replicated = problem.wanted == everywhere
        self.finished: list[Piece] = []
        self._steps: list[dict[str, Any]] = []
        self._ends: Counter[tuple[int, str]] = Counter()  # how far each tile has filled each buffer
        self._rows: Counter[str] = Counter()

    def result(self, tile: int, lo: int, hi: int) -> Piece:
        """The place of finished outputs."""
        return Piece(tile, "result", lo, lo, hi, self.depth)

    def exchange(self, moves: list[tuple[Piece, int]]) -> list[Piece]:
        """Sends each piece to its tile, and returns the copies. Empty pieces are dropped."""
        pieces = [piece for piece, _ in moves if piece.size]
        copies = [self._place(piece, tile, self.buffers[piece.buffer]) for piece, tile in moves if piece.size]
        self._add("exchange", "transfers", list(map(self._transfer, pieces, copies)))
        return copies

    def collect(self, own: list[Piece]) -> list[Piece]:
        """Sends to each piece's tile all other ranks' input for the same outputs, as one stack."""
        self.require_room("transfers", len(own) * (self.depth - 1))
        stacks, transfers = [], []
        for piece in own if self.depth > 1 else ():
            rows = piece._replace(rows=self.depth - 1, pitch=round_up(piece.size, self.grain))
            stacks.append(stack := self._place(rows, piece.tile, self.buffers["in"]))
            _, *source, tile, buffer, at, count = self._transfer(piece, stack)
            others = (rank for rank in range(self.depth) if rank != tile)
            transfers += [
                (rank, *source, tile, buffer, at + n * rows.pitch, count) for n, rank in enumerate(others)
            ]
        self._add("exchange", "transfers", transfers)
        return stacks

    def widen(self, pieces: list[Piece]) -> list[Piece]:
        """The pieces in the partials type."""
        return self._cast(
            pieces, self.partials_type, lambda piece: self.buffers[piece.buffer] == self.partials_type
        )

    def merge(self, pairs: list[tuple[Piece, Piece]]) -> list[Piece]:
        """Combines each pair of pieces, which lie on one tile."""
        operands, jobs = self.widen([piece for pair in pairs for piece in pair]), []
        for first, second in zip(operands[::2], operands[1::2], strict=True):
            both = first._replace(partials=first.partials + second.partials)
            jobs.append(
                {"src": first, "other": second, "dst": self._place(both, both.tile, self.partials_type)}
            )
        self._compute({"vertex": "binary", "op": self.op}, jobs)
        return [job["dst"] for job in jobs]

    def finish(self, pieces: list[Piece]) -> list[Piece]:
        """Brings fully reduced pieces into the result's type and buffer."""
        self.finished = self._cast(pieces, self.buffers["result"], lambda piece: piece.buffer == "result")
        self.finished.sort(key=lambda piece: piece.lo)
        return self.finished

    def deliver(self) -> None:
        """Sends finished results straight to the other tiles that want them, in whole words."""
        word, starts = 4 // SIZES[self.buffers["result"]], [piece.lo for piece in self.finished]
        moves = []
        for tile, ranges in enumerate(self.problem.wanted or []):
            sent = 0  # two ranges may share a word
            for lo, hi in ranges:
                lo, sent = max(lo - lo % word, sent), round_up(hi, word)
                for piece in self.finished[bisect_right(starts, lo) - 1 : bisect_right(starts, sent - 1)]:
                    if piece.tile != tile and max(lo, piece.lo) < min(sent, piece.hi):
                        moves.append((piece.part(max(lo, piece.lo), min(sent, piece.hi)), tile))
            self.require_room("transfers", len(moves))
        self.exchange(moves)

    def schedule(self) -> Schedule | None:
        """The schedule with its cycles counted, or `None` if it does not fit in memory."""
        problem = self.problem
        output = [(piece.tile, piece.lo, piece.hi) for piece in self.finished]
        if problem.wanted is not None:
            output = [(tile, lo, hi) for tile, ranges in enumerate(problem.wanted) for lo, hi in ranges]
        document = {
            "format": "tilereduce-schedule",
            "version": 3,
            "target": problem.target.to_dict(),
            "problem": problem.reduction.to_dict(),
            "cycles": 0,
            "buffers": self.buffers,
            "input": problem.input_mapping,
            "steps": self._steps,
            "output": [[tile, "result", lo, lo, hi] for tile, lo, hi in output],
        }
        schedule = Schedule.from_dict(document)
        self._steps.clear()
        measured = measure(schedule)
        fits = measured.peak_bytes <= problem.target.bytes_per_tile
        return replace(schedule, cycles=measured.cycles) if fits else None

    def _place(self, piece: Piece, tile: int, dtype: str) -> Piece:
        """Room on `tile` for the next step to write the piece."""
        if piece.partials == self.depth and dtype == self.buffers["result"]:
            return self.result(tile, piece.lo, piece.hi)
        buffer = f"{dtype}_{len(self._steps)}"
        self.buffers[buffer], at = dtype, self._ends[tile, buffer]
        self._ends[tile, buffer] = at + round_up(piece.size, self.grain)
        return Piece(tile, buffer, at, *piece[3:])

    def _transfer(self, piece: Piece, copy: Piece) -> tuple[Any, ...]:
        """Only the last outputs can end inside a word. What follows them is never used."""
        count = round_up(piece.size, 4 // SIZES[self.buffers[piece.buffer]])
        return piece.tile, piece.buffer, piece.at, copy.tile, copy.buffer, copy.at, count

    def _cast(self, pieces: list[Piece], dtype: str, stays: Callable[[Piece], bool]) -> list[Piece]:
        copies = {piece: self._place(piece, piece.tile, dtype) for piece in pieces if not stays(piece)}
        self._compute({"vertex": "cast"}, [{"src": piece, "dst": copy} for piece, copy in copies.items()])
        return [copies.get(piece, piece) for piece in pieces]

    def _compute(self, vertex: dict[str, str], jobs: list[dict[str, Piece]]) -> None:
        """Lays each tile's jobs end to end, and gives every worker an equal share."""
        tiles, vertices = defaultdict(list), []
        for job in jobs:
            tiles[job["dst"].tile].append(job)
        for tile, some in tiles.items():
            total = sum(round_up(job["dst"].size, self.grain) for job in some)
            share = round_up(-(-total // self.problem.target.workers), self.grain)
            done = 0
            for job in some:
                at, size = 0, job["dst"].size
                while at < size:
                    worker, used = divmod(done + at, share)
                    edges = {key: (piece.buffer, piece.at + at) for key, piece in job.items()}
                    count = min(share - used, size - at)
                    vertices.append({"tile": tile, "worker": worker, "outputs": count, **vertex, **edges})
                    at += count
                done += round_up(size, self.grain)
        self._add("compute", "vertices", vertices)

    def _add(self, kind: str, key: str, rows: list[Any]) -> None:
        self.require_room(key, len(rows))
        self._rows[key] += len(rows)
        self._ends.clear()
        if rows:
            self._steps.append({"kind": kind, key: rows})

    def require_room(self, key: str, rows: int) -> None:
        """Gives up if so many more transfers or vertices would make the schedule too long."""
        if self._rows[key] + rows > MOST[key]:
            raise NoPlanError(f"its schedule would have more than {MOST[key]:,} {key}")
