"""Why a plan won and what would improve it, as plain data. Every figure is the count of a real plan."""

from dataclasses import dataclass

from .bound import BoundParts


@dataclass(frozen=True)
class RunnerUp:
    """Another plan for the same problem. `names` has each way in which it was found.

    `differences` is its sync, exchange and compute less those of the plan that is explained. `lost_on` is the
    part with the largest difference, or `None` if it is no slower.
    """

    names: tuple[str, ...]
    cycles: int
    fan_ins: tuple[int, ...]
    differences: dict[str, int]
    lost_on: str | None


@dataclass(frozen=True)
class WhatIf:
    """The cycles after one `change` to the target, a constraint or a layout, as `kind` says.

    Unless it was `planned_again`, the same decisions were counted again, and a new search may gain more.
    Where the change frees the input's `layout`, that is the planner's choice, as `--layout` takes it.
    """

    kind: str
    change: str
    cycles: int
    planned_again: bool
    layout: str | None = None


@dataclass(frozen=True)
class Explanation:
    """The runners-up and the what-ifs, each with the quickest first, and how the lower `bound` divides.

    The what-ifs start from a plan of `baseline` cycles. That is the plan itself if its strategy finds it
    again, and else the best plan. `impossible` names the alternatives for which no plan was found, and
    `untried` those whose search was left out or cut short to save time.
    """

    runners_up: tuple[RunnerUp, ...]
    bound: BoundParts
    what_ifs: tuple[WhatIf, ...]
    baseline: int
    impossible: tuple[str, ...]
    untried: tuple[str, ...]
