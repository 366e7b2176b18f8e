"""The decisions of a plain reduction as the JSON of a plan file, and back.

msgspec checks the values against the types of the records' fields, so a new field needs no code here.
"""

from dataclasses import asdict, fields, is_dataclass
from typing import Any

import msgspec

from ...vertices.names import unknown
from ..lowering.decisions import Decisions
from ..lowering.start import Start
from ..starts.in_place import InPlace
from ..starts.registry import RECORDS
from ..support.limits import MAX_EXCHANGES, require_within

_MOST_GROUPS = 64


def decisions_to_json(decisions: Decisions) -> dict[str, Any]:
    """The fields of the decisions, with the kind of their start."""
    values = asdict(decisions)
    return values | {"start": {"kind": decisions.start.kind} | values["start"]}


def decisions_from_json(values: Any, place: str = "decisions") -> Decisions:
    """The decisions that a plan file has at `place`. A stage without a panel keeps whole rows."""
    values = record_from_json(values, dict[str, Any], place)
    chains = record_from_json(values.get("chains", []), list[list[dict[str, Any]]], f"{place}.chains")
    parts = {
        "start": _start(values.get("start", {}), f"{place}.start"),
        "chains": [
            [stage | {"panel": stage.get("panel", stage.get("width"))} for stage in one] for one in chains
        ],
    }
    decisions: Decisions = record_from_json(values | parts, Decisions, place)
    groups = len(decisions.splits) + 1
    require_within("groups", groups, _MOST_GROUPS)
    if len(chains) > groups:
        raise ValueError(f"chains has {len(chains)} lists of stages, but splits makes groups for {groups}")
    require_within("exchanges", decisions.rounds * sum(map(len, chains)), MAX_EXCHANGES)
    return decisions


def record_from_json(values: Any, record_type: Any, place: str) -> Any:
    """The JSON value at `place` as that type. An error names the place within it."""
    try:
        record = msgspec.convert(values, record_type)
    except msgspec.ValidationError as error:
        cause, _, within = str(error).partition(" - at `$")
        raise ValueError(f"{place}{within.rstrip('`')}: {cause[0].lower()}{cause[1:]}") from None
    _refuse_unknown_keys(values, record, place)
    return record


def _start(values: Any, place: str) -> Start:
    values = dict(record_from_json(values, dict[str, Any], place))
    kind = record_from_json(values.pop("kind", InPlace.kind), str, f"{place}.kind")
    if kind not in RECORDS:
        raise unknown("kind of start", kind, RECORDS)
    start: Start = record_from_json(values, RECORDS[kind], place)
    return start


def _refuse_unknown_keys(values: Any, record: Any, place: str) -> None:
    """Raises `ValueError` for a key that no field has, which msgspec passes over in a dataclass."""
    if isinstance(record, tuple):
        for number, (value, item) in enumerate(zip(values, record, strict=True)):
            _refuse_unknown_keys(value, item, f"{place}[{number}]")
    elif is_dataclass(record) and isinstance(values, dict):
        names = [field.name for field in fields(record)]
        for key, value in values.items():
            if not names:
                raise ValueError(f"{place} cannot have {key!r}")
            if key not in names:
                raise unknown(f"key of {place}", key, names)
            _refuse_unknown_keys(value, getattr(record, key), f"{place}.{key}")
