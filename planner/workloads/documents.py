"""The rows of a JSON or TOML document.

A document is a list of rows, or a table. In a table, plain keys hold for every row below them, and so does a
table called `defaults`. Rows are the entries of an array of tables, and the tables that have a name:

    dtype = "half"            # for all three
    [loss]                    # the row "loss"
    [block1]
    axes = -1                 # for the next two
    [block1.norm]             # the row "block1.norm"
    [[block1.reduction]]      # a row without a name
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..items.workload import ITEM_COLUMNS
from ..settings.requests import setting_names
from ..settings.table import SETTINGS


def rows_of(document: object, markers: tuple[str, ...], notes: list[str]) -> Iterator[Any]:
    """The rows, each with the settings that it inherits. What may be lost is added to `notes`.

    `markers` are the keys of which every row needs one, such as `shape` and `formula`.
    """
    if isinstance(document, list):
        yield from document
    elif isinstance(document, dict):
        yield from _Walker(markers, notes).rows(document, "", {})
    else:
        raise ValueError("expected a list of problems")


def holds(value: object, wanted: set[str]) -> bool:
    """Whether there is a table with one of the `wanted` keys, however spelt, anywhere in `value`."""
    if isinstance(value, dict):
        return _has(value, wanted) or holds(list(value.values()), wanted)
    return isinstance(value, list) and any(holds(each, wanted) for each in value)


def _has(table: Mapping[str, Any], wanted: set[str]) -> bool:
    return not wanted.isdisjoint(setting_names(table, wanted))


@dataclass(frozen=True)
class _Walker:
    markers: tuple[str, ...]
    notes: list[str]

    def rows(self, table: Mapping[str, Any], path: str, inherited: Mapping[str, Any]) -> Iterator[Any]:
        own, below, marked = {}, {}, _has(table, {*self.markers})
        for key, value in table.items():
            if key.lower() == "defaults" and isinstance(value, dict):
                inherited = {**inherited, **_renamed(value)}
            elif not _are_inputs(key, value, {**inherited, **table}) and self._has_rows(key, value):
                below[key] = value
            else:
                own[key] = value
                if isinstance(value, dict) and setting_names([key]) == [None] and not marked:
                    self.notes.append(f"the table {key!r} names no setting, so it is only carried along")
        common = {**inherited, **_renamed(own)}
        is_complete = marked and ("axes" in common or "inputs" in common)
        if path and (is_complete or not below):
            yield common | {"name": _renamed(own).get("name", path)}
        elif not below and _has(common, {*self.markers}):
            yield common
        elif is_complete and all(holds(value, {*self.markers}) for value in below.values()):
            self.notes.append(f"the {self.markers[0]} at the top is only a default for the rows below it")
        for key, value in below.items():
            if isinstance(value, dict):
                yield from self.rows(value, f"{path}.{key}" if path else key, common)
                continue
            for row in value:
                if not isinstance(row, dict):
                    yield row
                elif holds(row, {*self.markers}) and not _has(row, {*self.markers}):
                    yield from self.rows(row, "", common)
                else:
                    yield common | _renamed(row)

    def _has_rows(self, key: str, value: object) -> bool:
        """A row may have any name, even `name` or `target`; it shows itself by what it holds."""
        (setting,) = setting_names([key], ITEM_COLUMNS)
        if setting in SETTINGS and SETTINGS[setting].may_be_table:
            return holds(value, {*self.markers, "axes", "op", "dtype"})
        if isinstance(value, list):
            return any(isinstance(row, dict) for row in value)
        return isinstance(value, dict) and (
            bool(setting) or not value or holds(value, {*self.markers, *SETTINGS})
        )


def _are_inputs(key: str, value: object, table: Mapping[str, Any]) -> bool:
    """Whether the value gives the inputs of the table's formula, which have shapes and yet are no rows."""
    is_row = isinstance(value, dict) and _has(value, {"formula"})
    return setting_names([key]) == ["inputs"] and _has(table, {"formula"}) and not is_row


def _renamed(row: Mapping[str, Any]) -> dict[str, Any]:
    names = setting_names(row, ITEM_COLUMNS)
    return {
        name if name and names.count(name) == 1 else key: row[key]
        for name, key in zip(names, row, strict=True)
    }
