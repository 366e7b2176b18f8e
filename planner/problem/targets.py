"""The ways in which a user can name a target, and target files."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ...model.migration import migrated_target
from ...model.target import PRESETS, TARGET_FIELDS, Target as Target
from ...vertices.names import spelling, unknown
from ..support.files import (
    FilePath,
    naming,
    parse_json,
    parse_toml,
    read_text,
    require_file,
    write_atomically,
)
from ..support.values import shown

TargetSpec: TypeAlias = Target | FilePath | Mapping[str, Any]


def resolve_target(spec: TargetSpec, **overrides: Any) -> Target:
    """The target that `spec` gives: a preset's name, a TOML or JSON file, or a mapping of fields.

    Files and mappings start from the preset under their key `preset`, or from `mk2`.
    Overrides that are `None` are ignored.

    >>> resolve_target({"preset": "mk1", "tiles": 8}, workers=4, tiles=None).tiles
    8
    """
    return _base(spec).replace(**{name: value for name, value in overrides.items() if value is not None})


def save_target(target: Target, path: FilePath, comment: str = "") -> None:
    """Writes every field of `target`: as JSON if the name ends in `.json`, or else as TOML."""
    values = target.to_dict()
    if _is_named_json(path):
        return write_atomically(path, json.dumps(values, indent=2) + "\n")
    vertices = values.pop("vertices", {})
    lines = [*(f"# {line}" for line in comment.splitlines()), *_toml_lines(values)]
    for name, keys in vertices.items():
        lines += ["", f"[vertices.{name}]", *_toml_lines(keys)]
    write_atomically(path, "\n".join(lines) + "\n")


def _toml_lines(values: Mapping[str, Any]) -> list[str]:
    """A target's names, numbers, truth values and lists look the same in TOML as in JSON."""
    return [
        f"{key} = "
        + (f"{{ {', '.join(_toml_lines(value))} }}" if isinstance(value, dict) else json.dumps(value))
        for key, value in values.items()
    ]


def _is_named_json(path: FilePath) -> bool:
    return ".json" in Path(path).name.lower()


def _base(spec: TargetSpec) -> Target:
    if isinstance(spec, Target):
        return spec
    if isinstance(spec, Mapping):
        return _from_fields(spec)
    if not isinstance(spec, str | os.PathLike):
        raise ValueError(f"a target is a preset's name, a file or a mapping of fields, not {shown(spec)}")
    if isinstance(spec, str) and spelling(spec) in PRESETS:
        return Target.preset(spec)
    if isinstance(spec, str) and not (os.path.isfile(spec) or Path(spec).suffix or os.sep in spec):
        raise ValueError(f"{unknown('target', spec, PRESETS)}, or give a TOML or JSON file")
    require_file("target", spec)
    return _from_file(spec)


def _from_fields(values: Mapping[str, Any]) -> Target:
    keys = ["preset", *TARGET_FIELDS, "vertices"]
    for key in migrated_target(values):
        if key not in keys:
            raise unknown("target field", key, keys)
    whole = {key: int(value) for key, value in values.items() if type(value) is float and value.is_integer()}
    return Target.from_dict({**values, **whole})  # so that a size may be written 1e6


def _from_file(path: FilePath) -> Target:
    text = read_text(path)  # only once, since it may be a pipe
    is_json = _is_named_json(path) or text.lstrip().startswith("{")
    with naming(path):
        values = parse_json(text) if is_json else parse_toml(text)
        if not isinstance(values, dict) or not values:
            raise ValueError("a target file sets at least one key, such as preset or tiles")
        return _from_fields(values)
