"""Runs kernels on the boxes that tiles hold, as an operation on a builder."""

import numpy as np

from ..builder.builder import Builder
from ..kernels.specs import KernelSpec
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import Boxes
from ..support.tables import Mask


def reduce(
    builder: Builder, spec: KernelSpec, boxes: Boxes, final: Mask | bool, options: KernelOptions | None = None
) -> tuple[Builder, Boxes, Boxes]:
    """Adds the passes that reduce the boxes. Returns the partials, and the results of the `final` boxes."""
    buffers = list(builder.buffers)
    passes, partials, results = reduce_boxes(
        spec, boxes, np.full(len(boxes), final), buffers, options or KernelOptions()
    )
    return builder.with_passes(passes, buffers), partials, results
