"""The straight line under a vertex's cycles, from which estimates and lower bounds are made."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...vertices.specs import Kind, LinearCycles
from ...vertices.table import VertexVariant

_LARGE = 1 << 12  # a multiple of every vector width
_FEW_ROWS = np.arange(1, 17)  # the estimators' irregular terms all repeat within so many rows


@dataclass(frozen=True)
class CostLine:
    """A vertex with n outputs of r rows takes at least `start + n·(per_output + per_element·r)` cycles.

    It makes `vector` outputs in the time of one.
    """

    start: float
    per_output: float
    per_element: float
    vector: int


@lru_cache(maxsize=1024)
def line_under(variant: VertexVariant) -> CostLine:
    """The line under a vertex's cycles. Nothing is assumed of a user's function."""
    rule = variant.spec.cycles
    if isinstance(rule, LinearCycles):
        start = 0 if variant.kind is Kind.REGIONS else rule.base  # a regions vertex pays it as its `setup`
        operands = 2 if variant.kind is Kind.BINARY else 1
        return CostLine(start, rule.per_output, rule.per_element * operands, variant.column)
    if rule is not None:
        return CostLine(1, 0, 0, variant.column)
    if variant.kind is Kind.SINGLE:
        return _line_under_single(variant)
    return _line_under_estimator(variant)


def _line_under_single(variant: VertexVariant) -> CostLine:
    """A single vertex starts anew for each output, so its start counts as a cost of the output."""
    per_element = _slope(variant, 1)
    per_output = np.min(variant.cycles(1, _FEW_ROWS) - per_element * _FEW_ROWS)
    return CostLine(0, float(per_output), per_element, 1)


def _line_under_estimator(variant: VertexVariant) -> CostLine:
    """Takes the slopes from very large vertices, and then the highest start that stays under small ones."""
    cycles = variant.cycles
    vector = variant.column
    while vector < _LARGE and cycles(2 * vector, _LARGE, _LARGE) <= cycles(vector, _LARGE, _LARGE):
        vector *= 2
    per_element = _slope(variant, _LARGE)
    more_outputs = cycles(2 * _LARGE, _FEW_ROWS, _LARGE) - cycles(_LARGE, _FEW_ROWS, _LARGE)
    per_output = float(np.min(more_outputs / _LARGE - per_element * _FEW_ROWS))
    outputs = np.array([[vector], [2 * vector], [_LARGE]])
    start = np.min(cycles(outputs, _FEW_ROWS, _LARGE) - outputs * (per_output + per_element * _FEW_ROWS))
    return CostLine(float(start), per_output, per_element, vector)


def _slope(variant: VertexVariant, outputs: int) -> float:
    """The cycles of each further element in a deep vertex with so many outputs."""
    more_rows = variant.cycles(outputs, 2 * _LARGE, _LARGE) - variant.cycles(outputs, _LARGE, _LARGE)
    return float(more_rows / (outputs * _LARGE))
