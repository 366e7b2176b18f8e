"""What a listing says beside its statements: what each step does, and what each buffer holds."""

from collections.abc import Sequence

import numpy as np

from ...schedules.data import ScheduleData
from ...schedules.steps import Compute, Exchange
from ...support.tables import Ints
from ...support.wording import counted
from ..source import output_entries, step_touches
from .names import Names
from .page import WIDTH, comment, in_ascii

BEFORE_ALL_STEPS = -1
"""The step under which the buffers are declared that hold data from the start."""


def step_remark(index: int, parts: Sequence[ScheduleData], padding: Sequence[Ints], tile: int | None) -> str:
    """What the members do in a step, on all tiles or on one. `padding` is that of each member's rows."""
    steps = [part.steps[index] for part in parts]
    rows = [step.transfers if isinstance(step, Exchange) else step.vertices for step in steps]
    table = _joined(rows)
    wasted = _joined(padding)
    if isinstance(steps[0], Compute):
        if tile is not None:
            is_own = table["tile"] == tile
            table = table[is_own]
            wasted = wasted[is_own]
        text = f"compute: {counted(len(table), 'vertex', 'vertices')}"
        text += f" on {_tiles(table['tile'])}" if tile is None else ""
    elif tile is None:
        text = f"exchange: {_traffic(table, parts[0].target.tiles)}"
    else:
        is_sent = table["src_tile"] == tile
        is_received = table["dst_tile"] == tile
        table = table[is_sent | is_received]
        wasted = wasted[is_sent | is_received]
        sent = counted(int(is_sent.sum()), "transfer")
        text = f"exchange: {sent} out and {is_received.sum():,} in"

    sentences = [f"Step {index}, {text}."]
    verb = "computes" if isinstance(steps[0], Compute) else "carries"
    for number, step in enumerate(steps):
        if step.note and len(table):
            subject = "The step" if len(steps) == 1 else f"Member {number}"
            sentences.append(f"{subject} {verb}: {step.note}.")
    if wasted.any():
        sentences.append(f"That includes {counted(int(wasted.sum()), 'element')} of padding.")
    return " ".join(sentences)


def declarations(part: ScheduleData, names: Names, sizes: Ints, tile: int | None) -> dict[int, list[str]]:
    """The lines for each buffer, under the step that first uses it.

    `sizes` has the elements of each buffer on each tile. With a `tile`, only its own uses count.
    """
    inputs = range(len(part.inputs))
    ends = output_entries(part)
    outputs = _buffers_on(tile, ends["tile"], ends["buffer"])
    first = dict.fromkeys([*inputs, *(outputs if part.updates else ())], BEFORE_ALL_STEPS)
    last = {}
    for index, step in enumerate(part.steps):
        for tiles, buffers, _ in step_touches(step):
            for buffer in _buffers_on(tile, tiles, buffers):
                first.setdefault(buffer, index)
                last[buffer] = index
    lines: dict[int, list[str]] = {}
    for buffer, (given, dtype) in enumerate(part.buffers.items()):
        used = sizes[buffer] if tile is None else sizes[buffer, [tile]]
        if not used.any():
            continue
        name = names.buffers[buffer]
        notes = []
        if given in part.labels and buffer not in inputs and part.labels[given].holds != name:
            notes.append(part.labels[given].holds)
        if tile is None:
            notes.append(f"on {_tiles(np.flatnonzero(used))}")
        if (least := used[used > 0].min()) < used.max():
            notes.append(f"some use only {least}")
        if buffer not in inputs and buffer in last and buffer not in outputs:
            notes.append(f"free after step {last[buffer]}")
        if given != "in" and name != names.prefix + given:
            notes.append(f"{given!a} in the schedule")
        line = f'{name} = buffer("{dtype}", {used.max()})'
        lines.setdefault(first.get(buffer, len(part.steps)), []).extend(_commented(line, "; ".join(notes)))
    return lines


def _commented(line: str, remark: str) -> list[str]:
    """The line with the remark beside it, or above it if it is too long for that."""
    if not remark:
        return [line]
    beside = f"{line}  # {in_ascii(remark)}"
    return [beside] if len(beside) <= WIDTH else [*comment(remark), line]


def _buffers_on(tile: int | None, tiles: Ints, buffers: Ints) -> list[int]:
    used: list[int] = np.flatnonzero(
        np.bincount(buffers if tile is None else buffers[tiles == tile])
    ).tolist()
    return used


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _traffic(moves: np.ndarray, per_chip: int) -> str:
    senders = moves["src_tile"]
    receivers = moves["dst_tile"]
    crossing = int((senders // per_chip != receivers // per_chip).sum())
    text = f"{counted(len(moves), 'transfer')} from {_tiles(senders)} to {_tiles(receivers)}"
    return f"{text}, {crossing:,} of them between chips" if crossing else text


def _tiles(tiles: Ints) -> str:
    return counted(int(np.count_nonzero(np.bincount(tiles))), "tile")
