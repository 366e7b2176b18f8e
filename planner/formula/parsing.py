"""Reads a formula's text. The text is never executed: its syntax tree is walked, on stand-ins.

A value here is a stand-in, a number, a flat tuple, or a constant such as `None` or the name of a type.
"""

import ast
import math
import operator
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

from ...vertices.dtypes import DType
from ...vertices.names import unknown
from ..support.limits import MAX_FORMULA_CHARACTERS, MAX_INPUTS, require_within
from ..support.values import shown
from .stand_ins import StandIn, call, call_method, property_of, result_tensors, stand_ins, unsupported
from .steps import checked_name, checked_number
from .traces import Tensor, Trace

_NAMES_SUGGESTED = 20
_MODULES = ("np", "numpy", "math")
_CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi, "newaxis": None} | {
    name: name for name in ("half", "float", "float16", "float32", "float64")
}
_MODULE_CONSTANTS = _CONSTANTS | {"e": math.e}
"""A bare `e` is far more likely a variable that was never set."""
_OPERATORS: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
}
_ON_INTS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
"""The operators that keep whole numbers whole, as a shape or an axis needs."""
_SYNTAX_NAMES: dict[type[ast.AST], str] = {
    ast.Compare: "a comparison",
    ast.IfExp: "a condition",
    ast.If: "a condition",
    ast.For: "a loop",
    ast.While: "a loop",
    ast.GeneratorExp: "a loop",
    ast.ListComp: "a loop",
}
_EXPRESSIONS = (
    ast.Constant | ast.Name | ast.Attribute | ast.BinOp | ast.UnaryOp | ast.Call
    | ast.Tuple | ast.List | ast.Subscript | ast.Slice
)  # fmt: skip


def parsed_results(text: str, trace: Trace) -> dict[str, Tensor]:
    """Records the text's steps, and returns its results."""
    require_within("characters in the formula", len(text), MAX_FORMULA_CHARACTERS)
    text = textwrap.dedent(text).lstrip(" \t")
    statements = _statements(text)
    reader = _Reader(text, trace)
    for statement in statements:
        try:
            reader.read(statement, is_last=statement is statements[-1])
        except ValueError as error:
            if "\n" not in text.strip():
                raise
            raise ValueError(f"line {statement.lineno}: {error}") from None
    return result_tensors({name: reader.variables[name] for name in reader.results})


def _statements(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except SyntaxError as error:
        place = f" at line {error.lineno}, column {error.offset}" if error.lineno else ""
        raise ValueError(f"the formula has a syntax error{place}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError(
            "an expression of the formula is too deep; name its parts, or write a long sum as sum([a, b, c])"
        ) from None
    if not statements:
        raise ValueError("the formula is empty")
    return statements


class _Reader:
    """Reads statements in order, and keeps the variables that they set."""

    def __init__(self, text: str, trace: Trace) -> None:
        self._text = text
        self._trace = trace
        self.variables: dict[str, Any] = stand_ins(trace)
        self.results: dict[str, None] = {}
        """The variables that nothing has read since they were set, in order, or those that are returned."""

    def read(self, statement: ast.stmt, is_last: bool) -> None:
        """Takes in one statement."""
        match statement:
            case ast.Assign([ast.Name(name)], expression):
                self._assign(name, self._value(expression))
            case ast.AugAssign(ast.Name(name) as target, op, expression):
                self._assign(name, self._operate(statement, op, self._value(target), self._value(expression)))
            case ast.Expr(expression) if is_last:
                value = self._value(expression)
                if "out" in self.results:
                    raise ValueError("the last expression is the result out, and so is an earlier variable")
                self._assign("out", value)
            case ast.Return(ast.expr() as expression) if is_last:
                self._return(expression)
            case ast.Expr() | ast.Return(ast.expr()):
                raise ValueError(f"only the last statement may be {self._quoted(statement)}, with no name")
            case _:
                raise self._unsupported(statement)

    def _assign(self, name: str, value: object) -> None:
        self.variables[checked_name("a variable", name)] = value
        self.results[name] = None
        if isinstance(value, StandIn):
            self._trace.label(value.tensor, name)

    def _return(self, expression: ast.expr) -> None:
        if not isinstance(expression, ast.Name | ast.Tuple):
            self._assign("out", self._value(expression))
            self.results = {"out": None}
            return
        names = []
        for entry in expression.elts if isinstance(expression, ast.Tuple) else [expression]:
            if not isinstance(entry, ast.Name) or entry.id not in self.variables:
                raise ValueError(f"return takes the names of variables, not {self._quoted(entry)}")
            names.append(entry.id)
        self.results = dict.fromkeys(names)

    def _value(self, expression: ast.expr) -> Any:
        """The expression's value. A long sum is a deep tree, so the walk has a stack and no recursion."""
        values: dict[ast.expr, Any] = {}
        stack = [(expression, False)]
        while stack:
            node, parts_are_done = stack.pop()
            if parts_are_done:
                values[node] = self._combined(node, values)
            else:
                stack.append((node, True))
                stack.extend((part, False) for part in reversed(self._parts(node)))
        return values[expression]

    def _parts(self, node: ast.expr) -> list[ast.expr]:
        """The expressions whose values the node needs."""
        if not isinstance(node, _EXPRESSIONS):
            raise self._unsupported(node)
        if isinstance(node, ast.Call):
            arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
            if isinstance(node.func, ast.Attribute) and not self._function_name(node.func):
                return [node.func.value, *arguments]
            return arguments
        if isinstance(node, ast.Attribute) and self._is_module(node.value):
            return []
        return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]

    def _combined(self, node: ast.expr, values: dict[ast.expr, Any]) -> Any:
        """The node's value, given those of its parts."""
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._variable(name)
            case ast.Attribute(owner, name) if self._is_module(owner) and name in _MODULE_CONSTANTS:
                return _MODULE_CONSTANTS[name]
            case ast.Attribute(owner, name) if isinstance(values.get(owner), StandIn):
                return property_of(values[owner], name)
            case ast.BinOp(left, op, right):
                return self._operate(node, op, values[left], values[right])
            case ast.UnaryOp(ast.USub(), operand):
                value = values[operand]
                return -value if type(value) in (int, float) else call("negative", value)
            case ast.UnaryOp(ast.UAdd(), operand):
                return values[operand]
            case ast.Tuple(entries) | ast.List(entries):
                return _flat_tuple(tuple(values[entry] for entry in entries))
            case ast.Slice(lower, upper, step):
                return slice(*(values[bound] if bound else None for bound in (lower, upper, step)))
            case ast.Subscript(owner, key) if isinstance(values[owner], StandIn | tuple):
                try:
                    return values[owner][values[key]]
                except (IndexError, TypeError) as error:
                    raise ValueError(f"{self._quoted(node)}: {error}") from None
            case ast.Call():
                return self._call(node, values)
        raise self._unsupported(node)

    def _variable(self, name: str) -> Any:
        if name in self.variables:
            self.results.pop(name, None)
            return self.variables[name]
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        raise unknown("input or variable", name, list(self.variables)[-_NAMES_SUGGESTED:])

    def _operate(self, node: ast.expr | ast.stmt, op: ast.operator, left: Any, right: Any) -> Any:
        if type(left) is type(right) is int and type(op) in _ON_INTS:
            if isinstance(op, ast.FloorDiv) and right == 0:
                raise ValueError("the formula divides by the number 0")
            whole = _ON_INTS[type(op)](left, right)
            checked_number(whole)
            return whole
        if type(left) is type(right) is tuple and isinstance(op, ast.Add):
            return _flat_tuple(left + right)
        if type(op) not in _OPERATORS:
            raise self._unsupported(node)
        return call(_OPERATORS[type(op)], left, right)

    def _call(self, node: ast.Call, values: dict[ast.expr, Any]) -> Any:
        args = [values[arg] for arg in node.args]
        keywords = {keyword.arg: values[keyword.value] for keyword in node.keywords if keyword.arg}
        if len(keywords) < len(node.keywords):
            raise self._unsupported(node)
        name = self._function_name(node.func)
        match name, args, node.func:
            case None, _, ast.Attribute(owner, method) if isinstance(values[owner], StandIn):
                return call_method(values[owner], method, *args, **keywords)
            case None, _, _:
                raise self._unsupported(node)
            case "len", [StandIn() | tuple() as sized], _ if not keywords:
                return len(sized)
            case "sum", [(first, *others)], ast.Name() if not keywords:  # Python's sum, of a list
                for term in others:
                    first = call("add", first, term)
                return first
            case "array", [int() | float() as number], _ if not keywords:
                return StandIn(Tensor(self._trace, checked_number(number), (), DType.FLOAT))
        return call(str(name), *args, **keywords)

    def _is_module(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in _MODULES and node.id not in self.variables

    def _function_name(self, function: ast.expr) -> str | None:
        """A name such as `exp` or `linalg.norm`, without `np.`, or `None` for a method of some value."""
        match function:
            case ast.Name(name):
                return name
            case ast.Attribute(owner, name) if self._is_module(owner):
                return name
            case ast.Attribute(ast.Attribute(owner, group), name) if self._is_module(owner):
                return f"{group}.{name}"
            case ast.Attribute(ast.Name(group), name) if name in ("reduce", "norm"):
                return f"{group}.{name}"
        return None

    def _quoted(self, node: ast.expr | ast.stmt) -> str:
        return shown(ast.get_source_segment(self._text, node))

    def _unsupported(self, node: ast.expr | ast.stmt) -> ValueError:
        kind = _SYNTAX_NAMES.get(type(node))
        return unsupported(f"{kind}, as in {self._quoted(node)}" if kind else self._quoted(node))


def _flat_tuple(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    require_within("entries in a list", len(entries), MAX_INPUTS)
    if any(isinstance(entry, tuple) for entry in entries):
        raise unsupported("a list of lists or an array constant")
    return entries
