"""The methods of a variance, and of a layer norm, which starts from the same mean and variance."""

from collections.abc import Mapping
from dataclasses import dataclass

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes import idioms
from ...nodes.kinds import (
    Axes,
    Count,
    Gather,
    Map,
    Node,
    Reduce,
    Update,
    binary,
    cast,
    depth_of,
    reduce,
    unary,
)
from .forms import Forms
from .method import Method
from .norms import normalisation, normalised_in_half, over_root

TWO_PASS = Method(
    "two-pass",
    "Tiles share the mean, and then the squares of the differences from it.",
    after_arranging=True,
)
ONE_PASS = Method("one-pass", "Σx and Σx² travel together.", after_arranging=True)
LOCAL_MOMENTS = Method(
    "local-moments", "Two passes on each tile, and a single exchange.", for_split_sets=True
)

# The elements of a short set may, by chance, lie so close together that a small error in the mean shows.
_LEAST_FOR_HALF_MEAN = 32
_LEAST_FOR_ONE_PASS = 8
_LARGEST_HALF = 65_504
_LEAST_EPSILON_IN_HALF = 2.0**-28  # under it, dividing by its root would show the least step of a half


@dataclass(frozen=True)
class _Sets:
    """The sets of a node of the graph, of which the moments are taken."""

    forms: Forms
    source: Node
    axes: Axes

    @classmethod
    def centred_in(cls, forms: Forms, node: Node, axes: Axes) -> "_Sets | None":
        """The sets of x, if the node is x less its mean over these axes."""
        if isinstance(node, Map) and node.args[0].shape == node.shape:
            return cls(forms, node.args[0], axes) if node is idioms.centred(node.args[0], axes) else None
        return None

    @property
    def x(self) -> Node:
        return self.forms.exact(self.source)

    @property
    def depth(self) -> int:
        return depth_of(self.source, self.axes)

    @property
    def suit_half(self) -> bool:
        return self.x.dtype is DType.HALF and self.depth >= _LEAST_FOR_HALF_MEAN

    def by_method(self, ways: Mapping[Method, Node]) -> Node:
        reason = f"one pass cancels on sets of fewer than {_LEAST_FOR_ONE_PASS} elements"
        objections = {ONE_PASS: reason} if self.depth < _LEAST_FOR_ONE_PASS else {}
        return self.forms.by_method(("moments", self.source, self.axes), ways, objections)

    def mean(self, dtype: DType = DType.FLOAT, times: float = 1) -> Node:
        return reduce(Op.ADD, self.x, self.axes, dtype, times / self.depth)

    def centred_in_half(self) -> Node:
        """Half x less its mean. The mean is rounded, which only fast math allows."""
        return self.x - self.mean(DType.HALF)

    def roughly_centred(self, halve: bool) -> tuple[Node, Node]:
        """Half x less its mean rounded to half, and what that rounding left of the mean, in float.

        The variance is the mean of the squared differences, less the square of the remainder. That cannot
        cancel: no element is nearer to the mean than the rounded mean is, so the square is at most the
        variance. With `halve`, x is first divided by 2, so that no difference overflows.
        """
        times = 0.5 if halve else 1
        mean = self.mean(DType.FLOAT, times)
        rounded_mean = cast(mean, DType.HALF)
        return self.x * times - rounded_mean, Update(Op.ADD, (mean, rounded_mean), -1)

    def variance_in_one_pass(self, times: float = 1) -> Node:
        power = reduce(Op.SQUARE_ADD, self.x, self.axes, DType.FLOAT, times / self.depth)
        return _less_square(power, self.mean(), times)

    def moments_of_parts(self, dtype: DType, times: float = 1) -> tuple[Node, Node]:
        """The mean and the variance, from the count, mean and Σ(x − mean)² of each tile's part of a set."""

        def sum_on_tiles(op: Op, value: Node, scale: float = 1) -> Node:
            return reduce(op, value, self.axes, DType.FLOAT, scale, on_tiles=True)

        count = Count((self.x,), self.axes)
        own_mean = sum_on_tiles(Op.ADD, self.x) / count
        within = sum_on_tiles(Op.SQUARE_ADD, cast(self.x, dtype) - cast(own_mean, dtype))
        counts, means, withins = (
            Gather((own,), self.x.shape, self.axes) for own in (count, own_mean, within)
        )
        mean = sum_on_tiles(Op.ADD, counts * means, 1 / self.depth)
        betweens = counts * ((means - mean) * (means - mean))
        return mean, sum_on_tiles(Op.ADD, withins + betweens, times / self.depth)


def mean(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for the mean of sets whose variance is also wanted. It goes by the variance's method."""
    match node:
        case Reduce(Op.ADD, (source,), axes) if not rounded and node is idioms.mean(source, axes):
            if idioms.mean_square(source - node, axes) in forms.readers:
                sets = _Sets(forms, source, axes)
                of_parts, _ = sets.moments_of_parts(DType.FLOAT)
                return sets.by_method({TWO_PASS: sets.mean(), ONE_PASS: sets.mean(), LOCAL_MOMENTS: of_parts})
    return None


def variance(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for any multiple of Σ (x − mean)²."""
    if not (isinstance(node, Reduce) and node.op is Op.SQUARE_ADD and len(node.args) == 1 and node.scale > 0):
        return None
    if not (sets := _Sets.centred_in(forms, node.args[0], node.axes)):
        return None
    times = node.scale * sets.depth  # the node is so many times the variance
    in_half = rounded and sets.suit_half
    dtype = DType.HALF if in_half and forms.graph.fast_math else DType.FLOAT
    stored = DType.HALF if rounded else DType.FLOAT
    differences = sets.centred_in_half() if dtype is DType.HALF else forms.exact(node.args[0])
    two_pass = reduce(Op.SQUARE_ADD, differences, sets.axes, stored, node.scale)
    if in_half and not forms.graph.fast_math:
        two_pass = forms.by_type(node, _variance_in_half(sets, times), two_pass)
    _, of_parts = sets.moments_of_parts(dtype, times)
    ways = {TWO_PASS: two_pass, ONE_PASS: sets.variance_in_one_pass(times), LOCAL_MOMENTS: of_parts}
    return sets.by_method(ways)


def layer_norm(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for half (x − mean) / √(variance + epsilon), which works on the elements in half."""
    if not rounded or not (found := normalisation(node)):
        return None
    differences, axes, epsilon = found
    sets = _Sets.centred_in(forms, differences, axes)
    if not sets or not sets.suit_half:
        return None
    if forms.graph.fast_math:
        mean, variance = sets.moments_of_parts(DType.HALF)
        ways = {
            TWO_PASS: normalised_in_half(sets.centred_in_half(), axes, epsilon),
            ONE_PASS: over_root(sets.x - cast(sets.mean(), DType.HALF), sets.variance_in_one_pass(), epsilon),
            LOCAL_MOMENTS: over_root(sets.x - cast(mean, DType.HALF), variance, epsilon),
        }
        return sets.by_method(ways)
    if epsilon < _LEAST_EPSILON_IN_HALF:
        return None
    in_float = forms.exact(node)
    two_pass = forms.by_type(node, _layer_norm_in_half(sets, epsilon), in_float)
    return sets.by_method({TWO_PASS: two_pass, ONE_PASS: in_float, LOCAL_MOMENTS: in_float})


def _variance_in_half(sets: _Sets, times: float) -> Node:
    """Centres on the rounded mean, and corrects for that."""
    # In a shorter set, a difference that overflows half means that the result does too.
    halve = sets.depth > _LARGEST_HALF * times
    differences, remainder = sets.roughly_centred(halve)
    times *= 4 if halve else 1
    power = reduce(Op.SQUARE_ADD, differences, sets.axes, DType.HALF, times / sets.depth)
    return _less_square(power, remainder, times)


def _layer_norm_in_half(sets: _Sets, epsilon: float) -> Node:
    """Subtracts the mean in two parts, each a half. It works on x / 2, which quarters the variance."""
    differences, remainder = sets.roughly_centred(halve=True)
    square = unary(ElementOp.SQUARE, remainder)
    power = reduce(Op.SQUARE_ADD, differences, sets.axes, DType.FLOAT, 1 / sets.depth)
    power = binary(Op.MAX, power, square)  # or rounding could leave the variance of flat data under 0
    factor = unary(ElementOp.RSQRT, power - (square + -epsilon / 4))
    return (differences - cast(remainder, DType.HALF)) * cast(factor, DType.HALF)


def _less_square(power: Node, mean: Node, times: float) -> Node:
    """`power` less so many `times` the square of the mean. Rounding must not take it under 0."""
    return unary(ElementOp.ABS, Update(Op.SQUARE_ADD, (power, mean), -times))
