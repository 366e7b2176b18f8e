"""How a vertex that uses the whole tile shares its work: dealt to the workers in turn, like cards."""

from collections.abc import Iterator

from .tile import Tile

SUPERVISOR_CYCLES = 11
"""What it usually costs to start the workers."""


def share(items: int, tile: Tile, worker: int = 0) -> int:
    """The items dealt to `worker`. Nobody gets more than worker 0."""
    return (items + tile.workers - 1 - worker) // tile.workers


def vector_shares(n: int, width: int, tile: Tile) -> Iterator[tuple[int, bool]]:
    """Per worker, its whole vectors, and whether its turn is next, so that it gets the ragged end."""
    vectors = n // width
    for worker in range(tile.workers):
        yield share(vectors, tile, worker), worker == vectors % tile.workers


def tile_cycles(slowest: int, tile: Tile, supervisor: int = SUPERVISOR_CYCLES) -> int:
    """Tile cycles of a vertex whose slowest worker takes `slowest`: the workers take turns."""
    return supervisor + tile.workers * slowest
