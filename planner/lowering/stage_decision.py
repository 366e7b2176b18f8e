"""What a plan decides about one stage: its sizes, and the three choices of storage, site and ending."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from ...vertices.counting import whole
from ...vertices.names import unknown
from ..support.limits import MAX_ELEMENTS

_Choice = TypeVar("_Choice", bound=StrEnum)


class Site(StrEnum):
    """The chips that a stage runs on. On a single chip, the first two are the same."""

    ACROSS = "across"
    """Each piece is gathered on one of the chips that hold its partials."""
    ON_CHIP = "on_chip"
    """Each chip reduces its own partials."""
    PER_CHIP = "per_chip"
    """The last stage is repeated on each chip that wants the result."""
    RING = "ring"
    """In the last stage, each piece goes from chip to chip, and each chip adds its own partials."""

    @property
    def last_only(self) -> bool:
        """Whether only a last stage can run there. Such a site leaves no choice of ending."""
        return self in (Site.PER_CHIP, Site.RING)


class Ending(StrEnum):
    """The tiles that a last stage runs on, and so what the closing copy has left to do."""

    ANYWHERE = "anywhere"
    """Tasks go to any tiles, and the closing copy delivers every result."""
    DIRECT = "direct"
    """Each tile that wants results computes them, so no copy follows."""
    NEAR = "near"
    """The tiles that want the whole result finish a piece each, and the copy brings them the other pieces."""
    OWN_ROW = "own_row"
    """Each task goes to a tile that holds one of its rows, which is then not sent. Where such tiles are
    too few, the other tasks go to idle ones."""
    DIRECT_OWN_ROW = "direct_own_row"
    """Each tile that wants results computes them, and reads the row that it holds where it lies."""

    @property
    def direct(self) -> bool:
        """Whether the stage runs where the result is wanted."""
        return self in (Ending.DIRECT, Ending.DIRECT_OWN_ROW)

    @property
    def local_rows(self) -> int:
        """The rows of a task that do not travel, because its tile holds them already."""
        return 1 if self in (Ending.OWN_ROW, Ending.DIRECT_OWN_ROW) else 0

    @property
    def results_stay(self) -> bool:
        """Whether a result that is finished on a tile that wants it is left out of the closing copy."""
        return self is not Ending.ANYWHERE

    def made_direct(self) -> "Ending":
        """The most similar ending that is direct."""
        return Ending.DIRECT_OWN_ROW if self.local_rows else Ending.DIRECT

    def without_destination(self) -> "Ending":
        """What is left of this ending if the result may end on any tile."""
        return Ending.OWN_ROW if self.local_rows else Ending.ANYWHERE


@dataclass(frozen=True)
class StageDecision:
    """One exchange and the passes after it.

    A tile gathers `factor` partials of `width` outputs, and reduces them to `keep` rows. The last stage takes
    whatever is left. The tile stores what it gathers in panels. These are the addresses of 2 rows of 4:

        panel 4    0 1 2 3        panel 2    0 1 4 5        panel 1    0 2 4 6
                   4 5 6 7                   2 3 6 7                   1 3 5 7
    """

    factor: int
    width: int
    panel: int
    keep: int = 1
    padded: bool = False
    """Each row of a panel is padded to 8 bytes, or each column if `panel` is 1."""
    site: Site = Site.ACROSS
    spread: int = 0
    """How many of the chips that hold its partials share a stage `ACROSS` chips. 0 means all."""
    ending: Ending = Ending.ANYWHERE

    def __post_init__(self) -> None:
        for name, least in (("factor", 1), ("width", 1), ("panel", 1), ("keep", 1), ("spread", 0)):
            if whole(name, getattr(self, name), least) >= MAX_ELEMENTS:
                raise ValueError(f"{name} is too large: {getattr(self, name)}")
        if not isinstance(self.padded, bool):
            raise ValueError(f"padded must be true or false, not {self.padded!r}")
        object.__setattr__(self, "site", _member(Site, "site", self.site))
        object.__setattr__(self, "ending", _member(Ending, "ending", self.ending))
        self._refuse_contradictions()

    def _refuse_contradictions(self) -> None:
        site, ending = self.site, self.ending
        if self.spread and site is not Site.ACROSS:
            raise ValueError(f"a stage with the site {site} cannot have a spread")
        if site.last_only and ending is not Ending.ANYWHERE:
            raise ValueError(f"a stage with the site {site} cannot have the ending {ending}")
        if ending.direct and (self.spread or site is not Site.ACROSS):
            raise ValueError(f"the ending {ending} decides the chips, so it cannot have a site or a spread")
        if ending.local_rows and self.panel < self.width:
            raise ValueError(f"the ending {ending} needs whole rows, so panel must be at least width")

    def require_open_end(self) -> None:
        """Raises `ValueError` unless another stage can follow this one."""
        if self.site.last_only:
            raise ValueError(f"only the last stage can have the site {self.site}")
        if self.ending is not Ending.ANYWHERE:
            raise ValueError(f"only the last stage can have the ending {self.ending}")

    def outcome(self, last: bool) -> str:
        """What one of the stage's exchanges achieves, in the words of the table of stages."""
        if not last:
            return "pass round the ring" if self.site is Site.RING else "reduce"
        if self.ending.direct:
            return "finish in place"
        if self.site is Site.PER_CHIP:
            return "finish on each chip"
        return "finish where wanted" if self.ending is Ending.NEAR else "finish"

    def techniques(self, last: bool) -> Iterator[tuple[str, str]]:
        """A phrase and its meaning for each choice that `outcome` does not show."""
        if not last:
            yield from keeping(self.keep)
        if self.padded:
            yield "pad rows", "rows get unused elements, so that each starts on an aligned address"
        if self.ending.local_rows:
            yield "no sends to oneself", "a tile reads its own row where it lies"
        if self.spread:
            yield f"on {self.spread} of the chips", "fewer chips share this stage, so that routes are shorter"


def keeping(rows: int) -> Iterator[tuple[str, str]]:
    """The words of a start or a stage that may leave so many rows."""
    if rows > 1:
        yield f"keep up to {rows} rows", "they stay apart, for the next stage to merge"


def _member(choice: type[_Choice], what: str, name: object) -> _Choice:
    """The member of `choice` with that name, as a plan file writes it."""
    if isinstance(name, choice):
        return name
    names = [member.value for member in choice]
    if not isinstance(name, str) or name not in names:
        raise unknown(what, name, names)
    return choice(name)
