"""A formula: named inputs, the steps that compute on them, and named results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ...vertices.dtypes import DType, parse_dtype


@dataclass(frozen=True)
class Input:
    """The shape and the type of one of a formula's inputs."""

    shape: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Step:
    """One node of a formula's file. Each argument is a number, or names an input or an earlier step."""

    name: str
    op: str
    args: tuple[str | float, ...]
    axes: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Formula:
    """Element-wise steps and reductions over several inputs, with several results."""

    inputs: Mapping[str, Input]
    steps: tuple[Step, ...]
    outputs: Mapping[str, DType]
    """The type of each result, by the name of its step."""
    fast_math: bool = False

    @classmethod
    def from_dict(cls, problem: Mapping[str, Any]) -> Self:
        """The formula in the `problem` of a schedule."""
        inputs = {k: Input(tuple(v["shape"]), parse_dtype(v["dtype"])) for k, v in problem["inputs"].items()}
        steps = tuple(
            Step(**{k: tuple(v) if isinstance(v, list) else v for k, v in node.items()})
            for node in problem["nodes"]
        )
        outputs = {name: parse_dtype(dtype) for name, dtype in problem["outputs"].items()}
        return cls(inputs, steps, outputs, problem.get("fast_math", False))

    def to_dict(self) -> dict[str, Any]:
        """The `problem` of a schedule or a plan file."""
        nodes = [
            {k: list(v) if isinstance(v, tuple) else v for k, v in vars(step).items() if v is not None}
            for step in self.steps
        ]
        return {
            "op": "formula",
            "inputs": {k: {"shape": list(v.shape), "dtype": str(v.dtype)} for k, v in self.inputs.items()},
            "nodes": nodes,
            "outputs": {name: str(dtype) for name, dtype in self.outputs.items()},
            "fast_math": self.fast_math,
        }
