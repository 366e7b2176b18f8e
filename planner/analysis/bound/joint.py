"""The bound of reductions that run together: each needs its own time, and their loads add up."""

from collections.abc import Sequence

import numpy as np

from .inputs import merging_price
from .relaxation import Relaxation


class JointRelaxation:
    """The joint schedules of some forests on one target."""

    def __init__(self, members: Sequence[Relaxation]) -> None:
        self.members = members
        target = members[0].forest.target
        tiles = target.total_tiles
        time = target.fabric.port_time
        work = sent = received = 0.0
        holding, delivered, handling = np.zeros((3, tiles))
        for member in members:
            forest, bursts = member.forest, member.bursts
            work += max(
                bursts.merging.any.steady_rate * (bursts.start - bursts.end),
                bursts.duty_rate * forest.outputs,
            )
            if member.held and member.moving:
                sent += member.moving.sent_bytes
                received += member.moving.received_bytes
                holding += member.held.elements
                delivered += member.wants.missing_per_tile * forest.result_bytes if member.wants else 0
                if forest.depth > 1:
                    each = min(time(forest.value_bytes), merging_price(forest, member.held.stack))
                    handling += member.held.elements * each
        longest = max(member.bursts.least for member in members)
        self._compute = max(longest, target.launch_cycles + work / tiles) if work else longest
        self._ports = float(
            time(max(sent / max(int((holding > 0).sum()), 1), received / tiles, delivered.max()))
        )
        self._handling = float(handling.max())  # a tile sends or merges each input of each member

    def times(self, exchanges: int | None) -> tuple[float, float]:
        """The compute time and the exchange time, without syncs, for so many exchanges (`None`: any)."""
        exchange = max(self._ports, *(member.least_exchange(exchanges) for member in self.members))
        shared = max(self._compute, self._handling - exchange), exchange
        return max(shared, *(member.times(exchanges) for member in self.members), key=sum)
