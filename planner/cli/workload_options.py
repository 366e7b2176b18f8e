"""The flags and the output that `batch` and `sweep` have in common."""

import argparse
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..settings.table import Group
from ..support.files import write_atomically
from .flags import add_flag, flagged, given_values
from .guard import OutputFile, flag
from .options import (
    add_constraint_arguments,
    add_json_argument,
    add_report_argument,
    constraints_from,
    print_notes,
)
from .running import add_running_arguments, running

if TYPE_CHECKING:
    from ..items.workload import Workload

_ROW_DEFAULTS = [
    setting
    for setting in flagged(Group.REDUCTION, Group.LAYOUTS, Group.LINEAR, Group.SEARCH)
    if setting.name != "shape"
]
_SIZES = {
    "dim": ("NAME=SIZE", "bind a symbolic size"),
    "input_shape": ("NAME=SHAPE", "change an input's shape, even a fixed one"),
    "tensor_shape": ("NAME=SHAPE", "give a tensor's shape, where it depends on the data"),
}


def add_workload_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags for models, for rows without a value of their own, for running, and for output."""
    group = parser.add_argument_group("ONNX and PyTorch models")
    for name, (metavar, text) in _SIZES.items():
        group.add_argument(
            flag(name), action="append", default=[], metavar=metavar, help=f"{text}; repeat it"
        )
    group.add_argument(
        "--shard", metavar="DIM", help="cut each tensor over the chips along its axis of this symbolic size"
    )
    group.add_argument(
        "--whole",
        action="store_true",
        help="plan each group of reductions, with the element-wise nodes around it, as one formula",
    )
    group.add_argument(
        "--training", action="store_true", help="let BatchNormalization compute its statistics"
    )
    group.add_argument(
        "--backward", action="store_true", help="add the gradients of a PyTorch program that returns a loss"
    )
    group.add_argument(
        "--clip-norm",
        type=float,
        metavar="NORM",
        help="with --backward, also clip the gradients to this norm",
    )
    group = parser.add_argument_group(
        "for rows that have no value of their own", "In a model, --dtype replaces every floating-point type."
    )
    for setting in _ROW_DEFAULTS:
        # A number stays text, to be read as a cell is. PopLibs' --dims would be mistaken for --dim.
        as_cell = {} if setting.type is bool else {"type": str}
        add_flag(group, replace(setting, poplibs_flag=None), **as_cell)
    add_constraint_arguments(parser)
    add_running_arguments(parser).add_argument(
        "--joint", action="store_true", help="let the rows of a list run together, sharing syncs"
    )
    group = parser.add_argument_group("output")
    add_json_argument(group, "print a list of objects in place of the table")
    group.add_argument("--csv", metavar="FILE", type=OutputFile, help="write the rows as CSV")
    add_report_argument(group, "write a page that needs no other file")


def sizes_from(args: argparse.Namespace) -> dict[tuple[str, str], list[str]]:
    """The texts that the flags give for a model's sizes, by kind and name."""
    sizes: dict[tuple[str, str], list[str]] = {}
    for kind in _SIZES:
        for binding in (part for text in getattr(args, kind) for part in re.split(r",(?=[^,]*=)", text)):
            name, _, value = (part.strip() for part in binding.rpartition("="))
            if not (name and value):
                example = "whole number, such as batch=8" if kind == "dim" else "shape, such as x=8,3,224,224"
                raise ValueError(f"{flag(kind)} takes a name and a {example}, not {binding!r}")
            sizes.setdefault((kind, name), []).append(value)
    return sizes


def workload_from(
    file: str, args: argparse.Namespace, sizes: Mapping[tuple[str, str], Sequence[object]]
) -> "Workload":
    """The model or the list in the file, with the last value of each size."""
    from ..workloads.reading import read_workload

    given: dict[str, dict[str, Any]] = {kind: {} for kind in _SIZES}
    for (kind, name), (*_, value) in sizes.items():
        if kind == "dim" and not re.fullmatch("[0-9]{1,30}", str(value)):
            raise ValueError(f"--dim takes one whole number, such as batch=8, not {name}={value}")
        given[kind][name] = int(str(value)) if kind == "dim" else value
    return read_workload(
        file,
        dims=given["dim"],
        input_shapes=given["input_shape"],
        tensor_shapes=given["tensor_shape"],
        dtype=args.dtype,
        training=args.training,
        whole=args.whole,
        backward=args.backward,
        clip_norm=args.clip_norm,
    )


@contextmanager
def planning(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The keywords of `plan_batch` or `plan_sweep`. An unnamed journal lasts until the block ends well."""
    settings = given_values(args, _ROW_DEFAULTS)
    with running(args, getattr(args, "save_plans", None)) as keywords:
        yield {
            **settings,
            "shard": args.shard,
            "joint": args.joint,
            "constraints": constraints_from(args),
            **keywords,
        }


def show(
    args: argparse.Namespace,
    notes: Sequence[str],
    *,
    records: Callable[[], Sequence[Mapping[str, Any]]],
    page: Callable[[], str],
    data: Callable[[], object],
    text: Callable[[], str],
) -> None:
    """Writes the files that were asked for, and prints the text or the JSON. Only those forms are made."""
    from ..workloads.tables import csv_text

    if args.csv is not None:
        write_atomically(args.csv, csv_text(records()))
    if args.report is not None:
        write_atomically(args.report, page())
    print(json.dumps(data(), indent=2) if args.json else text(), flush=True)
    print_notes(notes)
