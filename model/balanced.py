"""PopLibs' estimate of a balanced inter-tile reduction, on plain integers.

`reduction_factor` tiles each hold `inputs_per_tile` partials of the same outputs. They divide the outputs
evenly, and each gathers the partials of its share and reduces them with one strided vertex per worker.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..exchange import plain_rate, transfer_cycles
from ..vertices.counting import Count, ceil_div, whole
from ..vertices.dtypes import DType, parse_dtype
from ..vertices.operations import TYPE_PAIRS, Op, parse_op, require_types
from ..vertices.reduce import ReduceCosts
from .assumptions import require_one_chip, require_poplibs_vertex
from .target import Target

MAX_SIZE = 1 << 40
"""The most inputs per tile, and the largest factor, of one stage: the costs must fit 64 bits."""
_MESSAGE_STEPS = 1000  # the solver takes no floats, so `message_cycles` counts in thousandths


@dataclass(frozen=True)
class BalancedEstimate:
    """Model cycles of one balanced stage."""

    exchange: int
    compute: int
    sync: int
    outputs_per_tile: int

    @property
    def cycles(self) -> int:
        """PopLibs' figure, which leaves out the sync."""
        return self.exchange + self.compute

    @property
    def total(self) -> int:
        """The cycles with the sync."""
        return self.cycles + self.sync


@dataclass(frozen=True)
class BalancedCosts:
    """The formulas of a stage with a factor above 1. Sizes are ints or NumPy arrays."""

    target: Target
    vertex: ReduceCosts

    @classmethod
    def parse(
        cls, target: Target, input_type: object, partials_type: object, op: object, update: bool = False
    ) -> "BalancedCosts":
        """As in PopLibs, the vertex is costed as reading the partials type and writing the input type."""
        require_one_chip(target, "the balanced reduction")
        require_poplibs_vertex(target, "strided", "the balanced reduction")
        operation, dst = parse_op(op), parse_dtype(input_type)
        widest = DType.FLOAT if (DType.FLOAT, dst) in TYPE_PAIRS[operation] else dst
        src = widest if partials_type is None else parse_dtype(partials_type)
        require_types(operation, src, dst)
        return cls(target, ReduceCosts(operation, src, dst, bool(update), target.tile))

    @property
    def element_bytes(self) -> int:
        """The size of the type that travels."""
        return self.vertex.dst.size

    def worker_share(self, outputs: Count, divide: Callable[[Count, int], Count] = ceil_div) -> Count:
        """The outputs that a worker is offered, in whole vectors. It takes no more than there are."""
        vector = self.target.tile.vector_width(self.vertex.src)
        return vector * divide(outputs, vector * self.target.workers)

    def exchange(self, outputs: Count, factor: Count) -> Count:
        """Cycles to gather `factor` partials of each of `outputs`, in a message from each tile."""
        rate = plain_rate(self.target.exchange_bytes_per_cycle)
        for_bytes = transfer_cycles(outputs * factor * self.element_bytes, rate)
        each = message_time(self.target)
        for_messages = ceil_div(factor * each.numerator, each.denominator)
        if isinstance(for_bytes, np.ndarray):
            return np.maximum(for_bytes, for_messages)
        return max(for_bytes, for_messages)  # plain ints may be over 64 bits

    def compute(self, outputs: Count, factor: Count) -> Count:
        """Tile cycles to reduce them."""
        busiest = np.minimum(outputs, self.worker_share(outputs))
        return self.target.workers * self.vertex.strided(busiest, factor, stride=outputs)


def balanced_reduction(
    target: Target,
    inputs_per_tile: int,
    reduction_factor: int,
    input_type: DType | str = DType.FLOAT,
    partials_type: DType | str | None = None,
    op: Op | str = Op.ADD,
    update: bool = False,
) -> BalancedEstimate:
    """The cycles of one balanced stage. With a factor of 1 there is nothing to do, and they are 0.

    `input_type` is the type that travels. `partials_type` defaults to float where `op` can
    accumulate half in float, and otherwise to `input_type`.

    >>> balanced_reduction(Target(), 4096, 64)
    BalancedEstimate(exchange=4096, compute=2760, sync=190, outputs_per_tile=64)
    """
    costs = BalancedCosts.parse(target, input_type, partials_type, op, update)
    inputs = limited("inputs_per_tile", inputs_per_tile, 0, MAX_SIZE)
    factor = limited("reduction_factor", reduction_factor, 1, MAX_SIZE)
    if factor == 1:
        return BalancedEstimate(0, 0, 0, inputs)
    outputs = ceil_div(inputs, factor)
    exchange, compute = costs.exchange(outputs, factor), int(costs.compute(outputs, factor))
    return BalancedEstimate(exchange, compute, target.sync_cycles, outputs)


def message_time(target: Target) -> Fraction:
    """The target's `message_cycles`, to the nearest thousandth."""
    return Fraction(round(target.message_cycles * _MESSAGE_STEPS), _MESSAGE_STEPS)


def limited(name: str, value: object, least: int, most: int) -> int:
    """`value` as an int from `least` to `most`, or a `ValueError` that names it."""
    number = whole(name, value, least)
    if number > most:
        raise ValueError(f"{name} is {number}, over the limit of {most}")
    return number
