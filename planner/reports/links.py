"""The links between chips: the bytes that each carries, and what sets the time of each exchange."""

import numpy as np

from ...model.target import Target
from ..analysis.activity import Activity
from ..support.tables import ints
from .bars import MOST_STAGES
from .page import html_table, note

_TERMS = "An exchange takes its latency, and the longest of the times of its ports, messages and links."


def links_html(activity: Activity, target: Target) -> str:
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
    first = f" These are the first {len(shown)} of {len(exchanges):,}." * (shown != exchanges)
    return note(_TERMS + first) + html_table(header, rows) + _matrix(activity, target)


def _matrix(activity: Activity, target: Target) -> str:
    """A cell for each link, shaded by the cycles that it is busy."""
    network, chips = target.fabric.network, range(target.chips)
    loads = ints(sum(one.link_bytes for one in activity.stages))
    busy = ints(sum(one.link_cycles for one in activity.stages))
    cells = {
        link: f'<td class="number" style="background:rgb(224 138 30 / {0.6 * cycles / busy.max():.0%})" '
        f'title="chip {link[0]} to chip {link[1]}: busy for {cycles:,} cycles">{load:,}</td>'
        for link, load, cycles in zip(network.links, loads.tolist(), busy.tolist(), strict=True)
    }
    head = "".join(f'<th class="number">to {chip}</th>' for chip in chips)
    body = "".join(
        f"<tr><th>chip {a}</th>{''.join(cells.get((a, b), '<td></td>') for b in chips)}</tr>" for a in chips
    )
    source, destination = network.links[int(np.argmax(busy))]
    text = (
        "The bytes on each link over the whole plan, shaded by the time that they take; a blank is no link. "
        f"The busiest leads from chip {source} to chip {destination}, and works for {busy.max():,} cycles."
    )
    return f'{note(text)}<div class="scroll"><table><tr><th></th>{head}</tr>{body}</table></div>'
