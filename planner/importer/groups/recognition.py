"""Finds the composites in a trace by their values, and gives each the steps that the library has for it.

So a norm costs the same however it was spelt, and one that was written as E[x²] − E[x]² gets an accurate
plan. Steps that are no composite stay as they were written.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from ... import formulas
from ...formula.steps import INDICES
from ...items.workload import FORMULA_OP
from ...problem.composite_ops import Composite
from .samples import Parameter, Sample, Sampler, Sets
from .trace import ModelTrace, key_of

_MOST_STEPS = 200
"""A longer formula stays as it is written, since the search grows with the square of its length."""
_BY_VALUE = tuple(composite for composite in Composite if not composite.gives_indices)
_SHIFTING = (Composite.SOFTMAX, Composite.LOG_SOFTMAX)
_AFFINE_STEPS = ((), ("mul",), ("add",), ("mul", "add"))
"""The steps with which a composite may take in parameters. Others may cancel, as a softmax's shift does."""
_MOST_PARAMETERS = 3


@dataclass(frozen=True)
class Use:
    """A composite of some sets, and the gain and the bias that were mingled with its steps."""

    op: str
    sets: Sets
    epsilon: float | None = None
    affine: tuple[tuple[str, Parameter], ...] = ()

    def record(self, trace: ModelTrace) -> str:
        """Records the library's steps for the composite alone."""
        settings: dict[str, Any] = {"axis": self.sets.axes}
        if self.epsilon is not None:
            settings["epsilon"] = self.epsilon
        x = trace.value(self.sets.data).reshape(self.sets.shape)
        return key_of(getattr(formulas, self.op)(x, **settings))


def recognised(trace: ModelTrace, results: Sequence[str]) -> tuple[list[str], Use]:
    """The results in their usual spelling, and what they compute.

    That is a composite if they are no more than one, give or take affine steps. Otherwise it is a
    formula, with the sets of the largest reduction.
    """
    keys = [key for key in trace.behind(results) if key in trace.steps]
    uses = _uses(trace, keys) if len(keys) <= _MOST_STEPS else {}
    respelt, made = _respelt(trace, keys, uses)
    new_results = [respelt.get(key, key) for key in results]
    if _sums(trace, new_results) > _sums(trace, results):
        new_results = list(results)
    live = [key for key in trace.behind(new_results) if key in trace.steps]
    reductions = [key for key in live if trace.steps[key].axes is not None]
    for key in reductions:
        if trace.steps[key].op in INDICES:
            made[key] = Use(trace.steps[key].op, _sets_of(trace, key))
    for key, use in reversed(made.items()):
        if key in live and _is_all_of(trace, live, key, use):
            return new_results, use
    largest = max(reductions or live or new_results, key=lambda key: trace.size(_sets_of(trace, key).data))
    return new_results, Use(FORMULA_OP, _sets_of(trace, largest))


def _sets_of(trace: ModelTrace, key: str) -> Sets:
    """The sets that a step reduces."""
    step = trace.steps.get(key)
    if step is None or step.axes is None:
        return Sets(key, trace.shapes[key], ())
    data = str(step.args[0])
    return Sets(data, trace.shapes[data], step.axes)


def _sums(trace: ModelTrace, results: Sequence[str]) -> int:
    return sum(trace.op(key) == "reduce_add" for key in trace.behind(results))


def _uses(trace: ModelTrace, keys: Sequence[str]) -> dict[str, Use]:
    """The composite that each step is equal to, if any. That of the earliest data wins."""
    steps = [trace.steps[key] for key in keys]
    added = (step.args[1] for step in steps if step.op == "add")
    epsilons = [0.0, *dict.fromkeys(each for each in added if not isinstance(each, str) and each > 0)]
    uses: dict[str, Use] = {}
    inner: set[str] = set()
    for sets in _candidates(trace, keys):
        if sets.data in inner:  # as the centred data is, of which a layer norm is an RMS norm
            continue
        sampler = Sampler(trace, sets)
        known = [(use, sampler[use.record(trace)]) for use in _composites(trace, sets, epsilons)]
        for key in keys:
            sample = sampler[key]
            if key in uses or sample is None or trace.op(key) == "reshape":
                continue
            if use := _use_equal_to(sample, known, sampler):
                uses[key] = use
                if not sample.is_statistic:
                    inner.update(set(trace.behind([key], until=sets.data)) - {sets.data, *uses})
    return uses


def _candidates(trace: ModelTrace, keys: Sequence[str]) -> Iterator[Sets]:
    """Each value from which alone some reduction is computed, with that reduction's sets."""
    reductions = {key: set(trace.behind([key])) for key in keys if trace.steps[key].axes is not None}
    for data in trace.behind(keys):
        seen = set()
        for key, behind in reductions.items():
            sets = replace(_sets_of(trace, key), data=data)
            is_data = trace.size(data) == trace.size(trace.steps[key].args[0]) and trace.op(data) != "reshape"
            if data == key or data not in behind or not is_data or sets.runs in seen:
                continue
            if set(trace.behind([key], until=data)).isdisjoint(trace.inputs.keys() - {data}):
                seen.add(sets.runs)
                yield sets


def _composites(trace: ModelTrace, sets: Sets, epsilons: Sequence[float]) -> Iterator[Use]:
    # The maximum of data that was shifted already is counted elsewhere, and must not be counted again.
    step = trace.steps.get(sets.data)
    is_shifted = (
        step is not None
        and step.op == "subtract"
        and trace.size(step.args[1]) == math.prod(sets.statistic_shape)
    )
    sets = sets.in_shape(trace.shapes[sets.data])
    for composite in _BY_VALUE:
        if composite.takes_epsilon:
            yield from (Use(composite.value, sets, epsilon) for epsilon in epsilons)
        elif not (is_shifted and composite in _SHIFTING):
            yield Use(composite.value, sets)


def _use_equal_to(sample: Sample, known: Sequence[tuple[Use, Sample | None]], sampler: Sampler) -> Use | None:
    """The composite that has the sample's values, with its parameters for a gain and a bias."""
    if len(sample.parameters) > (0 if sample.is_statistic else _MOST_PARAMETERS):
        return None
    for ops in _AFFINE_STEPS:
        for (use, composite), parameters in product(known, product(sample.parameters, repeat=len(ops))):
            if composite is None or composite.is_statistic != sample.is_statistic:
                continue
            affine = tuple(zip(ops, parameters, strict=True))
            values = composite.values
            for op, parameter in affine:
                values = getattr(operator, op)(values, sampler.values_of(parameter))
            if sample.equals(values):
                return replace(use, affine=affine)
    return None


def _respelt(
    trace: ModelTrace, keys: Sequence[str], uses: dict[str, Use]
) -> tuple[dict[str, str], dict[str, Use]]:
    """The new key of each step, and the composites by the new keys of their values."""
    new: dict[str, str] = {}
    made: dict[str, Use] = {}
    for key in keys:
        step = trace.steps[key]
        if key not in uses:
            args = tuple(new.get(arg, arg) if isinstance(arg, str) else arg for arg in step.args)
            new[key] = trace.add(replace(step, args=args))
            continue
        use = uses[key]
        use = replace(use, sets=replace(use.sets, data=new.get(use.sets.data, use.sets.data)))
        value = trace.value(use.record(trace))
        made[trace.unshaped(key_of(value))] = use
        for op, parameter in use.affine:
            operand = trace.value(new.get(parameter.key, parameter.key))
            value = getattr(operator, op)(value.reshape(parameter.shape), operand)
        new[key] = key_of(value.reshape(trace.shapes[key]))
    return new, made


def _is_all_of(trace: ModelTrace, live: Sequence[str], key: str, use: Use) -> bool:
    """Whether every other step is affine, or only hands on the statistics of a softmax or a norm."""
    own = set(trace.behind([key], until=use.sets.data)) - {use.sets.data}
    statistics = {each for each in own if trace.size(each) < trace.size(key)}
    after = {key}
    for step in (trace.steps[each] for each in live if each not in own):
        if step.axes is not None:
            return False
        if statistics.intersection(step.args) and trace.size(step.name) < trace.size(key):
            statistics.add(step.name)
            continue
        if (own | statistics).intersection(step.args) - after and step.op != "reshape":
            return False
        is_gain = (
            step.op == "mul" and step.args[0] in after and trace.unshaped(str(step.args[1])) in trace.inputs
        )
        if not (is_gain or trace.is_affine(step)):
            return False
        if after.intersection(step.args):
            after.add(step.name)
    return True
