"""A formula: named inputs, the steps that compute on them, and named results."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...vertices.dtypes import DType
from ...vertices.names import unknown
from ..support.values import checked_flag, shown
from ..support.wording import first_few
from .parsing import parsed_results
from .printing import text_of
from .reading import read_definition, require_formula_keys
from .stand_ins import traced_results
from .steps import (
    Definition,
    Input as Input,
    Shape,
    Step as Step,
    checked_inputs,
    needed_names,
    shape_of_step,
    value_of_step,
)
from .traces import Trace

_NAMES_SHOWN = 4


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Formula:
    """Element-wise steps and reductions over several inputs, with several results.

    A NumPy function is called once, with a stand-in for each of the `inputs` by name, and returns one value,
    named `out`, or a dict. Text is parsed and never executed; its results are the names that nothing else
    uses. A result is half if all its inputs are, and else float, unless `out_dtypes` has a type for it, or is
    one type for all. An index is int. Arithmetic is as good as float, unless `astype` or `fast_math` allows
    half.

    >>> formula = Formula("y = x - mean(x, -1, keepdims=True)", {"x": Input((2, 3), "half")})
    >>> print(formula)
    formula y of x (half 2x3)
    >>> formula.evaluate(x=[[1, 2, 3], [4, 4, 7]])["y"].tolist()
    [[-1.0, 0.0, 1.0], [-1.0, -1.0, 2.0]]
    """

    inputs: Mapping[str, Input]
    steps: tuple[Step, ...]
    outputs: Mapping[str, DType]
    """The type of each result, by the name of its step."""
    fast_math: bool
    _index_shapes: Mapping[str, Shape]

    def __init__(
        self,
        function_or_text: Callable[..., object] | str,
        inputs: Mapping[str, Input],
        out_dtypes: object = None,
        fast_math: bool = False,
    ) -> None:
        inputs = checked_inputs(inputs)
        trace = Trace(inputs)
        if isinstance(function_or_text, str):
            results = parsed_results(function_or_text, trace)
        elif callable(function_or_text):
            results = traced_results(function_or_text, trace)
        else:
            raise ValueError(f"a formula is a NumPy function or text, not {shown(function_or_text)}")
        self._define(inputs, trace.definition(results, out_dtypes), fast_math)

    def _define(self, inputs: Mapping[str, Input], definition: Definition, fast_math: object) -> None:
        vars(self).update(
            inputs=inputs,
            steps=definition.steps,
            outputs=definition.outputs,
            fast_math=checked_flag("fast_math", fast_math),
            _index_shapes=definition.index_shapes,
        )

    @classmethod
    def from_dict(cls, problem: Mapping[str, Any]) -> Self:
        """The formula in the `problem` of a schedule. Nodes and inputs that no result needs are kept."""
        require_formula_keys(problem)
        inputs = checked_inputs(problem["inputs"])
        formula = cls.__new__(cls)
        formula._define(inputs, read_definition(problem, inputs), problem.get("fast_math", False))
        return formula

    def to_dict(self) -> dict[str, Any]:
        """The `problem` of a schedule or a plan file."""
        nodes = [
            {k: list(v) if isinstance(v, tuple) else v for k, v in vars(step).items() if v is not None}
            for step in self.steps
        ]
        problem = {
            "op": "formula",
            "inputs": {k: {"shape": list(v.shape), "dtype": str(v.dtype)} for k, v in self.inputs.items()},
            "nodes": nodes,
            "outputs": {name: str(dtype) for name, dtype in self.outputs.items()},
            "fast_math": self.fast_math,
        }
        if self._index_shapes:
            problem["index_shapes"] = {name: list(shape) for name, shape in self._index_shapes.items()}
        return problem

    @cached_property
    def shapes(self) -> Mapping[str, Shape]:
        """The shape of every input and step, by name. A step keeps the axes that it reduces, with size 1."""
        shapes = {name: given.shape for name, given in self.inputs.items()}
        for step in self.steps:
            shapes[step.name] = shape_of_step(step, shapes)
        return shapes

    @cached_property
    def result_shapes(self) -> Mapping[str, Shape]:
        """The shape that NumPy gives each result. Only that of an index may differ from its step's."""
        return {name: self._index_shapes.get(name, self.shapes[name]) for name in self.outputs}

    @property
    def input_elements(self) -> int:
        """Elements of all the inputs."""
        return sum(given.elements for given in self.inputs.values())

    @property
    def result_elements(self) -> int:
        """Elements of all the results."""
        return sum(math.prod(shape) for shape in self.result_shapes.values())

    @property
    def text(self) -> str:
        """The steps as text. With the same `inputs`, `outputs` and `fast_math`, it gives an equal formula."""
        return text_of(self._needed_steps, self.outputs, self._index_shapes)

    def evaluate(self, /, **arrays: ArrayLike) -> dict[str, NDArray[Any]]:
        """The results for an array of each input, computed by NumPy in float64 with no rounding to half."""
        for name in arrays:
            if name not in self.inputs:
                raise unknown("input", name, self.inputs)
        values = {name: _input_array(name, given, arrays) for name, given in self.inputs.items()}
        with np.errstate(all="ignore"):
            for step in self._needed_steps:
                args = [values[arg] if isinstance(arg, str) else np.float64(arg) for arg in step.args]
                values[step.name] = value_of_step(step, args)
        return {name: np.array(values[name]).reshape(shape) for name, shape in self.result_shapes.items()}

    @cached_property
    def _needed_steps(self) -> tuple[Step, ...]:
        needed = needed_names(self.steps, self.outputs)
        return tuple(step for step in self.steps if step.name in needed)

    @cached_property
    def _identity(self) -> Hashable:
        """What equal formulas share. The order of inputs and results counts, since it numbers buffers."""
        by_name = (self.inputs, self.outputs, self.result_shapes)
        return (*(tuple(mapping.items()) for mapping in by_name), self._needed_steps, self.fast_math)

    def __eq__(self, other: object) -> bool:
        return self._identity == other._identity if isinstance(other, Formula) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity)

    def __str__(self) -> str:
        inputs = _listed([f"{name} ({given})" for name, given in self.inputs.items()])
        line = f"formula {_listed(list(self.outputs))} of {inputs}"
        return f"{line}, fast math" if self.fast_math else line

    def __repr__(self) -> str:
        return f"<{self}>"


def _listed(entries: list[str]) -> str:
    """If there are too many, their number takes the place of the last that would be shown."""
    return first_few(entries, _NAMES_SHOWN if len(entries) <= _NAMES_SHOWN else _NAMES_SHOWN - 1)


def _input_array(name: str, given: Input, arrays: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
    if name not in arrays:
        raise ValueError(f"no array is given for the input {name}")
    array = np.asarray(arrays[name])
    if array.dtype.kind not in "biuf":
        raise ValueError(f"input {name} must have real numbers, not {array.dtype}")
    if array.shape != given.shape:
        raise ValueError(f"input {name} must have the shape {given.shape}, not {array.shape}")
    return array.astype(np.float64)
