"""`tilereduce vertex`: the catalogue of estimators, from the shell."""

import argparse
import json
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from ...model.target import Target
from ...vertices import FAMILIES, Tile, Vertex, find_vertex
from ...vertices.entries import INTERLEAVED, FieldKind
from ...vertices.names import unknown
from ...vertices.pointers import LAYOUTS
from ...vertices.variants import Variants, poplibs_name, show

_USAGE = """actions:
  list [WORD]                   every estimator, or those with WORD in their name or family
  describe NAME                 its params, the combinations that exist, and its fields
  evaluate NAME KEY=VALUE ...   its cycles and flops; a key is a param or a field

The action may be left out. Example:
  tilereduce vertex UnaryOp2D op=sqrt type=half in=64,100"""

_LISTS = (FieldKind.NUMBERS, FieldKind.LENGTHS, FieldKind.LISTS, FieldKind.LAYOUTS)
_FAMILY = {vertex.name: family for family, vertices in FAMILIES.items() for vertex in vertices}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _USAGE, argparse.RawDescriptionHelpFormatter
    parser.add_argument("words", nargs=argparse.REMAINDER, help="an action and its arguments, as below")
    parser.add_argument("--workers", type=int, metavar="N", default=Tile.workers, help="default %(default)s")
    parser.add_argument(
        "--data-path-bits", type=int, metavar="N", default=Tile.data_path_bits, help="default %(default)s"
    )
    parser.add_argument(
        "--interleaved", action="store_true", help="take operands to be in interleaved memory"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(parser=parser)


def run(args: argparse.Namespace) -> int:
    typed: list[str] = []
    while args.words:  # one at a time, since argparse takes no flags between the words of a positional
        typed.append(args.words[0])
        args = args.parser.parse_args(args.words[1:], args)
    action, *words = typed or ["list"]
    if action not in ("list", "describe", "evaluate"):
        action, words = "evaluate" if words else "describe", typed
    if action == "list":
        data, lines = _list(" ".join(words))
    elif not words or (action == "describe" and len(words) > 1):
        raise ValueError(f"{action} takes the name of one vertex; `tilereduce vertex list` shows them all")
    elif action == "describe":
        data, lines = _describe(find_vertex(words[0]))
    else:
        target = Target(
            workers=args.workers, data_path_bits=args.data_path_bits, interleaved=args.interleaved
        )
        data, lines = _evaluate(find_vertex(words[0]), words[1:], target.tile)
    print(json.dumps(data, indent=2) if args.json else "\n".join(lines))
    return 0


def _columns(rows: Sequence[Sequence[str]], width: int = 72) -> list[str]:
    """An indented table. A cell wider than `width` goes on in the lines below."""
    cells = ([textwrap.wrap(cell, width, subsequent_indent="  ") for cell in row] for row in rows)
    lines = [line for row in cells for line in zip_longest(*row, fillvalue="")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _unit(vertex: Vertex) -> str:
    return "tile" if vertex.whole_tile else "worker"


def _headline(vertex: Vertex) -> dict[str, Any]:
    return {
        "vertex": vertex.qualified_name,
        "family": _FAMILY[vertex.name],
        "cycles_of": _unit(vertex),
        "summary": vertex.summary,
    }


def _list(word: str) -> tuple[Any, list[str]]:
    data, lines = [], []
    for family, vertices in FAMILIES.items():
        if found := [v for v in vertices if word.lower() in f"{family} {v.qualified_name}".lower()]:
            data += [_headline(vertex) for vertex in found]
            lines += [family, *_columns([(v.qualified_name, _unit(v), v.summary) for v in found]), ""]
    if not data:
        raise ValueError(f"no vertex or family matches {word!r}; the families are {', '.join(FAMILIES)}")
    return data, [
        *lines,
        "The second column says whose model cycles are counted: one worker's, or the tile's.",
    ]


def _params(variants: Variants) -> list[str]:
    """The params that are free of the others, a line each, and then a table of the rest."""
    texts = ([", ".join(map(show, cell)) for cell in column] for column in zip(*variants.rows, strict=True))
    columns = dict(zip(variants.columns, texts, strict=True))
    free = [(name, cells[0]) for name, cells in columns.items() if len(set(cells)) == 1]
    tied = [(name, *cells) for name, cells in columns.items() if len(set(cells)) > 1]
    lines = ["", "Params:", *_columns(free)] if free else []
    if tied:
        lines += [
            "",
            "Params that go together, a row at a time:",
            *_columns(list(zip(*tied, strict=True)), 48),
        ]
    return lines


def _describe(vertex: Vertex) -> tuple[Any, list[str]]:
    names, rows, fields = list(vertex.variants.columns), vertex.variants.rows, vertex.fields
    data = _headline(vertex) | {
        "params": names,
        "variants": [
            {n: list(map(poplibs_name, cell)) for n, cell in zip(names, row, strict=True)} for row in rows
        ],
        "fields": {
            n: {"holds": f.kind.value, "optional": f.optional, "note": f.note} for n, f in fields.items()
        },
    }
    lines = [f"{vertex.qualified_name}: {vertex.summary}", f"Counts model cycles of one {_unit(vertex)}."]
    lines += _params(vertex.variants)
    if fields:
        kinds = [
            (name, field.kind.value + ", optional" * field.optional + f" ({field.note})" * bool(field.note))
            for name, field in fields.items()
        ]
        lines += ["", "Fields:", *_columns(kinds)]
    if any(field.kind in (FieldKind.LAYOUT, FieldKind.LAYOUTS) for field in fields.values()):
        lines += ["", f"Layouts: {', '.join(LAYOUTS)}"]
    return data, lines


def _scalar(text: str) -> Any:
    """A number or a flag if JSON reads one, and otherwise the word itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()


def _value(text: str, kind: FieldKind) -> Any:
    """A list may be JSON, or bare: `8,16` for one level and `8,16/4` for two."""
    value = _scalar(text)
    if kind not in _LISTS or isinstance(value, list):
        return value
    if kind is FieldKind.LISTS:
        return [_value(row, FieldKind.NUMBERS) for row in text.split("/")]
    return [_scalar(item) for item in text.strip("[]").split(",") if item.strip()]


def _evaluate(vertex: Vertex, settings: Sequence[str], tile: Tile) -> tuple[Any, list[str]]:
    known = [*vertex.variants.columns, *vertex.fields, INTERLEAVED]
    params: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"expected KEY=VALUE, not {setting!r}")
        if name not in known:
            raise ValueError(f"{vertex.name}: {unknown('param or field', name, known)}")
        if name in params or name in fields:
            raise ValueError(f"{name} is given twice")
        if name in vertex.fields:
            fields[name] = _value(text, vertex.fields[name].kind)
        else:
            params[name] = _scalar(text)
    result = vertex.estimate(params, fields, tile)
    data = {"vertex": vertex.qualified_name, "params": params, "fields": fields, **asdict(result)}
    line = (
        f"{vertex.qualified_name}: {result.cycles} model cycles of one {_unit(vertex)}, {result.flops} flops"
    )
    return data | {"cycles_of": _unit(vertex)}, [line]
