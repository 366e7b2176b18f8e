"""How chips are linked, and which way a message goes. To add a topology, add a row to `TOPOLOGIES`.

ladder   0 - 2 - 4      ring   0 - 1      full   0 - 1
         ‖   ‖   ‖             |   |             | × |
         1 - 3 - 5             3 - 2             3 - 2
"""

from collections.abc import Callable
from dataclasses import dataclass

MAX_CHIPS = 16


@dataclass(frozen=True)
class Topology:
    """A rule for routing. The links are those that some route uses."""

    next_chip: Callable[[int, int, int], int]
    """From the chip that a message is at, the chip that it is for, and the number of chips."""
    width: Callable[[int, int], int] = lambda a, b: 1
    """How many times `link_bytes_per_cycle` the link from one chip to another carries."""
    chips_multiple: int = 1
    """More chips than one come in multiples of this."""

    def route(self, source: int, destination: int, chips: int) -> tuple[tuple[int, int], ...]:
        """The links that a message crosses, in order.

        >>> TOPOLOGIES["ladder"].route(0, 5, chips=8)
        ((0, 1), (1, 3), (3, 5))
        """
        if source == destination:
            return ()
        reached = self.next_chip(source, destination, chips)
        return (source, reached), *self.route(reached, destination, chips)


def _along_ladder(at: int, goal: int, chips: int) -> int:
    """The rung first, if the goal is on the other rail."""
    if at % 2 != goal % 2:
        return at + 1 - 2 * (at % 2)
    return at + 2 if goal > at else at - 2


def _round_ring(at: int, goal: int, chips: int) -> int:
    """The shorter way, and upwards on a tie."""
    upwards = (goal - at) % chips <= (at - goal) % chips
    return (at + 1 if upwards else at - 1) % chips


TOPOLOGIES = {
    "ladder": Topology(_along_ladder, width=lambda a, b: 2 if abs(a - b) == 1 else 1, chips_multiple=2),
    "ring": Topology(_round_ring),
    "full": Topology(lambda at, goal, chips: goal),
}
