"""The links between chips: the bytes that each carries, and what sets the time of each exchange."""

import numpy as np
from markupsafe import Markup

from ...model.target import Target
from ..analysis.activity import Activity
from ..support.tables import ints
from .bars import MOST_STAGES
from .page import html_table, note, render

_TERMS = "An exchange takes its latency, and the longest of the times of its ports, messages and links."


def links_html(activity: Activity, target: Target) -> Markup:
    """A table of the exchanges' terms, and a matrix of the links' loads over the whole plan."""
    exchanges = [one for one in activity.stages if one.stage.exchange]
    if not any(one.hops for one in exchanges):
        return note("Nothing crosses between chips.")
    shown = exchanges[:MOST_STAGES]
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
    return note(text) + html_table(header, rows) + _matrix(activity, target)


def _matrix(activity: Activity, target: Target) -> Markup:
    """A cell for each link, shaded by the cycles that it is busy."""
    links = target.fabric.network.links
    loads = ints(sum(one.link_bytes for one in activity.stages))
    busy = ints(sum(one.link_cycles for one in activity.stages))
    return render(
        "reports/links.html",
        chips=range(target.chips),
        loads=dict(zip(links, loads.tolist(), strict=True)),
        busy=dict(zip(links, busy.tolist(), strict=True)),
        busiest=links[int(np.argmax(busy))],
    )
