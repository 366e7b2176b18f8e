"""Methods that only copy a job's rows, so that quicker vertices can read them.

A cast within one type needs no alignment. It moves a whole box, each of its planes, or each of its rows onto
8 bytes; or it brings the other rows into line with the first, which stays where it is. A cast to the
partials type serves vertices that cannot read the input's.
"""

from collections.abc import Iterator

import numpy as np

from ...vertices.counting import Count, round_up
from ..support.tables import Mask
from .divisions import divide, split
from .jobs import Jobs, Methods, Style
from .toolkit import Tool, Toolkit

_FEW = 4  # rows, up to which it matters that one of them need not be copied


def methods(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, _: bool) -> Iterator[Methods]:
    """The copies that bring something into line, or that widen the type."""
    a, r, b, sa, sr, at = jobs.a, jobs.r, jobs.b, jobs.sa, jobs.sr, jobs.at % kit.period
    period = max(tool.then.period, tool.dst_grain)
    plane, rows, alone = (r - 1) * sr + b, r + jobs.extra, able & (jobs.extra == 0)
    found: list[Methods] = []

    def copy(these: Mask, planes: Count, span: Count, lead: Count = 0, **more: Count) -> None:
        if these.any():
            shape = {"planes": planes, "span": span, "width": lead + span, "dst_at": lead, "left": rows}
            found.append(Methods.of(len(a), job=np.arange(len(a)), style=Style.LINES, **shape, **more)[these])

    whole = (a - 1) * sa + plane
    if tool.variant.dst is not kit.spec.src:
        needed = alone & ((r > 1) | (not kit.spec.plain))
        copy(needed, 1, whole, at % tool.align, dst_a=sa, dst_r=sr, size=at % tool.align + whole)
    elif tool.align == 1:
        odd_rows, odd_planes, step = (
            (r > 1) & (sr % kit.period > 0),
            sa % kit.period > 0,
            round_up(plane, period),
        )
        # A strided vertex reads odd rows wherever they start, so it only gains by having them all in line.
        kept = alone & (~odd_rows | (sr == 1) | (not kit.has_strided))
        copy(kept & (at > 0) & (whole < 2 * a * r * b), 1, whole, dst_a=sa, dst_r=sr, size=whole)
        by_plane = kept & (a > 1) & (odd_planes | (at > 0)) & (plane < 2 * r * b)
        copy(by_plane, a, plane, dst_a=step, dst_r=sr, size=a * step)
        pitch, odd = round_up(b, period), odd_rows | odd_planes | (at > 0) | (jobs.extra > 0)
        copy(
            able & odd & ((sr > 1) | (jobs.extra > 0) | (r <= _FEW) | (not kit.has_strided)),
            a * rows,
            b,
            lines=rows,
            dst_a=rows * pitch,
            dst_r=pitch,
            size=a * rows * pitch,
        )
        pitch, sparing = (
            round_up(at + b, period),
            alone & odd_rows & ~odd_planes & (r <= _FEW) & bool(kit.pairing),
        )
        step = (r - 1) * pitch
        copy(sparing, a * (r - 1), b, at, lines=r - 1, extra=1, dst_a=step, dst_r=pitch, size=a * step)
    if found:
        grain = max(tool.align, tool.line.vector)
        yield divide(
            kit, tool, *split(kit, tool, jobs, Methods.concat(found).replace(stride=grain), False), grain
        )
