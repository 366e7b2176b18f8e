"""Writes a formula as text that parses back to the same steps."""

from collections.abc import Iterable, Mapping, Sequence

from .steps import Shape, Step

_OPERATORS = {"add": "+", "subtract": "-", "mul": "*", "divide": "/"}
_FUNCTIONS = {
    "max": "maximum",
    "min": "minimum",
    "inverse": "reciprocal",
    "to_half": "float16",
    "reduce_add": "sum",
    "reduce_mul": "prod",
    "reduce_max": "max",
    "reduce_min": "min",
    "reduce_log_add": "logaddexp.reduce",
}
"""The function of each op that has not the op's own name."""


def text_of(steps: Sequence[Step], results: Iterable[str], index_shapes: Mapping[str, Shape]) -> str:
    """A line for each step, and one that returns the results."""
    lines = []
    for step in steps:
        expression = _expression(step)
        if step.name in index_shapes:
            expression = f"reshape({expression}, {index_shapes[step.name]})"
        lines.append(f"{step.name} = {expression}")
    return "\n".join([*lines, f"return {', '.join(results)}"])


def _expression(step: Step) -> str:
    args = [str(arg) for arg in step.args]
    if not any(isinstance(arg, str) for arg in step.args):
        args[0] = f"array({args[0]})"  # The parser would otherwise put a number in place of the step.
    if step.op in _OPERATORS:
        return f" {_OPERATORS[step.op]} ".join(args)
    if step.axes is not None:
        is_one_axis = len(step.axes) == 1
        args += [str(step.axes[0] if is_one_axis else step.axes), "keepdims=True"]
    if step.shape is not None:
        args.append(str(step.shape))
    return f"{_FUNCTIONS.get(step.op, step.op)}({', '.join(args)})"
