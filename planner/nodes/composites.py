"""The graph of each composite, which is the library's formula of the same name."""

from dataclasses import replace
from functools import lru_cache, partial

from .. import formulas
from ..formula.formula import Formula, Input
from ..problem.reduction import Reduction
from .formulas import graph_of_formula
from .graph import Graph


@lru_cache(maxsize=256)
def graph_of(reduction: Reduction) -> Graph:
    """What a composite computes, from the one input `x`. Its reduced axes stay, with size 1."""
    assert reduction.composite
    settings: dict[str, object] = {"axis": reduction.axes}
    if reduction.epsilon is not None:
        settings["epsilon"] = reduction.epsilon
    if not reduction.keeps_shape:
        settings["keepdims"] = True
    function = partial(formulas.library()[reduction.composite], **settings)
    inputs = {"x": Input(reduction.shape, reduction.dtype)}
    graph = graph_of_formula(Formula(function, inputs, reduction.out_dtype, reduction.fast_math))
    return replace(graph, result_names=(str(reduction.composite),), names={})
