"""The reductions inside each ONNX operator."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from ..elementwise import Step

Shape: TypeAlias = tuple[int, ...]
View: TypeAlias = tuple[Shape, Iterable[int]]


@dataclass(frozen=True)
class Node:
    """What an operator's rule may ask of a node. `shape` and `constant` raise `ValueError` if unknown."""

    opset: int
    attributes: Mapping[str, Any]
    inputs: Sequence[str]
    shape: Callable[[int], Shape]
    constant: Callable[[int], list[int]]

    def has(self, index: int) -> bool:
        """Whether the optional input is given."""
        return any(self.inputs[index : index + 1])


class Part(NamedTuple):
    """One reduction of an operator, and the element-wise work that goes with it."""

    op: str
    steps: tuple[Step, ...] = ()


class Operator(NamedTuple):
    """The tensor and axes that an operator reduces, and with what."""

    view: Callable[[Node], View]
    parts: tuple[Part, ...]
    affine: tuple[int, ...] = ()
    """The inputs that scale and shift the normalised tensor."""
    joint: bool = False
    """Whether the parts are independent."""

    def affine_steps(self, node: Node) -> tuple[Step, ...]:
        """Scaling and shifting. A value per channel is broadcast much as the statistics are."""
        on: Literal["input", "both"] = "input" if self.view is _from_axis else "both"
        return tuple(
            Step(op, on)
            for op, index in zip(("multiply", "add"), self.affine, strict=False)
            if node.has(index)
        )

    @property
    def feeds_back(self) -> bool:
        """Whether the results are applied to the input, and so must reach the tiles that hold it."""
        return any(step.on == "both" for part in self.parts for step in part.steps)


def _listed_axes(node: Node) -> View:
    shape = node.shape(0)
    axes = node.constant(1) if node.has(1) else node.attributes.get("axes")
    return shape, axes or (() if node.attributes.get("noop_with_empty_axes") else range(len(shape)))


def _from_axis(node: Node, default: int = -1) -> View:
    shape, axis = node.shape(0), node.attributes.get("axis", default)
    if not -len(shape) <= axis <= len(shape):
        raise ValueError(f"axis {axis} does not exist in shape {shape}")
    return shape, range(len(shape))[axis:]


def _one_axis(node: Node) -> View:
    return node.shape(0), [node.attributes.get("axis", -1)]


def _softmax_axes(node: Node) -> View:
    """Before opset 13, a softmax flattens everything from its axis on."""
    return _one_axis(node) if node.opset >= 13 else _from_axis(node, 1)


def _spatial(node: Node) -> View:
    return node.shape(0), range(2, len(node.shape(0)))


def _all_but_channels(node: Node) -> View:
    shape, spatial = _spatial(node)
    return shape, [0, *(spatial if node.attributes.get("spatial", 1) else ())]


def _groups(node: Node) -> View:
    shape, groups = node.shape(0), node.attributes.get("num_groups", 0)
    if len(shape) < 2 or groups < 1 or shape[1] % groups:
        raise ValueError(f"the channels of shape {shape} do not divide into {groups} groups")
    return (shape[0], groups, shape[1] // groups, *shape[2:]), range(2, len(shape) + 1)


def _scores(node: Node) -> View:
    """Attention takes a softmax over the keys, past ones included, for each head and query."""
    query = node.shape(0)
    heads = query[1] if len(query) == 4 else node.attributes["q_num_heads"]
    keys = node.shape(1)[-2] + (node.shape(4)[-2] if node.has(4) else 0)
    return (query[0], heads, query[-2], keys), [3]


_ABS, _EXP = Step("abs", "input"), Step("exp", "input")
_SQRT, _LOG = Step("sqrt", "result"), Step("log", "result")
_SUBTRACT, _DIVIDE = Step("subtract", "both"), Step("divide", "both")
_BY_ROOT = (Step("add", "result"), _SQRT, _DIVIDE)  # the addition is of epsilon
_VARIANCE = (Step("square", "result"), Step("subtract", "result"))

_NORMS = {1: Part("add", (_ABS,)), 2: Part("square_add", (_SQRT,))}
_SOFTMAX = (Part("max", (_SUBTRACT,)), Part("add", (_EXP, _DIVIDE)))
_MOMENTS = (Part("mean", (_SUBTRACT,)), Part("mean_square", (*_VARIANCE, *_BY_ROOT)))
_RMS = Operator(_from_axis, (Part("mean_square", _BY_ROOT),), (1,))
_REDUCE = {
    "Sum": Part("add"),
    "Mean": Part("mean"),
    "Max": Part("max"),
    "Min": Part("min"),
    "Prod": Part("mul"),
    "SumSquare": Part("square_add"),
    "LogSumExp": Part("log_add"),
    "LogSum": Part("add", (_LOG,)),
    "L1": _NORMS[1],
    "L2": _NORMS[2],
}

_OPERATORS = {
    **{f"Reduce{name}": Operator(_listed_axes, (part,)) for name, part in _REDUCE.items()},
    "Softmax": Operator(_softmax_axes, _SOFTMAX),
    "LogSoftmax": Operator(_softmax_axes, (_SOFTMAX[0], Part("add", (_EXP, _LOG, _SUBTRACT)))),
    "Attention": Operator(_scores, _SOFTMAX),
    "LayerNormalization": Operator(_from_axis, _MOMENTS, (1, 2), joint=True),
    "InstanceNormalization": Operator(_spatial, _MOMENTS, (1, 2), joint=True),
    "GroupNormalization": Operator(_groups, _MOMENTS, (1, 2), joint=True),
    "BatchNormalization": Operator(_all_but_channels, _MOMENTS, (1, 2), joint=True),
    "MeanVarianceNormalization": Operator(
        lambda node: (node.shape(0), node.attributes.get("axes", (0, 2, 3))), _MOMENTS, joint=True
    ),
    "RMSNormalization": _RMS,
    "SimplifiedLayerNormalization": _RMS,
    "GlobalAveragePool": Operator(_spatial, (Part("mean"),)),
    "GlobalMaxPool": Operator(_spatial, (Part("max"),)),
    "com.microsoft.SkipLayerNormalization": Operator(_from_axis, _MOMENTS, (2, 3), joint=True),
    "com.microsoft.SkipSimplifiedLayerNormalization": _RMS._replace(affine=(2,)),
}
_BY_POWER = {
    "GlobalLpPool": {p: Operator(_spatial, (norm,)) for p, norm in _NORMS.items()},
    "LpNormalization": {
        p: Operator(_one_axis, (Part(op, (*steps, _DIVIDE)),)) for p, (op, steps) in _NORMS.items()
    },
}
_INDICES = ("ArgMax", "ArgMin", "Hardmax")
_TELLING = (
    "Reduce",
    "Softmax",
    "LayerNorm",
    "GroupNorm",
    "RMSNorm",
    "Attention",
    "Loss",
    "GlobalAveragePool",
)


def find_operator(name: str, attributes: Mapping[str, Any]) -> Operator | None:
    """The rule for an operator, or `None` if it reduces nothing. Raises `ValueError` if it has no rule."""
    if name in _BY_POWER:
        power = attributes.get("p", 2)
        if power not in _BY_POWER[name]:
            raise ValueError(f"{name} is planned for p = 1 or 2, not {power}")
        return _BY_POWER[name][power]
    if name in _INDICES:
        raise ValueError(f"{name} finds an index, which is not a plain reduction")
    if name not in _OPERATORS and any(word in name for word in _TELLING):
        raise ValueError(f"the reductions inside {name} are not known")
    return _OPERATORS.get(name)
