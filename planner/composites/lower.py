"""From decisions to a composite's program: places the inputs, runs the recipe, delivers the results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..builder.builder import Builder
from ..builder.moves import deliver
from ..builder.packing import packed, sealed
from ..builder.placed import Placed
from ..builder.program import Program
from ..layout.problem import Destination, Problem
from ..layout.ranges import Ranges
from ..lowering.decisions import Decisions
from ..lowering.unsuited import UnsuitedError
from ..nodes.kinds import Node
from ..problem.composite_ops import accuracy_lost
from .arrangements import arrangement_of
from .broadcasts import with_padded_rows
from .decisions import Choices, CompositeDecisions
from .equal_results import kept_apart
from .evaluation import Evaluation
from .named_values import named_values
from .pieces import in_pieces
from .placements import Placement, settled
from .recipes import methods_named, saved_recipe
from .reducers import Reducer, SavedReducer
from .reductions import ANYWHERE
from .rounds import is_sliced, round_inputs
from .tensors import Tensor, View, as_runs, viewed
from .tunings import REWRITES, for_target, with_gathers_together, with_tensors_apart


@dataclass(frozen=True)
class Composed:
    """A composite's program, and the names of the `Choices` that made a difference to it."""

    program: Program
    met: frozenset[str]


def build_composite(
    problem: Problem, decisions: CompositeDecisions, build: Callable[[Problem, Decisions], Program] | None
) -> Program:
    """The program that `decisions` describe, where `build`, if given, vets those of each reduction.

    Raises `UnsuitedError` if they do not suit the problem.
    """
    methods_named(problem, decisions.method)
    for name in (decisions.method, *decisions.options):
        if (loss := accuracy_lost(name)) and not problem.graph.fast_math:
            raise UnsuitedError(f"method {name} needs fast_math, since {loss}")
    placement = Placement(
        settled(problem, decisions.block), decisions.block, arrangement_of(decisions.method)
    )
    reducer = SavedReducer(decisions.reductions, decisions.indices, build)
    program = compose(placement, decisions, reducer).program
    if len(reducer.decided) < len(decisions.reductions):
        raise UnsuitedError(f"the plan has more reductions than method {decisions.method} needs here")
    if len(reducer.indices) < len(decisions.indices):
        raise UnsuitedError("the plan has more trees in `indices` than it has indices to find")
    return program


def compose(placement: Placement, decisions: CompositeDecisions, reducer: Reducer) -> Composed:
    """The program of the decisions, but for their reductions, which come from the reducer."""
    problem, choices = placement.problem, decisions.choices
    recipe = saved_recipe(placement.recipes, decisions.method, decisions.options)
    results, met = _tuned(recipe.results, choices)
    results = with_gathers_together(results) if choices.by_chip else results
    results = for_target(with_tensors_apart(results) if choices.one_by_one else results, problem.target)
    if placement.in_slots and decisions.rounds * decisions.pieces == 1:
        met.add("fetch_to_slots")
        placement = placement.in_slots if choices.fetch_to_slots else placement
    futile: set[str] = set()

    def evaluate(
        builder: Builder,
        nodes: Sequence[Node],
        destinations: Sequence[Destination],
        inputs: Mapping[Node, Placed],
    ) -> tuple[Builder, dict[Node, Placed]]:
        evaluation = Evaluation(problem, nodes, destinations, choices, reducer, builder, inputs)
        writer = evaluation.run()
        met.update(writer.met)
        futile.update(writer.futile)
        return writer.builder, evaluation.values

    destinations = _for_reductions(placement)
    builder, whole_inputs = placement.start
    values: list[Placed] = []
    placed: list[tuple[Node, Placed]] = list(placement.given.items())
    if decisions.pieces > 1:
        builder, values, in_each_piece = in_pieces(
            evaluate, builder, results, destinations, whole_inputs, placement.lead, decisions.pieces
        )
        placed += in_each_piece
    else:
        sliced = is_sliced(placement, decisions)
        if sliced:  # a round has only some of each result
            destinations = [ANYWHERE] * len(destinations)
        for which in range(decisions.rounds):
            if values:  # a round starts only when the one before has ended
                builder = sealed(builder)
            builder, inputs = round_inputs(builder, placement, decisions, which)
            if not inputs:
                continue
            if choices.pad_rows:
                builder, inputs = _with_padded_rows(builder, inputs, placement.lead.size)
            builder, lowered = evaluate(builder, results, destinations, inputs)
            placed += lowered.items()
            parts = [lowered[result] for result in results]
            parts = [as_runs(part).renumbered(()) if sliced else as_runs(part) for part in parts]
            values = [_with_part(*pair) for pair in zip(values, parts, strict=True)] if values else parts
        if decisions.rounds > 1:
            builder = sealed(builder)

    builder, values = kept_apart(builder, values)
    outputs = []
    for node, value, destination in zip(problem.graph.results, values, problem.destinations, strict=True):
        builder, output = _delivered(builder, value, _wanted(placement, node, destination))
        outputs.append(output)
    steps = packed(builder).steps
    every_run = Ranges.concat(output.runs for output in outputs)
    names = partial(named_values, placement, recipe, choices, results, placed)
    program = Program(problem, builder.buffers, steps, every_run, tuple(outputs), names)
    return Composed(program, frozenset(met - futile))


def _tuned(results: tuple[Node, ...], choices: Choices) -> tuple[tuple[Node, ...], set[str]]:
    """The recipe after the rewrites that were chosen, and the names of all that would change it."""
    met = set()
    for name, rewrite in REWRITES.items():
        if (other := rewrite(results)) != results:
            met.add(name)
            results = other if getattr(choices, name) else results
    return results, met


def _with_padded_rows(
    builder: Builder, inputs: Mapping[Node, Placed], size: int
) -> tuple[Builder, Mapping[Node, Placed]]:
    padded = dict(inputs)
    for node, value in inputs.items():
        if node.size == size and isinstance(value, Tensor):
            builder, padded[node] = with_padded_rows(builder, value)
    return builder, padded


def _with_part(result: Placed, part: Placed) -> Placed:
    """A result with what one more round has made of it."""
    return result.with_runs(part.renumbered(result.numberings).runs.without(result.runs))


def _for_reductions(placement: Placement) -> list[Destination]:
    """The results' destinations as a reduction understands them: one like a small input names its ranges."""
    graph, destinations = placement.problem.graph, []
    for result, destination in zip(graph.results, placement.problem.destinations, strict=True):
        like = graph.inputs[destination.like]
        if destination.name in ("input", "consumers") and like.size == result.size < graph.lead.size:
            ranges = as_runs(placement.given[like]).renumbered(()).runs
            destination = Destination(f"like {like.name}", destination.spec, ranges)
        destinations.append(destination)
    return destinations


def _wanted(placement: Placement, result: Node, destination: Destination) -> Placed | None:
    """The elements of a result that each tile must end with, unless it may stay where it is."""
    inputs = placement.given
    if destination.free:
        return None
    if destination.ranges is not None:
        return Placed.of_runs(result.dtype, destination.ranges)
    if destination.name == "replicated":
        tiles = np.unique(np.concatenate([tensor.boxes.tile for tensor in inputs.values()]))
        return Placed.of_runs(result.dtype, Ranges.of(len(tiles), tile=tiles, hi=result.size))
    graph = placement.problem.graph
    like = graph.inputs[destination.like]
    if like.size == result.size:
        return as_runs(inputs[like])
    behind = graph.sets_behind(result, like)
    assert behind is not None
    sets = viewed(inputs[like], View.of(*behind))
    return Placed.of_runs(result.dtype, sets.holders, sets.numberings)


def _delivered(builder: Builder, result: Placed, wanted: Placed | None) -> tuple[Builder, Placed]:
    """The result on the tiles that want it, after a closing copy of what they lack."""
    if wanted is None:
        return builder, Placed.of_runs(result.dtype, result.runs.without_repeats(), result.numberings)
    ranges = wanted.renumbered(result.numberings).runs.united()
    home = Placed.of_runs(result.dtype, result.runs.within(ranges), result.numberings)
    if len(missing := ranges.without(result.runs)):
        builder, arrived = deliver(builder, result, missing)
        home = home.with_runs(arrived)
    return builder, home
