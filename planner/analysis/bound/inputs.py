"""Every input is either sent from where it lies, or read there by a vertex. Both cost time.

Each fact of this kind is a straight line that a schedule's compute time and port time cannot be under.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....vertices.specs import REDUCING, Kind
from .forests import Forest
from .holdings import Holdings
from .prices import IMPOSSIBLE, operands, price_of

_SHALLOWER = 0.75  # the share of a tile's inputs that its shallow pairs hold


@dataclass(frozen=True)
class TradeOff:
    """Compute takes `fixed` cycles, and `computing` more for each of `inputs` that is not sent.

    The ports take `sending` cycles for each that is.
    """

    inputs: float
    sending: float
    computing: float
    fixed: float

    def shortfall(self, compute: Any, ports: Any) -> Any:
        """The least cycles to add to these times, in either, so that they are on the line."""
        unsent = self.inputs - ports / self.sending
        uncovered = unsent - np.maximum(compute - self.fixed, 0) / max(self.computing, 1e-12)
        return np.maximum(uncovered, 0) * min(self.sending, self.computing)


def merging_price(forest: Forest, depth: float) -> float:
    """The least tile cycles for each input that is merged with something, in pairs no deeper than this."""
    least = IMPOSSIBLE
    for variant in (each for each in forest.variants if forest.fan_in(each) > 1):
        price = price_of(variant)
        two = (price.per_column + price.per_row * (not variant.update)) / price.width
        own = min(depth, forest.fan_in(variant))
        least = min(least, two / min(own, 2), (two + price.per_row / price.width * max(own - 2, 0)) / own)
    return least


def merging_on_fullest_tile(held: Holdings) -> Iterator[TradeOff]:
    """The tile sends each input alone, or merges it. Its shallow pairs are dearer, and get a line too."""
    forest, its = held.forest, held.pieces.tile == held.elements.argmax()
    order = np.argsort(held.depths[its])
    depths, inputs = held.depths[its][order], np.cumsum((held.depths * held.pieces.size)[its][order])
    sending = forest.target.fabric.port_time(forest.value_bytes)
    for depth in {depths[np.searchsorted(inputs, _SHALLOWER * inputs[-1])], depths[-1]}:
        counted = inputs[np.searchsorted(depths, depth, "right") - 1]
        yield TradeOff(counted, sending, merging_price(forest, depth), forest.target.launch_cycles)


def reading_in_place(held: Holdings, rate: float) -> TradeOff:
    """All tiles shed all weight at `rate`, and pay more than that for the inputs that they read in place."""
    forest, least = held.forest, IMPOSSIBLE
    target, weight, inputs = forest.target, forest.weight, forest.outputs * forest.depth
    for variant in filter(forest.reads_input, forest.variants):
        price = price_of(variant)
        most = min(held.stack, operands(variant), held.rows_in_place.get(variant.kind, held.stack))
        for own in {1, min(weight, most), most}:
            rows = own if variant.kind in (*REDUCING, Kind.ARG) else operands(variant)
            cycles = (price.per_column + price.per_row * (rows - 1)) / price.width
            shed = max(0, rows - weight * (not variant.update)) if forest.fan_in(variant) > 1 else 0
            least = min(least, (cycles - rate * shed) / own)
    shedding = target.launch_cycles + rate * (inputs - forest.outputs * weight) / target.total_tiles
    sending = target.fabric.port_time(forest.dtype.size) / held.tiles
    return TradeOff(inputs, sending, max(least, 0) / target.total_tiles, shedding)
