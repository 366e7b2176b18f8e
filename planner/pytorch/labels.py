"""Notes on each traced operation which module it belongs to, in the backward pass too."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import traceback
from torch.utils._pytree import tree_leaves

BACKWARD = "backward"
"""The last part of the label of an operation that computes a gradient."""
WINDOWS = "windows"
"""The last part of the label of a pooling whose windows are first copied apart."""

_KEY = "tilereduce"


def tensors_in(value: Any) -> list[torch.Tensor]:
    """The tensors in nested tuples, lists and mappings, in order."""
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def label_in(meta: dict[str, Any]) -> str:
    """The label in the metadata of a traced operation."""
    return str(meta.get("custom", {}).get(_KEY, ""))


def last_label(name: str) -> str:
    """The part of an ONNX node's name just in front of its operator."""
    return name.rpartition("/")[0].rpartition("/")[2]


def set_label(label: str) -> None:
    """Gives the label to all operations that are traced from now on."""
    traceback.get_current_meta()["custom"] = {_KEY: label}


@contextmanager
def sublabel(part: str) -> Iterator[None]:
    """Adds a part to the label of the operations in the block."""
    with traceback.annotate({_KEY: _extended(part)}):
        yield


@contextmanager
def labelling() -> Iterator[None]:
    """Lets the tracer see the labels. They are kept by thread, so the backward pass stays in this one."""
    with traceback.preserve_node_meta(), torch.autograd.set_multithreading_enabled(False), _Gradients():
        yield


def _extended(part: str) -> str:
    label = label_in(traceback.get_current_meta())
    return f"{label}/{part}" if label else part


class _Gradients(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """After each operation, arranges that its part of the backward pass will be labelled after it."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        label = label_in(traceback.get_current_meta())
        backward = _extended(BACKWARD)
        result = function(*args, **(kwargs or {}))
        set_label(label)  # the function may have been a whole backward pass
        waiting = [tensor.grad_fn for tensor in tensors_in(result)]
        while waiting:
            step = waiting.pop()
            if step is not None and _KEY not in step.metadata:
                step.metadata[_KEY] = backward
                step.register_prehook(lambda gradients: set_label(backward))
                waiting += [earlier for earlier, _ in step.next_functions]
        return result
