"""The work in a PyTorch model that is no reduction for the planner, and so gets a note in place of a row."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from onnx import GraphProto

from ..importer.loading import subgraphs
from ..items.workload import Workload
from .labels import BACKWARD, WINDOWS, last_label

_LOOKUPS = (
    "the gradient of a look-up (an embedding, an index or a max-pooling) adds at places that the data "
    "picks, and is not counted; the model has {count:,}"
)
_FIXED = "what follows from sizes alone, such as a scan of positions, is not counted; the model has {count:,}"
_WINDOWS = (
    "a pooling whose windows do not tile its input starts from a copy of each window, which is not counted"
)


@dataclass(frozen=True, eq=False)
class WithNotes:
    """A reader of a model from `to_onnx`, which leaves out those rows and says so."""

    read: Callable[[Mapping[str, Mapping[str, Any]]], Workload]
    uncounted: Mapping[str, str]
    """What `uncounted_nodes` gives."""

    def __call__(self, changes: Mapping[str, Mapping[str, Any]]) -> Workload:
        """The reductions, with some sizes changed."""
        workload = self.read(changes)
        items = []
        counts: Counter[str] = Counter()
        for item in workload.items:
            if item.error is not None and item.name in self.uncounted:
                counts[self.uncounted[item.name]] += 1
            else:
                items.append(item)
        notes = [*workload.notes, *(text.format(count=count) for text, count in counts.items())]
        if any(last_label(item.name) == WINDOWS for item in items):
            notes.append(_WINDOWS)
        resized = None if workload.resized is None else replace(self, read=workload.resized)
        return replace(workload, items=tuple(items), notes=tuple(notes), resized=resized)


def uncounted_nodes(graph: GraphProto) -> dict[str, str]:
    """By the name of a node, the note that stands for it if the importer has no plan for it."""
    notes = {}
    data = {each.name for each in (*graph.input, *graph.initializer)}
    for node in graph.node:
        reads_data = node.op_type not in ("Shape", "Size") and not data.isdisjoint(node.input)
        if reads_data or subgraphs(node) or node.op_type.startswith(("Random", "Bernoulli", "Multinomial")):
            data.update(filter(None, node.output))
        else:
            notes[node.name] = _FIXED
        if node.op_type.startswith("Scatter") and last_label(node.name) == BACKWARD:
            notes[node.name] = _LOOKUPS
    return notes
