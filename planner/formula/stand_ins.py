"""Objects that stand in for arrays while a formula is traced. They have no elements, and record steps."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...vertices.dtypes import DType
from ..support.values import shown
from .operations import FUNCTIONS
from .traces import Tensor, Trace

_METHODS = frozenset(
    {"sum", "prod", "max", "min", "argmax", "argmin", "mean", "var", "std"}
    | {"clip", "astype", "copy", "reshape", "ravel", "flatten", "squeeze"}
)
_PROPERTIES = frozenset({"shape", "ndim", "size"})
_VIEWS = frozenset({"reshape", "ravel", "expand_dims", "squeeze", "[]"})
"""The functions whose value shares its memory with their argument in NumPy."""
_NUMPY_TYPES = {DType.HALF: np.float16, DType.FLOAT: np.float32, DType.INT: np.intp}
_COMPARISON = "a comparison; for extremes, use maximum, minimum or clip"
_EXPLANATIONS = {
    "less": f"<, {_COMPARISON}",
    "less_equal": f"<=, {_COMPARISON}",
    "greater": f">, {_COMPARISON}",
    "greater_equal": f">=, {_COMPARISON}",
    "equal": f"==, {_COMPARISON}",
    "not_equal": f"!=, {_COMPARISON}",
    "matmul": "@; multiply and sum instead",
    "T": "a transpose",
    "floor_divide": "//",
    "remainder": "%",
}


def unsupported(what: str) -> ValueError:
    """The error for something that no step can do."""
    explanation = f" ({_EXPLANATIONS[what]})" if what in _EXPLANATIONS else ""
    return ValueError(f"a formula cannot use {what}{explanation}")


def call(name: str, /, *args: Any, **keywords: Any) -> Any:
    """What NumPy's function of that name gives for these stand-ins and numbers."""
    if name not in FUNCTIONS:
        raise unsupported(name)
    if keywords.pop("out", None) is not None:
        raise unsupported(f"out= in {name}")
    signature = _signature(name)
    for keyword in keywords:
        if keyword not in signature.parameters:
            raise unsupported(f"{keyword}= in {name}")
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        raise ValueError(f"{name}: {error}") from None
    value = FUNCTIONS[name](*map(_unwrapped, args), **{key: _unwrapped(arg) for key, arg in keywords.items()})
    if not isinstance(value, Tensor):
        return value
    result = StandIn(value)
    if name in _VIEWS:
        for stand_in in (result, *args, *keywords.values()):
            if isinstance(stand_in, StandIn):
                stand_in.shares_memory = True
    return result


def call_method(x: "StandIn", name: str, /, *args: Any, **keywords: Any) -> Any:
    """What an array's method of that name gives."""
    if name not in _METHODS:
        raise unsupported(name)
    if name == "reshape" and len(args) > 1:
        args = (args,)
    return call(name, x, *args, **keywords)


def property_of(x: "StandIn", name: str) -> Any:
    """An array's `shape`, `ndim`, `size` or `dtype`."""
    if name == "dtype":
        return np.dtype(_NUMPY_TYPES[x.tensor.dtype])
    if name not in _PROPERTIES:
        raise unsupported(name)
    return call(name, x)


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[name])


def _unwrapped(value: object) -> object:
    return value.tensor if isinstance(value, StandIn) else value


def _refusal(what: str) -> Callable[..., Any]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise unsupported(what)

    return refuse


def _in_place(name: str) -> Callable[..., Any]:
    """An operator such as `+=`. As in NumPy, it changes an array under all its names, but not a scalar."""

    def update(self: "StandIn", other: object) -> Any:
        result = call(name, self, other)
        if not self.tensor.shape:
            return result
        if self.shares_memory:
            raise unsupported(f"an in-place {name} on a tensor that shares its memory with a reshape")
        if result.shape != self.shape:
            raise ValueError(f"an in-place {name} cannot change the shape {self.shape} to {result.shape}")
        self.tensor = result.tensor
        return self

    return update


class StandIn(NDArrayOperatorsMixin):
    """Takes the place of an array. NumPy hands every function and operator on it to `call`."""

    shares_memory = False

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        return call(
            ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", *args, **keywords
        )

    def __array_function__(self, function: Any, types: object, args: Any, keywords: Any) -> Any:
        return call(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), *args, **keywords)

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        if dtype not in (np.float16, np.float32, np.float64):
            raise unsupported("asarray, array, or a list of tensors as one array")
        converted = np.full(1, np.nan, dtype).view(_Converted)
        converted.tensor = call("astype", self, dtype).tensor
        return converted

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "tensor":
            raise AttributeError(name)
        if name in _METHODS:
            return lambda *args, **keywords: call_method(self, name, *args, **keywords)
        return property_of(self, name)

    def __getitem__(self, key: object) -> Any:
        return call("[]", self, key)

    def __len__(self) -> int:
        if not self.tensor.shape:
            raise ValueError("a tensor of rank 0 has no len")
        return self.tensor.shape[0]

    def __copy__(self) -> "StandIn":
        return StandIn(self.tensor)

    def __deepcopy__(self, memo: object) -> "StandIn":
        return StandIn(self.tensor)

    def __repr__(self) -> str:
        return f"<tensor of shape {self.tensor.shape}>"

    __str__ = __repr__
    __iadd__ = _in_place("add")
    __isub__ = _in_place("subtract")
    __imul__ = _in_place("multiply")
    __itruediv__ = _in_place("divide")
    __ipow__ = _in_place("power")
    __bool__ = _refusal("a tensor as a condition, as in `if x`")
    __float__ = _refusal("a tensor as a Python number, as in float(x) or math.sqrt(x); use NumPy's functions")
    __int__ = __index__ = _refusal("a tensor as a Python int")
    __round__ = _refusal("round")
    __iter__ = _refusal("iteration over a tensor, as in Python's sum(x) or max(x); use NumPy's functions")
    __setitem__ = _refusal("assignment to a tensor's elements")


class _Converted(StandIn, np.ndarray):  # type: ignore[misc]
    """The stand-in that `np.float16(x)` gives. NumPy insists on a true array there, so this one holds a NaN.

    Whatever reads that array and not the stand-in has an array constant or a NaN, and both are refused.
    """

    def __array_finalize__(self: Self, source: object) -> None:
        if isinstance(source, StandIn):
            self.tensor = call("astype", source, np.asarray(self).dtype).tensor

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise AttributeError(name)  # Python then asks the stand-in's `__getattr__`.
        return super().__getattribute__(name)


def stand_ins(trace: Trace) -> dict[str, StandIn]:
    """A stand-in for each input."""
    return {name: StandIn(tensor) for name, tensor in trace.input_tensors().items()}


def result_tensors(returned: object) -> dict[str, Tensor]:
    """The results by name, from one stand-in or a dict of them."""
    results = {"out": returned} if isinstance(returned, StandIn) else returned
    if not isinstance(results, Mapping) or not results:
        raise ValueError(f"a formula must return a tensor or a dict of tensors, not {shown(returned)}")
    for name, value in results.items():
        if not isinstance(value, StandIn):
            raise ValueError(f"the result {shown(name)} is {shown(value)}, and not computed from an input")
    return {name: value.tensor for name, value in results.items()}


def traced_results(function: Callable[..., object], trace: Trace) -> dict[str, Tensor]:
    """Calls the function once, with a stand-in for the parameter of each input's name."""
    arguments = stand_ins(trace)
    signature = inspect.signature(function)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ValueError(
            f"the function's parameters ({', '.join(signature.parameters)}) do not match the inputs "
            f"{shown(list(arguments))}: {error}"
        ) from None
    return result_tensors(function(**arguments))
