"""Poolings and the gradients of convolutions, in operations that `torch.onnx` can translate.

The functions have the arguments of the ATen operations that they stand for.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .labels import WINDOWS, sublabel

aten = torch.ops.aten
Sizes = Sequence[int]


@dataclass(frozen=True)
class _Axis:
    """How the windows of a pooling slide along one axis of its input."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def windows(self) -> int:
        room = self.size + 2 * self.padding - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        # A last window that would start in the padding is left out.
        last = torch.sym_min(
            (room + self.stride - 1) // self.stride, (self.size + self.padding - 1) // self.stride
        )
        return last + 1  # type: ignore[no-any-return]

    @property
    def is_tiled(self) -> bool:
        """Whether each element lies in just one window."""
        is_plain = self.padding == 0 and self.dilation == 1 and self.stride == self.kernel
        return is_plain and bool(self.size % self.kernel == 0)

    def starts(self, device: torch.device) -> Tensor:
        return torch.arange(self.windows, device=device) * self.stride - self.padding

    def counts(self, with_padding: bool, device: torch.device) -> Tensor:
        """The number by which each window's sum is divided."""
        margin = self.padding if with_padding else 0
        starts = self.starts(device)
        return (starts + self.kernel).clamp(max=self.size + margin) - starts.clamp(min=-margin)


def _axes(x: Tensor, kernel: Sizes, stride: Sizes, padding: Any, dilation: Any, ceil: bool) -> list[_Axis]:
    """The last two axes. One number holds for both, and the stride is by default the kernel's size."""
    settings = [
        each if isinstance(each, Sequence) else [each]
        for each in (kernel, stride or kernel, padding, dilation)
    ]
    axes = []
    for size, place in zip(x.shape[-2:], (0, -1), strict=True):
        width, step, margin, spacing = (each[place] for each in settings)
        axes.append(_Axis(size, width, step, margin, spacing, ceil))
    return axes


def _windows(x: Tensor, rows: _Axis, columns: _Axis, fill: float) -> Tensor:
    """The input with an axis more, which holds the elements of each window."""
    margins = [columns.padding, columns.span, rows.padding, rows.span]
    places = [
        (axis.starts(x.device) + axis.padding)[:, None]
        + torch.arange(0, axis.span, axis.dilation, device=x.device)
        for axis in (rows, columns)
    ]
    x = torch.nn.functional.pad(x, margins, value=fill)
    x = x.index_select(-2, places[0].flatten()).index_select(-1, places[1].flatten())
    x = x.reshape(*x.shape[:-2], rows.windows, rows.kernel, columns.windows, columns.kernel)
    return x.transpose(-3, -2).flatten(-2)


def max_pool(
    x: Tensor, kernel: Sizes, stride: Sizes = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Any:
    """The maxima of windows that do not tile the input, and their places in its last two axes."""
    rows, columns = _axes(x, kernel, stride, padding, dilation, ceil_mode)
    if rows.is_tiled and columns.is_tiled:
        return NotImplemented
    with sublabel(WINDOWS):
        windows = _windows(x, rows, columns, -math.inf)
        largest, place = windows.amax(-1), windows.argmax(-1)
    row = rows.starts(x.device)[:, None] + place // columns.kernel * rows.dilation
    column = columns.starts(x.device) + place % columns.kernel * columns.dilation
    return largest, row * columns.size + column


def average_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    with_padding: bool = True,
    divisor: int | None = None,
) -> Any:
    """The means of windows that do not tile the input."""
    rows, columns = _axes(x, kernel, stride, padding, 1, ceil_mode)
    if rows.is_tiled and columns.is_tiled and divisor is None:
        return NotImplemented
    with sublabel(WINDOWS):
        sums = _windows(x, rows, columns, 0.0).sum(-1)
    return sums / (divisor or _counts(rows, columns, with_padding, x.device))


def _counts(rows: _Axis, columns: _Axis, with_padding: bool, device: torch.device) -> Tensor:
    return rows.counts(with_padding, device)[:, None] * columns.counts(with_padding, device)


def average_pool_backward(
    gradient: Tensor,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    with_padding: bool,
    divisor: int | None,
) -> Tensor:
    """Each window's gradient, shared among its elements."""
    rows, columns = _axes(x, kernel, stride, padding, 1, ceil_mode)
    shares = gradient / (divisor or _counts(rows, columns, with_padding, x.device))
    bounds = [(axis.starts(x.device), axis.starts(x.device) + axis.kernel) for axis in (rows, columns)]
    return _spread(shares, x, bounds)


def adaptive_average_pool_backward(gradient: Tensor, x: Tensor) -> Tensor:
    """The same for windows whose sizes follow from their number."""
    bounds = []
    for windows, size in zip(gradient.shape[-2:], x.shape[-2:], strict=True):
        numbers = torch.arange(windows, device=x.device)
        bounds.append((numbers * size // windows, ((numbers + 1) * size + windows - 1) // windows))
    heights, widths = (ends - starts for starts, ends in bounds)
    return _spread(gradient / (heights[:, None] * widths), x, bounds)


def _spread(shares: Tensor, x: Tensor, bounds: list[tuple[Tensor, Tensor]]) -> Tensor:
    """Gives each window's share to all its elements, by products with tables of which lies in which."""
    tables = []
    for (starts, ends), size in zip(bounds, x.shape[-2:], strict=True):
        places = torch.arange(size, device=x.device)
        tables.append(((starts[:, None] <= places) & (places < ends[:, None])).to(shares.dtype))
    return tables[0].T @ shares @ tables[1]


def convolution_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    """The gradients of the input and the weight, which are convolutions, and of the bias, which is a sum."""
    spatial = list(range(2, x.ndim))
    # A transposed convolution is the plain one with its input and output exchanged.
    wide, narrow = (gradient, x) if transposed else (x, gradient)
    of_input = of_weight = of_bias = None
    if wanted[0]:
        # The elements that the stride left out at the end get a gradient too; what is too much is cut off.
        spare = [0 if transposed else step - 1 for step in stride]
        of_input = aten.convolution(
            gradient, weight, None, stride, padding, dilation, not transposed, spare, groups
        )
        of_input = _cut(of_input, x.shape)
    if wanted[1]:
        # The batch takes the place of the channels, and the narrower tensor that of the weight.
        batches = wide.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
        of_weight = aten.convolution(
            batches,
            narrow.transpose(0, 1),
            None,
            dilation,
            padding,
            stride,
            False,
            [0] * len(spatial),
            groups,
        )
        of_weight = _cut(of_weight.transpose(0, 1), weight.shape)
    if wanted[2]:
        of_bias = gradient.sum([0, *spatial])
    return of_input, of_weight, of_bias


def _cut(x: Tensor, shape: Sizes) -> Tensor:
    for axis in range(2, x.ndim):
        x = x.narrow(axis, 0, shape[axis])
    return x.contiguous()
