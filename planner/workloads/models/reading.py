"""Finds the reductions of an ONNX model. Only this module and `onnx_shapes` import `onnx`."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import onnx
import onnx.inliner
from onnx import ModelProto, NodeProto, TensorProto

from ....vertices.counting import whole
from ....vertices.dtypes import DType
from ....vertices.names import unknown
from ...problem.reduction import Reduction
from ...support.files import FilePath, naming
from ...support.limits import MAX_ELEMENTS, require_within
from ...support.overwrites import note_input
from ..items import Item, Workload, model_type
from .operators import Node, Operator, find_operator
from .shapes import STANDARD_DOMAINS, Scope, attributes, drop_weights, graphs_in, walk

_MAX_MODEL_BYTES = 1 << 31  # protobuf's own limit
_TYPES = {
    "float16": DType.HALF,
    "float": DType.FLOAT,
    "int32": DType.INT,
    "uint32": DType.UNSIGNED,
    "bool": DType.BOOL,
}
_ON_BOOLS = {"max": "logical_or", "min": "logical_and"}


def read_model(
    source: FilePath | ModelProto, dims: Mapping[str, int], dtype: object, training: bool
) -> Workload:
    """The reductions of a model, in the order of its nodes. See `read_workload`."""
    floats = None if dtype is None else model_type(dtype)
    model = _load(source)
    unbound = _bind(model, dims)
    opset = next((each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS), 1)
    items: list[Item] = []
    skipped, nested = 0, Counter[str]()
    for number, (node, scope) in enumerate(walk(model)):
        if node.op_type == "BatchNormalization" and not (training or _trains(node)):
            skipped += 1
            continue
        found = list(_items(number, node, scope, opset, floats, unbound))
        nested[scope.inside or ""] += bool(found)
        items += found
    notes = [
        f"{count:,} node{'s' * (count > 1)} inside {operator}: each counts once, however often it runs"
        for operator, count in nested.items()
        if operator and count
    ]
    if skipped:
        notes.append(f"BatchNormalization reduces only with --training; the model has {skipped:,}")
    return Workload(tuple(items), tuple(notes), is_model=True)


def _load(source: FilePath | ModelProto) -> ModelProto:
    """A model of our own to change, with no weights and with its functions written out."""
    if isinstance(source, ModelProto):
        model, path = ModelProto(), "the model"
        model.CopyFrom(source)
    else:
        path = os.fspath(source)
        note_input(path)
    with naming(path):
        try:
            if not isinstance(source, ModelProto):
                require_within("bytes", os.path.getsize(path), _MAX_MODEL_BYTES)
                model = onnx.load(path, load_external_data=False)
            if not model.HasField("graph"):
                raise ValueError("not an ONNX model: it has no graph")
            drop_weights(model)
            return onnx.inliner.inline_local_functions(model) if model.functions else model
        except (OSError, ValueError):
            raise
        except Exception as error:  # protobuf and each of ONNX's parsers have their own kinds
            raise ValueError(f"not an ONNX model, or a damaged one ({error})") from None


def _bind(model: ModelProto, dims: Mapping[str, int]) -> list[str]:
    """Gives symbolic sizes their values, and returns those of the inputs that still have none."""
    inputs = [(info.name, info.type.tensor_type.shape.dim) for info in model.graph.input]
    for name, shape in inputs:
        for axis, dim in enumerate(shape):
            if dim.dim_param in ("", "?") and (not dim.HasField("dim_value") or dim.dim_value < 0):
                dim.dim_param = f"{name}:{axis}"
    infos = [
        info for graph in graphs_in(model.graph) for info in (*graph.input, *graph.value_info, *graph.output)
    ]
    symbolic = [dim for info in infos for dim in info.type.tensor_type.shape.dim if dim.dim_param]
    free = list(dict.fromkeys(str(dim.dim_param) for _, shape in inputs for dim in shape if dim.dim_param))
    sizes = {}
    for name, size in dims.items():
        require_within(f"elements in dimension {name}", whole(f"dimension {name}", size), MAX_ELEMENTS)
        starting = [each for each in free if each.lower().startswith(name.lower()) and each not in dims]
        if any(dim.dim_param == name for dim in symbolic):
            sizes[name] = size
        elif len(starting) == 1:
            sizes[starting[0]] = size
        else:
            raise (
                unknown("dimension", name, free)
                if free
                else ValueError(f"the model has no symbolic size {name!r}, nor any other")
            )
    for dim in symbolic:
        if dim.dim_param in sizes:
            dim.dim_value = sizes[dim.dim_param]
    return [name for name in free if name not in sizes]


def _trains(node: NodeProto) -> bool:
    """Whether a batch normalisation says itself that it computes statistics."""
    return any(node.output[1:]) or any(each.name == "training_mode" and each.i for each in node.attribute)


def _items(
    number: int, proto: NodeProto, scope: Scope, opset: int, floats: DType | None, unbound: list[str]
) -> Iterator[Item]:
    kind = str(proto.op_type) if proto.domain in STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
    blank = Item(
        str(proto.name or next(iter(proto.output), "") or kind), extras={"operator": kind}, node=number
    )
    try:
        node = _node(proto, scope, opset, unbound)
        operator = find_operator(kind, node.attributes)
        if operator is None:
            return
        if not scope.runs:
            raise ValueError("it lies in a branch that is never taken")
        yield from _parts(replace(blank, joint=operator.joint), operator, node, scope, floats)
    except ValueError as error:
        yield replace(blank, error=str(error))
    except (TypeError, LookupError):
        yield replace(blank, error=f"its inputs or attributes are not those of {kind}")


def _parts(blank: Item, operator: Operator, node: Node, scope: Scope, floats: DType | None) -> list[Item]:
    shape, axes = operator.view(node)
    dtype = _element_type(scope.types[node.inputs[0]].tensor_type.elem_type, floats)
    items = []
    for part in operator.parts:
        op = _ON_BOOLS.get(part.op, part.op) if dtype is DType.BOOL else part.op
        reduction = Reduction(shape, axes, op, dtype)
        settings = {name: reduction.to_dict()[name] for name in ("shape", "axes", "op", "dtype", "scale")}
        settings |= {"out_layout": "consumers"} if operator.feeds_back else {}
        steps = part.steps + (operator.affine_steps(node) if part is operator.parts[-1] else ())
        items.append(replace(blank, settings=settings, elementwise=steps))
    return items


def _element_type(code: int, floats: DType | None) -> DType:
    name = TensorProto.DataType.Name(code).lower()
    is_float = "float" in name or name == "double"
    if is_float and floats is not None:
        return floats
    if name not in _TYPES:
        hint = "; --dtype half or float plans it in that type" if is_float else ""
        raise ValueError(f"type {name} is not supported{hint}")
    return _TYPES[name]


def _node(proto: NodeProto, scope: Scope, opset: int, unbound: list[str]) -> Node:
    hint = f"; bind {', '.join(unbound)} with --dim NAME=SIZE" if unbound else ""

    def shape(index: int) -> tuple[int, ...]:
        if (sizes := scope.shape(proto.input[index])) is None:
            raise ValueError(f"the shape of its input is unknown{hint}")
        return sizes

    def constant(index: int) -> list[int]:
        if scope.shape(proto.input[index]) == (0,):
            return []
        if proto.input[index] not in scope.values:
            raise ValueError(f"its axes are known only at run time, or lie in an external file{hint}")
        return list(scope.values[proto.input[index]].ravel().tolist())

    return Node(opset, attributes(proto), list(proto.input), shape, constant)
