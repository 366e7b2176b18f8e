"""The table of settings agrees with the classes that take them, and reaches every verb."""

import argparse
from dataclasses import fields
from inspect import signature

import pytest

from tilereduce.planner import Constraints, Linear, Reduction
from tilereduce.planner.cli import batch, plan, sweep
from tilereduce.planner.cli.flags import add_flag, flagged, given_values
from tilereduce.planner.settings.table import Group, Setting


def names(group):
    return {setting.name for setting in flagged(group)}


def test_every_field_has_a_row():
    assert names(Group.REDUCTION) == set(signature(Reduction).parameters)
    assert names(Group.LINEAR) == {field.name for field in fields(Linear)}
    assert names(Group.CONSTRAINTS) == {field.name for field in fields(Constraints)} - {"rule"}


@pytest.mark.parametrize(
    ("verb", "lacks"), [(plan, set()), (batch, {"shape", "formula", "inputs"}), (sweep, set())]
)
def test_a_verb_has_a_flag_for_every_row(verb, lacks):
    parser = argparse.ArgumentParser()
    verb.add_arguments(parser)
    words = {plan: ["--shape", "4", "--axes", "0"], batch: ["list.csv"], sweep: []}[verb]
    assert {setting.name for setting in flagged(*Group)} - set(vars(parser.parse_args(words))) == lacks


def test_a_flag_that_repeats_gives_all_its_values_to_its_reader():
    setting = Setting("sizes", Group.REDUCTION, "help", int, repeats=True, flag="--size", from_flag=sum)
    parser = argparse.ArgumentParser()
    add_flag(parser, setting)
    assert given_values(parser.parse_args(["--size", "2", "--size", "1e3"]), [setting]) == {"sizes": 1002}
    assert given_values(parser.parse_args([]), [setting]) == {}
