"""Words for values: a name for one that the user has not named, and the expression that defines it."""

import math
from collections.abc import Mapping

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, VertexOp
from .kinds import Arg, Cast, Count, Gather, Input, Map, Node, Reduce, Update
from .values import Value, Values

_REDUCTIONS = {
    Op.ADD: ("sum", "sum"),
    Op.SQUARE_ADD: ("sum_of_squares", "sum"),
    Op.MUL: ("product", "prod"),
    Op.MAX: ("maximum", "max"),
    Op.MIN: ("minimum", "min"),
    Op.LOG_ADD: ("log_sum_exp", "logsumexp"),
    Op.LOGICAL_AND: ("all_true", "all"),
    Op.LOGICAL_OR: ("any_true", "any"),
}
"""The word for each reduction's result, and the function that an expression writes for it."""
_STEPS: dict[VertexOp, tuple[str, str]] = {
    Op.ADD: ("total", "{} + {}"),
    Op.MUL: ("product", "{} × {}"),
    Op.MAX: ("greater", "maximum({}, {})"),
    Op.MIN: ("lesser", "minimum({}, {})"),
    ElementOp.SUBTRACT: ("difference", "{} − {}"),
    ElementOp.DIVIDE: ("quotient", "{} / {}"),
    ElementOp.ABS: ("magnitude", "abs({})"),
    ElementOp.EXP: ("exponentials", "exp({})"),
    ElementOp.LOG: ("logarithm", "log({})"),
    ElementOp.SQUARE: ("square", "{}²"),
    ElementOp.SQRT: ("root", "sqrt({})"),
    ElementOp.RSQRT: ("inverse_root", "rsqrt({})"),
    ElementOp.INVERSE: ("inverse", "1 / {}"),
}
"""The word for each element-wise step's result, and its expression."""
_AFTER: dict[tuple[VertexOp, str], str] = {
    (ElementOp.ABS, "raw_variance"): "variance",
    (Op.MAX, "raw_variance"): "variance",
    (Op.MAX, "variance"): "clamped_variance",
    (Op.MAX, "own_maximum"): "finite_maximum",
    (ElementOp.SQRT, "variance"): "deviation",
    (ElementOp.SQRT, "variance_plus_epsilon"): "deviation",
    (ElementOp.RSQRT, "variance"): "inverse_deviation",
    (ElementOp.RSQRT, "variance_plus_epsilon"): "inverse_deviation",
    (ElementOp.RSQRT, "corrected_variance"): "inverse_deviation",
    (ElementOp.RSQRT, "mean_square_plus_epsilon"): "inverse_rms",
    (ElementOp.SUBTRACT, "clamped_variance"): "corrected_variance",
    (ElementOp.SQUARE, "mean"): "mean_squared",
    (ElementOp.SQUARE, "remainder"): "remainder_squared",
    (ElementOp.INVERSE, "sum"): "inverse_sum",
    (ElementOp.LOG, "sum"): "log_sum",
}
"""Better words for a step, by the word for its first argument."""
_WITH: dict[tuple[VertexOp, str], str] = {
    (ElementOp.SUBTRACT, "maximum"): "shifted",
    (ElementOp.SUBTRACT, "finite_maximum"): "shifted",
    (ElementOp.SUBTRACT, "log_sum_exp"): "shifted",
    (ElementOp.SUBTRACT, "own_mean"): "own_centred",
    (ElementOp.SUBTRACT, "remainder"): "recentred",
    (ElementOp.DIVIDE, "count"): "own_mean",
    (Op.MUL, "inverse_deviation"): "normalised",
    (Op.MUL, "inverse_rms"): "normalised",
    (Op.MUL, "inverse_sum"): "probabilities",
}
"""Better words for a step, by the word for its second argument."""
_JOINTS = {"product": "_times_", "total": "_plus_", "difference": "_minus_", "quotient": "_over_"}
_LONGEST_NAME = 24  # characters of a name that is made of others


def reduction_word(op: Op) -> str:
    """What the result of a reduction is called."""
    return _REDUCTIONS[op][0]


def word_for(value: Value, words: Mapping[Value, str]) -> str:
    """What the value is, as an identifier. `words` has those of its arguments."""
    node = value.node
    match node:
        case Input(name):
            return name
        case Reduce():
            is_own = node.on_tiles and not _is_gathered(value.args[0])
            return ("own_" if is_own else "") + _statistic_word(node, value.args[0], words)
        case Map(op):
            return _step_word(op, value, words)
        case Update(op):
            return "raw_variance" if op is Op.SQUARE_ADD else "remainder"
        case Gather():
            return "gathered_" + words[value.args[0]].removeprefix("own_").removeprefix("finite_")
        case Arg(op):
            return f"arg{op}"
        case Count():
            return "count"
        case Cast():
            return "scaled"
    return "constant"


def fuller_word(value: Value, word: str, names: Mapping[Value, str]) -> str:
    """A name that also tells the value's arguments, for a `word` that several values have."""
    args = [names[arg] for arg in value.args if arg.number is None]
    if isinstance(value.node, Map) and len(args) == 2 and word in _JOINTS:
        fuller = _JOINTS[word].join(args)
    elif args:
        fuller = f"{word}_{args[0]}" if word.endswith("ed") else f"{word}_of_{args[0]}"
    else:
        fuller = word
    return fuller if len(fuller) <= _LONGEST_NAME else word


def mean_word(op: Op, scale: float, depth: int) -> str | None:
    """The word for a reduction of `depth` values with this scale, if that makes it a mean."""
    if scale == 1 or not math.isclose(scale * depth, 1):
        return None
    return {Op.ADD: "mean", Op.SQUARE_ADD: "mean_square"}.get(op)


def _statistic_word(node: Reduce, source: Value, words: Mapping[Value, str]) -> str:
    if node.op is Op.ADD and any(words[arg] == "gathered_sum_of_squares" for arg in source.args):
        return "variance"
    if mean := mean_word(node.op, node.scale, node.depth):
        return "variance" if node.op is Op.SQUARE_ADD and words[source] == "centred" else mean
    if node.op is Op.ADD and math.isclose(node.scale * node.depth, 0.5):
        return "halved_mean"
    return ("" if node.scale == 1 else "scaled_") + reduction_word(node.op)


def _is_gathered(value: Value) -> bool:
    """Whether the value is computed element by element from what tiles have gathered."""
    while isinstance(value.node, Map | Cast):
        value = value.args[0]
    return isinstance(value.node, Gather)


def _step_word(op: VertexOp, value: Value, words: Mapping[Value, str]) -> str:
    x, other = value.args[0], value.args[-1]
    if op is Op.MUL and other.number is not None:
        if other.number == 0.5 and isinstance(x.node, Input):
            return f"halved_{words[x]}"
        return "negated" if other.number == -1 else "scaled"
    if op is Op.ADD and other.number is not None:
        return f"{words[x]}_plus_epsilon" if words[x] in ("variance", "mean_square") else "offset"
    if op is ElementOp.SUBTRACT and words[other] in ("mean", "halved_mean") and other.args:
        source = x.args[0] if words[other] == "halved_mean" and x.args else x
        if other.args[0] is source or _is_gathered(other.args[0]):
            return "centred"
    return _AFTER.get((op, words[x])) or _WITH.get((op, words[other])) or _STEPS[op][0]


def expression(node: Node, values: Values, names: Mapping[Value, str]) -> str:
    """The step that the node takes, on the names of its arguments. An input has none."""
    args = [_operand(arg, values, names) for arg in node.args]
    match node:
        case Map(op):
            return _STEPS[op][1].format(*args).replace("+ −", "− ")
        case Cast():
            return f"{args[0]} × {_number(node.scale)}"
        case Update(op):
            term = _times(args[1] + ("²" if op is Op.SQUARE_ADD else ""), abs(node.scale))
            return f"{args[0]} {'+' if node.scale > 0 else '−'} {term}"
        case Reduce():
            return _reduction(node, args)
        case Arg(op):
            return f"arg{op}({args[0]})"
        case Count():
            return f"the tile's count of {args[0]}"
        case Gather():
            return f"each tile's {args[0]}"
    number = values.of[node].number
    return "" if number is None else _number(number)


def _reduction(node: Reduce, args: list[str]) -> str:
    terms = ", ".join(arg + ("²" if node.op is Op.SQUARE_ADD else "") for arg in args)
    if node.scale == 1:
        return f"{_REDUCTIONS[node.op][1]}({terms})"
    if node.on_tiles:  # it adds up fewer terms than a set has, and so takes no mean of them
        return f"sum({terms}) / {_number(1 / node.scale)}"
    times = node.scale * node.depth
    if math.isclose(times, round(2 * times) / 2) and abs(times) <= 4:
        return _times(f"mean({terms})", times)
    return _times(f"sum({terms})", node.scale)


def _operand(node: Node, values: Values, names: Mapping[Value, str]) -> str:
    value = values.of[node]
    if value.number is not None:
        return _number(value.number)
    is_rounded = node.dtype is DType.HALF and DType.FLOAT in value.computed_in
    return f"half({names[value]})" if is_rounded else names[value]


def _times(text: str, factor: float) -> str:
    return text if math.isclose(factor, 1) else f"{text} × {_number(factor)}"


def _number(number: float) -> str:
    text = f"{abs(number):.7g}"
    return f"−{text}" if number < 0 else text
