"""The record of what a function or a text does to its inputs, and the definition that is made of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...vertices.dtypes import DType
from ...vertices.names import unknown
from ..support.limits import MAX_INPUTS, MAX_NAME_CHARACTERS, MAX_STEPS, require_within
from ..support.wording import first_few
from .steps import (
    INDICES,
    Definition,
    Input,
    Shape,
    Step,
    checked_name,
    checked_result_type,
    needed_names,
    shape_of_step,
)


@dataclass(frozen=True)
class Tensor:
    """An input or a step of a trace, with the shape and the type that NumPy would give it."""

    trace: "Trace"
    source: str | float
    """The key of the input or the step, or the number that a constant tensor of rank 0 holds."""
    shape: Shape
    dtype: DType


class Trace:
    """The steps so far. Each has a key such as `#3` until the results are known, and then gets its name."""

    def __init__(self, inputs: Mapping[str, Input]) -> None:
        self._inputs = inputs
        self._steps: dict[str, Step] = {}
        self._shapes = {name: given.shape for name, given in inputs.items()}
        self._labels: dict[str, str] = {}

    def input_tensors(self) -> dict[str, Tensor]:
        """The tensor of each input."""
        return {name: Tensor(self, name, given.shape, given.dtype) for name, given in self._inputs.items()}

    def record(
        self, op: str, *args: Tensor | float, axes: tuple[int, ...] | None = None, shape: Shape | None = None
    ) -> Tensor:
        """Adds a step, and returns its value."""
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        for tensor in tensors:
            self._require_own(tensor)
            if tensor.dtype is DType.INT:
                raise ValueError(f"{op} cannot take the index from argmax or argmin; it can only be a result")
        sources = tuple(arg.source if isinstance(arg, Tensor) else arg for arg in args)
        key = self._add(Step("", op, sources, axes, shape))
        dtype = DType.HALF if all(tensor.dtype is DType.HALF for tensor in tensors) else DType.FLOAT
        return Tensor(self, key, self._shapes[key], DType.INT if op in INDICES else dtype)

    def label(self, tensor: Tensor, name: str) -> None:
        """Proposes a name for the tensor's step. The first proposal holds."""
        if isinstance(tensor.source, str):
            self._labels.setdefault(tensor.source, name)

    def definition(self, results: Mapping[str, Tensor], out_dtypes: object) -> Definition:
        """The steps that these results need, with their names. Every input must be needed."""
        require_within("results", len(results), MAX_INPUTS)
        result_names = self._result_steps(results)
        needed = needed_names(list(self._steps.values()), result_names)
        if unused := [name for name in self._inputs if name not in needed]:
            raise ValueError(f"no result depends on the input {first_few(unused, 5)}")
        kept = [step for key, step in self._steps.items() if key in needed]
        names = self._names(kept, result_names)
        steps = tuple(
            replace(
                step,
                name=names[step.name],
                args=tuple(names[arg] if isinstance(arg, str) else arg for arg in step.args),
            )
            for step in kept
        )
        index_shapes = {
            name: results[name].shape
            for key, name in result_names.items()
            if results[name].shape != self._shapes[key]
        }
        usual = _usual_types(self._inputs, steps)
        return Definition(
            steps, _result_types({name: usual[name] for name in results}, out_dtypes), index_shapes
        )

    def _add(self, step: Step) -> str:
        require_within("steps", len(self._steps) + 1, MAX_STEPS)
        key = f"#{len(self._steps)}"
        self._shapes[key] = shape_of_step(step, self._shapes)
        self._steps[key] = replace(step, name=key)
        return key

    def _require_own(self, tensor: Tensor) -> None:
        if tensor.trace is not self:
            raise ValueError("a value that was kept from another formula cannot be used in this one")

    def _result_steps(self, results: Mapping[str, Tensor]) -> dict[str, str]:
        """The name of each result, by the key of a step that is that result and no other."""
        names: dict[str, str] = {}
        for name, tensor in results.items():
            self._require_own(tensor)
            if checked_name("a result", name) in self._inputs:
                raise ValueError(f"the result {name} has the name of an input; give it another")
            key = tensor.source
            if isinstance(key, str) and key in self._steps and key not in names:
                names[key] = name
            elif isinstance(key, str) and tensor.dtype is DType.INT:
                names[self._add(self._steps[key])] = name
            else:
                names[self._add(Step("", "reshape", (key,), shape=tensor.shape))] = name
        return names

    def _names(self, steps: list[Step], result_names: Mapping[str, str]) -> dict[str, str]:
        """A name for each key: that of the input or result, else its label, else its op with a number."""
        names = {name: name for name in self._inputs} | dict(result_names)
        taken = set(names.values())
        for step in steps:
            label = self._labels.get(step.name)
            if step.name not in names and label and label not in taken:
                names[step.name] = label
                taken.add(label)
        counts = Counter[str]()
        for step in steps:
            stem = self._labels.get(step.name, step.op)[: MAX_NAME_CHARACTERS - len(f"_{MAX_STEPS}")]
            while step.name not in names:
                counts[stem] += 1
                if (name := f"{stem}_{counts[stem]}") not in taken:
                    names[step.name] = name
                    taken.add(name)
        return names


def _usual_types(inputs: Mapping[str, Input], steps: tuple[Step, ...]) -> dict[str, DType]:
    """The type that each step has as a result, unless another is asked for: half if all its inputs are."""
    types = {name: given.dtype for name, given in inputs.items()}
    for step in steps:
        is_half = all(types[arg] is DType.HALF for arg in step.args if isinstance(arg, str))
        floating = DType.HALF if is_half else DType.FLOAT
        types[step.name] = DType.INT if step.op in INDICES else floating
    return types


def _result_types(usual: dict[str, DType], asked: object) -> dict[str, DType]:
    """`asked` is `None`, a dict by name, or one type for all the results that are not indices."""
    if asked is None:
        return usual
    if not isinstance(asked, Mapping):
        asked = dict.fromkeys([name for name in usual if usual[name].floating] or usual, asked)
    types = dict(usual)
    for name, dtype in asked.items():
        if name not in usual:
            raise unknown("result", name, usual)
        types[name] = checked_result_type(name, dtype, usual[name] is DType.INT)
    return types
