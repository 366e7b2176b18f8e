"""Makes flags of the rows of `settings.table`, and reads their values back."""

import argparse
from collections.abc import Iterable
from configparser import ConfigParser
from contextlib import suppress
from typing import Any

from ..settings.table import Group, Setting, settings_of
from .guard import flag


def _truth(text: str) -> bool:
    try:
        return ConfigParser.BOOLEAN_STATES[text.strip().lower()]
    except KeyError:
        raise argparse.ArgumentTypeError(f"must be true or false, not {text!r}") from None


def _whole(text: str) -> int:
    """A whole number, which may be written 1e6."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise argparse.ArgumentTypeError(f"must be a whole number, not {text!r}")


_FORM_OF_TYPE: dict[type, dict[str, Any]] = {
    int: {"type": _whole, "metavar": "N"},
    float: {"type": float, "metavar": "X"},
    bool: {"type": _truth, "metavar": "true|false", "nargs": "?", "const": True},
    str: {},
}


def flagged(*groups: Group) -> list[Setting]:
    """The settings of these groups that have a flag."""
    return [setting for setting in settings_of(*groups) if setting.help is not None]


def spellings(setting: Setting) -> list[str]:
    """The setting's flag, and then PopLibs' if it has one."""
    own = setting.flag or flag(setting.name)
    return [own, setting.poplibs_flag] if setting.poplibs_flag else [own]


def add_flag(parser: argparse._ActionsContainer, setting: Setting, **changes: Any) -> None:
    """Adds the setting's flag, whose value is `None` unless it is given. `changes` go to `add_argument`."""
    form = {"dest": setting.name, "help": setting.help, **_FORM_OF_TYPE[setting.type]}
    if setting.metavar:
        form["metavar"] = setting.metavar
    if setting.several:
        form |= {"action": "extend", "nargs": "+"}
    elif setting.repeats or setting.by_name:
        form["action"] = "append"
    parser.add_argument(*spellings(setting), **form | changes)


def given_values(args: argparse.Namespace, settings: Iterable[Setting]) -> dict[str, Any]:
    """The values of those of the settings whose flags were given, by name."""
    return {
        setting.name: setting.read_flag(value)
        for setting in settings
        if (value := getattr(args, setting.name)) is not None
    }
