"""The links between chips: the bytes that each carries, and what sets the time of each exchange."""

import numpy as np
from markupsafe import Markup

from ...model.target import Target
from ..analysis.activity import Activity
from ..support.tables import ints
from ..support.wording import counted
from .page import Section, html_table, note, render

_MOST_EXCHANGES = 16
_MOST_LINKS = 12
_TERMS = "An exchange takes its latency, and the longest of the times of its ports, messages and links."


def links_section(activity: Activity, target: Target) -> Section:
    """A table of the exchanges' terms, and the links' loads over the whole plan."""
    exchanges = [one for one in activity.stages if one.stage.exchange]
    crossing = [one for one in exchanges if one.hops]
    if not crossing:
        return Section("Links", "Nothing crosses between chips.")
    shown = exchanges[:_MOST_EXCHANGES]
    header = ["stage", *shown[0].terms, "exchange", "set by", "bytes on links", "longest route"]
    rows = [
        [
            one.number,
            *one.terms.values(),
            one.stage.exchange,
            one.stage.exchange_set_by,
            int(one.link_bytes.sum()),
            one.hops,
        ]
        for one in shown
    ]
    text = _TERMS
    if len(shown) < len(exchanges):
        text += f" These are the first {len(shown)} of {len(exchanges):,}."
    cycles = sum(one.stage.exchange for one in crossing)
    latency = sum(one.terms["latency"] for one in crossing)
    finding = f"Exchanges between chips take {counted(cycles, 'cycle')}, of which {latency:,} are latency."
    return Section("Links", finding, note(text) + html_table(header, rows) + _busiest_links(activity, target))


def _busiest_links(activity: Activity, target: Target) -> Markup:
    """A bar for each of the links that work longest."""
    loads = ints(sum(one.link_bytes for one in activity.stages))
    busy = ints(sum(one.link_cycles for one in activity.stages))
    used = [link for link in np.argsort(-busy, kind="stable") if loads[link]]
    ends = target.fabric.network.links
    rows = [(*ends[link], int(loads[link]), int(busy[link])) for link in used[:_MOST_LINKS]]
    text = f"Of the {len(ends):,} links, counting each way, {len(used):,} carry data."
    if len(rows) < len(used):
        text += f" These are the {len(rows)} busiest."
    return note(text) + render("reports/links.html", rows=rows, most=max(int(busy.max()), 1))
