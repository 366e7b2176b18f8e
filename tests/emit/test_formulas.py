"""The back ends on formulas, and on the vertices `vector` and `arg`."""

import pytest
from schedules.formula_samples import argmax, biased
from schedules.samples import joint, priced

from tilereduce.model import Target
from tilereduce.planner import Formula, Input, Reduction, plan
from tilereduce.planner.emit import emit
from tilereduce.planner.schedules import schedule_from_dict

from .expansion import Listing, require_exact


def test_both_vertices_expand_exactly_alone_and_together():
    formula = biased()
    formula["steps"].insert(1, {"kind": "exchange", "transfers": []})
    for values in formula, argmax(), priced(joint(formula, argmax())):
        schedule = schedule_from_dict(values)
        require_exact(emit(schedule), schedule)


def scaled(x, gain):
    return {"y": x / (x * x).sum(1, keepdims=True) * gain, "top": x.argmax(0)}


def test_plans_expand_exactly():
    formula = Formula(scaled, {"x": Input((10, 50), "half"), "gain": Input((50,), "half")})
    for problem in formula, Reduction((7, 300), 1, "argmax", "half"):
        schedule = plan(problem, Target(tiles=8)).schedule()
        require_exact(emit(schedule), schedule)


def test_a_formulas_names_stay_text():
    text = emit(schedule_from_dict(biased(x="größe", bias="Bias", y="Y")))
    assert text.isascii()
    assert "x_0 is the input 'gr\\xf6\\xdfe', half [4, 8]" in text
    assert len(Listing(text).calls["step_0"]) == 2


@pytest.mark.parametrize(
    ("values", "cause"), [(biased(), "this is a formula"), (argmax(), "argmax is a composite")]
)
def test_poplar_refuses_by_name(values, cause):
    with pytest.raises(ValueError, match=cause):
        emit(schedule_from_dict(values), "poplar")
