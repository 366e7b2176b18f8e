"""A module or an exported program as a function of stand-ins, which have shapes and types but no data."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch._dynamo.source import LocalSource
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._pytree import tree_map_only

from .labels import set_label, tensors_in


@dataclass(frozen=True)
class Source:
    """What is to be traced."""

    run: Callable[[], tuple[list[torch.Tensor], list[torch.Tensor]]]
    """Computes the tensors that the model returns, and those that it leaves behind."""
    mode: FakeTensorMode
    inputs: Mapping[str, Any]
    """The stand-ins of the inputs, by name."""
    weights: Mapping[str, torch.Tensor]
    """The stand-ins of the parameters, buffers and constants, by name."""
    constants: Mapping[str, torch.Tensor]
    """The real tensors of those weights that are not parameters, and so may hold sizes."""
    dimensions: Mapping[str, str] = field(default_factory=dict)
    """The names that the user gave to PyTorch's symbolic sizes."""


def from_module(module: torch.nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Source:
    """A copy of the module that holds stand-ins, so that nothing in the user's module can change."""
    mode = _fake_mode()
    real = dict(module.named_parameters()) | dict(module.named_buffers())
    for path, child in module.named_modules():
        for name, value in vars(child).items():
            if isinstance(value, torch.Tensor) and not any(value is each for each in real.values()):
                real[f"{path}.{name}".lstrip(".")] = value
    weights = {name: _stand_in(mode, tensor) for name, tensor in real.items()}
    twin = copy.deepcopy(module, memo={id(real[name]): weights[name] for name in real})
    _label_by_module(twin)
    args, kwargs = tree_map_only(torch.Tensor, partial(_stand_in, mode), (args, dict(kwargs)))
    inputs = {}
    for name, value in inspect.signature(twin.forward).bind(*args, **kwargs).arguments.items():
        for number, tensor in enumerate(tensors_in(value)):
            inputs[name if tensor is value else f"{name}_{number}"] = tensor

    def run() -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        returned = tensors_in(twin(*args, **kwargs))
        return returned, tensors_in([parameter.grad for parameter in twin.parameters()])

    return Source(run, mode, inputs, weights, _without_parameters(real))


def from_program(program: ExportedProgram) -> Source:
    """The program's graph, to be run operation by operation. Its symbolic sizes stay symbolic."""
    examples = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    mode = _fake_mode()
    symbols = _Symbols(mode.shape_env)
    real = dict(program.state_dict) | dict(program.constants)
    arguments, inputs, weights = [], {}, {}
    for spec, example in zip(program.graph_signature.input_specs, examples, strict=True):
        if isinstance(example, torch.SymInt):
            raise ValueError(f"the input {spec.arg.name} is a number that varies; export it as a fixed one")
        if not isinstance(example, torch.Tensor):
            arguments.append(example)
        elif spec.kind is InputKind.USER_INPUT:
            inputs[spec.arg.name] = symbols.stand_in(mode, example)
            arguments.append(inputs[spec.arg.name])
        else:
            learns = spec.kind is InputKind.PARAMETER and real[spec.target].requires_grad
            weights[spec.target] = _stand_in(mode, example, example.device).requires_grad_(learns)
            arguments.append(weights[spec.target])

    def run() -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        results = _Labelling(program.graph_module).run(*arguments)
        returned = []
        left = []
        for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
            if spec.kind in (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT):
                returned.append(result)
            else:
                left.append(result)
        return tensors_in(returned), tensors_in(left)

    constants = _without_parameters({name: real[name] for name in weights})
    return Source(run, mode, inputs, weights, constants, symbols.names)


def _fake_mode() -> FakeTensorMode:
    return FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())


def _stand_in(mode: FakeTensorMode, tensor: torch.Tensor, device: Any = "cpu") -> torch.Tensor:
    with mode:
        empty = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
        if isinstance(tensor, torch.nn.Parameter):
            return torch.nn.Parameter(empty, tensor.requires_grad)
    return empty.requires_grad_(tensor.requires_grad)


def _without_parameters(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor for name, tensor in tensors.items() if not isinstance(tensor, torch.nn.Parameter)}


@dataclass(frozen=True)
class _Symbols:
    """New symbols for a program's symbolic sizes. Tracing may fix a symbol, which would harm the program."""

    environment: ShapeEnv
    sizes: dict[str, torch.SymInt] = field(default_factory=dict)
    """By the text of the program's size."""
    names: dict[str, str] = field(default_factory=dict)
    """The names of the `Dim`s that the program was exported with, by new symbol. Saving loses them."""

    def stand_in(self, mode: FakeTensorMode, example: torch.Tensor) -> torch.Tensor:
        if all(isinstance(size, int) for size in example.shape):
            return _stand_in(mode, example, example.device)
        shape = [size if isinstance(size, int) else self._renewed(size) for size in example.shape]
        with mode:
            return torch.empty(shape, dtype=example.dtype, device=example.device)

    def _renewed(self, size: torch.SymInt) -> torch.SymInt:
        if str(size) not in self.sizes:
            hint, old = size.node.hint, size.node.shape_env
            symbol = self.environment.create_symbol(hint, LocalSource(str(size)), DimDynamic.DYNAMIC)
            self.sizes[str(size)] = self.environment.create_symintnode(symbol, hint=hint)
            for origin in old.var_to_sources.get(size.node.expr, []):
                if origin.name in old.source_name_to_debug_name:
                    self.names[str(symbol)] = old.source_name_to_debug_name[origin.name]
        return self.sizes[str(size)]


def _label_by_module(root: torch.nn.Module) -> None:
    """Adds hooks that label each operation with the path of the innermost module that is running."""
    running = [""]

    def enter(path: str, module: torch.nn.Module, args: Any) -> None:
        running.append(path)
        set_label(path)

    def leave(module: torch.nn.Module, args: Any, results: Any) -> None:
        running.pop()
        set_label(running[-1])

    for path, module in root.named_modules():
        module.register_forward_pre_hook(partial(enter, path))
        module.register_forward_hook(leave, always_call=True)


class _Labelling(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a program's graph, and labels each operation with the path of the module that it came from."""

    def run_node(self, node: torch.fx.Node) -> Any:
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        set_label(paths[-1] if paths else "")
        # The base class would put the node's own metadata in place of the label.
        return getattr(self, node.op)(node.target, *self.fetch_args_kwargs_from_env(node))
