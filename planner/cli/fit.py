"""`tilereduce fit`: finds fields of a target from measured cycles."""

import argparse

from ..settings.table import SETTINGS
from .flags import add_flag, given_values
from .guard import OutputFile
from .options import (
    add_json_argument,
    add_report_argument,
    add_target_arguments,
    print_json,
    target_overrides,
    warn,
)
from .running import add_running_arguments, running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a list whose rows have measured cycles, and either a schedule file, a problem as for batch, "
        "or the messages and bytes of one exchange's busiest port",
    )
    parser.add_argument(
        "--free",
        required=True,
        action="append",
        metavar="FIELD,...",
        help="the fields to fit: any of sync_cycles, launch_cycles, exchange_bytes_per_cycle, "
        "message_cycles, link_bytes_per_cycle, link_cycles and hop_cycles",
    )
    add_flag(parser, SETTINGS["strategy"], help="of the problems that name none (default: best)")
    add_flag(parser, SETTINGS["effort"])
    add_target_arguments(parser, default=None, otherwise="a schedule's own, or mk2")
    add_running_arguments(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--save", metavar="TARGET.toml", type=OutputFile, help="write the fitted target")
    add_report_argument(group, "draw predicted against measured cycles")
    add_json_argument(group)


def run(args: argparse.Namespace) -> None:
    """Fits, writes the files that were asked for, and prints the fields and the errors."""
    from ..fitting import fit_target

    settings = target_overrides(args) | given_values(args, [SETTINGS["strategy"], SETTINGS["effort"]])
    with running(args) as keywords:
        fit = fit_target(args.file, ",".join(args.free), args.target, **keywords, **settings)
        if args.save is not None:
            fit.save(args.save)
        if args.report is not None:
            fit.save_report(args.report)
    if args.json:
        print_json(fit.to_dict())
    else:
        print(fit, flush=True)
    warn([*fit.notes, *fit.warnings])
