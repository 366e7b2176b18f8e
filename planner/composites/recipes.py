"""One recipe out of all: the names of methods, and the options that settle each `Either`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from ...vertices.names import unknown
from ..layout.problem import Problem
from ..lowering.unsuited import UnsuitedError
from ..nodes.graph import Graph, in_order, with_args
from ..nodes.kinds import Either, Node
from ..problem.composite_ops import accuracy_lost
from .arrangements import ARRANGEMENTS, Arrangement, arrangement_of
from .methods import recipes_of
from .methods.method import Method, MethodChoice

AS_WRITTEN = Method("as-written", "The steps as they are written.", after_arranging=True)
"""The one method of a graph in which no idiom was found."""


@dataclass(frozen=True)
class Recipe:
    """Results without any `Either`. `options` has the label that was taken for each choice that was met."""

    results: tuple[Node, ...]
    options: dict[Hashable, str]

    def method_name(self, arrangement: Arrangement | None = None) -> str:
        """The names of the arrangement and of its methods, joined by plus signs."""
        names = [label for choice, label in self.options.items() if isinstance(choice, MethodChoice)]
        names = list(dict.fromkeys(names)) or [AS_WRITTEN.name]
        return "+".join([arrangement.name, *names] if arrangement else names)

    @property
    def open_options(self) -> tuple[str, ...]:
        """The labels that the name of its method does not settle, such as its types."""
        method = self.method_name()
        return tuple(label for choice, label in self.options.items() if not _named(choice, method))


def recipe_with(recipes: Sequence[Node], pick: Callable[[Either], str]) -> Recipe:
    """The recipe in which `pick` settles each choice, as a walk from the results meets them."""
    options: dict[Hashable, str] = {}

    def taken(node: Either) -> Node:
        if node.choice not in options:
            options[node.choice] = pick(node)
        return node.args[node.labels.index(options[node.choice])]

    def args(node: Node) -> Sequence[Node]:
        return [taken(node)] if isinstance(node, Either) else node.args

    new: dict[Node, Node] = {}
    for node in in_order(recipes, args):
        is_choice = isinstance(node, Either)
        new[node] = new[args(node)[0]] if is_choice else with_args(node, (new[arg] for arg in node.args))
    return Recipe(tuple(new[result] for result in recipes), options)


def saved_recipe(recipes: Sequence[Node], method: str, options: Sequence[str]) -> Recipe:
    """The recipe of a method's name and of its `open_options`. Past their end, a choice takes its first."""
    left = iter(options)

    def pick(node: Either) -> str:
        label = _named(node.choice, method) or next(left, node.labels[0])
        if label not in node.labels:
            reasons = dict(node.choice.objections) if isinstance(node.choice, MethodChoice) else {}
            raise UnsuitedError(reasons.get(label, f"the option {label} is none of {', '.join(node.labels)}"))
        return label

    return recipe_with(recipes, pick)


def _named(choice: Hashable, method: str) -> str | None:
    """The label that the name of a method gives to a choice, if it gives just one."""
    offered = [one.name for one in choice.methods] if isinstance(choice, MethodChoice) else []
    named = [name for name in offered if name in method.split("+")]
    return named[0] if len(named) == 1 else None


def _method_choices(recipes: Sequence[Node]) -> list[MethodChoice]:
    choices = (node.choice for node in in_order(recipes) if isinstance(node, Either))
    return [choice for choice in choices if isinstance(choice, MethodChoice)]


def objections_of(recipes: Sequence[Node]) -> dict[str, str]:
    """Why a method would get some part of the graph wrong, by its name."""
    return dict(objection for choice in _method_choices(recipes) for objection in choice.objections)


def methods_in(graph: Graph) -> list[Method]:
    """The methods that some part of the graph offers. The textbook's come first."""
    choices = _method_choices(recipes_of(graph, splits_sets=True))
    return list(dict.fromkeys(method for choice in choices for method in choice.methods)) or [AS_WRITTEN]


def method_names(graph: Graph) -> list[str]:
    """The name of every method of the graph, with those that move whole sets first."""
    methods = methods_in(graph)
    moving = [
        f"{arrangement.name}+{method.name}"
        for arrangement in ARRANGEMENTS.values()
        if arrangement.suits(graph)
        for method in methods
        if method.after_arranging
    ]
    return [method.name for method in methods] + moving


def methods_named(problem: Problem, name: str | None = None) -> list[str]:
    """The methods that `name` stands for, or without one all that may be used unasked.

    An arrangement's name stands for every method that starts so. Where a graph has several idioms, a name may
    join a method for each with plus signs.
    """
    graph = problem.graph
    names = method_names(graph)
    if found := [one for one in names if name is None or (name in ARRANGEMENTS and one.startswith(name))]:
        return [one for one in found if graph.fast_math or not accuracy_lost(one)]
    assert name is not None
    arrangement = arrangement_of(name)
    start = f"{arrangement.name}+" if arrangement else ""
    if any(start + part not in names for part in name.removeprefix(start).split("+")):
        raise unknown(f"{problem.reduction.composite or 'formula'} method", name, names)
    return [name]


def method_meaning(graph: Graph, name: str) -> str:
    """What the methods in this name do."""
    meanings = {arrangement.name: arrangement.description for arrangement in ARRANGEMENTS.values()}
    meanings |= {method.name: method.description.replace("`", "") for method in methods_in(graph)}
    return " ".join(meanings[part] for part in name.split("+") if part in meanings)
