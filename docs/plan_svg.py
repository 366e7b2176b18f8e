"""Draws plan.svg, the picture in the README, with the reports' own shapes: `python docs/plan_svg.py`."""

import textwrap
from pathlib import Path

from tilereduce.planner import Reduction, plan
from tilereduce.planner.analysis.stages import PARTS, numbered
from tilereduce.planner.reports.bars import segments
from tilereduce.planner.reports.trees import links_svg, places_of
from tilereduce.planner.support.wording import counted

# The picture has a background of its own, so it is legible whatever the page's theme.
STYLE = """
svg { font: 13px system-ui, sans-serif; --paper: #f6f8fa; --ink: #1f2328; }
@media (prefers-color-scheme: dark) { svg { --paper: #161b22; --ink: #e6edf3; } }
text { fill: var(--ink); } .paper { fill: var(--paper); } .faint { opacity: .7; } .bold { font-weight: 600; }
.sync { fill: #9a9a9a; } .exchange { fill: #e08a1e; } .compute, .tile { fill: #3583cc; }
.lines { fill: none; stroke: #e08a1e; stroke-width: 1.2; vector-effect: non-scaling-stroke; }
.wedges { fill: #e08a1e; opacity: .6; } .bound { stroke: var(--ink); stroke-dasharray: 4 3; }
"""
WIDTH, TOP, PITCH, ROW = 880, 84, 62, 24
TREE, TIME, SPAN = 225, 565, 295  # where the two drawings begin, and the width of each


def text(x, y, words, style="", anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" class="{style}" text-anchor="{anchor}">{words}</text>'


def framed(x, y, height, shapes):
    return f'<svg x="{x}" y="{y}" width="{SPAN}" height="{height}">{shapes}</svg>'


def tiles(count):
    """A box for each tile, or stripes where they would be too thin."""
    boxes = min(count, 72)
    pitch = SPAN / boxes
    width = min(0.7 * pitch, 16)
    path = "".join(
        f"M{(n + 0.5) * pitch - width / 2:.1f} 4h{width:.1f}v16h{-width:.1f}z" for n in range(boxes)
    )
    return f'<path class="tile" d="{path}"/>'


def picture(found):
    tree, stages = found.tree(), numbered(found.stages)
    levels, places = {level.stage: n for n, level in enumerate(tree.levels)}, places_of(tree)
    parts, start = [], 0
    for row, (number, stage) in enumerate(stages):
        y, n = TOP + row * PITCH, levels[number]
        count = len(tree.levels[n].tiles)
        lines = textwrap.wrap(stage.action, 24, max_lines=2, placeholder=" …")
        top = y + 17 - 8 * len(lines)
        parts += [
            *(text(20, top + 16 * nth, line, "bold") for nth, line in enumerate(lines)),
            text(20, top + 16 * len(lines), f"{counted(count, 'tile')} for this output", "faint"),
            framed(TREE, y, ROW, tiles(count)),
            framed(TIME, y, ROW, segments([stage], start, found.cycles)),
        ]
        if row:
            links = links_svg(tree.levels[n], places[n - 1], places[n])
            parts.append(framed(TREE, y - PITCH + ROW - 3, PITCH - ROW + 6, links))
        start += stage.cycles
    bottom, bound = y + ROW + 8, TIME + SPAN * found.lower_bound / found.cycles
    for n, part in enumerate(PARTS):
        x = TIME + (0, 66, 166)[n]
        parts.append(f'<rect class="{part}" x="{x}" y="20" width="11" height="11"/>')
        parts.append(text(x + 16, 30, part, "faint"))
    title = f"{found.reduction}, on {found.target.tiles:,} tiles"
    parts += [
        text(20, 30, title, "bold"),
        text(
            TREE + SPAN / 2,
            TOP - 14,
            f"the {found.reduction.depth:,} inputs of one output",
            "faint",
            "middle",
        ),
        text(TIME, TOP - 14, f"time: {found.cycles:,} model cycles", "faint"),
        f'<path class="bound" d="M{bound:.0f} {TOP}V{bottom}"/>',
        text(bound + 6, bottom + 18, f"no plan beats {found.lower_bound:,}", "faint", "end"),
    ]
    size = f'width="{WIDTH}" height="{bottom + 34}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {bottom + 34}" role="img">'
    top = f'<title>A plan for the {title}</title><style>{STYLE}</style><rect class="paper" {size} rx="8"/>'
    return "\n".join([head, top, *parts, "</svg>\n"])


if __name__ == "__main__":
    best = plan(Reduction((4, 3136, 8), axes=1, dtype="half"))
    Path(__file__).with_name("plan.svg").write_text(picture(best.summary), encoding="utf-8")
