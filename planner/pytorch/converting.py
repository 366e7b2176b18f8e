"""Hands a traced graph to `torch.onnx`, and names the nodes, weights and sizes of the model that it gives."""

import ast
from collections import Counter
from collections.abc import Mapping

import onnx_ir as ir
import torch
from onnx import ModelProto
from onnx_ir.passes.common import InlinePass, NameFixPass, RemoveUnusedNodesPass
from torch._export.verifier import TrainingIRVerifier
from torch.export import ExportedProgram, ExportGraphSignature, ModuleCallEntry, ModuleCallSignature
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec, TensorArgument
from torch.utils._pytree import tree_structure

from ..importer.loading import SMALL
from ..importer.nodes import PHASE
from .labels import BACKWARD, label_in, last_label
from .sources import Source

_SCOPES = "pkg.torch.onnx.name_scopes"


def convert(traced: torch.fx.GraphModule, source: Source) -> ModelProto:
    """The ONNX model of a graph from `trace`. Its parameters are inputs, so it holds none of their data."""
    made = _lift_constants(traced, source)
    # The optimiser would fold batch normalisations into convolutions, and needs the weights.
    model = torch.onnx.export(_as_program(traced), optimize=False, verbose=False).model
    _drop_unchanged_outputs(model.graph)
    names = [*source.inputs, *source.weights, *made]
    for name, value in zip(names, model.graph.inputs, strict=True):
        value.name = name
    _restore_constants(model.graph, {**source.constants, **made})
    _name_dimensions(model.graph, source.dimensions)
    InlinePass()(model)
    RemoveUnusedNodesPass()(model)
    _name_nodes(model.graph)
    NameFixPass()(model)
    proto: ModelProto = ir.to_proto(model)
    return proto


def _lift_constants(traced: torch.fx.GraphModule, source: Source) -> dict[str, torch.Tensor]:
    """Turns the tensors that tracing came across into further inputs, and returns them by name."""
    graph, constants = traced.graph, {}
    for node in graph.find_nodes(op="get_attr"):
        if isinstance(tensor := getattr(traced, node.target), torch.Tensor):
            with graph.inserting_before(next(each for each in graph.nodes if each.op != "placeholder")):
                lifted = graph.placeholder(f"constant{node.name}")
            lifted.meta["val"] = source.mode.from_tensor(tensor, static_shapes=True)
            node.replace_all_uses_with(lifted)
            graph.erase_node(node)
            constants[lifted.name] = tensor
    return constants


def _as_program(traced: torch.fx.GraphModule) -> ExportedProgram:
    """The graph in the form that `torch.onnx` takes without tracing it once more."""
    graph = traced.graph
    graph.eliminate_dead_code()
    for node in graph.nodes:
        if node.op == "call_function":
            node.meta["nn_module_stack"] = {"": (label_in(node.meta), "torch.nn.Module")}
    graph.set_codegen(torch.fx.graph.CodeGen())
    inputs = [TensorArgument(node.name) for node in graph.find_nodes(op="placeholder")]
    outputs = [TensorArgument(node.name) for node in graph.output_node().args[0]]
    signature = ExportGraphSignature(
        [InputSpec(InputKind.USER_INPUT, each, None) for each in inputs],
        [OutputSpec(OutputKind.USER_OUTPUT, each, None) for each in outputs],
    )
    call = ModuleCallSignature([], [], tree_structure((tuple(inputs), {})), tree_structure(tuple(outputs)))
    calls = [ModuleCallEntry("", call)]
    return ExportedProgram(traced, graph, signature, {}, {}, calls, verifiers=[TrainingIRVerifier])


def _drop_unchanged_outputs(graph: ir.Graph) -> None:
    """Of the weights, only those that the model writes to stay results."""
    for value in list(graph.outputs):
        maker = value.producer()
        origin = maker.inputs[0] if maker is not None and maker.op_type == "Identity" else value
        if origin is not None and origin.producer() is None:
            graph.outputs.remove(value)


def _restore_constants(graph: ir.Graph, constants: Mapping[str, torch.Tensor]) -> None:
    """Gives the small constants their values, from which shapes and axes may follow."""
    for value in list(graph.inputs):
        tensor = constants.get(value.name or "")
        if tensor is not None and tensor.numel() <= SMALL and not (tensor.is_meta or tensor.is_complex()):
            value.const_value = ir.tensor(tensor.detach().cpu(), name=value.name)
            graph.inputs.remove(value)
            graph.register_initializer(value)


def _name_dimensions(graph: ir.Graph, given: Mapping[str, str]) -> None:
    """Calls a symbolic size by the user's name, or else after the first input axis that has it, as `x:0`."""
    names = dict(given)
    for value in graph.inputs:
        for axis, size in enumerate(value.shape or ()):
            if isinstance(size, ir.SymbolicDim):
                names.setdefault(str(size), f"{value.name}:{axis}")
    for value in ir.convenience.create_value_mapping(graph).values():
        if value.shape is not None:
            value.shape = ir.Shape([names.get(str(size), size) for size in value.shape])


def _name_nodes(graph: ir.Graph) -> None:
    """Names each node by its label and operator, as `norm/backward/ReduceSum_1`, and marks its phase."""
    seen: Counter[str] = Counter()
    for node in graph.all_nodes():
        labels = ast.literal_eval(node.metadata_props.get(_SCOPES, "[]"))[:-1]
        name = "/".join(filter(None, [*labels[-1:], node.op_type]))
        node.name = f"{name}_{seen[name]}" if seen[name] else name
        seen[name] += 1
        node.metadata_props.clear()
        if last_label(name) == BACKWARD:
            node.metadata_props[PHASE] = BACKWARD
