"""Joins the vertices of a directed acyclic graph into clusters, so that the graph stays acyclic.

The clusters are kept in a topological order, and a join looks only at those between its two ends, as in
Pearce and Kelly, "A dynamic topological sort algorithm for directed acyclic graphs".
"""

from collections.abc import Callable, Iterable, Sequence

from networkx.utils import UnionFind


class Clusters:
    """Vertices are numbered in a topological order. A cluster goes by one of its vertices.

    The `fixed` vertices stay alone. A cluster is anchored if it has one of the `anchors`.

    >>> clusters = Clusters([[], [0], [0, 1], [2]], fixed=[1], anchors=[2])
    >>> clusters.join(0, 2), clusters.join(2, 3), clusters.is_anchored(3)
    (False, True, True)
    """

    def __init__(
        self, sources: Sequence[Iterable[int]], fixed: Iterable[int], anchors: Iterable[int]
    ) -> None:
        self._sets = UnionFind(range(len(sources)))
        self._before = [set(each) for each in sources]
        self._after: list[set[int]] = [set() for _ in sources]
        for vertex, earlier in enumerate(self._before):
            for source in earlier:
                self._after[source].add(vertex)
        self._place = list(range(len(sources)))
        self._fixed = frozenset(fixed)
        self._anchored = set(anchors)

    def __getitem__(self, vertex: int) -> int:
        """The cluster of a vertex."""
        return int(self._sets[vertex])

    def is_anchored(self, vertex: int) -> bool:
        """Whether the vertex is in a cluster with an anchor."""
        return self[vertex] in self._anchored

    def join(self, one: int, other: int, with_anchored: bool = False) -> bool:
        """Joins the clusters of two vertices, with all that lie on paths between them, if it may.

        It may not if any of those is fixed. Nor may one between them be anchored, unless `with_anchored`.
        """
        first, last = sorted((self[one], self[other]), key=self._place.__getitem__)
        if first == last:
            return True
        if first in self._fixed or last in self._fixed:
            return False
        start, end = self._place[first], self._place[last]
        if all(self._place[each] >= end for each in self._after[first]):
            self._merge([first, last], end)
            return True
        if all(self._place[each] <= start for each in self._before[last]):
            self._merge([first, last], start)
            return True
        later = self._reached(first, self._after, lambda each: self._place[each] < end, last)
        if later is None:
            return False
        earlier = self._reached(last, self._before, lambda each: self._place[each] > start, first)
        if earlier is None:
            return False
        between = later & earlier
        if between & self._fixed or (between & self._anchored and not with_anchored):
            return False
        self._reorder(earlier - between, [first, last, *between], later - between)
        return True

    def _reached(
        self, start: int, edges: Sequence[set[int]], is_within: Callable[[int], bool], goal: int
    ) -> set[int] | None:
        """The clusters that `edges` lead to, or `None` as soon as a fixed one is seen to lead to `goal`."""
        reached: set[int] = set()
        waiting = [start]
        while waiting:
            for each in edges[waiting.pop()] - reached:
                if is_within(each):
                    if each in self._fixed and goal in edges[each]:
                        return None
                    reached.add(each)
                    waiting.append(each)
        return reached

    def _reorder(self, earlier: set[int], joined: list[int], later: set[int]) -> None:
        """Shares out the clusters' places anew, so that the joined ones lie between the two others."""
        place_of = self._place.__getitem__
        places = sorted(map(place_of, (*earlier, *joined, *later)))
        for cluster, place in zip(sorted(earlier, key=place_of), places, strict=False):
            self._place[cluster] = place
        for cluster, place in zip(sorted(later, key=place_of, reverse=True), places[::-1], strict=False):
            self._place[cluster] = place
        self._merge(joined, places[len(earlier)])

    def _merge(self, joined: list[int], place: int) -> None:
        self._sets.union(*joined)
        kept = self[joined[0]]
        for gone in set(joined) - {kept}:
            for edges, opposite in ((self._before, self._after), (self._after, self._before)):
                for neighbour in edges[gone]:
                    opposite[neighbour].discard(gone)
                    if neighbour != kept:
                        opposite[neighbour].add(kept)
                        edges[kept].add(neighbour)
        if self._anchored.intersection(joined):
            self._anchored.add(kept)
        self._place[kept] = place
