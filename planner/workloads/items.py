"""A workload as it was read: its reductions by name, and what was wrong with the others."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...vertices.dtypes import FLOATS, DType, parse_dtype
from ..problem.reduction import Reduction
from .elementwise import Step
from .settings import problem_of


@dataclass(frozen=True)
class Item:
    """One reduction of a workload."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Values under the names of the command's flags: `shape`, `axes`, `tiles`, `layout` and so on."""
    count: int = 1
    """How many times it runs."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """Columns that are only carried along."""
    error: str | None = None
    """Why it cannot be planned, if the reader knew."""
    row: int | None = None
    """Its place in a list, as a spreadsheet counts."""
    node: int | None = None
    """Its node's place in a model."""
    joint: bool = False
    """Whether it is planned together with the other reductions of its node."""
    elementwise: tuple[Step, ...] | None = None
    """The rest of the work of its ONNX operator."""

    @property
    def reduction(self) -> Reduction:
        """What is to be computed. Raises `ValueError` with the reason if that is not known."""
        if self.error is not None:
            raise ValueError(self.error)
        return problem_of(self.settings).reduction


@dataclass(frozen=True)
class Workload:
    """The reductions of a model or of a list, in order."""

    items: tuple[Item, ...]
    notes: tuple[str, ...] = ()
    """What the reader wants the user to know."""
    is_model: bool = False
    """Whether the items are nodes of a graph, which may depend on each other."""

    def overridden(self, settings: Mapping[str, Any]) -> "Workload":
        """The workload with `settings` in every item. In a model, `dtype` replaces only half and float."""
        if self.is_model and "dtype" in settings:
            model_type(settings["dtype"])

        def changed(item: Item) -> Item:
            kept = self.is_model and item.settings.get("dtype") not in FLOATS
            new = {name: value for name, value in settings.items() if name != "dtype" or not kept}
            return replace(item, settings={**item.settings, **new})

        return replace(self, items=tuple(map(changed, self.items)))


def model_type(dtype: object) -> DType:
    """The type that is to stand for a model's floating-point types."""
    if (parsed := parse_dtype(dtype)) not in FLOATS:
        raise ValueError(f"a model can be planned in half or float, not in {parsed}")
    return parsed
