"""The usual formulas, as plain NumPy functions. Each is also its own reference.

The positional parameters of a function are its inputs, and those with a default may be left out. Its settings
are keyword-only, and `functools.partial` changes them. To add a formula, add a function here.

>>> from tilereduce.planner import Formula, Input
>>> print(Formula(rms_norm, {"x": Input((8, 64), "half"), "gain": Input(64, "half")}))
formula out of x (half 8x64), gain (half 64)
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .problem.composite_ops import DEFAULT_EPSILON

Array = Any
"""A NumPy array, or the stand-in for one."""
Axis = int | tuple[int, ...] | None


def library() -> dict[str, Callable[..., Any]]:
    """Every formula of this module, by name."""
    return {
        name: value
        for name, value in globals().items()
        if inspect.isfunction(value) and not name.startswith("_") and value is not library
    }


def softmax(x: Array, *, axis: Axis = -1) -> Array:
    """exp(x) / Σ exp(x)."""
    exponentials = np.exp(_shifted(x, axis))
    return exponentials / exponentials.sum(axis, keepdims=True)


def log_softmax(x: Array, *, axis: Axis = -1) -> Array:
    """x − log Σ exp(x)."""
    shifted = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def logsumexp(x: Array, *, axis: Axis = -1, keepdims: bool = False) -> Array:
    """log Σ exp(x)."""
    greatest = x.max(axis, keepdims=True)
    total = np.log(np.exp(x - greatest).sum(axis, keepdims=True)) + greatest
    return total if keepdims else np.squeeze(total, axis)


def softmax_grad(y: Array, dy: Array, *, axis: Axis = -1) -> Array:
    """The gradient of a softmax's input, from its result `y` and that result's gradient."""
    return y * (dy - (dy * y).sum(axis, keepdims=True))


def log_softmax_grad(y: Array, dy: Array, *, axis: Axis = -1) -> Array:
    """The gradient of a log-softmax's input, from its result `y` and that result's gradient."""
    return dy - np.exp(y) * dy.sum(axis, keepdims=True)


def cross_entropy(x: Array, labels: Array, *, axis: Axis = -1, keepdims: bool = False) -> Array:
    """The loss of each set of logits `x`. Each set of `labels` must add up to 1, as a one-hot row does."""
    shifted = _shifted(x, axis)
    logarithm = np.log(np.exp(shifted).sum(axis, keepdims=keepdims))
    return logarithm - (shifted * labels).sum(axis, keepdims=keepdims)


def cross_entropy_grad(x: Array, labels: Array, *, axis: Axis = -1) -> Array:
    """The gradient of the logits, for the sum of the losses. Each set of `labels` must add up to 1."""
    return softmax(x, axis=axis) - labels


def layer_norm(
    x: Array, gain: Array = None, bias: Array = None, *, axis: Axis = -1, epsilon: float = DEFAULT_EPSILON
) -> Array:
    """(x − mean) / √(variance + epsilon) × gain + bias."""
    return rms_norm(_centred(x, axis), gain, bias, axis=axis, epsilon=epsilon)


def rms_norm(
    x: Array, gain: Array = None, bias: Array = None, *, axis: Axis = -1, epsilon: float = DEFAULT_EPSILON
) -> Array:
    """x / √(mean of x² + epsilon) × gain + bias."""
    y = x / _root_mean_square(x, axis, epsilon)
    if gain is not None:
        y = y * gain
    return y if bias is None else y + bias


def batch_norm(
    x: Array,
    gain: Array = None,
    bias: Array = None,
    *,
    channel_axis: int = 1,
    epsilon: float = DEFAULT_EPSILON,
) -> Array:
    """A layer norm over every axis but the channels'. `gain` and `bias` have a number for each channel."""
    axes = _other_axes(x, channel_axis)
    return layer_norm(x, _per_channel(gain, x, axes), _per_channel(bias, x, axes), axis=axes, epsilon=epsilon)


def add_layer_norm(
    x: Array,
    residual: Array,
    gain: Array = None,
    bias: Array = None,
    *,
    axis: Axis = -1,
    epsilon: float = DEFAULT_EPSILON,
) -> dict[str, Array]:
    """The `total` of x and a residual, and its layer norm `y`."""
    total = x + residual
    return {"y": layer_norm(total, gain, bias, axis=axis, epsilon=epsilon), "total": total}


def add_rms_norm(
    x: Array,
    residual: Array,
    gain: Array = None,
    bias: Array = None,
    *,
    axis: Axis = -1,
    epsilon: float = DEFAULT_EPSILON,
) -> dict[str, Array]:
    """The `total` of x and a residual, and its RMS norm `y`."""
    total = x + residual
    return {"y": rms_norm(total, gain, bias, axis=axis, epsilon=epsilon), "total": total}


def layer_norm_grad(
    x: Array, dy: Array, gain: Array = None, *, axis: Axis = -1, epsilon: float = DEFAULT_EPSILON
) -> dict[str, Array]:
    """The gradient `dx` of a layer norm's input, and with a gain also `dgain` and `dbias`."""
    centred = _centred(x, axis)
    deviation = _root_mean_square(centred, axis, epsilon)
    normalised = centred / deviation
    scaled = dy if gain is None else dy * gain
    along = (scaled * normalised).mean(axis, keepdims=True)
    dx = (_centred(scaled, axis) - normalised * along) / deviation
    if gain is None:
        return {"dx": dx}
    return {"dx": dx, "dgain": _summed_like(dy * normalised, gain), "dbias": _summed_like(dy, gain)}


def rms_norm_grad(
    x: Array, dy: Array, gain: Array = None, *, axis: Axis = -1, epsilon: float = DEFAULT_EPSILON
) -> dict[str, Array]:
    """The gradient `dx` of an RMS norm's input, and with a gain also `dgain`."""
    root = _root_mean_square(x, axis, epsilon)
    normalised = x / root
    scaled = dy if gain is None else dy * gain
    dx = (scaled - normalised * (scaled * normalised).mean(axis, keepdims=True)) / root
    return {"dx": dx} if gain is None else {"dx": dx, "dgain": _summed_like(dy * normalised, gain)}


def batch_norm_grad(
    x: Array, dy: Array, gain: Array = None, *, channel_axis: int = 1, epsilon: float = DEFAULT_EPSILON
) -> dict[str, Array]:
    """The gradient `dx` of a batch norm's input, and with a gain also `dgain` and `dbias`.

    The gain is the same throughout a set, so the two sums that give `dgain` and `dbias` also give `dx`.
    """
    axes = _other_axes(x, channel_axis)
    count = x.size // x.shape[channel_axis]
    centred = _centred(x, axes)
    deviation = _root_mean_square(centred, axes, epsilon)
    normalised = centred / deviation
    dgain = (dy * normalised).sum(axes, keepdims=True)
    dbias = dy.sum(axes, keepdims=True)
    residue = dy - dbias / count - normalised * (dgain / count)
    if gain is None:
        return {"dx": residue / deviation}
    dx = residue * (_per_channel(gain, x, axes) / deviation)
    return {"dx": dx, "dgain": dgain.reshape(gain.shape), "dbias": dbias.reshape(gain.shape)}


def variance(x: Array, *, axis: Axis = -1, ddof: int = 0, keepdims: bool = False) -> Array:
    """The mean of (x − mean)²."""
    return x.var(axis, ddof=ddof, keepdims=keepdims)


def std(x: Array, *, axis: Axis = -1, ddof: int = 0, keepdims: bool = False) -> Array:
    """The root of the variance."""
    return x.std(axis, ddof=ddof, keepdims=keepdims)


def dot(x: Array, y: Array, *, axis: Axis = -1, keepdims: bool = False) -> Array:
    """Σ x × y."""
    return (x * y).sum(axis, keepdims=keepdims)


def abs_add(x: Array, *, axis: Axis = -1, keepdims: bool = False) -> Array:
    """Σ |x|."""
    return np.abs(x).sum(axis, keepdims=keepdims)


def abs_max(x: Array, *, axis: Axis = -1, keepdims: bool = False) -> Array:
    """The greatest |x|."""
    return np.abs(x).max(axis, keepdims=keepdims)


def argmax(x: Array, *, axis: int | None = -1, keepdims: bool = False) -> Array:
    """The index of the first greatest element."""
    return x.argmax(axis, keepdims=keepdims)


def argmin(x: Array, *, axis: int | None = -1, keepdims: bool = False) -> Array:
    """The index of the first least element."""
    return x.argmin(axis, keepdims=keepdims)


def l2_norm(x: Array, *, axis: Axis = -1, keepdims: bool = False) -> Array:
    """√(Σ x²)."""
    return np.sqrt(np.square(x).sum(axis, keepdims=keepdims))


def l2_normalise(x: Array, *, axis: Axis = -1, epsilon: float = 1e-12) -> Array:
    """x / √(Σ x² + epsilon)."""
    return x / np.sqrt(np.square(x).sum(axis, keepdims=True) + epsilon)


def global_norm(**tensors: Array) -> Array:
    """√(Σ x²) over all the elements of all the tensors."""
    return np.sqrt(sum(np.square(tensor).sum() for tensor in tensors.values()))


def clip_by_global_norm(*, max_norm: float = 1.0, **tensors: Array) -> dict[str, Array]:
    """Each tensor as `NAME_clipped`, all scaled alike so that their global norm is at most `max_norm`."""
    factor = max_norm / np.maximum(global_norm(**tensors), max_norm)
    return {f"{name}_clipped": tensor * factor for name, tensor in tensors.items()}


def _shifted(x: Array, axis: Axis) -> Array:
    """x − max x, of which no exponential overflows."""
    return x - x.max(axis, keepdims=True)


def _centred(x: Array, axis: Axis) -> Array:
    return x - x.mean(axis, keepdims=True)


def _root_mean_square(x: Array, axis: Axis, epsilon: float) -> Array:
    return np.sqrt(np.square(x).mean(axis, keepdims=True) + epsilon)


def _other_axes(x: Array, channel_axis: int) -> tuple[int, ...]:
    if not -x.ndim <= channel_axis < x.ndim:
        raise ValueError(f"channel_axis {channel_axis} does not exist in shape {x.shape}")
    return tuple(axis for axis in range(x.ndim) if axis != channel_axis % x.ndim)


def _per_channel(parameter: Array, x: Array, axes: tuple[int, ...]) -> Array:
    """The parameter, if there is one, in a shape that broadcasts along the other `axes` of x."""
    if parameter is None:
        return None
    return parameter.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])


def _summed_like(gradient: Array, parameter: Array) -> Array:
    """The gradient of a parameter that was broadcast: the sum over the axes along which it was repeated."""
    padded = (1,) * (gradient.ndim - parameter.ndim) + parameter.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return gradient.sum(axes, keepdims=True).reshape(parameter.shape)
