"""A target's own vertices: the `[vertices.NAME]` tables of a target file, checked and applied to a row.

[vertices.binary]           [vertices.wide_add]
enabled = false             like = "strided"
                            ops = ["add"]
                            cycles = { base = 20, per_element = 0.125 }
"""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from typing import Any

from .counting import listed, whole
from .dtypes import DType, parse_dtype
from .names import look_up, spelling, unknown
from .operations import Op, parse_op
from .specs import (
    NO_LIMIT,
    POPLIBS,
    REDUCING,
    SCALING,
    UNARY_OPS,
    Alignment,
    CycleRule,
    ElementOp,
    Kind,
    LinearCycles,
    Signature,
    VertexOp,
    VertexSpec,
    one_type_signatures,
    reduce_signatures,
)

MAX_CHANGES = 64
_MAX_ALIGNMENT = 1024
_MAX_COEFFICIENT = 1 << 20
_BUILT_IN = {spec.name: spec for spec in POPLIBS}
_PAIRWISE = (*(op for op in Op if op is not Op.SQUARE_ADD), ElementOp.SUBTRACT, ElementOp.DIVIDE)
# All that a vertex of each kind could mean. For the other kinds, PopLibs' vertex already does it all.
_POSSIBLE = {
    **dict.fromkeys(REDUCING, reduce_signatures(Op)),
    Kind.BINARY: one_type_signatures(_PAIRWISE),
    Kind.UNARY: one_type_signatures(UNARY_OPS),
    Kind.BROADCAST: one_type_signatures(_PAIRWISE),
    Kind.VECTOR: one_type_signatures(_PAIRWISE),
}
_NAMES_TO_TAKE = ("vector", "arg")
"""Saved targets may have given these names to vertices of their own, which then stand in for PopLibs'."""


@dataclass(frozen=True)
class VertexChange:
    """A changed, removed or added vertex. `None` leaves a key as it is in PopLibs' vertex `like`."""

    name: str
    like: str
    enabled: bool = True
    ops: tuple[VertexOp, ...] | None = None
    types: tuple[tuple[DType, DType], ...] | None = None
    scales: bool | None = None
    source_alignment: int | None = None
    destination_alignment: int | None = None
    max_count: int | None = None
    cycles: CycleRule | None = None

    def to_dict(self) -> dict[str, Any]:
        """The keys that were set, as a file has them. A function for `cycles` stays a function."""
        values = {
            "like": None if self.like == self.name else self.like,
            "enabled": None if self.enabled else False,
            "ops": self.ops and [str(op) for op in self.ops],
            "types": self.types and [[str(src), str(dst)] for src, dst in self.types],
            "scales": self.scales,
            "source_alignment": self.source_alignment,
            "destination_alignment": self.destination_alignment,
            "max_count": self.max_count,
            "cycles": asdict(self.cycles) if isinstance(self.cycles, LinearCycles) else self.cycles,
        }
        return {key: value for key, value in values.items() if value is not None}

    def applied_to(self, base: VertexSpec) -> VertexSpec:
        """The row that results when `base` is the row of `like`."""

        def aligned(old: Alignment) -> Alignment:
            new = replace(old, source=self.source_alignment or old.source)
            return Alignment(new.source, self.destination_alignment) if self.destination_alignment else new

        scaling_ops = tuple(op for op in Op if op.scales and self.scales)
        return replace(
            base,
            name=self.name,
            signatures=self._signatures(base) if self.enabled else (),
            scaling_ops=base.scaling_ops if self.scales is None else scaling_ops,
            alignment=aligned(base.alignment),
            alignment_by_types=tuple((types, aligned(each)) for types, each in base.alignment_by_types),
            max_count=self.max_count or base.max_count,
            cycles=self.cycles,
        )

    def _signatures(self, base: VertexSpec) -> tuple[Signature, ...]:
        ops = self.ops or [op for op, _, _ in base.signatures]
        types = self.types or [(src, dst) for _, src, dst in base.signatures]
        possible = _POSSIBLE.get(base.kind, base.signatures)
        chosen = tuple(each for each in possible if each[0] in ops and each[1:] in types)
        for op in self.ops or ():
            if all(op is not each[0] for each in chosen):
                raise ValueError(f"a vertex like {base.name} cannot do {op} in any of its types")
        for src, dst in self.types or ():
            if all((src, dst) != each[1:] for each in chosen):
                raise ValueError(f"none of its operations goes from {src} to {dst}")
        if self.cycles is None and base.kind not in REDUCING:
            for new, src, _ in (each for each in chosen if each not in base.signatures):
                raise ValueError(f"it needs cycles, since PopLibs' {base.name} vertex has no {new} of {src}")
        return chosen


def parse_changes(value: object) -> tuple[VertexChange, ...]:
    """The changes that a mapping from names to keys describes, sorted by name."""
    if isinstance(value, tuple) and all(isinstance(change, VertexChange) for change in value):
        value = {change.name: change.to_dict() for change in value}
    if value is None:
        return ()
    if not isinstance(value, Mapping):
        raise ValueError(f"vertices must be a table with a table for each vertex, not {value!r}")
    if len(value) > MAX_CHANGES:
        raise ValueError(f"{len(value):,} vertices are over the limit of {MAX_CHANGES}")
    changes = []
    for name, keys in value.items():
        try:
            changes.append(_change(name, keys))
        except ValueError as error:
            raise ValueError(f"vertex {name!r}: {error}") from None
    return tuple(sorted((change for change in changes if change.to_dict()), key=lambda change: change.name))


def _change(name: object, keys: object) -> VertexChange:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise ValueError("a name is a letter, then up to 63 letters, digits, underscores or hyphens")
    if not isinstance(keys, Mapping):
        raise ValueError(f"it must be a table of keys such as enabled or cycles, not {keys!r}")
    for key in keys:
        if key not in _PARSERS:
            raise unknown("key", key, _PARSERS)
    if name not in _BUILT_IN and "like" not in keys:
        raise ValueError(f"{unknown('vertex', name, _BUILT_IN)}, or add a new one with the key like")
    values = {key: _PARSERS[key](key, value) for key, value in keys.items()}
    change = VertexChange(name, values.pop("like", name), **values)
    base = _BUILT_IN[change.like]
    if name in _BUILT_IN and name not in _NAMES_TO_TAKE and change.like != name:
        raise ValueError(f"it cannot read like {change.like}; give the new vertex a name of its own")
    if change.scales and base.kind not in SCALING:
        raise ValueError(f"a vertex like {base.name} cannot scale or update")
    replace(change, enabled=True).applied_to(base)  # checks the operations and types
    return change


def _truth(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{key} must be true or false, not {value!r}")
    return value


def _items(key: str, value: object) -> list[Any]:
    if not (items := listed(key, value)):
        raise ValueError(f"{key} is empty; to remove a vertex, set enabled to false")
    return items


def _ops(key: str, value: object) -> tuple[VertexOp, ...]:
    elementwise = {op.value: op for op in ElementOp}
    return tuple(elementwise.get(spelling(name)) or parse_op(name) for name in _items(key, value))


def _types(key: str, value: object) -> tuple[tuple[DType, DType], ...]:
    pairs = [[item] * 2 if isinstance(item, str) else listed(key, item) for item in _items(key, value)]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f'{key} must list pairs of the types read and written, such as ["half", "float"]')
    return tuple((parse_dtype(src), parse_dtype(dst)) for src, dst in pairs)


def _alignment(key: str, value: object) -> int:
    size = whole(key, value, 1)
    if size & (size - 1) or size > _MAX_ALIGNMENT:
        raise ValueError(f"{key} must be a power of two from 1 to {_MAX_ALIGNMENT} bytes, not {size}")
    return size


def _cycles(key: str, value: Any) -> CycleRule:
    if callable(value):
        try:
            with suppress(ValueError):  # some built-in functions have no signature
                inspect.signature(value).bind(1, 1)
        except TypeError:
            raise ValueError(f"a function for {key} takes two arguments: outputs and elements read") from None
        function: CycleRule = value
        return function
    names = [field.name for field in fields(LinearCycles)]
    value = asdict(value) if isinstance(value, LinearCycles) else value
    if not isinstance(value, Mapping) or not value:
        raise ValueError(f"{key} must be a table of the numbers {', '.join(names)}, not {value!r}")
    for name, number in value.items():
        if name not in names:
            raise unknown(f"key of {key}", name, names)
        real: Any = number
        if isinstance(number, bool) or not isinstance(number, Real) or not 0 <= real <= _MAX_COEFFICIENT:
            raise ValueError(f"{key}.{name} must be a number from 0 to {_MAX_COEFFICIENT}, not {number!r}")
    return LinearCycles(**{name: float(n) if n % 1 else int(n) for name, n in value.items()})


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "like": lambda _, value: look_up("vertex", value, _BUILT_IN, {}),
    "enabled": _truth,
    "ops": _ops,
    "types": _types,
    "scales": _truth,
    "source_alignment": _alignment,
    "destination_alignment": _alignment,
    "max_count": lambda key, value: min(whole(key, value, 1), NO_LIMIT),
    "cycles": _cycles,
}
