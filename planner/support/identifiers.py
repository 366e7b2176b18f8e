"""Names that differ from each other."""

from collections import Counter
from collections.abc import Iterable


class Namespace:
    """The names that are taken.

    >>> names = Namespace(["x"])
    >>> [names.claim(name) for name in ("mean", "x", "mean", "mean")]
    ['mean', 'x_2', 'mean_2', 'mean_3']
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats = Counter[str]()

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def claim(self, wanted: str) -> str:
        """Takes that name if it is free, and else that name with a number."""
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted] + 1}"
        self._taken.add(name)
        return name
