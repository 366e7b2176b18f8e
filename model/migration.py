"""Brings the fields of a target that an earlier release saved to today's."""

from collections.abc import Mapping
from typing import Any

_LATER_VERTICES = ("binary", "unary", "broadcast")
"""The vertices that the first release did not know."""


def migrated_target(values: Mapping[str, Any]) -> dict[str, Any]:
    """The fields without `rules_version`. If that was 1, the vertices that came later are switched off."""
    fields = dict(values)
    version = fields.pop("rules_version", 2)
    if isinstance(version, bool) or version not in (1, 2):
        raise ValueError(f"rules_version must be 1 or 2, not {version!r}")
    vertices = fields.get("vertices") or {}
    if version == 2 or not isinstance(vertices, Mapping):  # the reader says what is wrong with those
        return fields
    switched_off = {name: {"enabled": False} for name in _LATER_VERTICES}
    for name, keys in vertices.items():
        if isinstance(keys, Mapping) and keys.get("like") in _LATER_VERTICES:
            switched_off[name] = {**keys, "enabled": False}
    return fields | {"vertices": {**vertices, **switched_off}}
