"""The whole listing: what it computes, a key to its notation, and a function for each step."""

import keyword
import re
from collections.abc import Iterable, Sequence

import numpy as np

from ....vertices.specs import Kind
from ...formula.formula import Formula, Step
from ...schedules.data import JointData, MappedTensor, ScheduleData
from ...schedules.steps import Compute, Exchange, spec_indices
from ..source import buffer_sizes, machine, members, output_entries, step_touches
from .nests import LOOP_VARIABLES
from .page import Page, comment
from .statements import (
    Names,
    Statement,
    compute_statements,
    exchange_statements,
    input_statements,
    output_statements,
)

# What a call or an argument means. The heading explains those that the listing uses.
_CALLS = {
    "send(": "send(a, b, count): copies count elements from a to b. All sends of a step read memory as it "
    "was before the step, and sends of the same a and count are one multicast.",
    "fetch(": "fetch(x[i], b, count): sends elements of x from where they start, a send for each starts_at.",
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
_NOTATION = (
    "Steps run in order, and tiles wait for each other only at an exchange. Within a step, loops only list "
    "what happens, in any order. Tensors are flattened, b[i] is the address of element i, and // rounds down."
)
_RESERVED = {
    *LOOP_VARIABLES,
    *[
        "g",
        "n",
        "s",
        "t",
        "x",
        "y",
        "slot",
        "of",
        "tile",
        "worker",
        "range",
        "enumerate",
        "buffer",
        "send",
        "fetch",
    ],
}
_OURS = re.compile(
    r"(step_|[xy])\d+|(starts|ends)(_at)?"
    r"|(g|sender|src|other|dst|worker|count|outputs|partials|stride|outer|rows|vertex|region|turn|trips|run"
    r"|index|first)\d?(_.*)?"
)


def pseudocode(schedule: ScheduleData | JointData) -> str:
    """The schedule as loops and formulas in Python's syntax."""
    parts, page = members(schedule), Page()
    names = _names(parts)
    both = list(zip(parts, names, strict=True))
    declared = [_declarations(part, its) for part, its in both]

    def add(name: str, remark: str, step: int, statements: Iterable[Statement]) -> None:
        before = [line for each in declared for line in each.get(step, ())]
        page.function(name, remark, before, statements)

    add(
        "starts",
        "Where the input starts.",
        -1,
        (s for part, its in both for s in input_statements(part, its)),
    )
    for index, steps in enumerate(zip(*(part.steps for part in parts), strict=True)):
        statements = (s for step, pair in zip(steps, both, strict=True) for s in _statements(step, *pair))
        add(f"step_{index}", f"Step {index}, {_remark(steps, parts)}.", index, statements)
    old = " With update, the old values start there." * any(part.updates for part in parts)
    statements = (s for part, its in both for s in output_statements(part, its))
    add("ends", f"Where the result ends.{old}", len(parts[0].steps), statements)
    page.lines[:0] = _heading(schedule, names, "\n".join(page.lines))
    return page.text()


def _statements(step: Exchange | Compute, part: ScheduleData, names: Names) -> Iterable[Statement]:
    if isinstance(step, Exchange):
        return exchange_statements(step.transfers, part, names)
    return compute_statements(step, part, names)


def _heading(schedule: ScheduleData | JointData, names: list[Names], body: str) -> list[str]:
    parts = members(schedule)
    target, rows = parts[0].target, parts[0].target.vertex_table.rows
    lines = [
        line
        for part, its in zip(parts, names, strict=True)
        for sentence in _problem(part, its)
        for line in comment(sentence)
    ]
    chips = f" Tile t is on chip t // {target.tiles}." * (target.chips > 1)
    lines += comment(f"{schedule.cycles:,} model cycles on {machine(target)}.{chips}")
    lines += comment(_NOTATION)
    steps = [step for part in parts for step in part.steps if isinstance(step, Compute)]
    meanings = []
    for index in sorted({int(index) for step in steps for index in np.unique(spec_indices(step.vertices))}):
        own = f"the target's own vertex {rows[index].name!a}. " * (index >= len(Kind))
        op = "op, " * (rows[index].kind is not Kind.CAST)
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


def _remark(steps: Sequence[Exchange | Compute], parts: Sequence[ScheduleData]) -> str:
    if isinstance(steps[0], Compute):
        tiles = np.concatenate([step.vertices["tile"] for step in steps if isinstance(step, Compute)])
        return f"compute: {_count(len(tiles), 'vertex', 'vertices')} on {_tiles(tiles)}"
    moves = np.concatenate([step.transfers for step in steps if isinstance(step, Exchange)])
    senders, receivers, per_chip = moves["src_tile"], moves["dst_tile"], parts[0].target.tiles
    crossing = int((senders // per_chip != receivers // per_chip).sum())
    count = _count(len(moves), "transfer", "transfers")
    text = f"exchange: {count} from {_tiles(senders)} to {_tiles(receivers)}"
    return text + f", {crossing:,} of them between chips" * bool(crossing)


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _tiles(tiles: np.ndarray) -> str:
    return _count(len(np.unique(tiles)), "tile", "tiles")


def _declarations(part: ScheduleData, names: Names) -> dict[int, list[str]]:
    """The line for each buffer, under the step that first uses it. The inputs' are under -1."""
    inputs, outputs = range(len(part.inputs)), set(output_entries(part)["buffer"].tolist())
    first = dict.fromkeys([*inputs, *(outputs if part.updates else ())], -1)
    last = {}
    for index, step in enumerate(part.steps):
        for buffer in np.unique(np.concatenate([buffer for _, buffer, _ in step_touches(step)])).tolist():
            first.setdefault(buffer, index)
            last[buffer] = index
    lines: dict[int, list[str]] = {}
    for buffer, ((given, dtype), sizes) in enumerate(
        zip(part.buffers.items(), buffer_sizes(part), strict=True)
    ):
        if sizes.any():
            name, least = names.buffers[buffer], sizes[sizes > 0].min()
            notes = [
                f"on {_tiles(np.flatnonzero(sizes))}",
                *[f"some use only {least}"] * int(least < sizes.max()),
            ]
            if buffer not in inputs and buffer in last and buffer not in outputs:
                notes.append(f"free after step {last[buffer]}")
            if given != "in" and name != names.prefix + given:
                notes.append(f"{given!a} in the schedule")
            line = f'{name} = buffer("{dtype}", {sizes.max()})  # {"; ".join(notes)}'
            lines.setdefault(first.get(buffer, len(part.steps)), []).append(line)
    return lines


def _names(parts: Sequence[ScheduleData]) -> list[Names]:
    """Names that are safe in code. Users name buffers and vertices, and harmless names are kept."""
    taken: set[str] = set()

    def safe(name: str, stand_in: str) -> str:
        plain = re.fullmatch(r"[a-z][a-z0-9_]{0,30}", name) and not _OURS.fullmatch(name)
        name = name if plain and name not in _RESERVED and not keyword.iskeyword(name) else stand_in
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    def tensor_names(stem: str, tensors: Sequence[MappedTensor]) -> list[str]:
        return [
            stem if one.name is None else safe(f"{stem}_{one.name}", f"{stem}_{n}")
            for n, one in enumerate(tensors)
        ]

    vertices = [safe(name, f"vertex{n}") for n, name in enumerate(parts[0].target.vertex_table.names)]
    found = []
    for index, part in enumerate(parts):
        member, prefix = (str(index), f"r{index}_") if len(parts) > 1 else ("", "")
        given = [f"in_{one.name}" if one.name else "input" for one in part.inputs]
        given += list(part.buffers)[len(given) :]
        buffers = [safe(prefix + name, f"{prefix}buffer{n}") for n, name in enumerate(given)]
        inputs = tensor_names(f"x{member}", part.inputs)
        results = tensor_names(f"y{member}", part.results)
        found.append(Names(inputs, results, prefix, buffers, vertices))
    return found
