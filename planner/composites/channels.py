"""Applies a statistic to sets that are many short runs, as the groups of a channels-last group norm are.

A broadcast vertex would start afresh for every run. Instead, each set's number is repeated for every element
of a run. That gives a vector with a number for each *channel*, which suits long rows of memory:

    x           a0 a1 b0 b1 c0 c1 | a2 a3 b2 b3 c2 c3 | a4 ...
    statistic   a     b     c
    channels    a  a  b  b  c  c  | the same again    | ...

The numbers are repeated where they lie, so the exchange that spreads them also puts the vector together.
"""

from ...vertices.operations import Op
from ...vertices.specs import Kind
from ..builder.builder import Builder
from ..builder.maps import common_grain, mapped
from ..builder.placed import Placed
from ..layout.boxes import dense
from .broadcasts import applied
from .tensors import Tensor, View, aligned_boxes, as_runs

_LONGEST_RUN = 128  # elements, beyond which the start of a broadcast vertex counts for little


def channel_view(x: Tensor) -> View | None:
    """The view in which each channel is a set, if each set is several short runs."""
    *outer, sets, run, columns = x.view.sizes
    if columns > 1 or run > _LONGEST_RUN or x.gathered or outer[-1] == 1:
        return None
    sizes = (*outer, sets * run)
    return View.of(sizes, View(sizes).axes)


def for_each_channel(builder: Builder, statistic: Placed, view: View) -> tuple[Builder, Placed]:
    """Adds the steps that repeat the number of each set of the view for its channels: they add it to 0."""
    run = view.sizes[-2]
    statistic = statistic.renumbered(())
    sets = statistic.runs.united()
    boxes = dense(len(sets), (1, 1, sets.size, run, 1), tile=sets.tile, out=sets.lo)
    boxes = aligned_boxes(boxes, common_grain(builder.target, statistic.dtype), pad_rows=False, buffer=0)
    rows = View.of((int(sets.hi.max()), run), (1,))
    places = Tensor(statistic.dtype, boxes, view=rows, first=sets.lo * run)
    builder, zeros = mapped(builder, Kind.FILL, Op.ADD, [places], statistic.dtype)
    builder, repeated = applied(builder, Op.ADD, zeros, statistic, pad_rows=False, by_vector=False)
    return builder, as_runs(repeated)
