"""Names the values of a recipe that has been lowered. Nothing here runs until a plan is shown."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..builder.placed import Placed
from ..builder.program import NamedValue
from ..nodes.kinds import Arg, Blank, Count, Either, Input, Node, Number, Reduce, Update
from ..nodes.values import Value, Values
from ..nodes.words import expression, fuller_word, word_for
from ..support.identifiers import Namespace
from ..support.tables import unique
from .decisions import Choices
from .methods import forms_of
from .placements import Placement
from .recipes import Recipe, recipe_with
from .tunings import REWRITES


def named_values(
    placement: Placement,
    recipe: Recipe,
    choices: Choices,
    results: Sequence[Node],
    placed: Iterable[tuple[Node, Placed]],
) -> list[NamedValue]:
    """The values that were `placed` on the way to the `results`, which are the recipe's after its tunings."""
    values = Values()
    needed = values.add(results)
    nodes = set(values.of)
    given = _given_names(placement, recipe, choices, results, values)
    names = _all_names(needed, given)
    found = []
    for node, place in placed:
        if node not in nodes or isinstance(node, Blank):
            continue
        value = values.of[node]
        found.append(
            NamedValue(
                name=names[value],
                expression=expression(value.node, values, names),
                buffers=tuple(unique(place.boxes.buffer).tolist()),
                is_reduced=isinstance(value.node, Reduce | Arg | Count),
                in_place=isinstance(node, Update),
            )
        )
    return found


def _given_names(
    placement: Placement, recipe: Recipe, choices: Choices, results: Sequence[Node], values: Values
) -> dict[Value, str]:
    """The user's names, by the values that the recipe has for them. Inputs and results come first."""
    graph = placement.problem.graph
    names = {value: node.name for node, value in values.of.items() if isinstance(node, Input)}
    for result, name in zip(results, graph.result_names, strict=True):
        names.setdefault(values.of[result], name)

    def pick(either: Either) -> str:
        return recipe.options.get(either.choice, either.labels[0])

    forms = forms_of(graph, placement.splits_sets)
    pairs = [(form, name) for node, name in graph.names.items() for form in forms.found_for(node)]
    steps = recipe_with([form for form, _ in pairs], pick).results
    for choice, rewrite in REWRITES.items():
        if steps and getattr(choices, choice):
            steps = rewrite(steps)
    values.add(steps)
    for step, (_, name) in zip(steps, pairs, strict=True):
        names.setdefault(values.of[step], name)
    return names


def _all_names(needed: Sequence[Value], given: Mapping[Value, str]) -> dict[Value, str]:
    """A different name for each value: the user's, or else a word for what it is."""
    namespace = Namespace()
    names = {value: namespace.claim(given[value]) for value in needed if value in given}
    words: dict[Value, str] = {}
    for value in needed:
        words[value] = word_for(value, words)
    uses = Counter(words[value] for value in needed if value not in given)
    for value, word in words.items():
        if isinstance(value.node, Number | Blank):
            names[value] = word
        elif value not in given:
            is_ambiguous = uses[word] > 1 or word in namespace
            names[value] = namespace.claim(fuller_word(value, word, names) if is_ambiguous else word)
    return names
