"""Layouts over several chips: a tensor cut along one axis, and a copy of it on each chip."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ...vertices.counting import whole
from ...vertices.dtypes import DType
from ..support.intervals import cut_every
from ..support.limits import MAX_RANGES, require_within
from .grids import parse_settings
from .linear import evenly
from .ranges import Ranges

EACH_CHIP = "each-chip"


@dataclass(frozen=True)
class Shard:
    """The layout that cuts `axis` evenly over the chips. Each chip's part is linear on its tiles.

    An axis that a reshape merged from several has the size `outer` × n × `inner`, and only its n is cut.

    >>> Shard.parse("shard:-2:inner=128")
    Shard(axis=-2, outer=1, inner=128)
    """

    axis: int
    outer: int = 1
    inner: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Reads `shard:AXIS[:outer=N][:inner=N]`."""
        axis, _, rest = text.strip().lower().removeprefix("shard:").partition(":")
        if not re.fullmatch(r"[+-]?[0-9]{1,9}", axis.strip()):
            raise ValueError(f"layout {text!r} needs the number of an axis, as in shard:0 or shard:-1")
        settings = parse_settings("shard", rest, ["outer", "inner"])
        sizes = {name: whole(name, int(n) if n.isdecimal() else n, 1) for name, n in settings.items()}
        return cls(int(axis), **sizes)

    def __str__(self) -> str:
        settings = {"outer": self.outer, "inner": self.inner}
        return f"shard:{self.axis}" + "".join(f":{name}={n}" for name, n in settings.items() if n != 1)

    def suits(self, shape: tuple[int, ...]) -> bool:
        """Whether a tensor of this shape has the axis."""
        return -len(shape) <= self.axis < len(shape)

    def cut_of(self, shape: tuple[int, ...]) -> "Cut":
        """What it cuts in a tensor of this shape."""
        if not self.suits(shape):
            raise ValueError(f"layout {self} needs axis {self.axis}, which shape {shape} does not have")
        axis = self.axis % len(shape)
        size, left_over = divmod(shape[axis], self.outer * self.inner)
        if left_over:
            raise ValueError(
                f"layout {self} needs an axis that is a multiple of {self.outer * self.inner:,}, "
                f"and that of shape {shape} is not"
            )
        return Cut(size, self.inner * math.prod(shape[axis + 1 :]))

    def plainest(self, shape: tuple[int, ...], chips: int) -> "Shard":
        """The layout with the fewest settings that cuts this shape over so many chips in the same way."""
        is_even = self.outer == 1 and self.suits(shape) and shape[self.axis] % (self.inner * chips) == 0
        if chips == 1 or is_even:
            return Shard(self.axis)
        return self

    def ranges(self, shape: tuple[int, ...], dtype: DType, target: Target) -> Ranges:
        """What each tile has of the flattened tensor. Where the cut is uneven, the first chips have more."""
        cut, elements = self.cut_of(shape), math.prod(shape)
        if not elements:
            return Ranges.of(0)
        period = cut.size * cut.stride
        repeats = elements // period
        chips = min(target.chips, cut.size)
        if chips == 1:
            return _linear_on(0, elements, dtype, target)
        require_within(f"ranges of layout {self}", repeats * chips, MAX_RANGES)
        share, larger = divmod(cut.size, chips)
        parts = []
        start = 0
        for chip in range(chips):
            run = (share + 1 if chip < larger else share) * cut.stride
            own = _linear_on(chip, repeats * run, dtype, target)
            holder, lo, hi = cut_every(own.lo, own.hi, run)
            first = start + lo // run * period + lo % run
            parts.append(Ranges.of(len(first), tile=own.tile[holder], lo=first, hi=first + hi - lo))
            start += run
        return Ranges.concat(parts)


@dataclass(frozen=True)
class Cut:
    """The `size` indices that the chips share out, which lie `stride` apart in the flattened tensor.

    Unlike the number of an axis, it stays the same when the tensor is reshaped.
    """

    size: int
    stride: int

    def axes_in(self, shape: tuple[int, ...]) -> list[int]:
        """The axes over which those indices run. Unless a reshape has split them, that is a single one."""
        return [
            axis
            for axis in range(len(shape))
            if math.prod(shape[axis:]) > self.stride
            and math.prod(shape[axis + 1 :]) < self.size * self.stride
        ]

    def shard_of(self, shape: tuple[int, ...]) -> Shard:
        """The layout that makes this cut, of more than one index, or comes nearest to it."""
        axis = self.axes_in(shape)[0]
        inner, misfit = divmod(self.stride, math.prod(shape[axis + 1 :]))
        if misfit or shape[axis] % (self.size * inner):
            return Shard(axis)
        return Shard(axis, shape[axis] // (self.size * inner), inner)


def as_shard(spec: object) -> Shard | None:
    """The layout that `spec` names, if it is a shard."""
    if isinstance(spec, str) and spec.strip().lower().startswith("shard:"):
        return Shard.parse(spec)
    return None


def on_each_chip(elements: int, dtype: DType, target: Target) -> Ranges:
    """The ranges that give every chip the whole tensor, linear on its tiles."""
    return Ranges.concat([_linear_on(chip, elements, dtype, target) for chip in range(target.chips)])


def _linear_on(chip: int, elements: int, dtype: DType, target: Target) -> Ranges:
    return evenly(elements, dtype, target, chip * target.tiles + np.arange(target.tiles))
