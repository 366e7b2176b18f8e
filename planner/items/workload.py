"""A workload as it was read: its reductions by name, and what was wrong with the others."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...vertices.dtypes import FLOATS, DType, parse_dtype
from ...vertices.names import spelling
from ..formula.formula import Formula
from ..formula.steps import largest_of
from ..problem.composite_ops import COMPOSITE_NAMES
from ..problem.reduction import Reduction
from ..settings.by_name import ByName
from ..settings.element_types import type_cell
from ..settings.formulas import FORMULA_SETTINGS, NOT_FOR_FORMULAS, is_formula, takes_dtype
from ..settings.requests import problem_of
from .cutting import halves, only_prepares
from .elementwise import ElementwiseStep
from .model_tensors import ModelTensor

ITEM_COLUMNS = ("name", "count", "joint_group")
"""The columns of a list that are read, but are not settings."""
DESCRIBING_COLUMNS = ("shape", "axes", "op", "dtype", "epsilon")
"""The settings of a reduction that, in the result for a model's formula, only say what it computes."""
FORMULA_OP = "formula"
"""The `op` of a model's formula that is more than a composite."""
SIZE_KINDS = ("dim", "input_shape", "tensor_shape")
"""The ways to give a model's sizes, as their flags are called."""
_FOR_ANY_SHAPE = ("linear", "free", "shard", "each-chip")


@dataclass(frozen=True)
class Item:
    """One reduction or formula of a workload."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Values under the names of the command's flags: `shape`, `axes`, `tiles`, `layout` and so on.

    A `formula` is a `Formula`, or else text or a function with its `inputs` beside it.
    """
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
    elementwise: tuple[ElementwiseStep, ...] | None = None
    """The rest of the work of its ONNX operator."""
    group: str | None = None
    """The rows of a list that have the same group run together."""
    nodes: tuple[str, ...] = ()
    """The names of the model's nodes that it stands for."""
    tensors: Mapping[str, ModelTensor] = field(default_factory=dict)
    """The model's tensor for each input and result by name; for a plain reduction, `x` and `out`.

    A value that exists only inside an operator, or between the parts of a formula that was cut, has none.
    """
    description: Mapping[str, Any] = field(default_factory=dict)
    """What a model's formula computes, as the cells of `DESCRIBING_COLUMNS`."""
    sharded: bool = False
    """Whether its layouts come from the sharding of its model."""
    on_each_chip: bool = False
    """Whether each chip computes all of it, so that it is planned on one, however many there are."""

    @property
    def reduction(self) -> Reduction | Formula:
        """What is to be computed. Raises `ValueError` with the reason if that is not known."""
        if self.error is not None:
            raise ValueError(self.error)
        return problem_of(self.settings).reduction

    def parts(self) -> tuple["Item", ...]:
        """The two rows into which a model's formula can be cut. Any other row has none."""
        if not self.description:
            return ()
        formulas = halves(self.settings["formula"])
        parts = [self._part(half) for half in formulas]
        if formulas and only_prepares(formulas[0]):  # the second half still does what the name says
            parts[1] = replace(parts[1], description=self.description)
        return tuple(parts)

    def _part(self, half: Formula) -> "Item":
        names = {*half.inputs, *half.outputs}
        settings = {name: _for_names(value, names) for name, value in self.settings.items()}
        largest = largest_of(half.inputs)
        return replace(
            self,
            settings={**settings, "formula": half},
            tensors={name: tensor for name, tensor in self.tensors.items() if name in names},
            description={"shape": list(largest.shape), "op": FORMULA_OP, "dtype": str(largest.dtype)},
        )

    def in_type(self, dtype: DType) -> "Item":
        """A model's formula with this type for every input and result but the indices."""
        problem = self.settings["formula"].to_dict()
        for given in problem["inputs"].values():
            given["dtype"] = str(dtype)
        problem["outputs"] |= {name: str(dtype) for name, own in problem["outputs"].items() if own in FLOATS}
        return replace(
            self,
            settings={**self.settings, "formula": Formula.from_dict(problem)},
            description={**self.description, "dtype": str(dtype)},
        )


def _for_names(value: Any, names: Container[str]) -> Any:
    """A setting without its values for other inputs and results than these."""
    if not isinstance(value, ByName):
        return value
    return ByName({name: each for name, each in value.named.items() if name in names}, value.default)


@dataclass(frozen=True)
class Workload:
    """The reductions of a model or of a list, in order."""

    items: tuple[Item, ...]
    notes: tuple[str, ...] = ()
    """What the reader wants the user to know."""
    is_model: bool = False
    """Whether the items are nodes of a graph, which may depend on each other."""
    resized: "Callable[[Mapping[str, Mapping[str, Any]]], Workload] | None" = field(
        default=None, compare=False, repr=False
    )
    """Reads the model again with other sizes, given by name under each of `SIZE_KINDS`.

    Values under `other_dim` replace those of `dims`, however these were given.
    """
    dims: Mapping[str, int | None] = field(default_factory=dict)
    """The symbolic sizes of a model's inputs, with their values where they are bound."""

    def overridden(self, settings: Mapping[str, Any]) -> "Workload":
        """The workload with `settings` in every item. In a model, `dtype` replaces only half and float."""
        items = self.items
        if self.is_model and "dtype" in settings:
            dtype = model_type(settings["dtype"])
            items = tuple(item.in_type(dtype) if item.description else item for item in items)
        return replace(self, items=items)._merged(settings, lambda own, new: {**own, **new})

    def with_defaults(self, settings: Mapping[str, Any]) -> "Workload":
        """The workload with `settings` in every item that has no value of its own."""
        return self._merged(settings, lambda own, new: {**new, **own})

    def _merged(self, settings: Mapping[str, Any], merge: Callable[..., dict[str, Any]]) -> "Workload":
        """A setting such as `epsilon` passes over the rows that have no use for it, unless all are such."""
        unsuited = [self._unsuited(item, merge(item.settings, settings)) for item in self.items]
        refused = set.intersection(*unsuited) if unsuited and not self.is_model else set()
        has_formulas = any(is_formula(item.settings) for item in self.items)
        items = []
        for item, names in zip(self.items, unsuited, strict=True):
            new = {name: value for name, value in settings.items() if name in refused or name not in names}
            if item.on_each_chip:
                new.pop("chips", None)
            if item.description and "layout" in new:
                new["layout"] = _for_data(new["layout"], item.settings["formula"])
            if has_formulas and not is_formula(item.settings):
                new = _without_names(new)
            items.append(replace(item, settings=merge(item.settings, new)))
        return replace(self, items=tuple(items))

    def _unsuited(self, item: Item, merged: Mapping[str, Any]) -> set[str]:
        if is_formula(merged) and "shape" not in item.settings:
            return {*NOT_FOR_FORMULAS} if takes_dtype(merged) else {*NOT_FOR_FORMULAS, "dtype"}
        composite = COMPOSITE_NAMES.get(spelling(merged.get("op")))
        suits = {
            "method": composite is not None,
            "epsilon": composite is not None and composite.takes_epsilon,
            "out_dtype": not (self.is_model and composite is not None and composite.gives_indices),
            "dtype": not self.is_model or item.settings.get("dtype") in FLOATS,
        }
        return {*FORMULA_SETTINGS, *(name for name, suited in suits.items() if not suited)}


def _for_data(layout: Any, formula: Formula) -> Any:
    """A layout that fits one shape is for the largest inputs of a model's formula, and not for a gain."""
    fits_any_shape = isinstance(layout, str) and layout.strip().lower().startswith(_FOR_ANY_SHAPE)
    largest = largest_of(formula.inputs)
    names = [name for name, given in formula.inputs.items() if given.shape == largest.shape]
    if fits_any_shape or isinstance(layout, ByName) or len(names) == len(formula.inputs):
        return layout
    return ByName(dict.fromkeys(names, layout))


def _without_names(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What a reduction takes of the settings: of values by name, only the default."""
    plain = {name: value.default if isinstance(value, ByName) else value for name, value in settings.items()}
    return {name: value for name, value in plain.items() if value is not None}


def model_type(dtype: object) -> DType:
    """The type that is to stand for a model's floating-point types."""
    if (parsed := parse_dtype(type_cell(dtype))) not in FLOATS:
        raise ValueError(f"a model can be planned in half or float, not in {parsed}")
    return parsed
