"""What was measured, boiled down to the few numbers that its cycles depend on.

A schedule's cycles are a sum over its exchanges and over the phases of compute between them. An exchange
depends on its busiest port and link. A phase depends on its slowest tile, and which tile that is depends on
`launch_cycles`, so the slowest is kept for each number of passes. With only these, a schedule of any size is
counted again in microseconds.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.target import Target
from ..replay import Measured

Reals = NDArray[np.float64]

RATES = ("exchange_bytes_per_cycle", "link_bytes_per_cycle")
TIMING_FIELDS = ("sync_cycles", "launch_cycles", "message_cycles", "link_cycles", "hop_cycles", *RATES)
"""The fields that change a schedule's cycles and leave it legal: those that can be fitted."""


@dataclass(frozen=True)
class Loads:
    """The loads of one measurement."""

    exchanges: Sequence[Sequence[float]]
    """For each: the most bytes and the most messages of a port, the most bytes of a link of width 1, hops."""
    phases: Sequence[Sequence[Sequence[int]]] = ()
    """For each, some tiles as (passes, cycles without the launches). One of them is always the slowest."""


def loads_of(measured: Measured) -> Loads:
    """The loads of a replayed schedule."""
    exchange, target = measured.is_exchange, measured.target
    exchanges = np.column_stack(
        [
            np.maximum(measured.sent, measured.received).max(axis=1),
            np.maximum(measured.messages_sent, measured.messages_received).max(axis=1),
            (measured.link_bytes / target.fabric.network.widths).max(axis=1, initial=0),
            measured.hops,
        ]
    )
    phases, phase = [], np.cumsum(exchange)
    for number in np.unique(phase[~exchange]):
        busy = measured.tile_cycles[~exchange & (phase == number)]
        passes = (busy > 0).sum(axis=0)
        work = busy.sum(axis=0) - passes * target.launch_cycles
        phases.append([[int(n), int(work[passes == n].max())] for n in np.unique(passes)])
    return Loads(exchanges[exchange].tolist(), phases)


class Predictor:
    """Counts many measurements at once, each on its own target but for the fields that are being fitted."""

    def __init__(self, loads: Sequence[Loads], targets: Sequence[Target]) -> None:
        self.rows = len(loads)
        alike = defaultdict(list)
        for row, target in enumerate(targets):
            alike[tuple(getattr(target, name) for name in TIMING_FIELDS)].append(row)
        self._groups = [
            _Group(targets[rows[0]], {row: loads[row] for row in rows}) for rows in alike.values()
        ]

    def cycles(self, values: Mapping[str, float], rounded: bool = False) -> Reals:
        """Each row's cycles with these fields changed. Exchanges take whole cycles only if `rounded`."""
        total = np.zeros(self.rows)
        for group in self._groups:
            group.add_cycles(total, values, rounded)
        return total


class _Group:
    """The rows whose targets agree in all timing fields."""

    def __init__(self, target: Target, loads: Mapping[int, Loads]) -> None:
        self.fabric, self.launch = target.fabric, target.launch_cycles
        exchanges = [(row, *exchange) for row, each in loads.items() for exchange in each.exchanges]
        phases = [(row, phase) for row, each in loads.items() for phase in each.phases]
        self.exchanges = np.array(exchanges, float).reshape(-1, 5).T
        self.phase_rows = np.array([row for row, _ in phases], int)
        self.tiles = np.zeros((len(phases), max((len(phase) for _, phase in phases), default=1), 2))
        for number, (_, phase) in enumerate(phases):
            self.tiles[number, : len(phase)] = phase

    def add_cycles(self, total: Reals, values: Mapping[str, float], rounded: bool) -> None:
        changes: dict[str, Any] = {
            name.replace("exchange_", "port_"): value for name, value in values.items()
        }
        launch = changes.pop("launch_cycles", self.launch)
        fabric = replace(self.fabric, **changes)
        row, num_bytes, messages, link_bytes, hops = self.exchanges
        time = np.maximum(fabric.port_time(num_bytes, messages), link_bytes / fabric.link_bytes_per_cycle)
        cycles = fabric.sync_cycles + fabric.latency(hops) + (np.ceil(time) if rounded else time)
        total += np.bincount(row.astype(int), cycles, len(total))
        total += np.bincount(self.phase_rows, (self.tiles @ [launch, 1]).max(axis=1), len(total))
