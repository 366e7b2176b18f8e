"""`tilereduce pareto`: cycles against peak bytes."""

import argparse

from .options import add_problem_arguments, print_json, problem_from, warn

add_arguments = add_problem_arguments


def run(args: argparse.Namespace) -> None:
    """Prints the front, the quickest plan first."""
    from ..api.planning import pareto_front
    from ..reports.text import front_text

    front = pareto_front(**problem_from(args))
    if args.json:
        print_json([plan.to_dict() for plan in front])
    else:
        print(front_text([plan.summary for plan in front]))
    warn(front[0].warnings)
