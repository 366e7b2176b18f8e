"""Fills the template `program.cpp` with a schedule's tables, and says in its heading what to expect of it."""

import textwrap
from importlib.resources import files
from string import Template

import numpy as np

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ...schedules.data import JointData, ScheduleData
from ...schedules.steps import Exchange, Kind, Table
from ..source import buffer_sizes, input_offsets, machine, turns
from .literals import TYPES, Tables, number, string
from .trial import trial_fields
from .vertices import VertexBatch, batches

_HEADING = """\
THIS CODE HAS NEVER BEEN BUILT WITH THE REAL POPLAR SDK. It was written from PopLibs' public source, and has \
only been run against a stand-in for the calls that it makes.

Poplar decides for itself which worker runs each vertex and in what order, where each buffer lies in memory, \
how copies become exchange code and multicasts, and where the syncs fall. Its cycles will differ.

To run it:
    g++ -std=c++17 THIS.cpp -lpoplar -lpopops -lpoputil -o trial && ./trial SCHEDULE.json > cycles.csv
It checks the result, and on an IPU prints the measured cycles as a row for `tilereduce fit`.

To use it in your own graph:
    #define TILEREDUCE_NO_MAIN
    #define TILEREDUCE_NAME mine  // the namespace, so that one program can hold several plans
    #include "THIS.cpp"
and call mine::addReduction, which is at the end of this file."""


def poplar_program(schedule: ScheduleData | JointData) -> str:
    """C++ that adds the reduction to a Poplar graph, with a `main` that runs, checks and times it."""
    if isinstance(schedule, JointData):
        raise ValueError(
            "a Poplar program holds one reduction, and this is a joint schedule; "
            "plan each alone, or emit pseudocode"
        )
    problem, target, tables = schedule.plain, schedule.target, Tables()
    if problem is None:
        found = (
            "this is a formula" if schedule.operation == "formula" else f"{schedule.operation} is a composite"
        )
        raise ValueError(f"a Poplar program holds a plain reduction, and {found}; emit pseudocode")
    buffers = ", ".join(
        f"{{{string(schedule.label_name(name))}, {TYPES[dtype]}}}" for name, dtype in schedule.buffers.items()
    )
    fields = {
        "chips": str(target.chips),
        "tilesPerChip": str(target.tiles),
        "shape": _sizes(problem.shape),
        "outShape": _sizes(problem.out_shape),
        "outType": TYPES[problem.out_dtype],
        "update": str(problem.update).lower(),
        "buffers": f"{{{buffers}}}",
        **_places(schedule, tables),
    }
    lines, notes = _steps(schedule, tables)
    text = {
        name: files(__package__).joinpath(f"{name}.hpp").read_text("utf-8") for name in ("graph", "trial")
    }
    return Template(files(__package__).joinpath("program.cpp").read_text("utf-8")).substitute(
        text,
        heading=_heading(schedule, notes),
        tables="\n".join(tables.arrays),
        plan="\n".join([*(f"  p.{name} = {value};" for name, value in fields.items()), *lines]),
        check="\n".join(f"  t.{name} = {value};" for name, value in trial_fields(problem).items()),
        old_parameter=" const poplar::Tensor &old," if problem.update else "",
        old="&old" if problem.update else "nullptr",
    )


def _sizes(shape: tuple[int, ...]) -> str:
    return f"{{{', '.join(map(str, shape))}}}"


def _places(schedule: ScheduleData, tables: Tables) -> dict[str, str]:
    """The tables of each buffer's size on each tile, and of where the input and the result lie."""
    sizes, ranges, out = buffer_sizes(schedule), schedule.inputs[0].mapping, schedule.results[0].mapping
    buffer, tile = np.nonzero(sizes)
    held = {"tile": ranges["tile"], "at": input_offsets(ranges), "begin": ranges["lo"]}
    ends = {"tile": out["tile"], "buffer": out["buffer"], "at": out["at"], "begin": out["lo"]}
    return {
        "sizes": tables.add("Sizes", {"buffer": buffer, "tile": tile, "size": sizes[buffer, tile]}, ["tile"]),
        "input": tables.add("Input", held | {"count": ranges["hi"] - ranges["lo"]}, ["tile", "at"]),
        "output": tables.add("Result", ends | {"count": out["hi"] - out["lo"]}, ["tile", "at", "begin"]),
    }


def _steps(schedule: ScheduleData, tables: Tables) -> tuple[list[str], list[str]]:
    """The statements that list the steps, and the ways in which Poplar will depart from them."""
    lines: list[str] = []
    found: list[VertexBatch] = []
    split = []
    for index, step in enumerate(schedule.steps):
        try:
            if isinstance(step, Exchange):
                lines += _exchange(step.transfers, index, tables)
                continue
            turn = turns(step, list(schedule.buffers.values()), whole_words=True)
            if turn.any():
                split.append(index)
            for each in np.unique(turn):
                its = list(batches(step, np.flatnonzero(turn == each), schedule))
                lines += _compute(its, index, tables)
                found += its
        except ValueError as error:
            raise ValueError(f"step {index} cannot be written for Poplar: {error}") from None
    return lines, _notes(schedule, found, split)


def _exchange(transfers: Table, index: int, tables: Tables) -> list[str]:
    if not len(transfers):
        return []
    _require_apart(transfers)
    keys = ("src_tile", "src_at", "dst_tile", "dst_at", "src", "dst", "count")
    columns = {key.replace("_", " "): transfers[key] for key in keys}
    table = tables.add(f"Step {index}, transfers", columns, list(columns)[:4])
    return [f"  p.steps.push_back({{{table}, {{}}}});"]


def _require_apart(transfers: Table) -> None:
    """An exchange reads memory as it was before the step. A Copy promises no such thing."""
    count = transfers["count"]
    tiles = int(max(transfers["src_tile"].max(), transfers["dst_tile"].max())) + 1
    pitch = int((np.maximum(transfers["src_at"], transfers["dst_at"]) + count).max())
    src, dst = (
        (transfers[e] * tiles + transfers[f"{e}_tile"]) * pitch + transfers[f"{e}_at"] for e in ("src", "dst")
    )
    hit = np.searchsorted(np.sort(dst), src + count) > np.searchsorted(np.sort(dst + count), src, "right")
    if hit.any():
        tile = transfers["src_tile"][hit.argmax()]
        raise ValueError(
            f"tile {tile} sends elements that the same exchange overwrites, and a Copy may not overlap"
        )


def _compute(found: list[VertexBatch], index: int, tables: Tables) -> list[str]:
    lines = ["  p.steps.push_back({{}, {"]
    for batch in found:
        kind = batch.variant.kind
        places: list[str] = [name for name in ("tile", "dst at", "src at") if name in batch.columns]
        table = tables.add(f"Step {index}, {kind.label}", batch.columns, places)
        rest = [*map(str, batch.buffers), str(batch.scaled).lower(), number(batch.value), table]
        lines += [f"    {{Form::{kind.label.title()},", f"     templateVertex({batch.class_name}),"]
        lines.append(f"     {', '.join(rest)}}},")
    return [*lines, "  }});"]


def _notes(schedule: ScheduleData, found: list[VertexBatch], split: list[int]) -> list[str]:
    notes = []
    if misaligned := sum(batch.misaligned for batch in found):
        notes.append(
            f"Misaligned edges: {misaligned:,}. The target is not strict, and these do not start where "
            "PopLibs' vertices declare. Poplar should add a copy for each, which keeps the result right but "
            "costs cycles that the model has not counted."
        )
    if split:
        notes.append(
            f"Steps that take several compute sets: {', '.join(map(str, split))}. In these, vertices "
            "of one worker write into the same word, and Poplar could run them at the same time."
        )
    reducing = [batch.variant for batch in found if batch.variant.kind <= Kind.REGIONS]
    if any(variant.src is DType.HALF and variant.op in (Op.LOG_ADD, Op.MUL) for variant in reducing):
        notes.append(
            f"PopLibs' vertices take the {schedule.operation} of halves in half, even when they write float."
        )
    problem = schedule.plain
    assert problem is not None
    if problem.op in (Op.MAX, Op.MIN) and problem.dtype.floating:
        notes.append(
            "On an IPU, a float max or min starts from an infinity. PopLibs' C++ vertices, which IPUModel "
            "runs, start from a finite value, so there infinite inputs alone give a finite result. Do not "
            "rely on infinities in half."
        )
    if problem.op is Op.LOG_ADD:
        notes.append(
            "Write -65504 for the logarithm of 0, as PopLibs does. On an IPU, a strided log_add starts from "
            "its first row, so two leading rows of -inf give NaN."
        )
    if problem.dtype is DType.INT and problem.partials_type.floating and not problem.out_dtype.floating:
        notes.append(
            "The ints are summed and scaled in float, and the last cast truncates. PopLibs takes the scale "
            "as a float too, so a result that is a whole number may come out one nearer to 0."
        )
    return notes


def _heading(schedule: ScheduleData, notes: list[str]) -> str:
    cost = f"{schedule.cycles:,} model cycles on {machine(schedule.target)}"
    title = f"{schedule.problem}\n{cost}. Written by tilereduce."
    lines = "\n\n".join([title, _HEADING, *notes]).splitlines()
    return "\n".join(f"// {row}".rstrip() for line in lines for row in textwrap.wrap(line, 113) or [""])
