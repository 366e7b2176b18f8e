"""A formula in its surroundings: a layout for each input, and a destination for each result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.names import unknown
from ..formula.formula import Formula
from ..nodes.formulas import graph_of_formula
from ..nodes.graph import Graph
from ..nodes.kinds import Input, Node
from ..problem.constraints import Constraints
from ..problem.effort import Effort
from ..problem.reduction import Reduction
from ..support.errors import DoesNotFitError
from ..support.tables import Ints, ints
from .formula_shards import layouts_of_inputs
from .grids import Grid
from .layouts import Layout
from .problem import BUFFER_BYTES, Destination, Problem, require_chip_holds
from .shards import as_shard
from .specs import destination_of, layout_of, word_of


@dataclass(frozen=True, eq=False)
class Operand:
    """One input. Its layout is cut into the sets of a `reduction`, and is `None` while it is free."""

    reduction: Reduction
    layout: Layout | None
    chosen: bool = False  # whether the layout was free, and is the planner's choice


@dataclass(frozen=True, eq=False)
class FormulaProblem(Problem):
    """A formula in its surroundings. Input number n is buffer n.

    The fields of a plain problem describe its leading input and its first result. `layout` is `None` as long
    as any input's is free.
    """

    _: KW_ONLY
    formula: Formula
    formula_graph: Graph
    operands: tuple[Operand, ...]
    result_destinations: tuple[Destination, ...]

    @property
    def subject(self) -> Formula:
        return self.formula

    @cached_property
    def graph(self) -> Graph:
        return self.formula_graph

    @property
    def is_composite(self) -> bool:
        return True

    @property
    def layouts(self) -> tuple[Layout | None, ...]:
        return tuple(operand.layout for operand in self.operands)

    @property
    def input_reductions(self) -> tuple[Reduction, ...]:
        return tuple(operand.reduction for operand in self.operands)

    @property
    def destinations(self) -> tuple[Destination, ...]:
        return self.result_destinations

    def with_layouts(self, layouts: Sequence[Layout | None]) -> "FormulaProblem":
        operands = tuple(
            Operand(one.reduction, layout, one.chosen or one.layout is None)
            for one, layout in zip(self.operands, layouts, strict=True)
        )
        lead = layouts[self.graph.inputs.index(self.graph.lead)] if all(layouts) else None
        return replace(self, operands=operands, layout=lead)

    @cached_property
    def input_buffers(self) -> tuple[DType, ...]:
        return tuple(operand.reduction.dtype for operand in self.operands)

    @cached_property
    def input_bytes(self) -> Ints:
        tiles = self.target.total_tiles
        sizes = (
            round_up(one.layout.elements(tiles) * one.reduction.dtype.size, BUFFER_BYTES)
            for one in self.operands
            if one.layout
        )
        return ints(sum(sizes, np.zeros(tiles, np.int64)))


def formula_problem(
    formula: Formula, target: Target, layout: Any, out_layout: Any, constraints: Constraints, effort: Effort
) -> FormulaProblem:
    """Resolves the layouts. Each of the two is one value for all, or a dict by name."""
    graph = graph_of_formula(formula)
    if shard := as_shard(layout):
        layout = layouts_of_inputs(formula, shard)
    known: dict[object, Operand] = {}
    operands = []
    for given, spec in zip(
        graph.inputs, _for_each("input", layout, list(formula.inputs), "linear"), strict=True
    ):
        reduction = _sets_of(graph, given, spec)
        with _naming(f"input {given.name}"):
            # Equal layouts are one object, by which the lowering knows that two inputs lie alike.
            tensor = (reduction, given.shape if as_shard(spec) else None)
            if (key := (tensor, spec if isinstance(spec, str | Grid) else id(spec))) not in known:
                require_chip_holds(reduction, target)
                found = layout_of(spec, reduction, target, given.shape)
                spelt = repr(found.spec) if found else "free"  # as a plan file has it
                known[key] = known.setdefault((tensor, spelt), Operand(reduction, found))
        operands.append(known[key])
    destinations = []
    names = list(formula.outputs)
    for name, result, spec in zip(
        names, graph.results, _for_each("result", out_layout, names, None), strict=True
    ):
        with _naming(f"result {name}"):
            destinations.append(_destination(graph, result, formula.result_shapes[name], spec, target))
    lead = operands[graph.inputs.index(graph.lead)]
    problem = FormulaProblem(
        lead.reduction,
        target,
        lead.layout if all(operand.layout for operand in operands) else None,
        destinations[0],
        constraints,
        effort=effort,
        formula=formula,
        formula_graph=graph,
        operands=tuple(operands),
        result_destinations=tuple(destinations),
    )
    if (most := int(problem.input_bytes.max())) > target.bytes_per_tile:
        raise DoesNotFitError(
            f"the inputs' layouts put {most:,} bytes on tile {problem.input_bytes.argmax()}, which has "
            f"{target.bytes_per_tile:,}; use other layouts or more tiles",
            ("layout",),
        )
    return problem


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        error.args = (f"{what}: {error}", *error.args[1:])
        raise


def _for_each(what: str, spec: Any, names: list[str], default: object) -> list[Any]:
    """A dict whose keys are tile numbers is a mapping, and not a layout for each name."""
    if not isinstance(spec, Mapping) or (spec and all(str(key).isdigit() for key in spec)):
        return [spec] * len(names)
    for name in spec:
        if name not in names:
            raise unknown(what, name, names)
    return [spec.get(name, default) for name in names]


def _sets_of(graph: Graph, given: Input, spec: Any) -> Reduction:
    """The reduction in whose sets an input is best seen. A grid goes by the input's own axes."""
    shape, axes = graph.sets_of(given)
    is_grid = isinstance(spec, Grid) or word_of(spec).startswith("grid:")
    if is_grid and shape != given.shape:
        shape, axes = given.shape, ()
    return Reduction(shape, axes, dtype=given.dtype)


def _destination(
    graph: Graph, result: Node, shape: tuple[int, ...], spec: Any, target: Target
) -> Destination:
    like = next((number for number, given in enumerate(graph.inputs) if given.shape == shape), None)
    if spec is None:
        spec = "free" if like is None else "input"
    word = word_of(spec)
    if word == "input" and like is None:
        raise ValueError(f"output layout input needs an input of its shape, {shape}, and there is none")
    if word == "consumers" and like is None:
        like = next((n for n, given in enumerate(graph.inputs) if graph.sets_behind(result, given)), None)
        if like is None:
            raise ValueError("output layout consumers needs a result with a number for each set of an input")
    if word in ("input", "consumers"):
        return Destination(word, word, like=like or 0)
    return destination_of(spec, shape, result.dtype, target)
