"""Methods: rewrites that give a graph other ways to the same results.

A *recipe* is a graph whose nodes have the types and the steps that a schedule will have. `recipes_of` turns
a graph into all its recipes at once, with an `Either` wherever there is a choice. Each file here recognises
an idiom and offers its methods:

    softmaxes   two rounds, an online maximum, or one `log_add`
    log_sums    the same for a log-sum-exp or a cross-entropy
    moments     a variance or a layer norm in two passes, in one, or from each tile's own moments
    norms       sums of squares, and dividing by their root in half
    magnitudes  |x| by the `abs` vertex, or by maxima
    last_steps  a gain, a bias or a single step in half, before a half result
    fast_math   any step in half that suits data of moderate size

To add a method, offer it in the file of its idiom. A new idiom is a file with a rule, and a row in `_RULES`.
"""

from functools import lru_cache

from ...nodes.graph import Graph
from ...nodes.kinds import Node
from . import fast_math, last_steps, log_sums, magnitudes, moments, norms, softmaxes
from .forms import Forms, Rule

_RULES: tuple[Rule, ...] = (
    fast_math.idiom_in_half,
    softmaxes.softmax,
    softmaxes.log_softmax,
    log_sums.total,
    log_sums.top,
    log_sums.weighted_sum,
    moments.layer_norm,
    moments.variance,
    moments.mean,
    norms.rms_norm,
    norms.sum_of_squares,
    magnitudes.greatest_magnitude,
    magnitudes.magnitude,
    fast_math.in_half,
    last_steps.single_step,
    last_steps.gain_and_bias,
)
"""The first rule that recognises a node gives its forms."""


def recipes_of(graph: Graph, splits_sets: bool) -> tuple[Node, ...]:
    """The graph's results, with all the ways to compute them.

    Unless the layout `splits_sets` between tiles, a method for split sets is the same as the textbook's.
    """
    forms = forms_of(graph, splits_sets)
    return tuple(forms.result(node) for node in graph.results)


@lru_cache(maxsize=16)
def forms_of(graph: Graph, splits_sets: bool) -> Forms:
    """The forms of the graph's nodes, with all that its results need already found."""
    forms = Forms(graph, splits_sets, _RULES)
    for node in graph.results:
        forms.result(node)
    return forms
