"""The reductions inside each ONNX operator that can be planned. A new operator is a row of `_OPERATORS`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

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
    whole: Part | None = None
    """The composite operation that stands for the parts under `--whole`, and the work that it leaves."""
    joint: bool = False
    """Whether the parts are independent."""
    statistics: bool = False
    """Whether the parts' results are intermediate sums, which half could not hold."""
    affine: tuple[int, ...] = ()
    """The inputs that scale and shift the normalised tensor."""
    epsilon: float = 1e-5
    """What the attribute is by default."""
    typed_as: int = 0
    """The input that has the type of the reduced tensor."""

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

_SOFTMAX = Operator(axes.softmax, (Part("max", (_SUBTRACT,)), Part("add", (_EXP, _DIVIDE))), Part("softmax"))
_LAYER = Operator(axes.from_axis, _MOMENTS, Part("layer_norm"), joint=True, statistics=True, affine=(1, 2))
_RMS = Operator(
    axes.from_axis, (Part("mean_square", _BY_ROOT),), Part("rms_norm"), statistics=True, affine=(1,)
)
_EMBEDDING = replace(_LAYER, view=axes.embeddings, affine=(5, 6), epsilon=1e-12, typed_as=2)
_QUANTISE = Operator(axes.everything, (Part("min", (_SUBTRACT,)), Part("max", (_DIVIDE,))), joint=True)
_REDUCE = {
    "Sum": "add",
    "Mean": "mean",
    "Max": "max",
    "Min": "min",
    "Prod": "mul",
    "SumSquare": "square_add",
    "LogSumExp": "log_add",
}


def _plain(view: Callable[[Node], axes.View], op: str) -> Operator:
    return Operator(view, (Part(op),))


def _norm(view: Callable[[Node], axes.View], power: object, *then: ElementwiseStep) -> Operator:
    """The L1 or L2 norm, and what is `then` done with it."""
    if power == 1:
        return Operator(view, (Part("add", (_ABS, *then)),), Part("abs_add", then), statistics=bool(then))
    if power == 2:
        return Operator(view, (Part("square_add", (_SQRT, *then)),), Part("l2_norm", then), statistics=True)
    raise ValueError(f"norms are planned for p = 1 or 2, not {power}")


def _normalizer(node: Node) -> Operator:
    if (norm := node.attributes.get("norm", "MAX")) == "MAX":
        return Operator(axes.one_axis, (Part("max", (_DIVIDE,)),))
    return _norm(axes.one_axis, {"L1": 1, "L2": 2}.get(norm, norm), _DIVIDE)


_OPERATORS: dict[str, Operator | Callable[[Node], Operator]] = {
    **{f"Reduce{name}": _plain(axes.listed, op) for name, op in _REDUCE.items()},
    "ReduceLogSum": Operator(axes.listed, (Part("add", (_LOG,)),), statistics=True),
    "ReduceL1": _norm(axes.listed, 1),
    "ReduceL2": _norm(axes.listed, 2),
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
        axes.softmax, (_SOFTMAX.parts[0], Part("add", (_EXP, _LOG, _SUBTRACT))), Part("log_softmax")
    ),
    "Attention": replace(_SOFTMAX, view=axes.attention),
    "LayerNormalization": _LAYER,
    "InstanceNormalization": replace(_LAYER, view=axes.spatial),
    "GroupNormalization": replace(_LAYER, view=axes.groups),
    "BatchNormalization": replace(_LAYER, view=axes.all_but_channels),
    "MeanVarianceNormalization": replace(_LAYER, view=axes.mean_variance, affine=(), epsilon=1e-9),
    "RMSNormalization": _RMS,
    "LpNormalization": lambda node: _norm(axes.one_axis, node.attributes.get("p", 2), _DIVIDE),
    "ai.onnx.ml.Normalizer": _normalizer,
    # ONNX Runtime's
    "SimplifiedLayerNormalization": _RMS,
    "com.microsoft.SkipLayerNormalization": replace(_LAYER, affine=(2, 3), epsilon=1e-12),
    "com.microsoft.SkipSimplifiedLayerNormalization": replace(_RMS, affine=(2,), epsilon=1e-12),
    "com.microsoft.EmbedLayerNormalization": _EMBEDDING,
    "com.microsoft.QEmbedLayerNormalization": replace(_EMBEDDING, typed_as=8),
    "com.microsoft.GroupNorm": replace(_LAYER, view=axes.groups),
    "com.microsoft.SkipGroupNorm": replace(_LAYER, view=axes.groups),
    "com.microsoft.BiasSoftmax": replace(_SOFTMAX, view=partial(axes.from_axis, default=1)),
    "com.microsoft.Attention": replace(_SOFTMAX, view=partial(axes.self_attention, past=4)),
    "com.microsoft.MultiHeadAttention": replace(_SOFTMAX, view=axes.multi_head_attention),
    "com.microsoft.GroupQueryAttention": replace(_SOFTMAX, view=axes.grouped_query_attention),
    "com.microsoft.QAttention": replace(_SOFTMAX, view=partial(axes.self_attention, past=8), typed_as=3),
    "com.microsoft.DynamicQuantizeMatMul": _QUANTISE,
}


def operators_of(node: Node) -> list[Operator]:
    """The rules for the reductions in a node; none if its operator has no row."""
    if (row := _OPERATORS.get(node.kind)) is None:
        return []
    operator = row if isinstance(row, Operator) else row(node)
    counts_tokens = operator.view is axes.embeddings and node.has(7)
    return [operator] + [Operator(axes.mask, (Part("add"),), typed_as=7)] * counts_tokens
