"""Plan files: a plan's problem and decisions as small JSON, to keep, edit and count again."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from difflib import get_close_matches
from typing import Any

from ...vertices.counting import ceil_div, listed
from ...vertices.names import unknown
from ..analysis.naming import Subject, layout_argument, out_layout_argument
from ..builder.program import Program
from ..composites.decisions import Choices, CompositeDecisions
from ..composites.indices.trees import IndexTree
from ..composites.lower import build_composite
from ..formula.formula import Formula
from ..layout.posing import make_problem
from ..layout.problem import Problem
from ..layout.specs import is_named
from ..lowering.decisions import Block, Decisions
from ..lowering.first_stage import with_block
from ..lowering.lower import build
from ..lowering.partials import PartialMatrix
from ..lowering.progress import Progress
from ..lowering.stage_decision import StageDecision
from ..lowering.start import Positive, Round
from ..problem.constraints import Constraints, from_fields
from ..problem.effort import Effort
from ..problem.reduction import Reduction
from ..problem.targets import TargetSpec, resolve_target
from ..schedules.migration import migrated
from ..support.tables import ints
from ..support.values import shown
from .decision_records import decisions_from_json, decisions_to_json, record_from_json
from .plan_migration import migrated_decisions

FORMAT, VERSION = "tilereduce-plan", 3
_REQUIRED = ("format", "version", "problem", "target", "layout", "decisions")
_KEYS = (*_REQUIRED, "strategy", "cycles", "limits_hit", "out_layout", "constraints", "effort")
_COMPOSITE_KEYS = ("method", "options", "choices", "reductions", "pieces", "indices", "rounds", "block")
_MOST_TASKS = 1 << 18
_MOST_TRANSFERS = 5_000_000
_FULL_STAGES = 8  # a whole plan may have this many times what one stage may
_BYTE_PRICES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 32, 64, 256, 1024)  # in cycles


def to_document(
    problem: Problem, decisions: Decisions, strategy: str, cycles: int, limits_hit: Sequence[str] = ()
) -> dict[str, Any]:
    """The content of a plan file."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "strategy": strategy,
        "cycles": cycles,
        "limits_hit": list(limits_hit),
        "problem": problem.subject.to_dict(),
        "target": problem.target.to_dict(),
        "layout": layout_argument(problem),
        "out_layout": out_layout_argument(problem),
        "constraints": problem.constraints.to_dict(),
        **({"effort": effort} if (effort := problem.effort.to_dict()) else {}),
        "decisions": saved_decisions(decisions),
    }


def saved_decisions(decisions: Decisions) -> dict[str, Any]:
    """The decisions as a plan file has them."""
    if isinstance(decisions, CompositeDecisions):
        return _composite_values(decisions)
    return decisions_to_json(decisions)


def decisions_of(saved: Any, is_composite: bool) -> Decisions:
    """The decisions that `saved_decisions` gave, or that someone has edited since."""
    return _composite_decisions(saved) if is_composite else decisions_from_json(saved)


def to_text(document: dict[str, Any]) -> str:
    """JSON with a line for each key, and the decisions spread out for editing."""
    lines = []
    for key, value in document.items():
        text = json.dumps(value, indent=2 if key == "decisions" else None)
        lines.append(f'  "{key}": ' + text.replace("\n", "\n  "))
    return "{\n" + ",\n".join(lines) + "\n}\n"


def from_document(
    document: Any, target: TargetSpec | None = None, **overrides: Any
) -> tuple[Problem, Decisions, str]:
    """The problem, the decisions and the strategy's name in a plan file, on its own target or on `target`."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'not a plan file: it lacks "format": "{FORMAT}"')
    if (version := document.get("version")) not in range(1, VERSION + 1) or isinstance(version, bool):
        raise ValueError(
            f"plan format version {shown(version)} is unknown; this reads versions 1 to {VERSION}"
        )
    absent = [key for key in _KEYS if key not in document]
    for key in document:  # other keys are the user's own, unless they look like a slip for one of ours
        if key not in _KEYS and get_close_matches(key.lower(), absent, cutoff=0.8):
            raise unknown("key", key, _KEYS)
    for key in _REQUIRED:
        if key not in document:
            raise ValueError(f"the key {key!r} is missing")
    if not isinstance(strategy := document.get("strategy", "saved"), str):
        raise ValueError(f"strategy must be a name, not {shown(strategy)}")
    if not isinstance(document["target"], dict):
        raise ValueError("target must be an object")
    version = int(document["version"])
    document = migrated(document, version)
    own = resolve_target(document["target"])
    subject = _subject(document["problem"])
    is_plain = isinstance(subject, Reduction) and not subject.composite
    values = migrated_decisions(document["decisions"]) if version < VERSION else document["decisions"]
    decisions = decisions_of(values, is_composite=not is_plain)
    if version < VERSION and isinstance(decisions, CompositeDecisions):  # they knew no other way
        decisions = replace(decisions, choices=replace(decisions.choices, separate_updates=True))
    chip = own if target is None else resolve_target(target)
    problem = make_problem(
        subject,
        resolve_target(chip, **overrides),
        _inline("layout", document["layout"]),
        _inline("out_layout", document.get("out_layout")),
        from_fields(Constraints, "constraints", document.get("constraints", {})),
        document.get("effort", {}),
    )
    return problem, decisions, strategy


def saved_limits(document: dict[str, Any], cycles: int) -> tuple[str, ...]:
    """The effort limits that cut the plan's search. They say nothing of a plan whose count has changed."""
    names = listed("limits_hit", document.get("limits_hit", []))
    for name in names:
        if name not in (known := [field.name for field in fields(Effort)]):
            raise unknown("effort limit", name, known)
    return tuple(names) if document.get("cycles") == cycles else ()


def program_of(problem: Problem, decisions: Decisions) -> Program:
    """The program of a plan's decisions, which someone may have edited.

    Kernels are not saved, and today's quickest may need more memory than those that the plan was made with.
    If they do not fit, the price of a byte is raised until leaner ones do.
    """
    if isinstance(decisions, CompositeDecisions):
        return build_composite(problem, decisions, program_of)
    _require_countable(problem, decisions)
    program = build(problem, decisions)
    if program.fits:
        return program
    leaner = (build(replace(problem, byte_price=price), decisions) for price in _BYTE_PRICES)
    return next((one for one in leaner if one.fits), program)


def _subject(values: Any) -> Subject:
    if isinstance(values, dict) and values.get("op") == "formula":
        return Formula.from_dict(values)
    reduction: Reduction = from_fields(Reduction, "problem", values)
    return reduction


def _inline(key: str, spec: object) -> object:
    """A plan file is complete in itself: it never makes us open another file."""
    for one in spec.values() if isinstance(spec, dict) else [spec]:
        if isinstance(one, str) and not is_named(one, output=key == "out_layout"):
            raise ValueError(f"{key} must be a layout's name or the lists of a mapping, not {shown(one)}")
    return spec


def _composite_values(decisions: CompositeDecisions) -> dict[str, Any]:
    values = asdict(decisions) | {"reductions": [decisions_to_json(one) for one in decisions.reductions]}
    return {key: values[key] for key in _COMPOSITE_KEYS}


def _composite_decisions(values: Any) -> Decisions:
    if not isinstance(values, dict):
        raise ValueError("decisions must be an object")
    for key in values:
        if key not in _COMPOSITE_KEYS:
            raise unknown("key of a composite's decisions", key, _COMPOSITE_KEYS)
    if not isinstance(reductions := values.get("reductions", []), list | tuple):
        raise ValueError("reductions must be a list that has the decisions of each")
    parts = {
        "choices": from_fields(Choices, "choices", values.get("choices", {})),
        "options": record_from_json(values.get("options", []), tuple[str, ...], "decisions.options"),
        "reductions": tuple(
            decisions_from_json(one, f"decisions.reductions[{n}]") for n, one in enumerate(reductions)
        ),
        "indices": record_from_json(values.get("indices", []), tuple[IndexTree, ...], "decisions.indices"),
        "pieces": record_from_json(values.get("pieces", 1), Positive, "decisions.pieces"),
        "rounds": record_from_json(values.get("rounds", 1), Positive, "decisions.rounds"),
        "block": record_from_json(values.get("block"), Block | None, "decisions.block"),
    }
    decisions: Decisions = from_fields(CompositeDecisions, "decisions", values | parts)
    return decisions


def _require_countable(problem: Problem, decisions: Decisions) -> None:
    """Refuses stages so fine that merely counting them would take minutes and gigabytes."""
    if not problem.reduction.elements:
        return
    problem = with_block(problem, decisions.block)
    rounds = decisions.rounds
    started = decisions.start.begin(Progress.blank(problem), Round(rounds=rounds, splits=decisions.splits))
    tiles = problem.target.total_tiles
    share = 0.0
    for matrix, chain in zip(started.matrices, decisions.chains, strict=False):
        if matrix is None:
            continue
        limits = {"tasks": _MOST_TASKS, "transfers": max(_MOST_TRANSFERS, 4 * tiles**2) + len(matrix.boxes)}
        for stage, sizes in enumerate(_sizes(problem, matrix, chain), 1):
            for (what, limit), size in zip(limits.items(), sizes, strict=True):
                share += rounds * size / limit
                if size > limit:
                    raise ValueError(
                        f"stage {stage} has about {size:,} {what}, over the limit of {limit:,}; "
                        "raise its width, panel or factor"
                    )
    if share > _FULL_STAGES:
        raise ValueError("the plan has too many transfers to count; use fewer rounds or wider stages")


def _sizes(
    problem: Problem, matrix: PartialMatrix, chain: Sequence[StageDecision]
) -> Iterator[tuple[int, int]]:
    """About how many tasks each stage has, and at least how many transfers."""
    columns = matrix.columns
    depth = matrix.depth
    depths = matrix.boxes.depth
    widths = matrix.boxes.width
    alike = 1  # each box stands for so many
    wanted = problem.wanted
    for n, step in enumerate(chain, 1):
        is_last = n == len(chain)
        factor = depth if is_last else min(step.factor, depth)
        width = step.width
        copies = 1.0  # of each output, where every tile that wants one computes it
        if is_last and wanted is not None and (step.ending.direct or problem.reduction.update):
            width = columns
            copies = int(wanted.size.sum()) / problem.reduction.outputs
        piece = min(width, step.panel) if 1 < step.panel < step.width and not matrix.down else width
        transfers = (ceil_div(depths, factor) * ceil_div(widths, piece)).sum(dtype=float) * alike * copies
        tasks = ceil_div(depth, factor) * ceil_div(columns, width)
        yield min(tasks, int(transfers)), int(transfers)
        depth = ceil_div(depth, factor) * min(step.keep, factor)
        span = min(width, columns)
        depths = ints([1])
        widths = ints([span])
        alike = depth * ceil_div(columns, span)
