"""Gives every node of a model its rows, or the reason why it has none, unless it is known not to reduce."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import ModelProto, TensorProto

from ...vertices.dtypes import DType
from ..items.workload import Item, Workload
from ..settings.element_types import BFLOAT16_NOTE
from .given_shapes import apply_sizes
from .nodes import Node
from .operators import operators_of
from .other_operators import is_product, reason_for, reduces_nothing
from .patterns import find_composites
from .rows import row_of_pieces, rows_of
from .shapes import walk

# What is said of the nodes that have no row, or a row that needs a word.
_PRODUCTS = "matrix products and convolutions are not planned; the model has {count:,} ({kinds})"
_INFERENCE = "BatchNormalization reduces only with --training; the model has {count:,}"
_NESTED = "{count:,} node{s} inside {kinds}: each counts once, however often it runs"
_IN_PARTS = "--whole plans each softmax and normalisation as one operation; the model has {count:,}"


@dataclass(frozen=True, eq=False)
class ModelReader:
    """A model as `load` gives it, and the keywords of `read_workload`."""

    model: ModelProto = field(repr=False)
    floats: DType | None
    training: bool
    whole: bool
    sizes: Mapping[str, Mapping[str, Any]]
    """Under `dim`, `input_shape` and `tensor_shape`, the values by name."""

    def __call__(self, changes: Mapping[str, Mapping[str, Any]]) -> Workload:
        """The reductions in the order of the nodes, with some sizes changed."""
        sizes = {kind: {**given, **changes.get(kind, {})} for kind, given in self.sizes.items()}
        model = ModelProto()
        model.CopyFrom(self.model)
        nodes, notes = walk(
            model, apply_sizes(model, sizes["dim"], sizes["input_shape"], sizes["tensor_shape"])
        )
        remarks: dict[str, Counter[str]] = defaultdict(Counter)
        rows = {node: self._rows(number, node, remarks) for number, node in enumerate(nodes)}
        for match in find_composites(nodes):
            first, *others = sorted(match.reductions, key=lambda node: rows[node][0].node or 0)
            with suppress(ValueError):  # then the pieces' own rows stand, with their reasons
                row = row_of_pieces(rows[first][0], match, self.floats)
                if self.whole:
                    rows |= {first: [row]} | {node: [] for node in others}
                else:
                    remarks[_IN_PARTS][match.op] += 1
        for node in nodes:
            if node.scope.inside and rows[node]:
                remarks[_NESTED][node.scope.inside] += 1
        for text, kinds in remarks.items():
            notes.append(
                text.format(count=kinds.total(), s="s" * (kinds.total() > 1), kinds=", ".join(kinds))
            )
        if self.floats is None and any(_reads_bfloat16(node) for node in nodes if rows[node]):
            notes.append(BFLOAT16_NOTE)
        items = tuple(item for each in rows.values() for item in each)
        return Workload(items, tuple(notes), is_model=True, resized=replace(self, sizes=sizes))

    def _rows(self, number: int, node: Node, remarks: dict[str, Counter[str]]) -> list[Item]:
        blank = Item(node.name, extras={"operator": node.kind}, node=number)
        try:
            if reduces_nothing(node):
                return []
            if is_product(node):
                remarks[_PRODUCTS][node.kind] += 1
                return []
            if node.kind == "BatchNormalization" and not (self.training or _trains(node)):
                remarks[_INFERENCE][node.kind] += 1
                return []
            if not node.scope.runs:
                raise ValueError("it lies in a branch that is never taken")
            if not (operators := operators_of(node)):
                raise ValueError(reason_for(node))
            rows = [row for each in operators for row in rows_of(blank, each, node, self.floats, self.whole)]
        except ValueError as error:
            return [replace(blank, error=str(error))]
        except (TypeError, LookupError, AttributeError, ZeroDivisionError):
            return [replace(blank, error=f"its inputs or attributes are not those of {node.kind}")]
        if not self.whole and operators[0].whole and "out_layout" in rows[0].settings:
            remarks[_IN_PARTS][node.kind] += 1
        return rows


def _reads_bfloat16(node: Node) -> bool:
    return TensorProto.BFLOAT16 in map(node.scope.element_type, node.proto.input)


def _trains(node: Node) -> bool:
    """Whether a batch normalisation says itself that it computes statistics."""
    if node.opset < 7:
        return not node.attributes.get("is_test")
    return any(node.proto.output[1:]) or bool(node.attributes.get("training_mode"))
