"""Gives every node of a model its rows, or the reason why it has none, unless it is known not to reduce."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from onnx import ModelProto, TensorProto

from ...vertices.dtypes import DType
from ..items.workload import Item, Workload
from ..settings.element_types import BFLOAT16_NOTE
from ..support.wording import counted
from .given_shapes import apply_sizes
from .groups.grouping import Group, find_groups
from .groups.items import GroupItems, is_plain
from .groups.wiring import Wiring
from .nodes import NODE_FAULTS, Node
from .operators import operators_of
from .other_operators import is_product, reason_for, reduces_nothing
from .rows import rows_of
from .shapes import walk

# What is said of the nodes that have no row, or a row that needs a word.
_PRODUCTS = "matrix products and convolutions are not planned; the model has {count:,} ({kinds})"
_INFERENCE = "BatchNormalization reduces only with --training; the model has {count:,}"
_NESTED = "{nodes} inside {kinds}: each counts once, however often it runs"
_IN_PARTS = "--whole plans each softmax, normalisation and the like as one formula; the model has {count:,}"
_PICKING = "picking each label's element is not counted in {kinds}; the model has {count:,}"
_LAST_INDEX = (
    "select_last_index is planned as the first index, which differs in a tie; the model has {count:,}"
)
_NO_FORMULA = "{nodes} could not be made a formula, so only the reductions are counted: {kinds}"
_LOSSES = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")

_Rows: TypeAlias = dict[Node, list[Item]]
_Remarks: TypeAlias = dict[str, Counter[str]]
"""For each of the texts above, how many nodes of each kind it is about."""


@dataclass(frozen=True, eq=False)
class ModelReader:
    """A model as `load` gives it, and the keywords of `read_workload`."""

    model: ModelProto = field(repr=False)
    floats: DType | None
    training: bool
    whole: bool
    sizes: Mapping[str, Mapping[str, Any]]
    """The values by name, under each kind that `Workload.resized` takes."""

    def __call__(self, changes: Mapping[str, Mapping[str, Any]]) -> Workload:
        """The reductions in the order of the nodes, with some sizes changed."""
        sizes = {
            kind: {**self.sizes.get(kind, {}), **changes.get(kind, {})} for kind in {*self.sizes, *changes}
        }
        model = ModelProto()
        model.CopyFrom(self.model)
        applied = apply_sizes(model, sizes)
        nodes, notes = walk(model, applied)
        remarks: _Remarks = defaultdict(Counter)
        numbers = {
            node: number for number, node in enumerate(dict.fromkeys(node.outermost for node in nodes))
        }
        rows = {node: self._rows(numbers[node.outermost], node, remarks) for node in nodes}
        groups = self._groups(nodes, rows, remarks)
        if self.whole:
            self._make_whole(groups, rows, remarks)
        elif count := sum(group.normalises for group in groups):
            remarks[_IN_PARTS][""] = count
        for node in numbers:
            if node.kind in _LOSSES:
                remarks[_PICKING][node.kind] += 1
        for node in nodes:
            if node.scope.inside and rows[node]:
                remarks[_NESTED][node.scope.inside] += 1
        for text, kinds in remarks.items():
            count = kinds.total()
            notes.append(text.format(count=count, nodes=counted(count, "node"), kinds=", ".join(kinds)))
        if self.floats is None and any(_reads_bfloat16(node) for node in nodes if rows[node]):
            notes.append(BFLOAT16_NOTE)
        items = tuple(item for each in rows.values() for item in each)
        return Workload(
            items, tuple(notes), is_model=True, resized=replace(self, sizes=sizes), dims=applied.dims
        )

    def _groups(self, nodes: Sequence[Node], rows: _Rows, remarks: _Remarks) -> list[Group]:
        """The groups of each graph. None reaches into a branch or a body."""
        reducing = {node for node in nodes if rows[node] and rows[node][0].error is None}
        graphs = defaultdict(list)
        for node in nodes:
            graphs[id(node.scope)].append(node)
        groups = []
        for graph in filter(reducing.intersection, graphs.values()):
            wiring = Wiring(graph, reducing, self.floats)
            groups += find_groups(wiring)
            for node, reason in wiring.refusals.items():
                if self.whole and not operators_of(node)[0].is_plain:
                    remarks[_NO_FORMULA][f"{node.kind} ({reason})"] += 1
        return groups

    def _make_whole(self, groups: Sequence[Group], rows: _Rows, remarks: _Remarks) -> None:
        """Puts each group's row in place of its nodes' rows, and leaves no estimate in the others."""
        items = GroupItems(self.floats)
        for node, own in rows.items():
            rows[node] = [replace(row, elementwise=None if row.elementwise else ()) for row in own]
        for group in groups:
            if is_plain(group):
                continue
            reducing = [member.node for member in group.members if member.reduces]
            first = rows[reducing[0]][0]
            try:
                item = items.item(group, Item(first.name, node=first.node, elementwise=()))
            except ValueError as error:
                remarks[_NO_FORMULA][f"the group of {first.name} ({error})"] += len(reducing)
                continue
            for node in reducing:
                del rows[node][: len(operators_of(node)[0].parts)]
            rows[reducing[0]].insert(0, item)

    def _rows(self, number: int, node: Node, remarks: _Remarks) -> list[Item]:
        name = node.outermost.name
        blank = Item(name, extras={"operator": node.outermost.kind}, node=number, nodes=(name,))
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
            rows = [row for each in operators for row in rows_of(blank, each, node, self.floats)]
        except ValueError as error:
            return [replace(blank, error=str(error))]
        except NODE_FAULTS:
            return [replace(blank, error=f"its inputs or attributes are not those of {node.kind}")]
        if node.attributes.get("select_last_index"):
            remarks[_LAST_INDEX][node.kind] += 1
        return rows


def _reads_bfloat16(node: Node) -> bool:
    return TensorProto.BFLOAT16 in map(node.scope.element_type, node.proto.input)


def _trains(node: Node) -> bool:
    """Whether a batch normalisation says itself that it computes statistics."""
    if node.opset < 7:
        return not node.attributes.get("is_test")
    return any(node.proto.output[1:]) or bool(node.attributes.get("training_mode"))
