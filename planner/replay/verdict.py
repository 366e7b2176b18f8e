"""Whether a schedule is legal, right, and as cheap as it claims."""

from dataclasses import dataclass

import numpy as np

from ..problem.targets import TargetSpec
from ..schedules.schedule import JointSchedule, Schedule
from ..support.errors import CheckError
from .batches import actions, memory_size
from .closeness import require_close
from .indices import require_indices_in_order
from .probe import probe
from .program import PreparedSchedule
from .repeats import forbid_repeats
from .timing import Measured, blaming, count, prepare_members


@dataclass(frozen=True)
class Checked:
    """What a legal schedule costs: model cycles, and the most bytes ever live on one tile."""

    cycles: int
    peak_bytes: int


def check(schedule: Schedule | JointSchedule, target: TargetSpec | None = None) -> Checked:
    """Checks the rules, the memory, the result against NumPy, and the claimed cycles.

    On a `target` other than the schedule's own the cycles are counted afresh, and the claim is not held
    against it. Raises `CheckError`, which says what is broken and where.
    """
    programs, target = prepare_members(schedule, target)
    measured = count(programs, target)
    _require_fit(measured)
    for index, program in enumerate(programs):
        with blaming(schedule, index):
            _require_right(program)
    if target == schedule.target and measured.cycles != schedule.cycles:
        raise CheckError(
            f"the schedule claims {schedule.cycles} cycles, but its steps take {measured.cycles}"
        )
    return Checked(measured.cycles, measured.peak_bytes)


def _require_right(program: PreparedSchedule) -> None:
    with np.errstate(all="ignore"):
        if plain := program.schedule.plain:
            probe(program, actions(program))
            forbid_repeats(program, plain)
            return
        memory_size(program)  # refuses a run that is too large, before its addresses are listed
        todo = list(actions(program))
        probe(program, todo)
        require_indices_in_order(program, todo)
        require_close(program, todo)


def _require_fit(measured: Measured) -> None:
    room = measured.target.bytes_per_tile
    if measured.peak_bytes > room:
        live = measured.live_bytes[:, measured.peak_tile]
        place = (f"step {live.argmax()}, " if len(live) else "") + f"tile {measured.peak_tile}"
        raise CheckError(f"{place}: {measured.peak_bytes} bytes are live, but a tile has {room}")
