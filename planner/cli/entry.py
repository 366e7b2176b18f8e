"""Finds the verb, runs it, and turns errors into one line and an exit status."""

import argparse
import atexit
import gc
import importlib
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..support.errors import CheckError, NoPlanError
from .guard import guarded
from .standard_output import checked_standard_output

# A verb's module is imported only when the verb is used, so that `--help` answers at once.
VERBS = {
    "plan": "find the plan with the fewest cycles for one reduction or formula",
    "compare": "plan one reduction or formula with every strategy",
    "pareto": "trade cycles against peak bytes on a tile",
    "score": "count a saved plan again, perhaps on another target",
    "check": "replay a schedule file and count its cycles",
    "batch": "plan every reduction of an ONNX or PyTorch model, or of a list",
    "sweep": "plan over ranges of shapes and target fields",
    "bench": "score planners on a suite of problems",
    "fit": "find a target's fields from measured cycles",
    "emit": "write a schedule as pseudocode or as a Poplar program",
    "vertex": "list, describe and evaluate PopLibs' vertex estimators",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _version() -> str:
    from importlib.metadata import version

    return f"tilereduce {version('tilereduce')}"


def _parser(verb: str | None) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tilereduce",
        description="Plans reductions on tiled processors. All cycles are model cycles.",
        epilog="Exit status: 0 done, 1 no plan exists or a check failed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=_version() if verb == "--version" else "")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, summary in VERBS.items():
        sub = verbs.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name == verb:
            module = importlib.import_module(f".{name}", __package__)
            module.add_arguments(sub)
            sub.set_defaults(run=module.run)
    return parser


def _join_negatives(words: Sequence[str]) -> list[str]:
    """Makes `--axes -1,0` into `--axes=-1,0`, which argparse would take for two flags.

    The same goes for a formula that starts with a minus sign.
    """
    joined: list[str] = []
    for word in words:
        negative = re.match(r"-[0-9.]", word) and not re.fullmatch(r"-[0-9]+", word)
        negated = joined[-1:] == ["--formula"] and re.match(r"-[^-]", word)
        if (negative or negated) and joined and joined[-1].startswith("--") and "=" not in joined[-1]:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _fail(message: object, status: int) -> int:
    print("tilereduce:", *str(message).splitlines(), file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    if argv is None:  # the command is the whole process
        atexit.register(gc.freeze)  # or else Python's last collections take a fifth of a short command's time
    words = _join_negatives(sys.argv[1:] if argv is None else argv)
    try:
        with checked_standard_output():
            args = _parser(words[0] if words else None).parse_args(words)
            with guarded(args):
                return int(args.run(args) or 0)
    except (NoPlanError, CheckError) as error:
        return _fail(error, 1)
    except BrokenPipeError:
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, 2)
    except (ValueError, ImportError) as error:
        return _fail(error, 2)
    except MemoryError:
        return _fail("this computer ran out of memory", 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
