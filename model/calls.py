"""Any estimator as a CP-SAT constraint: the counterpart of popsolver's `call`."""

import math
from collections.abc import Callable, Sequence
from itertools import islice, product
from typing import TypeAlias

import numpy as np
from ortools.sat.python import cp_model
from ortools.sat.python.cp_model import CpModel, Domain, IntVar, LinearExpr

from ..vertices.counting import Estimate
from .arithmetic import Size, bounds, define, domain_of, size_variable
from .balanced import limited
from .pieces import find_period, straight_pieces

MAX_EVALUATIONS = 1 << 20
"""The most combinations of sizes for which `call` evaluates an estimator."""

MAX_ROWS = 20_000
"""The most table rows, or straight pieces, that one `call` adds to a model."""

_MAX_RESULT = 1 << 44
_PLAIN_ROWS = 64  # a table this short is not worth compressing
_ADVICE = "narrow the domains, as model_split does, or call it on fewer variables"

Estimator: TypeAlias = Callable[..., int | Estimate | None]
_Affine: TypeAlias = tuple[IntVar | None, int, int]  # variable, coefficient, offset


def call(m: CpModel, estimator: Estimator, *sizes: Size, name: str = "") -> IntVar:
    """A variable equal to `estimator(*sizes)`, which is evaluated on plain ints for every combination.

    The estimator returns a whole number, an `Estimate` (its cycles count), or None to forbid the
    combination. Negative sizes are ruled out. With one variable, repeating patterns are stored once, so
    a wide range stays small. Past `MAX_EVALUATIONS` or `MAX_ROWS` this raises `ValueError`.

    >>> from tilereduce.model import solve
    >>> m = CpModel()
    >>> n = m.new_int_var(1, 100_000, "n")
    >>> _ = m.add(call(m, lambda n: 20 + n // 4 + 3 * (n % 4), n) <= 1000)
    >>> m.maximize(n)
    >>> solve(m)[0].value(n)
    3920
    """
    arguments = [_affine(m, size) for size in sizes]
    variables = list({v.index: v for v, _, _ in arguments if v is not None}.values())
    count = math.prod(domain_of(variable).size() for variable in variables)
    if count > MAX_EVALUATIONS:
        raise ValueError(
            f"{name or 'the estimator'} has {count:,} combinations of sizes, "
            f"over the limit of {MAX_EVALUATIONS:,}: {_ADVICE}"
        )
    rows = _evaluate(estimator, variables, arguments)
    if not rows:
        m.add_bool_or([])  # every combination is forbidden
        return m.new_int_var(0, 0, name)
    results = [row[-1] for row in rows]
    if min(results) == max(results) and len(rows) == count:
        return m.new_int_var(results[0], results[0], name)
    if len(variables) == 1 and len(rows) > _PLAIN_ROWS:
        compressed = _add_pieces(m, variables[0], rows, name)
        if compressed is not None:
            return compressed
    if len(rows) > MAX_ROWS:
        raise ValueError(
            f"{name or 'the estimator'} needs a table of {len(rows):,} rows, "
            f"over the limit of {MAX_ROWS:,}: {_ADVICE}"
        )
    result = m.new_int_var_from_domain(Domain.from_values(results), name)
    m.add_allowed_assignments([*variables, result], rows)
    return result


def _affine(m: CpModel, size: Size) -> _Affine:
    """`size` in terms of at most one variable. Sizes such as x and 4x then share a column of the table."""
    if (
        isinstance(size, LinearExpr)
        and size.is_integer()
        and len((flat := cp_model.FlatIntExpr(size)).vars) == 1
    ):
        return flat.vars[0], flat.coeffs[0], flat.offset
    variable = size_variable(m, size, "a size")
    low, high = bounds(variable)
    return (None, 0, low) if low == high else (variable, 1, 0)


def _evaluate(
    estimator: Estimator, variables: list[IntVar], arguments: list[_Affine]
) -> list[tuple[int, ...]]:
    """A row for each combination that is allowed: the variables' values, then the result."""
    columns = {variable.index: column for column, variable in enumerate(variables)}
    terms = [(None if v is None else columns[v.index], scale, offset) for v, scale, offset in arguments]
    rows = []
    for values in product(*map(_values, variables)):
        sizes = [offset if at is None else scale * values[at] + offset for at, scale, offset in terms]
        if min(sizes, default=0) < 0 or (result := estimator(*sizes)) is None:
            continue
        cycles = result.cycles if isinstance(result, Estimate) else result
        if type(cycles) is not int or not 0 <= cycles <= _MAX_RESULT:
            cycles = limited(f"the estimate for sizes {sizes}", cycles, 0, _MAX_RESULT)
        rows.append((*values, cycles))
    return rows


def _values(variable: IntVar) -> list[int]:
    edges = domain_of(variable).flattened_intervals()
    return [
        value for low, high in zip(edges[::2], edges[1::2], strict=True) for value in range(low, high + 1)
    ]


def _add_pieces(m: CpModel, x: IntVar, rows: Sequence[tuple[int, ...]], name: str) -> IntVar | None:
    """The table as straight pieces, or None unless that is much shorter."""
    sizes, results = np.array(rows, dtype=np.int64).T
    start, step = int(sizes[0]), int(np.gcd.reduce(np.diff(sizes)))
    if (sizes[-1] - start) // step > MAX_EVALUATIONS:
        return None
    evenly_spaced = np.arange(start, sizes[-1] + 1, step)
    table = results[np.searchsorted(sizes, evenly_spaced)]  # a gap repeats the entry after it
    period = find_period(table)
    most = min(MAX_ROWS, len(rows) // 4)
    pieces = list(islice(straight_pieces(table, period), most + 1))
    if len(pieces) > most:
        return None
    if len(table) > len(rows):
        m.add_linear_expression_in_domain(x, Domain.from_values(sizes.tolist()))
    # One piece is chosen, and only its `along` may leave 0. Both sums are then linear, which the solver's
    # relaxation sees: it is the convex hull of the table.
    chosen = [m.new_bool_var("") for _ in pieces]
    m.add_exactly_one(chosen)
    indices, values = [], []
    for piece, here in zip(pieces, chosen, strict=True):
        along = m.new_int_var(0, piece.steps, "")
        m.add(along <= piece.steps * here)
        indices.append(piece.start * here + period * along)
        values.append(piece.value * here + piece.slope * along)
    m.add(x == start + step * LinearExpr.sum(indices))
    return define(m, LinearExpr.sum(values), Domain(int(table.min()), int(table.max())), name)
