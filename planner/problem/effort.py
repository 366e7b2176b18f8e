"""How hard the search tries: every cut-off, with its reason."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeAlias

from ...vertices.counting import whole
from ...vertices.names import look_up
from .constraints import from_fields

_MAY_BE_ZERO = ("min_gain", "tunings")


@dataclass(frozen=True)
class Effort:
    """The cut-offs of the search. They are counts and not times, so the same input gives the same plan.

    When one of them drops something whose lower bound is under the plan's cycles, the plan names the field in
    `limits_hit`. Raising that field may then give a cheaper plan. An estimate is no lower bound, so
    `recipe_slack` is never named.
    """

    min_gain: int = 0
    """Percent of the best plan's cycles that another must be able to save, by its bound, to be looked for."""
    sweeps: int = 2
    """Sweeps of the stage graph. With 1, a plan from the first, narrow one ends the search of its chain. Only
    the starts that regroup the input are then still tried, and no strategy's plan is."""
    beam: int = 2000
    """Stages that are costed on one level of the graph: so many that finish, and so many that do not. From
    the third exchange on few partials are left, and a quarter as many are. Up to four times this number
    are costed on any level where that leaves none out."""
    narrow_beam: int = 100
    """The same for a strategy's stages. It is also the beam, with no stretching, of the many graphs that
    tight memory calls for, and of the search for a better plan when the wide beam has no room for all."""
    first_beam: int = 32
    """The same in the first sweep, which only finds a limit to prune with, and for the paths that groups and
    joint plans choose from."""
    counting: int = 250
    """The work of solving one graph and counting its paths exactly, in units of about a millisecond."""
    solver_arcs: int = 6000
    """Arcs in one CP-SAT model. It takes about a second for so many."""
    outlines: int = 8
    """Lists of factors that are tried first for each start, where no plan near the best meets a rule."""
    stages: int = 24
    """Reducing exchanges in one round."""
    start_boxes: int = 600_000
    """Boxes that the starts beyond the usual ones may have between them, since each is built to be costed.
    Those that send raw input do not count."""
    regroupings: int = 24
    """Ways to cut phases or lined-up rows, and first stages for raw words, that may be built: those with
    the lowest bounds."""
    transfers: int = 4_000_000
    """Transfers in a stage that cuts its data finer than it must. Such a schedule takes gigabytes to list."""
    layout_ranges: int = 2_000_000
    """Ranges in a layout that the planner chooses, unless one with more saves a tenth of the cycles."""
    rounds: int = 128
    """Rounds that the outputs are dealt into, when memory is short or in a pipeline."""
    setbacks: int = 2
    """Numbers of rounds that may fail to come closer to fitting before no greater one is tried."""
    divisions: int = 4
    """Divisions of the tiles, between groups or the members of a joint plan, that are counted."""
    model_plans: int = 600
    """Plans that `model_plan` counts and puts into the user's model."""
    varied_boxes: int = 30_000
    """Boxes in a layout up to which every variation of a start is tried. More take long to build. With
    more, a composite whose statistics are single numbers does not vary its arithmetic on them either."""
    phase_pieces: int = 50_000
    """Pieces of rows up to which phases are tried, if the layout cuts through words or a tile takes several
    planes. With more, raw words do about as well."""
    word_run: int = 6
    """Words in a run, on average, up to which raw words are tried where the innermost axis is reduced. Each
    word becomes a box, and a longer run is worth a vertex of its own."""
    few_words: int = 30_000
    """Words of input up to which raw words are tried however long the runs are. Beyond them, `word_run`
    decides, and is the limit that is named."""
    word_transfers: int = 200_000
    """Transfers in the first stage for lined-up rows or raw words. A matrix of words with more boxes may have
    one for each."""
    keeping_tiles: int = 256
    """Tiles that all want the whole result, up to which each may keep the piece that it finished. With more,
    a piece is a very small part of the result."""
    recipes: int = 12
    """Recipes of a composite that are counted exactly: those with the lowest estimates."""
    recipe_slack: int = 5
    """Percent by which a recipe's estimate may be over the best plan, for it still to be counted."""
    tunings: int = 1000
    """Changes to a composite's recipes that are counted to see whether they save cycles."""
    recipe_rounds: int = 64
    """Rounds or pieces that a composite runs in. By then its temporaries are a few percent of its input."""
    diagnosis: int = 10_000
    """Searches of a problem that has no plan: the one that fails, and those that look for what would work."""

    def __post_init__(self) -> None:
        for field in fields(self):
            least = 0 if field.name in _MAY_BE_ZERO else 1
            count = whole(f"the effort's {field.name}", getattr(self, field.name), least)
            object.__setattr__(self, field.name, min(count, 1 << 40))
        if self.min_gain > 100:
            raise ValueError(f"the effort's min_gain is a percentage, so it cannot be {self.min_gain}")

    @classmethod
    def draft(cls) -> "Effort":
        """A quick search, for sweeps. It follows up only what may save much, and gives up a few percent."""
        return cls(min_gain=25, sweeps=1, beam=100, recipes=1, tunings=0, divisions=1, model_plans=100)

    def to_dict(self) -> dict[str, int]:
        """The fields that differ from the default."""
        return {name: value for name, value in asdict(self).items() if value != getattr(DEFAULT_EFFORT, name)}

    def __str__(self) -> str:
        """Its name, or else the fields that differ from the default, as `effort_of` reads them."""
        for name, effort in _NAMED.items():
            if effort == self:
                return name
        return " ".join(f"{name}={value}" for name, value in self.to_dict().items())


DEFAULT_EFFORT = Effort()
_NAMED = {"default": DEFAULT_EFFORT, "draft": Effort.draft()}
EffortSpec: TypeAlias = Effort | str | Mapping[str, int]


def effort_of(spec: EffortSpec) -> Effort:
    """The effort that a mapping of fields stands for, or a text: a name, fields, or a name and then fields.

    >>> effort_of("draft") == Effort.draft(), effort_of("beam=8000 counting=500").to_dict()
    (True, {'beam': 8000, 'counting': 500})
    """
    if isinstance(spec, Effort):
        return spec
    if isinstance(spec, str):
        spec = _fields_in(spec)
    if not isinstance(spec, Mapping):
        raise ValueError(f"the effort must be an Effort or its name, not {type(spec).__name__}")
    effort: Effort = from_fields(Effort, "the effort", spec)
    return effort


def _fields_in(text: str) -> dict[str, Any]:
    words = text.replace(",", " ").split()
    values: dict[str, Any] = {}
    if not words or "=" not in words[0]:
        name = words.pop(0) if words else text
        values |= _NAMED[look_up("effort", name, _NAMED, {})].to_dict()
    for word in words:
        name, _, count = word.partition("=")
        values[name] = int(count) if count.isdecimal() else count
    return values


class Cuts(dict[str, float]):
    """Per field of `Effort`, the least lower bound of anything that it made a search drop."""

    def note(self, name: str, lower_bound: float) -> None:
        """Records that the limit `name` dropped plans of at least `lower_bound` cycles."""
        self[name] = min(self.get(name, lower_bound), lower_bound)

    def merge(self, other: "Cuts") -> None:
        """Records all that `other` has."""
        for name, lower_bound in other.items():
            self.note(name, lower_bound)

    def under(self, cycles: float) -> "Cuts":
        """The part of the record whose bounds are under `cycles`."""
        return Cuts({name: lower_bound for name, lower_bound in self.items() if lower_bound < cycles})

    def up_to(self, cycles: float) -> tuple[str, ...]:
        """The limits that may have dropped a plan of at most `cycles`."""
        return tuple(sorted(name for name, lower_bound in self.items() if lower_bound <= cycles))
