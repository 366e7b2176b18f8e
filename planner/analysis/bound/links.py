"""The least that the links between chips add to the exchanges of a schedule.

Outputs whose inputs, and whose wanted copies, lie on the same sets of chips form a *pattern*. If only one
exchange crosses links, every chip of a pattern sends straight to the chip that finishes the output, which
fixes the loads. With more crossings only the total distance and the total traffic are known.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...layout.ranges import Ranges
from ...support.tables import Ints
from .holdings import Holdings, cuts_of, stacked, sweep
from .menus import Reals
from .prices import IMPOSSIBLE

_PATTERNS = 32  # the commonest stand for all
_ROUNDS = 24  # of weighting the links


@dataclass(frozen=True)
class Crossing:
    """A way to cross: the exchanges that it needs, their latencies, and the least time of all exchanges."""

    exchanges: int
    latency: float
    time: float


NO_CROSSING = Crossing(0, 0, 0)


def crossings(held: Holdings, wanted: Ranges | None) -> list[Crossing]:
    """Every schedule pays at least as much as one of these."""
    forest, fabric = held.forest, held.forest.target.fabric
    if fabric.chips == 1:
        return [NO_CROSSING]
    on_chips = held.pieces.replace(tile=held.pieces.tile // fabric.tiles_per_chip)
    pieces, depths = stacked(on_chips, held.depths)
    wanting = Ranges.of(0) if wanted is None else wanted.replace(tile=wanted.tile // fabric.tiles_per_chip)
    holds, wants, counts = _patterns(pieces, wanting.united() if len(wanting) else wanting, fabric.chips)

    network = fabric.network
    farthest = (holds[:, :, None] * network.hops).max(axis=1)  # per pattern and finishing chip
    distance = int((farthest.min(axis=1) if wanted is None else farthest * wants).max())
    if not distance:
        return [NO_CROSSING]
    value = float(held.leaving_bytes(depths).min())
    capacity = fabric.link_bytes_per_cycle * network.widths
    uses = network.served[:, None, :] >> np.arange(fabric.chips)[:, None] & 1  # per source, destination, link

    if wanted is None:
        hops = np.arange(distance, network.hops.max() + 1)
        loads = np.einsum("p,ps,sdl->pdl", counts * value, holds, uses) / capacity
        times = _least_slowest_link(loads, farthest <= hops[:, None, None])
    else:
        hops = np.array([distance])
        carried = np.einsum("p,ps,psl->l", counts, holds, np.einsum("pd,sdl->psl", wants, uses) > 0)
        times = np.array([(carried * value / capacity).max()])

    # The tiles of a chip either merge what they have before the crossing, or each send their own across.
    spare = (
        held.pairs - forest.outputs * stacked(on_chips, None)[1].max() - (pieces.size.sum() - forest.outputs)
    )
    smallest = float(held.leaving_bytes(held.depths).min())
    spare_bytes = max(spare, 0) * smallest
    merging, across = fabric.port_time(spare_bytes / held.tiles), spare_bytes / capacity.sum()
    copies = (counts * np.maximum(wants.sum(axis=1) - 1, 0)).sum() * min(value, forest.result_bytes)
    traffic = (pieces.size.sum() - forest.outputs) * smallest / capacity.sum()
    free = np.clip((times - traffic) / max(across, 1e-9), 0, 1)  # the share that crosses on idle links
    merged = np.minimum((1 - free) * merging + times, np.maximum(times, traffic + across))
    unmerged = times * stacked(on_chips, held.leaving_bytes(held.depths))[1].min() / value

    found = [
        Crossing(exchanges, float(fabric.latency(most)), float(time))
        for exchanges, option in ((1, np.maximum(unmerged, merged)), (2, merged))
        for most, time in zip(hops, option, strict=True)
    ]
    for count in range(2, max(2, distance) + 1):
        latency = (count - 1) * fabric.latency(1) + fabric.latency(max(1, distance - count + 1))
        found.append(Crossing(count, float(latency), float(traffic + copies / capacity.sum())))
    return found


def _patterns(holding: Ranges, wanting: Ranges, chips: int) -> tuple[Any, Any, Reals]:
    """Per pattern, whether each chip holds inputs, whether each wants a copy, and the number of outputs."""
    both = Ranges.concat([holding, wanting.replace(tile=wanting.tile + chips)])
    cuts = cuts_of(both.lo, both.hi)
    masks, which = np.unique(
        sweep(cuts, both.lo, both.hi, 2.0**both.tile).astype(np.int64), return_inverse=True
    )
    counts = np.bincount(which, np.diff(cuts)) * 1.0
    common = np.argsort(-counts, kind="stable")[:_PATTERNS]
    bits = masks[common, None] >> np.arange(2 * chips) & 1
    return bits[:, :chips], bits[:, chips:], counts[common]


def _least_slowest_link(loads: Reals, allowed: Ints) -> Reals:
    """Per set of allowed finishing chips, a time that the slowest link takes however they are chosen.

    `loads[p, d, l]` is the time of link `l` if pattern `p` finishes on chip `d`. The slowest link is no
    quicker than any weighted mean of the links, and that is least if each pattern takes its cheapest chip.
    The weights move towards the links that this choice loads.
    """
    weights = (np.einsum("apd,pdl->al", allowed, loads) > 0) * 1.0
    best, patterns = np.zeros(len(allowed)), np.arange(len(loads))
    for _ in range(_ROUNDS):
        weights /= weights.sum(axis=1, keepdims=True)
        costs = np.where(allowed, np.moveaxis(loads @ weights.T, 2, 0), IMPOSSIBLE)
        best = np.maximum(best, costs.min(axis=2).sum(axis=1))
        chosen = loads[patterns, costs.argmin(axis=2)].sum(axis=1)
        weights *= 1 + chosen / np.maximum(chosen.max(axis=1, keepdims=True), 1e-9)
    return best
