"""Applies the sizes that the user gives to a model: `--dim`, `--input-shape` and `--tensor-shape`."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from onnx import ModelProto, ValueInfoProto

from ...vertices.counting import whole
from ...vertices.names import unknown
from ..problem.reduction import Reduction
from ..support.limits import MAX_ELEMENTS, require_within
from .loading import graphs_in


@dataclass(frozen=True)
class Sizes:
    """What shape inference needs to know of the user's sizes, beyond the model that they changed."""

    tensors: Mapping[str, tuple[int, ...]]
    """Shapes that hold whatever the model says."""
    unbound: tuple[str, ...]
    """Symbolic sizes of the inputs that still have no value."""
    doubtful: frozenset[str]
    """Tensors whose declared shape ignores a bound size, and so may date from the run that exported it."""
    batches: Mapping[int, int]
    """What the first size of an input was and is, where a fixed one was changed."""
    dims: Mapping[str, int | None]
    """Every symbolic size of the inputs, with its value if it has one."""


def apply_sizes(model: ModelProto, given: Mapping[str, Mapping[str, Any]]) -> Sizes:
    """Writes the sizes into the model's declarations. They are given as `Workload.resized` takes them."""
    graphs = list(graphs_in(model.graph))
    weights = {tensor.name for tensor in model.graph.initializer}
    feeds = {info.name: info for info in model.graph.input if info.name not in weights}
    inner = [info for graph in graphs for info in (*graph.value_info, *graph.output)]
    inner += [info for graph in graphs[1:] for info in graph.input]
    for info in feeds.values():
        for axis, dim in enumerate(_dims(info)):
            if dim.dim_param in ("", "?") and (not dim.HasField("dim_value") or dim.dim_value < 0):
                dim.dim_param = f"{info.name}:{axis}"
    free = _symbols(list(feeds.values()))
    values = _named(given["dim"], free, _symbols(inner))
    changes = []
    for name, shape in _shapes("input", given["input_shape"], list(feeds)).items():
        changes += _reshape_input(feeds[name], shape, values)
    values |= given.get("other_dim", {})
    for info in inner if changes else ():  # they were worked out for the old sizes
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    bound = values.keys() & set(free)
    doubtful = frozenset(info.name for info in inner if not bound <= set(_symbols([info])))
    for info in (*feeds.values(), *inner):
        for dim in _dims(info):
            if dim.dim_param in values:
                dim.dim_value = values[dim.dim_param]
    made = [name for graph in graphs for node in graph.node for name in node.output]
    made += [info.name for graph in graphs for info in graph.input]
    return Sizes(
        _shapes("tensor", given["tensor_shape"], made),
        tuple(name for name in free if name not in values),
        doubtful,
        {old: new for axis, old, new in changes if axis == 0},
        {name: values.get(name) for name in free},
    )


def _dims(info: ValueInfoProto) -> Any:
    return info.type.tensor_type.shape.dim


def _symbols(infos: list[ValueInfoProto]) -> list[str]:
    return list(dict.fromkeys(str(dim.dim_param) for info in infos for dim in _dims(info) if dim.dim_param))


def _named(dims: Mapping[str, int], free: list[str], inner: list[str]) -> dict[str, int]:
    """The sizes under their full names. The start of an input's symbol will do if it fits only one."""
    values = {}
    for name, size in dims.items():
        require_within(f"elements in dimension {name}", whole(f"dimension {name}", size), MAX_ELEMENTS)
        starting = [each for each in free if each.lower().startswith(name.lower()) and each not in dims]
        if name in free or name in inner:
            values[name] = size
        elif len(starting) == 1:
            values[starting[0]] = size
        elif free:
            raise unknown("dimension", name, free)
        else:
            raise ValueError(
                f"the model has no symbolic size {name!r}, nor any other; --input-shape changes a fixed one"
            )
    return values


def _shapes(what: str, given: Mapping[str, Any], names: list[str]) -> dict[str, tuple[int, ...]]:
    for name in given:
        if name not in names:
            raise unknown(what, name, names if len(names) < 10 else get_close_matches(name, names, 5, 0))
    return {name: Reduction(shape, (), dtype="float").shape for name, shape in given.items()}


def _reshape_input(
    info: ValueInfoProto, shape: tuple[int, ...], values: dict[str, int]
) -> list[tuple[int, int, int]]:
    """Binds the input's symbols in `values`, and returns (axis, old, new) for each fixed size changed."""
    if not info.type.tensor_type.HasField("shape"):
        info.type.tensor_type.shape.SetInParent()
        for size in shape:
            _dims(info).add(dim_value=size)
    if len(_dims(info)) != len(shape):
        raise ValueError(f"the input {info.name} has {len(_dims(info))} axes, and {shape} has {len(shape)}")
    changes = []
    for axis, (dim, size) in enumerate(zip(_dims(info), shape, strict=True)):
        if dim.dim_param and values.setdefault(dim.dim_param, size) != size:
            raise ValueError(f"dimension {dim.dim_param} is given as both {values[dim.dim_param]} and {size}")
        if not dim.dim_param and dim.dim_value != size:
            changes.append((axis, dim.dim_value, size))
            dim.dim_value = size
    return changes
