"""`tilereduce batch`: plans every reduction of a model or of a list."""

import argparse
import sys
from pathlib import Path

from .guard import OutputFile
from .options import add_target_arguments, target_overrides, warn
from .workload_options import add_workload_arguments, planning, show, sizes_from, workload_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument(
        "file",
        metavar="FILE",
        help="an ONNX model, a PyTorch .pt2 file, or a list of problems in CSV, Excel, JSON or TOML",
    )
    add_target_arguments(parser, default=None)
    add_workload_arguments(parser)
    parser.add_argument(
        "--schedule", metavar="FILE", type=OutputFile, help="with --joint, save the joint schedule"
    )
    parser.add_argument("--save-plans", metavar="DIR", help="save each row's plan there, for `score`")
    parser.add_argument(
        "--explain",
        action="store_true",
        help="say what to change first: the dearest rows, the layouts and the target's fields; "
        "--json then prints an object with the rows and the explanation",
    )


def run(args: argparse.Namespace) -> int:
    """Plans the file. A model's nodes never fail the command; a list's rows do, once the rest is shown."""
    from ..workloads.batch_text import batch_text
    from ..workloads.batches import plan_batch
    from ..workloads.pages import batch_page
    from ..workloads.tasks import BAD_INPUT
    from ..workloads.words import printable

    target = {"target": args.target, **target_overrides(args)}
    workload = workload_from(args.file, args, sizes_from(args))
    with planning(args) as keywords:
        batch = plan_batch(workload, **target, schedule=args.schedule, save_plans=args.save_plans, **keywords)
        advice = None
        if args.explain:
            advice = batch.explanation(**{name: keywords[name] for name in ("jobs", "journal", "progress")})
        show(
            args,
            batch.notes,
            records=lambda: [row.to_record() for row in batch.rows],
            page=lambda: batch_page(batch, f"Reductions of {Path(args.file).name}", advice),
            data=lambda: (
                {"rows": batch.to_list(), "explanation": advice.to_dict()} if advice else batch.to_list()
            ),
            text=lambda: f"{batch_text(batch)}\n\n{advice}" if advice else batch_text(batch),
        )
    failed = batch.unplanned
    if workload.is_model and len(failed) == len(batch.rows):
        cause = f"{failed[0].name}: {failed[0].error}" if failed else "no reductions were found"
        warn([f"NOTHING in {args.file} could be planned; {cause}"])
    elif args.json and (left_out := batch.nodes_left_out):
        warn([f"{left_out:,} of the model's nodes could not be planned; their rows give the reasons"])
    if workload.is_model or not failed:
        return 0
    more = f" (and {len(failed) - 1:,} more without a plan)" if len(failed) > 1 else ""
    print(f"tilereduce: {args.file}: {printable(str(failed[0].error))}{more}", file=sys.stderr)
    return 2 if any(row.status == BAD_INPUT for row in failed) else 1
