"""The formula of a trace. Its names and its order follow from its steps alone, so equal layers are equal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....vertices.dtypes import DType
from ...formula.formula import Formula
from ...formula.stand_ins import StandIn
from ...formula.steps import Shape, largest_of
from ...formula.traces import Tensor
from .trace import ModelTrace


@dataclass(frozen=True)
class Result:
    """A value that a formula gives."""

    key: str
    shape: Shape
    dtype: DType
    is_broadcast: bool
    """Whether the model's tensor is larger, and only repeats it."""


@dataclass(frozen=True)
class Named:
    """A formula whose results are in the order in which they were asked for, and its inputs' keys by name."""

    formula: Formula
    input_keys: Mapping[str, str]


def named(trace: ModelTrace, results: Sequence[Result]) -> Named:
    """The formula that computes the results."""
    keys = trace.behind(result.key for result in results)
    input_keys = _input_keys(trace, keys)
    inputs = {name: trace.inputs[key] for name, key in input_keys.items()}
    names = _numbered(["total" if _is_total(trace, result.key) else "y" for result in results])
    largest = largest_of(inputs)
    shapes = {given.shape for given in inputs.values()}

    def function(**stand_ins: StandIn) -> dict[str, StandIn]:
        values: dict[str, Tensor] = {input_keys[name]: given.tensor for name, given in stand_ins.items()}
        record = values[keys[0]].trace.record
        for step in (trace.steps[key] for key in keys if key in trace.steps):
            args = [values[arg] if isinstance(arg, str) else arg for arg in step.args]
            values[step.name] = record(step.op, *args, axes=step.axes, shape=step.shape)
        returned = {}
        for name, result in zip(names, results, strict=True):
            # A result lies as an input of its shape does, and a reshape on the way must not change that.
            shape = result.shape
            if shape not in shapes and trace.size(result.key) == largest.elements and not result.is_broadcast:
                shape = largest.shape
            value = StandIn(values[result.key])
            returned[name] = value if value.shape == shape else value.reshape(shape)
        return returned

    types = {name: result.dtype for name, result in zip(names, results, strict=True)}
    return Named(Formula(function, inputs, types), input_keys)


def _input_keys(trace: ModelTrace, keys: Sequence[str]) -> dict[str, str]:
    """Each input is named after the first step that computes with it."""
    roles: dict[str, str] = {}
    for step in (trace.steps[key] for key in keys if trace.op(key) not in (None, "reshape")):
        for place, arg in enumerate(step.args):
            role = "x"
            if trace.is_mask(arg):
                role = "mask"
            elif place and step.op in ("add", "mul") and trace.is_parameter(arg, step):
                role = "bias" if step.op == "add" else "gain"
            elif place and step.op == "add":
                role = "residual"
            if isinstance(arg, str):
                roles.setdefault(trace.unshaped(arg), role)
    inputs = [key for key in keys if key in trace.inputs]
    return dict(zip(_numbered([roles.get(key, "x") for key in inputs]), inputs, strict=True))


def _is_total(trace: ModelTrace, key: str) -> bool:
    """Whether the value is a sum of tensors that comes before any reduction."""
    if trace.op(trace.unshaped(key)) != "add":
        return False
    return all(trace.steps[each].axes is None for each in trace.behind([key]) if each in trace.steps)


def _numbered(stems: Sequence[str]) -> list[str]:
    """The names x, x2, x3 and so on, for each stem."""
    counts = Counter[str]()
    names = []
    for stem in stems:
        counts[stem] += 1
        names.append(stem if counts[stem] == 1 else f"{stem}{counts[stem]}")
    return names
