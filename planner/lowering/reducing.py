"""Runs kernels on the boxes that tiles hold, as an operation on a builder."""

from collections.abc import Callable

import numpy as np

from ...vertices.dtypes import DType
from ..builder.builder import Builder
from ..kernels.calls import Calls
from ..kernels.specs import KernelSpec
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import Boxes
from ..support.memos import remembered
from ..support.tables import Mask

_FEW_BOXES = 1500  # up to which the passes are remembered; more would take too much memory
_REMEMBERED = 256


def reduce(
    builder: Builder, spec: KernelSpec, boxes: Boxes, final: Mask | bool, options: KernelOptions | None = None
) -> tuple[Builder, Boxes, Boxes]:
    """Adds the passes that reduce the boxes. Returns the partials, and the results of the `final` boxes."""
    options = options or KernelOptions()
    is_final = np.full(len(boxes), final)
    reducing: Callable[..., _Reduced] = _reduced
    if 0 < len(boxes) <= _FEW_BOXES and options.extra is None:
        reducing = _remembered
    passes, partials, results, buffers = reducing(spec, boxes, is_final, builder.buffers, options)
    return builder.with_passes(passes, buffers), partials, results


_Reduced = tuple[list[Calls], Boxes, Boxes, list[DType]]


def _reduced(
    spec: KernelSpec, boxes: Boxes, final: Mask, buffers: tuple[DType, ...], options: KernelOptions
) -> _Reduced:
    """What `reduce_boxes` returns, and the types of all buffers afterwards."""
    afterwards = list(buffers)
    return *reduce_boxes(spec, boxes, final, afterwards, options), afterwards


_remembered = remembered(_reduced, most=_REMEMBERED)
"""The same, from memory if possible. Different plans of a problem often give the tiles the same boxes."""
