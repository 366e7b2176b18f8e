"""The whole listing: what it computes, a key to its notation, and a function for each step."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from ....vertices.specs import Kind
from ...formula.formula import Formula, Step
from ...schedules.data import JointData, MappedTensor, ScheduleData
from ...schedules.steps import Compute, Exchange, spec_indices
from ..source import buffer_sizes, machine, members
from . import one_tile
from .names import Names, names_for
from .padding import padding_by_step
from .page import Page, comment
from .remarks import BEFORE_ALL_STEPS, declarations, step_remark
from .statements import (
    Statement,
    Wording,
    call_statements,
    calls_of,
    exchange_statements,
    input_statements,
    output_statements,
)

# What a call or an argument means. The heading explains those that the listing uses.
_CALLS = {
    "send(": "send(a, b, count): copies count elements from a to b. All sends of a step read memory as it "
    "was before the step, and sends of the same a and count are one multicast.",
    "fetch(": "fetch(x[i], b, count): sends elements of x from where they start, a send for each starts_at.",
    "padding": "padding: elements that fill up a word or a row. They hold the identity of op, or were never "
    "written, and change no result.",
}
_OPTIONS = {
    ".of(": "tile[t].of(b): the same as tile[t].b, for a buffer that is chosen from a list.",
    "outer=": "outer: takes in that many such blocks of rows, outer_stride apart.",
    "scale=": "scale: multiplies the result (log_add adds it).",
    "update=": "update: combines the result with the old dst.",
    "turn=": "turn: a worker's vertices with a lower turn (0 if not given) go first.",
}
_MEANINGS = {
    Kind.STRIDED: "dst[o] = op of src[o + stride * p] over p < partials, for o < outputs.",
    Kind.CONTINUOUS: "dst[o] = op of src[partials * o + p] over p < partials, for o < outputs.",
    Kind.SINGLE: "dst[0] = op of src[p] over p < partials.",
    Kind.REGIONS: "a call gives count elements, as rows of outputs. A worker's calls with the same vertex "
    "are one vertex, and those with the same region too (both 0 if not given) reduce to one row at dst.",
    Kind.CAST: "dst[o] = src[o], converted, for o < outputs.",
    Kind.FILL: "dst[o] = the identity of op, for o < outputs.",
    Kind.BINARY: "dst[o] = src[o] op other[o], for o < outputs.",
    Kind.UNARY: "dst[o] = op(src[o]), for o < outputs.",
    Kind.BROADCAST: "dst[outputs * r + o] = src[outputs * r + o] op other[r] (or op constant), for r < rows "
    "(1 if not given) and o < outputs.",
    Kind.VECTOR: "dst[outputs * r + o] = src[outputs * r + o] op other[o], for r < rows and o < outputs.",
    Kind.ARG: "dst[0] = op of src[p] over p < partials. For the least p that has that value, index[0] = "
    "first + p, or else other[p].",
}
_ONE_TILE = "An exchange lists what the tile sends, and then what it receives."
_NOTATION = (
    "Steps run in order, and tiles wait for each other only at an exchange. Within a step, loops only list "
    "what happens, in any order. Tensors are flattened, b[i] is the address of element i, and // rounds down."
)


def pseudocode(schedule: ScheduleData | JointData, tile: int | None = None) -> str:
    """The schedule as loops and formulas in Python's syntax; or one tile's share of it, with no loops."""
    parts = members(schedule)
    page = Page()
    names = names_for(parts)
    listed = [_Member(part, its_names, tile) for part, its_names in zip(parts, names, strict=True)]

    def add(name: str, remark: str, step: int, statements: Iterable[Iterable[Statement]]) -> None:
        before = [line for member in listed for line in member.declarations.get(step, ())]
        page.function(name, remark, before, chain.from_iterable(statements))

    add("starts", "Where the input starts.", BEFORE_ALL_STEPS, (member.starts() for member in listed))
    for index in range(len(parts[0].steps)):
        remark = step_remark(index, parts, [member.padding[index] for member in listed], tile)
        add(f"step_{index}", remark, index, (member.step(index) for member in listed))
    old = " With update, the old values start there." if any(part.updates for part in parts) else ""
    add("ends", f"Where the result ends.{old}", len(parts[0].steps), (member.ends() for member in listed))
    page.lines[:0] = _heading(schedule, names, tile, "\n".join(page.lines))
    return page.text()


class _Member:
    """What the listing has of one member of a schedule, for all tiles or for one."""

    def __init__(self, schedule: ScheduleData, names: Names, tile: int | None) -> None:
        self._schedule = schedule
        self._names = names
        self._tile = tile
        sizes = buffer_sizes(schedule)
        self.declarations = declarations(schedule, names, sizes, tile)
        self.padding = padding_by_step(schedule, sizes)

    def starts(self) -> Iterable[Statement]:
        if self._tile is not None:
            return one_tile.starts_on(self._tile, self._schedule, self._names)
        return input_statements(self._schedule, Wording(self._names))

    def step(self, index: int) -> Iterable[Statement]:
        step = self._schedule.steps[index]
        if self._tile is not None:
            return one_tile.step_on(self._tile, step, self._schedule, self._names, self.padding[index])
        if isinstance(step, Exchange):
            return exchange_statements(step.transfers, self._schedule, Wording(self._names))
        return call_statements(calls_of(step, self._schedule), Wording(self._names))

    def ends(self) -> Iterable[Statement]:
        if self._tile is not None:
            return one_tile.ends_on(self._tile, self._schedule, self._names)
        return output_statements(self._schedule, Wording(self._names))


def _heading(
    schedule: ScheduleData | JointData, names: list[Names], tile: int | None, body: str
) -> list[str]:
    """The comments before the `body`: what is computed, on what, and a key to the calls that the body has."""
    parts = members(schedule)
    target = parts[0].target
    rows = parts[0].target.vertex_table.rows
    lines = []
    for part, its_names in zip(parts, names, strict=True):
        for sentence in _problem(part, its_names):
            lines += comment(sentence)
    chips = f" Tile t is on chip t // {target.tiles}." if target.chips > 1 else ""
    lines += comment(f"{schedule.cycles:,} model cycles on {machine(target)}.{chips}")
    if tile is not None:
        lines += comment(f"This is the program of tile {tile}. {_ONE_TILE}")
    lines += comment(_NOTATION)
    steps = [step for part in parts for step in part.steps if isinstance(step, Compute)]
    meanings = []
    for index in sorted({int(index) for step in steps for index in np.unique(spec_indices(step.vertices))}):
        own = f"the target's own vertex {rows[index].name!a}. " if index >= len(Kind) else ""
        op = "" if rows[index].kind is Kind.CAST else "op, "
        if f".{names[0].vertices[index]}(" in body:
            meanings.append(f"{names[0].vertices[index]}({op}...): {own}{_MEANINGS[rows[index].kind]}")
    calls = [text for sign, text in _CALLS.items() if sign in body]
    options = " ".join(text for sign, text in _OPTIONS.items() if sign in body)
    for text in [*calls, *meanings, options]:
        lines += comment(text, hanging="    ")
    return lines


def _problem(part: ScheduleData, names: Names) -> list[str]:
    """What a schedule computes, in sentences. The user's names are quoted, with escapes."""
    problem = part.problem
    if not isinstance(problem, Formula):
        return [f"{names.results[0]} = {problem}; the input is {names.inputs[0]}."]

    def described(role: str, tensors: Sequence[MappedTensor], called: Sequence[str]) -> list[str]:
        return [
            f"{name} is the {role} {tensor.name!a}, {tensor.dtype} {list(tensor.shape)}."
            for tensor, name in zip(tensors, called, strict=True)
        ]

    return [
        "A formula with fast math." if problem.fast_math else "A formula.",
        *described("input", part.inputs, names.inputs),
        *map(_step, problem.steps),
        *described("result", part.results, names.results),
    ]


def _step(step: Step) -> str:
    arguments = [ascii(arg) for arg in step.args]
    for key, numbers in (("axes", step.axes), ("shape", step.shape)):
        if numbers is not None:
            arguments.append(f"{key}={list(numbers)}")
    return f"{step.name!a} = {step.op}({', '.join(arguments)})"
