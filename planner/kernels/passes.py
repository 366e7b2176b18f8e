"""Follows the chosen methods from boxes to results, and notes the strips and the memory that each takes."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..support.tables import Column, Ints, Rows, expand, offsets
from .choice import SPLITS, choose, is_done, may_stop
from .divisions import stray_shapes
from .jobs import Jobs, Methods, Style
from .pairs import halvings
from .specs import NEVER, KernelSpec
from .strips import Strips
from .toolkit import Tool, Toolkit

_SLACK = 64  # cycles, beyond a sixteenth, by which a kernel's estimate may be over its count


class Work(Rows):
    """Jobs in their places. Each is part of `box`, from its output `out` on, and goes on in pass `turn`.

    The job's workers are numbered from `bundle` on, until the tile's real ones are assigned.
    """

    tile = Column()
    box = Column()
    goal = Column()  # which of the caller's goals it serves
    lean = Column()  # whether it takes the kernel that leaves nothing between passes
    out = Column()
    turn = Column()
    workers = Column()
    bundle = Column()
    buffer = Column()
    at = Column()
    a = Column(1)
    r = Column(1)
    b = Column(1)
    sa = Column()
    sr = Column()
    extra = Column()
    other = Column()  # the extra rows' buffer, address and distance between planes
    other_at = Column()
    other_sa = Column()

    def simplest(self, kit: Toolkit) -> tuple["Work", Jobs]:
        """The same work in its simplest form, and its jobs."""
        unlike = (self.extra > 0) & (
            ((self.at - self.other_at) | (self.sa - self.other_sa) * (self.a > 1)) % kit.period > 0
        )
        shape = {name: getattr(self, name) for name in ("a", "r", "b", "sa", "sr", "at", "extra", "workers")}
        jobs = Jobs.of(len(self), **shape, unlike=unlike).simplest(kit.modulus)
        return self.replace(a=jobs.a, b=jobs.b, sa=jobs.sa, sr=jobs.sr), jobs


class Passes:
    """The strips of kernels that run side by side. New buffers are numbered from `first_buffer` on.

    A kernel that is sure not to take `under` so many cycles counts as impossible.
    """

    def __init__(self, first_buffer: int, under: int = NEVER) -> None:
        self.strips: list[Strips] = []
        self.tools: list[Tool] = []
        self.buffers: list[DType] = []
        self.results: list[Work] = [Work.of(0)]
        self.impossible: list[tuple[KernelSpec, Ints]] = []
        """Tiles with work that no vertex can do."""
        self.under, self._first_buffer = under, first_buffer

    def reduce(
        self, kit: Toolkit, work: Work, keep: int = 1, splits: int = SPLITS, fresh: bool = True
    ) -> None:
        """Adds the passes that take `work` to at most `keep` rows. `fresh` rows are no pass's results."""
        if not len(work):
            return
        work, jobs = work.simplest(kit)
        done = (jobs.r + jobs.extra == 1) & kit.settled if fresh else is_done(kit, jobs)
        if done.any():
            self.results.append(work[done])
            work, jobs = work[~done], jobs[~done]
            if not len(work):
                return
        under = min(self.under + self.under // 16 + _SLACK, NEVER) if fresh and not kit.spec.lean else NEVER
        methods = choose(kit, jobs, keep, splits, under)
        possible, stops = methods.total < NEVER, may_stop(kit, methods, keep) | (methods.gap > 0)
        if not possible.all():
            self.impossible.append((kit.spec, work.tile[~possible]))
        following: dict[Toolkit, list[Work]] = {}
        use = np.where(possible, methods.tool * Style.COUNT + methods.style, -1)
        for key in np.flatnonzero(np.bincount(use[possible])).tolist():
            these, tool, style = use == key, kit.tools[key // Style.COUNT], key % Style.COUNT
            some, theirs = (work, methods) if these.all() else (work[these], methods[these])
            if style == Style.PAIRS:
                left = self._pairs(kit, tool, some, jobs[these])
            else:
                left = self._one_pass(kit, tool, some, theirs, style == Style.LINES)
            if (stop := stops[these]).any():
                self.results.append(_scattered(left[stop], theirs[stop]))
                left = left[~stop]
            following.setdefault(tool.then, []).append(left)
        for then, lefts in following.items():
            self.reduce(then, Work.concat(lefts), 1, max(splits - 1, 0), fresh=False)

    def add(self, tool: Tool, strips: Strips) -> None:
        """Notes strips of one tool."""
        if len(strips):
            self.tools += [tool] * (tool not in self.tools)
            self.strips.append(strips.replace(tool=self.tools.index(tool)))

    def allocate(self, kit: Toolkit, tool: Tool, tile: Ints, turn: Ints, size: Ints) -> tuple[Ints, Ints]:
        """The buffer and the address of new memory. No pass may read a buffer that it writes, so each turn
        has its own."""
        dtype, (lo, hi) = tool.variant.dst, (int(turn.min()), int(turn.max()))
        number, count = self._first_buffer + len(self.buffers), hi - lo + 1
        self.buffers += [dtype] * count
        return number + turn - lo, offsets(
            tile * count + turn - lo, round_up(size, kit.alignment // dtype.size)
        )

    def _one_pass(self, kit: Toolkit, tool: Tool, work: Work, methods: Methods, lines: bool) -> Work:
        dst, base = self.allocate(kit, tool, work.tile, work.turn, methods.size + methods.gap * work.workers)
        pieces, spread = ceil_div(methods.width, methods.per_b), methods.spread > 0
        # With several planes for a worker, each piece of the columns is a strip. Else they are one.
        apart = (methods.per_a > 1) & ~spread
        pitch = np.where(apart | spread, methods.per_b, pieces * methods.per_b)
        share = np.where(spread, methods.spread, methods.per_a * methods.per_b)
        pieces = np.where(apart, pieces, 1)
        job, nth = expand(pieces * (methods.planes if lines else methods.bands))
        one, method, (nth, piece) = work[job], methods[job], divmod(nth, pieces[job])
        column = piece * method.per_b
        if lines:
            place = _line(tool, one, method, nth) | {"offset": nth * pitch[job], "worker": piece}
        else:
            place = {
                "planes": method.planes, "length": method.width, "worker": nth * pieces[job] + piece,
                "rows": np.minimum(method.band, method.rows - nth * method.band), "src": one.buffer,
                "src_at": one.at + method.head + nth * method.band * method.stride,
                "dst_at": method.main_at + nth * method.dst_band,
            }  # fmt: skip
        for name, more in (
            ("src_at", column),
            ("dst_at", base[job] + column),
            ("length", -column),
            ("worker", one.bundle),
        ):
            place[name] = place[name] + more
        strips = Strips.of(
            len(job), **place, tile=one.tile, turn=one.turn, stride=method.stride, pitch=pitch[job],
            share=share[job], worker_step=pieces[job] * method.bands, gap=method.gap, src_step=one.sa,
            dst=dst[job], dst_step=method.dst_a,
        )  # fmt: skip
        self.add(tool, strips)
        if (strays := methods.head + methods.tail > 0).any():
            # They go to the first worker of the last band, or to a spare one for each group of planes.
            cuts = ceil_div(methods.width, methods.per_b)
            spare = ceil_div(work.a, methods.per_a) * methods.bands * cuts
            worker = np.where(methods.spare, spare, (methods.bands - 1) * pieces)
            step = np.where(methods.spare, 1, methods.bands * cuts)
            target = work.replace(bundle=work.bundle + worker, workers=step, other=dst, other_at=base)
            self.strays(tool, target[strays], methods[strays])
        first = {"other": work.buffer, "other_at": work.at, "other_sa": work.sa}  # a row that was spared
        return work.replace(
            **first, turn=work.turn + 1, buffer=dst, at=base + methods.dst_at, r=methods.left - methods.extra,
            sa=methods.dst_a, sr=methods.dst_r, extra=methods.extra,
        )  # fmt: skip

    def strays(self, tool: Tool, work: Work, methods: Methods) -> None:
        """Adds the strips of heads and tails. `other` has their memory, and `workers` the step in workers."""
        assert tool.stray is not None
        count, lead, head, tail = stray_shapes(tool, work.at, methods)
        job, nth = expand(count + (tail > 0))
        one, method, is_head = work[job], methods[job], nth < count[job]
        end, before = method.main_at + method.bands * method.dst_band, method.main_at > 0
        head_at = np.where(before, method.dst_at, end) + nth * method.dst_r - lead[job]
        length = np.where(is_head, head[job], tail[job])
        strips = Strips.of(
            len(job), tile=one.tile, turn=one.turn, planes=one.a, length=length,
            stride=tool.stray.line.vector, pitch=length, share=length * method.per_a, worker=one.bundle,
            worker_step=one.workers, src=one.buffer,
            src_at=one.at + np.where(is_head, nth - lead[job], method.head + method.rows * method.stride),
            src_step=one.sa, dst=one.other, dst_step=method.dst_a,
            dst_at=one.other_at + np.where(is_head, head_at, end + method.head * ~before),
        )  # fmt: skip
        self.add(tool.stray, strips)

    def _pairs(self, kit: Toolkit, tool: Tool, work: Work, jobs: Jobs) -> Work:
        """Each place is an array of (buffer, address, distance between planes)."""
        group, tail, half, odd, lengths, widths, share, trim, sizes, _ = halvings(tool, jobs)
        main, waiting = (
            np.array([work.buffer, work.at, work.sa]),
            np.array([work.other, work.other_at, work.other_sa]),
        )
        along, step = np.array([[0], [1], [0]]) * work.sr, sizes.sum(axis=0) + work.sa % tool.align
        turn, job = np.nonzero(lengths.any(axis=0))
        made = np.array([0 * step, 0 * step, step])
        size = (work.a * step)[turn, job] + tool.align
        made[:2, turn, job] = self.allocate(kit, tool, work.tile[job], work.turn[job] + turn, size)
        made[1] += work.at % tool.align
        last, operands, ends = (
            main,
            np.zeros((3, 3, *lengths.shape), np.int64),
            main + along * (work.r - tail),
        )
        for n in range(int(turn.max()) + 1):
            halves, middle = half[n] > 0, main + along * half[n] * group
            spare, other = 2 * middle - main, made[:, n] + np.array([[0], [1], [0]]) * sizes[0, n]
            closes = ~halves & ~(odd[n] & (lengths[1, n] > (tail - 1) * work.sr + work.b))
            closes &= (tail > 0) & (lengths[1, n] > 0)
            operands[:, :, 0, n] = main, middle, made[:, n]
            operands[:, :, 1, n] = np.where(closes, last, spare), np.where(closes, ends, waiting), other
            waiting = np.where(lengths[1, n] > 0, other, np.where(odd[n] & halves, spare, waiting))
            main = np.where(halves, made[:, n], main)
            last = np.where(halves, main, np.where((lengths[1, n] > 0) & ~closes, other, last))
        pair, turn, job = np.nonzero(lengths)
        # Planes that start at different places in 8 bytes each get a strip.
        uniform = work.sa[job] % tool.align == 0
        which, plane = expand(np.where(uniform, 1, work.a[job]))
        pair, turn, job, one = pair[which], turn[which], job[which], work[job[which]]
        lead, pitch = (one.at + plane * one.sa) % tool.align, widths.sum(axis=0)[turn, job]
        places: dict[str, Count] = {}
        for name, (buffer, at, sa) in zip(
            ("src", "other", "dst"), operands[:, :, pair, turn, job], strict=True
        ):
            places |= {name: buffer, f"{name}_at": at + plane * sa - lead, f"{name}_step": sa}
        strips = Strips.of(
            len(job), **places, tile=one.tile, turn=one.turn + turn,
            planes=np.where(uniform[which], one.a, 1), length=lead + lengths[pair, turn, job],
            offset=plane * pitch + pair * widths[0, turn, job], pitch=pitch, share=share[turn, job],
            trim=trim[job], worker=one.bundle,
        )  # fmt: skip
        self.add(tool, strips)
        return work.replace(
            turn=work.turn + lengths.any(axis=0).sum(axis=0), buffer=last[0], at=last[1] + tail * work.sr,
            sa=last[2], r=group - tail, extra=tail, other=waiting[0], other_at=waiting[1],
            other_sa=waiting[2],
        )  # fmt: skip


def _line(tool: Tool, work: Work, methods: Methods, nth: Ints) -> dict[str, Count]:
    """Where the `nth` line of each job lies, from the aligned element before it, and where it goes."""
    plane, line = divmod(nth, methods.lines)
    row = line + methods.extra
    elsewhere = row >= work.r
    at = np.where(
        elsewhere, work.other_at + plane * work.other_sa - work.r * work.sr, work.at + plane * work.sa
    )
    at += row * work.sr
    lead = np.where(methods.extra, methods.dst_at, at % max(tool.align, tool.column))
    return {
        "length": round_up(lead + methods.span, tool.column),
        "rows": 1 if tool.kind is Kind.CAST else ceil_div(work.r - line, methods.lines),
        "src": np.where(elsewhere, work.other, work.buffer),
        "src_at": at - lead,
        "dst_at": methods.dst_at + plane * methods.dst_a + line * methods.dst_r - lead,
    }


def _scattered(work: Work, methods: Methods) -> Work:
    """Finished work, with the results that were scattered seen as a plane for each worker, and the rest."""
    if not (gaps := methods.gap > 0).any():
        return work
    some, methods = work[gaps], methods[gaps]
    share = methods.per_a * methods.per_b
    whole, rest = divmod(some.a * some.b, share)
    some = some.replace(a=whole, b=share, sa=share + methods.gap)
    last = some.replace(a=1, b=rest, out=some.out + whole * share, at=some.at + whole * some.sa)
    return Work.concat([work[~gaps], some[whole > 0], last[rest > 0]])
