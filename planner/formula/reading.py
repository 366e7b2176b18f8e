"""Reads and checks the steps and results in the `problem` of a file."""

from collections.abc import Mapping
from typing import Any

from ...vertices.names import unknown
from ..support.limits import MAX_INPUTS, MAX_STEPS, require_within
from ..support.values import shown
from .steps import (
    BINARY,
    INDICES,
    OPS,
    REDUCTIONS,
    Definition,
    Input,
    Shape,
    Step,
    checked_axes,
    checked_name,
    checked_number,
    checked_result_type,
    checked_shape,
    require_same_size,
    shape_of_step,
)

_REQUIRED_KEYS = ("inputs", "nodes", "outputs")
_KEYS = ("op", *_REQUIRED_KEYS, "fast_math", "index_shapes")


def require_formula_keys(problem: object) -> None:
    """Raises `ValueError` unless the problem is an object with the keys of a formula."""
    if not isinstance(problem, Mapping):
        raise ValueError(f"a formula is an object with inputs, nodes and outputs, not {shown(problem)}")
    if problem.get("op", "formula") != "formula":
        raise ValueError(f"the op of a formula is 'formula', not {shown(problem['op'])}")
    _require_keys("the formula", problem, _REQUIRED_KEYS, _KEYS)


def read_definition(problem: Mapping[str, Any], inputs: Mapping[str, Input]) -> Definition:
    """The problem's nodes and outputs, all of them checked."""
    nodes = problem["nodes"]
    if not isinstance(nodes, list | tuple):
        raise ValueError(f"a formula's nodes must be a list, not {shown(nodes)}")
    require_within("steps", len(nodes), MAX_STEPS)
    shapes = {name: given.shape for name, given in inputs.items()}
    indices: set[str] = set()
    steps = []
    for number, node in enumerate(nodes):
        if not isinstance(node, Mapping):
            raise ValueError(
                f"node {number} must be an object with a name, an op and args, not {shown(node)}"
            )
        name = checked_name(f"node {number}", node.get("name"))
        try:
            step = _step(node, shapes, indices)
            shapes[name] = shape_of_step(step, shapes)
        except ValueError as error:
            raise ValueError(f"node {name}: {error}") from None
        steps.append(step)
        if step.op in INDICES:
            indices.add(name)

    asked = problem["outputs"]
    if not isinstance(asked, Mapping) or not asked:
        raise ValueError(f"a formula's outputs must give the type of one node or more, not {shown(asked)}")
    require_within("results", len(asked), MAX_INPUTS)
    for name in asked:
        if name not in shapes or name in inputs:
            raise ValueError(f"the output {shown(name)} is not the name of a node")
    outputs = {name: checked_result_type(name, dtype, name in indices) for name, dtype in asked.items()}
    index_results = {name: shapes[name] for name in outputs if name in indices}
    return Definition(tuple(steps), outputs, _index_shapes(problem.get("index_shapes", {}), index_results))


def _step(node: Mapping[str, Any], shapes: Mapping[str, Shape], indices: set[str]) -> Step:
    name, op = node["name"], node.get("op")
    if name in shapes:
        raise ValueError("an input or an earlier node has that name")
    if op not in OPS:
        raise unknown("op", op, OPS)
    keys = ["name", "op", "args"]
    if op in REDUCTIONS or op in INDICES:
        keys.append("axes")
    if op == "reshape":
        keys.append("shape")
    _require_keys("it", node, tuple(keys), tuple(keys))
    count = 2 if op in BINARY else 1
    if not isinstance(node["args"], list | tuple) or len(node["args"]) != count:
        raise ValueError(f"the args of {op} must be a list of {count}, not {shown(node['args'])}")
    args = tuple(_argument(arg, shapes, indices) for arg in node["args"])
    if op == "reshape":
        return Step(name, op, args, shape=checked_shape(node["shape"]))
    if "axes" not in keys:
        return Step(name, op, args)
    axes = checked_axes(node["axes"], len(shapes[args[0]]) if isinstance(args[0], str) else 0)
    if op in INDICES and len(axes) != 1:
        raise ValueError(f"{op} is over one axis, not {len(axes)}")
    return Step(name, op, args, axes)


def _argument(arg: object, shapes: Mapping[str, Shape], indices: set[str]) -> str | float:
    if not isinstance(arg, str):
        return checked_number(arg)
    if arg not in shapes:
        raise ValueError(f"its argument {shown(arg)} is neither an input nor an earlier node")
    if arg in indices:
        raise ValueError(f"its argument {arg} is an index, and nothing computes on an index")
    return arg


def _index_shapes(given: object, step_shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    if not isinstance(given, Mapping) or not set(given) <= set(step_shapes):
        raise ValueError(f"index_shapes must give shapes of outputs that are indices, not {shown(given)}")
    shapes = {name: checked_shape(given[name]) for name in step_shapes if name in given}
    for name, shape in shapes.items():
        require_same_size(step_shapes[name], shape)
    return {name: shape for name, shape in shapes.items() if shape != step_shapes[name]}


def _require_keys(
    what: str, given: Mapping[str, Any], required: tuple[str, ...], allowed: tuple[str, ...]
) -> None:
    for key in required:
        if key not in given:
            raise ValueError(f"{what} has no {key}")
    for key in given:
        if key not in allowed:
            raise unknown("key", key, allowed)
