"""Runs kernels on the boxes that tiles hold, as an operation on a builder."""

from functools import lru_cache

import numpy as np

from ...vertices.dtypes import DType
from ..builder.builder import Builder
from ..kernels.calls import Calls
from ..kernels.specs import KernelSpec
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import Boxes
from ..support.tables import Mask

_FEW_BOXES = 1500  # up to which the passes are remembered; more would take too much memory
_REMEMBERED = 256


def reduce(
    builder: Builder, spec: KernelSpec, boxes: Boxes, final: Mask | bool, options: KernelOptions | None = None
) -> tuple[Builder, Boxes, Boxes]:
    """Adds the passes that reduce the boxes. Returns the partials, and the results of the `final` boxes."""
    options = options or KernelOptions()
    is_final = np.full(len(boxes), final)
    if 0 < len(boxes) <= _FEW_BOXES and options.extra is None:
        contents = boxes.data.tobytes(), is_final.tobytes()
        passes, partials, results, buffers = _remembered(spec, *contents, builder.buffers, options)
    else:
        passes, partials, results, buffers = _reduced(spec, boxes, is_final, builder.buffers, options)
    return builder.with_passes(passes, buffers), partials, results


_Reduced = tuple[list[Calls], Boxes, Boxes, list[DType]]


def _reduced(
    spec: KernelSpec, boxes: Boxes, final: Mask, buffers: tuple[DType, ...], options: KernelOptions
) -> _Reduced:
    """What `reduce_boxes` returns, and the types of all buffers afterwards."""
    afterwards = list(buffers)
    return *reduce_boxes(spec, boxes, final, afterwards, options), afterwards


@lru_cache(maxsize=_REMEMBERED)
def _remembered(
    spec: KernelSpec, boxes: bytes, final: bytes, buffers: tuple[DType, ...], options: KernelOptions
) -> _Reduced:
    """The same, from the tables' bytes. Different plans of a problem often give the tiles the same boxes."""
    table = Boxes(np.frombuffer(boxes, np.int64).reshape(len(Boxes.fields), -1))
    return _reduced(spec, table, np.frombuffer(final, bool), buffers, options)
