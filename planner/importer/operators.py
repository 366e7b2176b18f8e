"""The reductions inside each ONNX operator that can be planned. A new operator is a row of `_OPERATORS`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from .. import formulas
from ..formulas import Array
from ..items.elementwise import ElementwiseStep
from . import axes
from .nodes import Node


class Part(NamedTuple):
    """One row of an operator, and the element-wise work that goes with it."""

    op: str
    steps: tuple[ElementwiseStep, ...] = ()


@dataclass(frozen=True)
class Operator:
    """The tensor and axes that an operator reduces, and with what."""

    view: Callable[[Node], axes.View]
    parts: tuple[Part, ...]
    whole: Callable[..., Array]
    """All that it computes of the tensor, given the keyword `axis`, and `epsilon` if it has one."""
    joint: bool = False
    """Whether the parts are independent."""
    statistics: bool = False
    """Whether the parts' results are intermediate sums, which half could not hold."""
    affine: tuple[int, ...] = ()
    """The inputs that scale and shift the normalised tensor."""
    epsilon: float | None = None
    """What the attribute is by default, if it has one."""
    typed_as: int = 0
    """The input that has the type of the reduced tensor."""
    added: tuple[int, ...] = ()
    """The inputs that are added to the tensor before it is reduced."""
    reads_input: bool = True
    """Whether the reduced tensor is its first input, and not one that it computes inside."""
    gives_output: bool = True
    """Whether the value of `whole` is its first output, and not one that it goes on to use."""
    other_outputs: tuple[str | None, ...] = ()
    """What its further outputs hold."""

    @property
    def applies(self) -> bool:
        """Whether it applies its statistics to the tensor."""
        return any(step.on == "both" for part in self.parts for step in part.steps)

    @property
    def is_plain(self) -> bool:
        """Whether it is one reduction with no element-wise work."""
        return len(self.parts) == 1 and not self.parts[0].steps

    def affine_steps(self, node: Node) -> tuple[ElementwiseStep, ...]:
        """Scaling and shifting. A value per channel is broadcast much as the statistics are."""
        on: Literal["input", "both"] = "input" if self.view in (axes.from_axis, axes.embeddings) else "both"
        given = zip(("multiply", "add"), self.affine, strict=False)
        return tuple(ElementwiseStep(op, on) for op, index in given if node.has(index))


_ABS, _EXP = ElementwiseStep("abs", "input"), ElementwiseStep("exp", "input")
_SQRT, _LOG = ElementwiseStep("sqrt", "result"), ElementwiseStep("log", "result")
_SUBTRACT, _DIVIDE = ElementwiseStep("subtract", "both"), ElementwiseStep("divide", "both")
_BY_ROOT = (ElementwiseStep("add", "result"), _SQRT, _DIVIDE)  # the addition is of epsilon
_VARIANCE = (ElementwiseStep("square", "result"), ElementwiseStep("subtract", "result"))
_MOMENTS = (Part("mean", (_SUBTRACT,)), Part("mean_square", (*_VARIANCE, *_BY_ROOT)))

_LEAST_NORM = 1e-30
"""What a norm of 0 is taken for, so that dividing by it leaves zeros as they are."""
_LEVELS = 255


def _quantised(x: Array, axis: tuple[int, ...]) -> Array:
    """The level of each element, before it is rounded to 8 bits."""
    least = np.minimum(x.min(axis, keepdims=True), 0)
    most = np.maximum(x.max(axis, keepdims=True), 0)
    return (x - least) * (_LEVELS / np.maximum(most - least, _LEAST_NORM))


_SOFTMAX = Operator(axes.softmax, (Part("max", (_SUBTRACT,)), Part("add", (_EXP, _DIVIDE))), formulas.softmax)
_ATTENTION = replace(_SOFTMAX, reads_input=False, gives_output=False)
_LAYER = Operator(
    axes.from_axis, _MOMENTS, formulas.layer_norm, joint=True, statistics=True, affine=(1, 2), epsilon=1e-5
)
_RMS = Operator(
    axes.from_axis,
    (Part("mean_square", _BY_ROOT),),
    formulas.rms_norm,
    statistics=True,
    affine=(1,),
    epsilon=1e-5,
)
_SAVED = ("mean", "inverse deviation")
_EMBEDDING = replace(
    _LAYER, view=axes.embeddings, affine=(5, 6), epsilon=1e-12, typed_as=2, reads_input=False
)
_QUANTISE = Operator(
    axes.everything,
    (Part("min", (_SUBTRACT,)), Part("max", (_DIVIDE,))),
    _quantised,
    joint=True,
    gives_output=False,
)
_REDUCE = {
    "Sum": "add",
    "Mean": "mean",
    "Max": "max",
    "Min": "min",
    "Prod": "mul",
    "SumSquare": "square_add",
    "LogSumExp": "log_add",
}
_IN_NUMPY: dict[str, Callable[..., Array]] = {
    "add": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "mul": np.prod,
    "square_add": lambda x, axis: np.square(x).sum(axis),
    "log_add": formulas.logsumexp,
    "argmax": np.argmax,
    "argmin": np.argmin,
}


def _plain(view: Callable[[Node], axes.View], op: str) -> Operator:
    return Operator(view, (Part(op),), _IN_NUMPY[op])


def _norm(view: Callable[[Node], axes.View], power: object) -> Operator:
    """The L1 or L2 norm."""
    if power == 1:
        return Operator(view, (Part("add", (_ABS,)),), formulas.abs_add)
    if power == 2:
        return Operator(view, (Part("square_add", (_SQRT,)),), formulas.l2_norm, statistics=True)
    raise ValueError(f"norms are planned for p = 1 or 2, not {power}")


def _divided_by_norm(power: object) -> Operator:
    norm = _norm(axes.one_axis, power)
    ((op, steps),) = norm.parts

    def whole(x: Array, axis: tuple[int, ...]) -> Array:
        return x / np.maximum(norm.whole(x, axis=axis, keepdims=True), _LEAST_NORM)

    return replace(norm, parts=(Part(op, (*steps, _DIVIDE)),), whole=whole, statistics=True)


def _normalizer(node: Node) -> Operator:
    if (norm := node.attributes.get("norm", "MAX")) == "MAX":
        return Operator(
            axes.one_axis, (Part("max", (_DIVIDE,)),), lambda x, axis: x / x.max(axis, keepdims=True)
        )
    return _divided_by_norm({"L1": 1, "L2": 2}.get(norm, norm))


_OPERATORS: dict[str, Operator | Callable[[Node], Operator]] = {
    **{f"Reduce{name}": _plain(axes.listed, op) for name, op in _REDUCE.items()},
    "ReduceLogSum": Operator(
        axes.listed, (Part("add", (_LOG,)),), lambda x, axis: np.log(x.sum(axis)), statistics=True
    ),
    "ReduceL1": _norm(axes.listed, 1),
    "ReduceL2": _norm(axes.listed, 2),
    "ArgMax": _plain(axes.index, "argmax"),
    "ArgMin": _plain(axes.index, "argmin"),
    "Hardmax": replace(_plain(axes.as_one_axis, "argmax"), gives_output=False),
    "Einsum": _plain(axes.einsum, "add"),
    "GlobalAveragePool": _plain(axes.spatial, "mean"),
    "GlobalMaxPool": _plain(axes.spatial, "max"),
    "GlobalLpPool": lambda node: _norm(axes.spatial, node.attributes.get("p", 2)),
    "AveragePool": _plain(axes.windows, "mean"),
    "MaxPool": _plain(axes.windows, "max"),
    "LpPool": lambda node: _norm(axes.windows, node.attributes.get("p", 2)),
    "DynamicQuantizeLinear": _QUANTISE,
    "Softmax": _SOFTMAX,
    "LogSoftmax": Operator(
        axes.softmax, (_SOFTMAX.parts[0], Part("add", (_EXP, _LOG, _SUBTRACT))), formulas.log_softmax
    ),
    "Attention": replace(_ATTENTION, view=axes.attention, added=(3,)),
    "LayerNormalization": replace(_LAYER, other_outputs=_SAVED),
    "InstanceNormalization": replace(_LAYER, view=axes.spatial),
    "GroupNormalization": replace(_LAYER, view=axes.groups),
    "BatchNormalization": replace(
        _LAYER, view=axes.all_but_channels, other_outputs=("running mean", "running variance")
    ),
    # It adds 1e-9 to the deviation, and not to the variance.
    "MeanVarianceNormalization": replace(_LAYER, view=axes.mean_variance, affine=(), epsilon=1e-18),
    "RMSNormalization": _RMS,
    "LpNormalization": lambda node: _divided_by_norm(node.attributes.get("p", 2)),
    "ai.onnx.ml.Normalizer": _normalizer,
    # ONNX Runtime's
    "SimplifiedLayerNormalization": replace(_RMS, other_outputs=("inverse root",)),
    "com.microsoft.SkipLayerNormalization": replace(
        _LAYER, affine=(2, 3), epsilon=1e-12, added=(4, 1), other_outputs=(*_SAVED, "total")
    ),
    "com.microsoft.SkipSimplifiedLayerNormalization": replace(
        _RMS, affine=(2,), epsilon=1e-12, added=(3, 1), other_outputs=(None, "inverse root", "total")
    ),
    "com.microsoft.EmbedLayerNormalization": _EMBEDDING,
    "com.microsoft.QEmbedLayerNormalization": replace(_EMBEDDING, typed_as=8),
    "com.microsoft.GroupNorm": replace(_LAYER, view=axes.groups),
    "com.microsoft.SkipGroupNorm": replace(_LAYER, view=axes.groups, added=(4, 3), other_outputs=("total",)),
    "com.microsoft.BiasSoftmax": replace(_SOFTMAX, view=partial(axes.from_axis, default=1), added=(1,)),
    "com.microsoft.Attention": replace(_ATTENTION, view=partial(axes.self_attention, past=4), added=(5,)),
    "com.microsoft.MultiHeadAttention": replace(_ATTENTION, view=axes.multi_head_attention, added=(5,)),
    "com.microsoft.GroupQueryAttention": replace(_ATTENTION, view=axes.grouped_query_attention, added=(10,)),
    "com.microsoft.QAttention": replace(_ATTENTION, view=partial(axes.self_attention, past=8), typed_as=3),
    "com.microsoft.DynamicQuantizeMatMul": _QUANTISE,
}


def has_rule(node: Node) -> bool:
    """Whether the node's operator has a row."""
    return node.kind in _OPERATORS


def operators_of(node: Node) -> list[Operator]:
    """The rules for the reductions in a node; none if its operator has no row."""
    if (row := _OPERATORS.get(node.kind)) is None:
        return []
    operator = row if isinstance(row, Operator) else row(node)
    if operator.view is axes.embeddings and node.has(7):  # it also counts the tokens in its mask
        return [operator, replace(_plain(axes.mask, "add"), typed_as=7, reads_input=False)]
    return [operator]
