"""How users refer to a problem's inputs and results: a reduction has one of each, and a formula has names.

Everything above the search works on lists with an entry for each input or result. The functions here turn
such a list into what the user sees, so no other module needs to tell a reduction from a formula.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from ..formula.formula import Formula
from ..layout.formula_problem import FormulaProblem
from ..layout.problem import Problem
from ..problem.reduction import Reduction

Subject: TypeAlias = Reduction | Formula
"""What a plan computes."""

_Value = TypeVar("_Value")
_MOST_NAMES = 4  # that are listed for one layout, and also the layouts that are listed


def by_input(problem: Problem, values: Sequence[_Value]) -> _Value | dict[str, _Value]:
    """The value of a reduction's input, or those of a formula's inputs by name."""
    subject = problem.subject
    return dict(zip(subject.inputs, values, strict=True)) if isinstance(subject, Formula) else values[0]


def by_result(problem: Problem, values: Sequence[_Value]) -> _Value | dict[str, _Value]:
    """The value of a reduction's result, or those of a formula's results by name."""
    subject = problem.subject
    return dict(zip(subject.outputs, values, strict=True)) if isinstance(subject, Formula) else values[0]


def layout_argument(problem: Problem) -> Any:
    """The `layout` that poses the problem again. What the planner chose is free again."""
    if isinstance(problem, FormulaProblem):
        specs = [one.layout.spec if one.layout and not one.chosen else "free" for one in problem.operands]
    else:
        specs = [problem.layout.spec if problem.layout else "free"]
    return specs[0] if all(spec == specs[0] for spec in specs) else by_input(problem, specs)


def layout_text(problem: Problem) -> str | None:
    """Where the inputs start, as `--layout` takes it, with what the planner chose spelt out.

    It is `None` if some input lies as a mapping says, which has no such text.
    """
    texts = []
    for layout in problem.layouts:
        if layout is None or not isinstance(layout.spec, str):
            return None
        texts.append(str(layout.choice or layout.spec))
    if len(set(texts)) == 1:
        return texts[0]
    assert isinstance(problem.subject, Formula)
    return " ".join(f"{name}={text}" for name, text in zip(problem.subject.inputs, texts, strict=True))


def out_layout_argument(problem: Problem) -> Any:
    """The `out_layout` that poses the problem again."""
    specs = [destination.spec for destination in problem.destinations]
    return specs[0] if all(spec == specs[0] for spec in specs) else by_result(problem, specs)


def in_words(layouts: str | dict[str, str]) -> str:
    """A layout's name, or those of several tensors in one short phrase.

    >>> in_words({"x": "grid:1,8", "gain": "linear", "bias": "linear"})
    'grid:1,8 for x, linear for gain and bias'
    """
    if isinstance(layouts, str):
        return layouts
    tensors: dict[str, list[str]] = {}
    for name, layout in layouts.items():
        tensors.setdefault(layout, []).append(name)
    if len(tensors) == 1:
        return next(iter(tensors))
    phrases = [f"{layout} for {_some_of(names)}" for layout, names in tensors.items()]
    if len(phrases) > _MOST_NAMES + 1:
        phrases[_MOST_NAMES:] = [f"and {len(phrases) - _MOST_NAMES:,} other layouts"]
    return ", ".join(phrases)


def kind_of_subject(problem: Problem) -> str:
    """What a message calls a problem that is no plain reduction."""
    subject = problem.subject
    return "this is a formula" if isinstance(subject, Formula) else f"{subject.op} is a composite"


def _some_of(names: list[str]) -> str:
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
