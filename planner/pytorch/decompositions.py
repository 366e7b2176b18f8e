"""Spells out the operations that `torch.onnx` would translate with other reductions than PyTorch does.

It would compute a norm's statistics twice where the backward pass needs them, count in 64-bit integers,
which no vertex reads, and refuse the gradients of convolutions. Each function here gives the same values as
the operation that it stands for.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table, get_decompositions

from . import sliding

aten = torch.ops.aten

_AS_PYTORCH_SPELLS_THEM = [
    aten._adaptive_avg_pool2d,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten.nll_loss_forward,
    aten.nll_loss2d_forward,
    aten.std,
    aten.std_mean,
]


def _variance_and_mean(
    x: torch.Tensor,
    dim: Sequence[int] | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    axes = list(dim or range(x.ndim))
    mean = x.mean(axes, keepdim=True)
    deviations = x - mean
    variance = (deviations * deviations).mean(axes, keepdim=keepdim)
    if correction != 0:
        count = math.prod(x.shape[axis] for axis in axes)
        variance = variance * (count / (count - (1 if correction is None else correction)))
    return variance, mean.reshape(variance.shape)


def _group_norm(
    x: torch.Tensor,
    gain: Any,
    bias: Any,
    samples: int,
    channels: int,
    places: int,
    groups: int,
    epsilon: float,
) -> tuple[torch.Tensor, ...]:
    """PyTorch's own spelling has `as_strided`, whose look-up would part the statistics from their use."""
    grouped = x.reshape(samples, groups, -1)
    variance, mean = _variance_and_mean(grouped, [2], correction=0, keepdim=True)
    inverse = torch.rsqrt(variance + epsilon)
    y = ((grouped - mean) * inverse).reshape(samples, channels, places)
    if gain is not None:
        y = y * gain[:, None]
    if bias is not None:
        y = y + bias[:, None]
    return y.reshape(x.shape), mean.squeeze(2), inverse.squeeze(2)


def _batch_norm_backward(
    gradient: torch.Tensor,
    x: torch.Tensor,
    gain: torch.Tensor | None,
    running_mean: Any,
    running_variance: Any,
    mean: Any,
    inverse_deviation: Any,
    training: bool,
    epsilon: float,
    wanted: Sequence[bool],
) -> tuple[torch.Tensor | None, ...]:
    """The two sums share the normalised input with the result. PyTorch's spelling centres it twice."""
    if not training:
        mean, inverse_deviation = running_mean, torch.rsqrt(running_variance + epsilon)
    axes = [0, *range(2, x.ndim)]
    by_channel = (1, -1, *[1] * (x.ndim - 2))
    precise = torch.promote_types(x.dtype, torch.float32)
    gradient = gradient.to(precise)
    scale = inverse_deviation.reshape(by_channel)
    normalised = (x.to(precise) - mean.reshape(by_channel)) * scale
    of_gain = (gradient * normalised).sum(axes, keepdim=True)
    of_bias = gradient.sum(axes, keepdim=True)
    if training:
        count = x.numel() // x.shape[1]
        gradient = gradient - of_bias / count - normalised * (of_gain / count)
    of_input = gradient * (scale if gain is None else scale * gain.reshape(by_channel))
    weight_type = x.dtype if gain is None else gain.dtype
    results = (of_input.to(x.dtype), of_gain.flatten().to(weight_type), of_bias.flatten().to(weight_type))
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))


def _safe_softmax(x: torch.Tensor, dim: int, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Attention's softmax, which is 0 where a whole row is masked. No further reduction finds such rows."""
    result = torch.softmax(x, dim, dtype)
    return torch.where(result.isnan(), 0.0, result)


def _count(x: torch.Tensor, *args: Any, dtype: torch.dtype | None = None, **kwargs: Any) -> Any:
    """A sum of truth values, such as the number of labels that count in a loss."""
    if x.dtype is not torch.bool or dtype is not None:
        return NotImplemented
    return torch.sum(x.to(torch.int32), *args, dtype=torch.int32, **kwargs).to(torch.int64)


def _with_axes(extreme: Callable[..., Any], x: torch.Tensor, dim: Any = (), keepdim: bool = False) -> Any:
    """A maximum or a minimum of everything, for which `torch.onnx` needs the axes named."""
    if dim or not x.ndim:
        return NotImplemented
    return extreme(x, list(range(x.ndim)), keepdim)


def _of_truths(extreme: Callable[..., Any], x: torch.Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """`any` is the maximum of truth values, and `all` their minimum."""
    if dim == [] or not x.ndim:
        return NotImplemented
    return extreme(x.bool(), list(range(x.ndim)) if dim is None else dim, keepdim)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **{op: spelling for op, spelling in decomposition_table.items() if "_backward" in str(op)},
    **get_decompositions(_AS_PYTORCH_SPELLS_THEM),
    aten.native_batch_norm_backward.default: _batch_norm_backward,
    aten.var_mean.correction: _variance_and_mean,
    aten.var.correction: lambda *args, **kwargs: _variance_and_mean(*args, **kwargs)[0],
    aten.native_group_norm.default: _group_norm,
    aten._safe_softmax.default: _safe_softmax,
    aten.max_pool2d_with_indices.default: sliding.max_pool,
    aten.avg_pool2d.default: sliding.average_pool,
    aten.avg_pool2d_backward.default: sliding.average_pool_backward,
    aten._adaptive_avg_pool2d_backward.default: sliding.adaptive_average_pool_backward,
    aten.convolution_backward.default: sliding.convolution_backward,
    aten.amax.default: partial(_with_axes, torch.amax),
    aten.amin.default: partial(_with_axes, torch.amin),
    **dict.fromkeys((aten.any.default, aten.any.dim, aten.any.dims), partial(_of_truths, torch.amax)),
    **dict.fromkeys((aten.all.default, aten.all.dim, aten.all.dims), partial(_of_truths, torch.amin)),
    aten.sum.default: _count,
    aten.sum.dim_IntList: _count,
}
"""By operation. A function that returns `NotImplemented` leaves the operation as it is."""
