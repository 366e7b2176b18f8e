"""What a method is, and the choices that an `Either` stands for."""

from collections.abc import Hashable
from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    """A way to compute an idiom. Its `description` is what an explanation says of it."""

    name: str
    description: str
    after_arranging: bool = False
    """Whether it is also tried after each arrangement, which leaves every set whole on a tile."""
    for_split_sets: bool = False
    """Whether it only differs from the textbook's method where a set lies on several tiles."""


@dataclass(frozen=True)
class MethodChoice:
    """The choice of a method for one occurrence of an idiom, its `site`. The first is the textbook's."""

    site: Hashable
    methods: tuple[Method, ...]
    objections: tuple[tuple[str, str], ...] = ()
    """The methods that would get this site wrong, each with the reason. They are not offered."""


@dataclass(frozen=True)
class TypeChoice:
    """The choice between half and float for the steps at a `site`, where both are accurate enough."""

    site: Hashable
