"""Plan files: a plan's problem and decisions as small JSON, to keep, edit and count again."""

import json
from dataclasses import asdict
from typing import Any

from ...model.target import Target
from ..layout.setting import Setting, make_setting
from ..problem.constraints import Constraints, from_fields
from ..problem.reduction import Reduction
from ..problem.targets import TargetSpec, resolve_target
from .decisions import Block, Decisions, Start, Step

FORMAT, VERSION = "tilereduce-plan", 1


def to_document(setting: Setting, decisions: Decisions, strategy: str, cycles: int) -> dict[str, Any]:
    """The content of a plan file."""
    assert setting.layout is not None
    return {
        "format": FORMAT,
        "version": VERSION,
        "strategy": strategy,
        "cycles": cycles,
        "problem": setting.reduction.to_dict(),
        "target": setting.target.to_dict(),
        "layout": setting.layout.spec,
        "out_layout": setting.destination.spec,
        "constraints": setting.constraints.to_dict(),
        "decisions": asdict(decisions),
    }


def to_text(document: dict[str, Any]) -> str:
    """JSON with a line for each key, and the decisions spread out for editing."""
    lines = []
    for key, value in document.items():
        text = json.dumps(value, indent=2 if key == "decisions" else None)
        lines.append(f'  "{key}": ' + text.replace("\n", "\n  "))
    return "{\n" + ",\n".join(lines) + "\n}\n"


def from_document(
    document: Any, target: TargetSpec | None = None, **overrides: Any
) -> tuple[Setting, Decisions, str]:
    """The setting, the decisions and the strategy's name in a plan file, on its own target or on `target`."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'not a plan file: it lacks "format": "{FORMAT}"')
    if document.get("version") != VERSION:
        raise ValueError(
            f"plan format version {document.get('version')!r} is unknown; this reads version {VERSION}"
        )
    for key in ("problem", "target", "layout", "decisions"):
        if key not in document:
            raise ValueError(f"the key {key!r} is missing")
    if not isinstance(document["target"], dict):
        raise ValueError("target must be an object")
    own = Target.from_dict(document["target"])
    setting = make_setting(
        from_fields(Reduction, "problem", document["problem"]),
        resolve_target(own if target is None else target, **overrides),
        document["layout"],
        document.get("out_layout", "free"),
        from_fields(Constraints, "constraints", document.get("constraints", {})),
    )
    return setting, _decisions(document["decisions"]), str(document.get("strategy", "saved"))


def _decisions(values: Any) -> Decisions:
    if not isinstance(values, dict):
        raise ValueError("decisions must be an object")
    chains, splits = values.get("chains", []), values.get("splits", [])
    if not isinstance(chains, list | tuple) or not all(isinstance(chain, list | tuple) for chain in chains):
        raise ValueError("chains must be a list that has a list of stages for each group")
    if not isinstance(splits, list | tuple):
        raise ValueError("splits must be a list of depths")
    parts = {
        "start": from_fields(Start, "start", values.get("start", {})),
        "chains": tuple(tuple(from_fields(Step, "a stage", step) for step in chain) for chain in chains),
        "splits": tuple(splits),
        "block": None if values.get("block") is None else from_fields(Block, "block", values["block"]),
    }
    decisions: Decisions = from_fields(Decisions, "decisions", values | parts)
    return decisions
