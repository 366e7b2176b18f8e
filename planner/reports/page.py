"""Fills the Jinja templates of all pages. Every value is escaped, unless it is `Markup` already.

A template lies beside the module that fills it. Its line breaks and indents are only for its reader: next to
a tag they are left out, and between words they are one space. `parts.html` has the macros that all may use.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from ..support.wording import counted
from .tables import Table, cell, numeric

if TYPE_CHECKING:
    from jinja2 import Environment


@dataclass(frozen=True)
class Section:
    """A part of a plan's page. Its `finding` stands beside its title, even while the body is folded."""

    title: str
    finding: str
    body: Markup = field(default_factory=Markup)
    is_open: bool = False


def render(template: str, **values: object) -> Markup:
    """Fills a template, which is named by its path in the planner, such as `reports/plan.html`."""
    return Markup(_environment().get_template(template).render(values))


def macros(template: str) -> Any:
    """The macros of a template, as functions that return `Markup`."""
    return _environment().get_template(template).module


def page(title: str, body: Markup) -> str:
    """A whole page that loads nothing else. It is plain text, to which a caller may add more."""
    return f"{macros('reports/parts.html').page(title, body)}\n"


def fragment(body: Markup) -> str:
    """A part for another page, whose colours it keeps. Its styles reach nothing outside it."""
    return f"{macros('reports/parts.html').fragment(body)}"


def note(text: str) -> Markup:
    """A paragraph that explains a picture."""
    return Markup(macros("reports/parts.html").note(text))


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """A swatch for each (CSS class, meaning)."""
    return Markup(macros("reports/parts.html").legend(entries))


def html_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """A table whose cells are text, whatever they contain. Numbers are flush right; long texts wrap."""
    cells = [[cell(value) for value in row] for row in rows]
    is_numeric = [numeric(row[n] for row in cells) for n in range(len(header))]
    return Markup(macros("reports/parts.html").table_of_texts(header, cells, is_numeric))


def html_blocks(blocks: Iterable[str | Table]) -> Markup:
    """Paragraphs and tables, one after another."""
    return Markup().join(
        Markup("<p>{}</p>").format(cell(one)) if isinstance(one, str) else html_table(*one) for one in blocks
    )


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined  # most commands write no page

    environment = Environment(
        loader=FunctionLoader(_template),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_one_line,
    )
    environment.filters |= {"shown_as": format, "counted": counted}
    environment.globals |= {
        "table": html_table,
        "blocks": html_blocks,
        "note": note,
        "legend": legend,
        "stylesheet": _stylesheet,
    }
    return environment


def _one_line(value: object) -> object:
    return cell(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _template(name: str) -> str:
    tight = re.sub(r"(?<=[>}])\n\s*|\n\s*(?=[<{]|$)", "", _file(name))
    return re.sub(r"\n\s*", " ", tight)


def _file(name: str) -> str:
    return files("tilereduce.planner").joinpath(name).read_text(encoding="utf-8")


@cache
def _stylesheet(name: str) -> Markup:
    return Markup(_file(name))
