"""Cycles and flops of PopLibs' reduce vertices, each on one worker.

`ReduceCosts` holds the formulas. They use plain arithmetic, so the planner feeds them whole arrays.
The four functions below it check their arguments and add the flops.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .counting import Count, Estimate, ceil_div, whole
from .dtypes import DType, parse_dtype
from .operations import Op, parse_op, require_types
from .tile import MK2, Tile

_H, _F = DType.HALF, DType.FLOAT
_ACCUMULATOR_WIDTH = {_H: 8, _F: 4}
_FLOPS = {Op.SQUARE_ADD: 2, Op.LOG_ADD: 6, Op.LOGICAL_AND: 0, Op.LOGICAL_OR: 0}
_SCALAR_LOG_ADD_CYCLES = 20
_VECTOR_LOG_ADD = {_H: (4, 13), _F: (2, 23)}  # elements in a step, and its cycles
_SCALAR_REGIONS = (Op.LOG_ADD, Op.LOGICAL_AND, Op.LOGICAL_OR)

# Cycles to finish and store one strided pass, as (plain, update), per (type read, type written).
# `None` stands for every other operation, and for every other pair of types.
_FINISH: dict[tuple[DType, DType] | None, dict[Op | None, tuple[int, int]]] = {
    (_H, _H): {Op.ADD: (8, 10), Op.MAX: (8, 11), Op.MIN: (8, 11), Op.LOG_ADD: (8, 23), None: (1, 1)},
    (_H, _F): {Op.ADD: (7, 12), Op.MAX: (8, 11), Op.MIN: (8, 11), Op.LOG_ADD: (8, 57), None: (1, 1)},
    (_F, _H): {Op.ADD: (5, 7), Op.LOG_ADD: (4, 15), None: (4, 6)},
    (_F, _F): {Op.ADD: (5, 8), Op.LOG_ADD: (4, 29), None: (4, 7)},
    None: {Op.ADD: (3, 3), None: (2, 2)},
}


@dataclass(frozen=True)
class ReduceCosts:
    """Worker cycles of the vertices that apply `op` to `src` elements and write `dst` elements."""

    op: Op
    src: DType
    dst: DType
    update: bool = False
    tile: Tile = MK2

    @cached_property
    def _step(self) -> tuple[int, int]:
        """Elements in one step of an inner loop, and its cycles."""
        if self.op is Op.LOG_ADD:
            return 1, _SCALAR_LOG_ADD_CYCLES
        return _ACCUMULATOR_WIDTH.get(self.src, 1), 1

    @cached_property
    def width(self) -> int:
        """Elements that the operation handles at once."""
        return self._step[0] if self.op.accumulates else self.tile.vector_width(self.src)

    @cached_property
    def pass_width(self) -> int:
        """Outputs of one strided pass when the stride allows the most."""
        return min(self.width, self.tile.load_width(self.src))

    def strided_width(self, stride: Count) -> Count:
        """Outputs of one strided pass: the gcd of `stride` and `pass_width`, a power of two."""
        bits = stride | self.pass_width
        return bits & -bits

    def strided_passes(self, passes: Count, rows: Count, groups: Count, outer_loop: bool = False) -> Count:
        """A strided vertex that reads, over all its passes, `rows` rows in `groups` groups.

        This is linear in its arguments, so they may be solver expressions.
        """
        by_op = _FINISH.get((self.src, self.dst), _FINISH[None])
        finish = by_op.get(self.op, by_op[None])[self.update]
        hand_written = self.op is Op.LOG_ADD and not outer_loop
        per_row = (_VECTOR_LOG_ADD[self.src] if hand_written else self._step)[1]
        return 16 + passes * (3 + finish) + 3 * groups + per_row * (rows - groups)

    def strided(
        self, outputs: Count, partials: Count, stride: Count, outer: Count = 1, outer_loop: bool = False
    ) -> Count:
        """`outputs` neighbours, each from `outer` groups of `partials` rows that lie `stride` apart."""
        passes = ceil_div(outputs, self.strided_width(stride))
        return self.strided_passes(passes, passes * outer * partials, passes * outer, outer_loop)

    def single(self, partials: Count) -> Count:
        """One output from `partials` neighbours."""
        per_step = max(self._step[1], self.width // self.pass_width)
        return 17 + per_step * partials // self.width + partials % self.width + 5 * (self.dst is not _F)

    def continuous(self, outputs: Count, partials: Count) -> Count:
        """`outputs` outputs, each from its own run of `partials` neighbours."""
        width, cycles = self._step
        width = min(width, self.tile.load_width(self.src))
        return 17 + self.update + 2 * (partials % 2) + outputs * (12 + cycles * (partials // width))

    @cached_property
    def regions_setup(self) -> int:
        """What a regions vertex costs before its first region."""
        return 31 if self.op in _SCALAR_REGIONS else 33

    @property
    def vector_regions(self) -> bool:
        """Whether the regions vertex handles several outputs at once."""
        return self.op not in _SCALAR_REGIONS and self.width > 1

    def region(self, outputs: Count, slices: Count, rows: Count) -> Count:
        """One region of a regions vertex: `outputs` neighbours, from `rows` rows in `slices` slices."""
        if self.op in _SCALAR_REGIONS:
            per_element = 25 + 11 * (self.op is Op.LOG_ADD) + (self.src is not self.dst)
            return 8 + 22 * slices + per_element * rows * outputs
        accumulates, bits = self.op.accumulates, self.width.bit_length() - 1

        def one_pass(width: int) -> Count:
            store = (2 + self.update) * min(width, self.tile.vector_width(self.dst))
            loads = ceil_div(width, self.tile.load_width(self.src))
            return 2 + 3 * accumulates + store + 10 * slices + rows * (5 + loads)

        full = outputs // self.width * (one_pass(self.width) + 2 + 2 * accumulates * rows)
        return 24 + 2 * bits + full + sum((outputs >> bit & 1) * one_pass(1 << bit) for bit in range(bits))

    @property
    def flops(self) -> int:
        """Flops credited to one application of the operation."""
        return _FLOPS.get(self.op, 1) if self.dst.floating else 0


def _costs(op: Op | str, src: DType | str, dst: DType | str, update: bool, tile: Tile) -> ReduceCosts:
    costs = ReduceCosts(parse_op(op), parse_dtype(src), parse_dtype(dst), bool(update), tile)
    require_types(costs.op, costs.src, costs.dst)
    return costs


def strided_reduce(
    op: Op | str,
    partials_type: DType | str,
    out_type: DType | str,
    *,
    outputs: int,
    partials: int,
    stride: int,
    outer: int | None = None,
    update: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """The strided vertex; with `outer`, the one that repeats its rows that many times in an outer loop.

    >>> strided_reduce("add", "float", "float", outputs=4, partials=1, stride=40)
    Estimate(cycles=38, flops=12)
    """
    costs = _costs(op, partials_type, out_type, update, tile)
    m, p = whole("outputs", outputs, 1), whole("partials", partials, 1)
    q = 1 if outer is None else whole("outer", outer, 1)
    cycles = costs.strided(m, p, whole("stride", stride), q, outer_loop=outer is not None)
    return Estimate(cycles, costs.flops * q * m * (p * m + costs.update - 1))


def single_reduce(
    op: Op | str,
    partials_type: DType | str,
    out_type: DType | str,
    *,
    partials: int,
    update: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """The vertex that makes one output from one run of `partials` neighbours."""
    costs = _costs(op, partials_type, out_type, update, tile)
    p = whole("partials", partials, 1)
    return Estimate(costs.single(p), costs.flops * (p + costs.update - 1))


def continuous_reduce(
    op: Op | str,
    partials_type: DType | str,
    out_type: DType | str,
    *,
    outputs: int,
    partials: int,
    update: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """The vertex that makes `outputs` outputs from back-to-back runs of `partials` neighbours."""
    costs = _costs(op, partials_type, out_type, update, tile)
    m, p = whole("outputs", outputs, 1), whole("partials", partials, 1)
    return Estimate(costs.continuous(m, p), costs.flops * m * (p + costs.update - 1))


def regions_reduce(
    op: Op | str,
    partials_type: DType | str,
    out_type: DType | str,
    *,
    regions: Sequence[tuple[int, Sequence[int]]],
    update: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """The general vertex. Each region is its number of outputs, and the length of each slice it reads."""
    costs = _costs(op, partials_type, out_type, update, tile)
    cycles, applications = costs.regions_setup, 0
    for outputs, lengths in regions:
        m = whole("a region's outputs", outputs, 1)
        if any(whole("a slice's length", length) % m for length in lengths):
            raise ValueError(f"slices of {list(lengths)} elements are not whole rows of {m} outputs")
        cycles += costs.region(m, len(lengths), sum(lengths) // m)
        if costs.op in _SCALAR_REGIONS:
            applications += sum(lengths) + len(lengths) * (costs.update - 1)
        else:
            applications += m * (len(lengths) + costs.update - 1)
    return Estimate(cycles, costs.flops * applications)
