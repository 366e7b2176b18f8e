"""A self-contained HTML page, and parts for it. Everything from users is escaped here."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from importlib.resources import files

from .text import cell, numeric

_LONG_CELL = 32  # characters; a longer cell may wrap
_PAGE_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 72em; padding: 0 1em; }
h1 { font-size: 1.5em; line-height: 1.25; overflow-wrap: anywhere; }
h3 { font-size: 1em; margin: 1.4em 0 .3em; }
h2 { font-size: 1.2em; margin: 2em 0 .4em; }
"""


def page(title: str, body_html: str) -> str:
    """A whole page that loads nothing else."""
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{safe(title)}</title><style>{_PAGE_STYLE}{_style()}</style>"
    )
    body = f'<body class="tilereduce"><h1>{safe(title)}</h1>\n{body_html}\n</body>'
    return f'<!doctype html>\n<html lang="en"><head>{head}</head>{body}</html>\n'


def fragment(body_html: str) -> str:
    """A part for another page, whose colours it keeps. Its styles reach nothing outside it."""
    classes = "tilereduce tex2jax_ignore mathjax_ignore"  # a notebook would set text between two $ as maths
    return f'<div class="{classes}"><style>{_style()}</style>{body_html}</div>'


def safe(value: object) -> str:
    """A value as one line of text, for an element or a quoted attribute."""
    return escape(cell(value))


def note(text: str) -> str:
    """A paragraph that explains a picture."""
    return f'<p class="note">{safe(text)}</p>'


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """A swatch for each (CSS class, meaning)."""
    items = "".join(f'<li><i class="{kind}"></i>{safe(text)}</li>' for kind, text in entries)
    return f'<ul class="legend">{items}</ul>'


def html_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells are text, whatever they contain. Numbers are flush right; a wide table scrolls."""
    cells = [[cell(value) for value in row] for row in rows]
    styles = [' class="number"' * numeric(row[n] for row in cells) for n in range(len(header))]

    def line(tag: str, texts: Sequence[str]) -> str:
        long = [' class="long"' * (len(text) > _LONG_CELL) for text in texts]
        pairs = zip((style or wraps for style, wraps in zip(styles, long, strict=True)), texts, strict=True)
        return "<tr>" + "".join(f"<{tag}{style}>{safe(text)}</{tag}>" for style, text in pairs) + "</tr>"

    body = "".join(line("td", row) for row in cells)
    return (
        f'<div class="scroll"><table><thead>{line("th", header)}</thead><tbody>{body}</tbody></table></div>'
    )


@cache
def _style() -> str:
    return files(__package__).joinpath("style.css").read_text(encoding="utf-8")
