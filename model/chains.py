"""The cheapest chain of balanced stages, by dynamic programming.

Nested divisions that round up collapse into one. So the product p of the factors so far is the whole state:
a tile then holds ⌈n/p⌉ outputs, and a factor of ⌈factor/p⌉ is still to go.
"""

import numpy as np

from ..vertices.counting import Count, ceil_div, whole
from ..vertices.dtypes import DType
from ..vertices.operations import Op
from .balanced import MAX_SIZE, BalancedCosts, limited
from .target import Target

_MAX_FACTOR = 1 << 16  # no target has more tiles
_UNREACHED = 1 << 61


def best_balanced_chain(
    target: Target,
    inputs_per_tile: int,
    factor: int,
    max_stages: int = 3,
    input_type: DType | str = DType.FLOAT,
    partials_type: DType | str | None = None,
    op: Op | str = Op.ADD,
) -> tuple[tuple[int, ...], int]:
    """The optimum of `model_multistage_reduction`, without a solver: the factors above 1, and the total.

    >>> best_balanced_chain(Target(), 4096, 1472, max_stages=3)
    ((342, 6), 6896)
    """
    costs = BalancedCosts.parse(target, input_type, partials_type, op)
    inputs = limited("inputs_per_tile", inputs_per_tile, 0, MAX_SIZE)
    factor = limited("factor", factor, 1, _MAX_FACTOR)
    max_stages = whole("max_stages", max_stages, int(factor > 1))
    if factor == 1:
        return (), 0

    # Every stage that leaves work to do is an arc from the product p to p × f, below `factor`.
    products = np.arange(1, factor)
    counts = (factor - 1) // products - 1
    sources = np.repeat(products, counts)
    factors = 2 + np.arange(len(sources)) - np.repeat(np.cumsum(counts) - counts, counts)
    ends, totals = sources * factors, _total(costs, ceil_div(inputs, sources), factors)

    reach = [np.where(np.arange(factor) == 1, 0, _UNREACHED)]  # reach[k][p]: p in at most k stages
    for _ in range(min(max_stages, factor.bit_length()) - 1):
        reach.append(reach[-1].copy())
        np.minimum.at(reach[-1], ends, reach[-2][sources] + totals)

    total, product, last = _best_last_stage(costs, inputs, factor, reach[-1])
    chain = [last]
    for k in reversed(range(1, len(reach))):
        if reach[k][product] < reach[k - 1][product]:
            arc = np.argmax((ends == product) & (reach[k - 1][sources] + totals == reach[k][product]))
            chain.insert(0, int(factors[arc]))
            product = int(sources[arc])
    return tuple(chain), total


def _total(costs: BalancedCosts, inputs: Count, factor: Count) -> Count:
    outputs = ceil_div(inputs, factor)
    return costs.target.sync_cycles + costs.exchange(outputs, factor) + costs.compute(outputs, factor)


def _best_last_stage(costs: BalancedCosts, inputs: int, factor: int, reach: Count) -> tuple[int, int, int]:
    """The total of the best chain, the product before its last stage, and that stage's factor.

    A factor above what is left can be the cheaper one, so all are tried: for the most promising
    products first, until a lower bound rules out the rest.
    """
    products = np.flatnonzero(reach < _UNREACHED)
    held, left = ceil_div(inputs, products), ceil_div(factor, products)
    at_least = costs.target.sync_cycles + costs.exchange(held, 1) + costs.compute(min(inputs, 1), left)
    at_least += reach[products]
    best = (_UNREACHED, 1, factor)
    for i in np.argsort(at_least, kind="stable"):
        if at_least[i] >= best[0]:
            break
        most = min(factor, max(left[i], held[i]))  # beyond one output a tile, a larger factor only adds rows
        totals = reach[products[i]] + _total(costs, held[i], np.arange(left[i], most + 1))
        best = min(best, (int(totals.min()), int(products[i]), int(left[i] + totals.argmin())))
    return best
