"""The formula that settings describe, and the cells that give a formula again."""

from collections.abc import Mapping
from typing import Any

from ...vertices.dtypes import DType, parse_dtype
from ...vertices.names import spelling, unknown
from ..formula.formula import Formula, Input
from ..formulas import library
from ..problem.shape_text import parse_ints
from ..support.values import shown
from .blame import SettingError, blaming
from .by_name import ByName, by_name, from_texts
from .cells import sizes_cell
from .element_types import type_cell

FORMULA_SETTINGS = ("formula", "inputs")
NOT_FOR_FORMULAS = {
    "shape": "its inputs have their own shapes, such as x=512x768:half",
    "axes": "write the axes in it, as in sum(x, 1)",
    "op": "it names its own operations",
    "partials_type": "the planner chooses its types, and fast_math allows half",
    "scale": "multiply in it, as in 0.5 * sum(x)",
    "update": "make the old result one of its inputs",
    "epsilon": "write the number in its text",
}
"""The settings of a reduction that contradict a formula, each with what to do in its place."""


def is_formula(settings: Mapping[str, Any]) -> bool:
    """Whether the settings describe a formula, or a part of one."""
    return any(settings.get(name) is not None for name in FORMULA_SETTINGS)


def inputs_cell(value: Any) -> ByName:
    """Each input's shape as text, with its type after a colon if it has one.

    >>> print(inputs_cell({"x": Input((4, 8), "half"), "gain": [8], "bias": {"shape": 8, "dtype": "half"}}))
    x=4x8:half gain=8 bias=8:half
    """
    is_list = isinstance(value, list | tuple) and all(isinstance(entry, str) for entry in value)
    given = from_texts(value) if is_list else by_name(value)
    if not isinstance(given, ByName) or given.default is not None:
        nameless = given.default if isinstance(given, ByName) else given
        raise ValueError(f"an input needs a name and a shape, such as x=512x768:half, not {shown(nameless)}")
    return ByName({name: _input_text(name, entry) for name, entry in given.named.items()})


def _input_text(name: str, entry: Any) -> str:
    shape: object
    dtype: object
    if isinstance(entry, Input):
        shape, dtype = entry.shape, entry.dtype
    elif isinstance(entry, Mapping):
        if "shape" not in entry or entry.keys() - {"shape", "dtype"}:
            raise ValueError(f"input {name} must have a shape and perhaps a dtype, not {shown(entry)}")
        shape, dtype = entry["shape"], entry.get("dtype")
    elif isinstance(entry, str) and ":" in entry:
        shape, _, dtype = entry.partition(":")
    else:
        shape, dtype = entry, None
    try:
        if isinstance(shape, str) and not shape.strip():
            raise ValueError("the shape is missing; a single number has the shape ()")
        sizes = "x".join(map(str, parse_ints("the shape", sizes_cell(shape)))) or "()"
        return sizes if dtype is None else f"{sizes}:{parse_dtype(type_cell(dtype))}"
    except ValueError as error:
        raise ValueError(f"input {name}: {error}") from None


def takes_dtype(settings: Mapping[str, Any]) -> bool:
    """Whether `dtype` has a say in the formula: it is the type of the inputs that name none."""
    if isinstance(settings.get("formula"), Formula):
        return False
    try:
        return any(":" not in text for text in inputs_cell(settings.get("inputs")).named.values())
    except ValueError:  # it is reported when the formula is made
        return True


def formula_of(values: Mapping[str, Any]) -> Formula:
    """The formula of settings whose cells have been read. Raises `SettingError`."""
    if "formula" not in values:
        raise SettingError("formula", "inputs need a formula, such as 'sum(x * y, -1)'")
    for name, advice in NOT_FOR_FORMULAS.items():
        if name in values:
            raise SettingError(name, f"{name} does not go with a formula: {advice}")
    fast_math = values.get("fast_math")
    if not isinstance(fast_math, bool | None):
        raise SettingError("fast_math", f"fast_math must be true or false, not {shown(fast_math)}")
    formula = values["formula"]
    if not isinstance(formula, Formula):
        inputs = _inputs(values)
        with blaming("formula"):
            formula = Formula(_function_or_text(formula, inputs), inputs, fast_math=bool(fast_math))
    elif "inputs" in values:
        raise SettingError("inputs", "a Formula has its own inputs; give its function or its text instead")
    elif fast_math not in (None, formula.fast_math):
        formula = Formula.from_dict(formula.to_dict() | {"fast_math": fast_math})
    if "dtype" in values and not takes_dtype(values):
        _require_all_of_type(formula, values["dtype"])
    with blaming("out_dtype"):
        return _with_result_types(formula, values["out_dtype"]) if "out_dtype" in values else formula


def _inputs(values: Mapping[str, Any]) -> dict[str, Input]:
    if "inputs" not in values:
        raise SettingError("inputs", "a formula needs inputs, such as x=512x768:half")
    with blaming("dtype"):
        default = parse_dtype(values.get("dtype", DType.FLOAT))
    inputs = {}
    for name, text in values["inputs"].named.items():
        shape, _, dtype = text.partition(":")
        with blaming("inputs"):
            inputs[name] = Input(parse_ints("the shape", shape), parse_dtype(dtype or default))
    return inputs


def _function_or_text(given: Any, inputs: Mapping[str, Input]) -> Any:
    """A single word that is no input names a function of the library."""
    if not isinstance(given, str) or not given.strip().isidentifier() or given.strip() in inputs:
        return given
    for name, function in library().items():
        if spelling(name) == spelling(given):
            return function
    raise unknown("formula", given.strip(), library())


def _require_all_of_type(formula: Formula, dtype: object) -> None:
    with blaming("dtype"):
        for name, given in formula.inputs.items():
            if given.dtype != parse_dtype(dtype):
                raise ValueError(f"dtype is for inputs without a type, and {name} is {given.dtype}")


def _with_result_types(formula: Formula, given: Any) -> Formula:
    """A plain value passes over indices, which are always int, unless there are only such."""
    given = given if isinstance(given, ByName) else ByName({}, given)
    types = given.changed(parse_dtype).spread_over(formula.outputs, "result")
    indices = {name for name, dtype in formula.outputs.items() if dtype == DType.INT}
    if len(indices) < len(formula.outputs):
        types = {name: dtype for name, dtype in types.items() if name in given.named or name not in indices}
    if all(formula.outputs[name] == dtype for name, dtype in types.items()):
        return formula
    outputs = {name: str(types.get(name, dtype)) for name, dtype in formula.outputs.items()}
    return Formula.from_dict(formula.to_dict() | {"outputs": outputs})


def formula_cells(formula: Formula) -> dict[str, Any]:
    """The cells of a list's row that give the formula."""
    return {
        "formula": formula.text,
        "inputs": str(inputs_cell(formula.inputs)),
        "out_dtype": str(ByName(formula.outputs)),
        "fast_math": formula.fast_math,
    }
