"""The bound of a composite, over all schedules that follow one of its usual formulas.

A formula names steps that a schedule must contain and how they depend on each other. It leaves open their
types, vertices, grouping and placement, and any further steps. Its first reduction is bounded like a plain
one, and the other steps add their latency to that, or their work.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp, VertexOp
from ...layout.problem import Problem
from .forests import Forest, variants_among
from .menus import Menu, whole_up
from .relaxation import Relaxation

Ops: TypeAlias = tuple[VertexOp, ...]
"""A step, as the operations of which any one will do."""


@dataclass(frozen=True)
class Formula:
    """The steps for one reduced set."""

    reductions: tuple[Ops, ...]
    """Each merges a value of every input, and no merge serves two of them."""
    after: tuple[Ops, ...] = ()
    """The first reduction's result goes through these in turn, on its way to every result."""
    beside: tuple[Ops, ...] = ()
    """These are done once for each input, at any time."""
    last: Ops = ()
    """After all of `after`, this makes a value for each result of the input's shape."""


_SUM: Ops = (Op.ADD, Op.SQUARE_ADD)
_EXTREME: Ops = (Op.MAX, Op.MIN)
_SHIFT: Ops = (Op.ADD, ElementOp.SUBTRACT)
_SQUARE: Ops = (Op.MUL, Op.SQUARE_ADD, ElementOp.SQUARE)
_ROOT: Ops = (ElementOp.SQRT, ElementOp.RSQRT)
_RATIO: Ops = (Op.MUL, ElementOp.DIVIDE)
_MAGNITUDE: Ops = (ElementOp.ABS, *_EXTREME)
_EXP: Ops = (ElementOp.EXP,)

_SHIFTED = Formula((_EXTREME, _SUM), after=(_SHIFT, _EXP, _SUM), beside=(_SHIFT, _EXP))
_LOG_ADD = Formula(((Op.LOG_ADD,),))

FORMULAS: dict[str, tuple[Formula, ...]] = {
    "softmax": (
        replace(_SHIFTED, last=_RATIO),
        replace(_LOG_ADD, after=(_SHIFT,), beside=(_SHIFT,), last=_EXP),
    ),
    "log_softmax": (
        replace(_SHIFTED, after=(*_SHIFTED.after, (ElementOp.LOG,)), last=_SHIFT),
        replace(_LOG_ADD, last=_SHIFT),
    ),
    "layer_norm": (Formula((_SUM, _SUM), after=(_SQUARE, _ROOT), beside=(_SHIFT,), last=_RATIO),),
    "rms_norm": (Formula((_SUM,), after=(_ROOT,), last=_RATIO),),
    "variance": (Formula((_SUM, _SUM), after=(_SQUARE,)),),
    "l2_norm": (Formula((_SUM,), after=(_ROOT,)),),
    "abs_add": (Formula((_SUM,), beside=(_MAGNITUDE,)),),
    "abs_max": (Formula((_EXTREME,), beside=(_MAGNITUDE,)), Formula((_EXTREME, _EXTREME), after=(_EXTREME,))),
}


def composite_forest(problem: Problem, ops: Ops) -> Forest:
    """The trees of a reduction by `ops` inside a composite. Any other vertex may pass a value on."""
    reduction = problem.reduction
    wide = tuple({reduction.dtype, DType.FLOAT})
    types = tuple({reduction.out_dtype, *wide})
    every = variants_among(problem.target, types, types, {*Op, *ElementOp})
    variants = tuple(one for one in every if one.op in ops or not one.update)
    sets = reduction.elements // reduction.depth
    return Forest(problem.target, sets, reduction.depth, reduction.dtype, wide, types, variants, ops)


class FormulaRelaxation:
    """The schedules of a composite that follow one formula."""

    def __init__(self, problem: Problem, formula: Formula) -> None:
        reduction, layout = problem.reduction, problem.layout
        self.formula, self.forest = formula, composite_forest(problem, formula.reductions[0])
        if not reduction.keeps_shape:
            wanted = problem.wanted
        else:  # a result that ends where its input was depends on the whole set
            wanted = layout.boxes.outputs.united() if layout and problem.destination.name == "input" else None
        self.first = Relaxation(self.forest, layout.boxes if layout else None, wanted)
        steps = {*formula.after, *formula.beside, formula.last}
        self._menus = {ops: self._menu(ops) for ops in steps}
        self._waiting = sum(self._menus[ops].least for ops in formula.after)
        self._last = self._menus[formula.last].least if formula.last else 0
        merging = (Menu(composite_forest(problem, ops)) for ops in formula.reductions)
        self._work = sum(menu.steady_rate for menu in merging) * (1 - 1 / reduction.depth)
        self._work += sum(self._menus[ops].writing_rate for ops in formula.beside)

    def _menu(self, ops: Ops) -> Menu:
        return Menu(self.forest, lambda variant: variant.op in ops)

    def times(self, exchanges: int | None) -> tuple[float, float]:
        """The compute time and the exchange time, without syncs, for so many exchanges (`None`: any)."""
        compute, exchange = self.first.times(exchanges)
        waiting = compute + self._waiting + self._last, exchange
        return max(waiting, (self._working(exchanges), self.first.least_exchange(exchanges)), key=sum)

    def _working(self, exchanges: int | None) -> float:
        """The compute time that the work on every input takes."""
        forest, target, held = self.forest, self.forest.target, self.first.held
        share = forest.outputs * forest.depth / target.total_tiles
        if exchanges == 0:
            share = held.elements.max() if held else self.first.bursts.share * forest.depth
        working = target.launch_cycles + self._work * share
        if self.formula.last:  # it starts only once some set has been reduced
            last = self._menus[self.formula.last]
            merging = self.first.bursts.merging
            ready = merging.chain(forest.depth, merging.any) + self._waiting
            writing = last.writing(whole_up(share / target.workers))
            working = max(working + last.writing_rate * share, ready + writing)
        return float(working)
