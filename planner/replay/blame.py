"""Turns a broken rule into a `CheckError` that names the step, the transfer or vertex, and the tile."""

from collections.abc import Callable
from dataclasses import dataclass

from ..schedules.data import MappedTensor
from ..schedules.schedule import Schedule
from ..schedules.steps import OPS, Table
from ..schedules.writing import BUFFER_COLUMNS
from ..support.errors import CheckError
from .arrays import Array, Flags, Ints, overlaps
from .limits import MAX_BUFFER_ELEMENTS


@dataclass(frozen=True, eq=False)
class BlamedRows:
    """A table whose rows can be blamed. `place` and each rule are templates over a row's columns."""

    schedule: Schedule
    table: Table
    place: str

    def forbid(self, broken: Flags, rule: str, **more: Array) -> None:
        """Raises `CheckError` for the first row where `broken` holds."""
        if broken.any():
            row = int(broken.argmax())
            raise self.error(row, rule, **{name: column[row] for name, column in more.items()})

    def error(self, row: int, rule: str, **more: object) -> CheckError:
        """The error for one row."""
        values = dict(zip(self.table.dtype.names or (), self.table[row].item(), strict=True))
        buffers = list(self.schedule.buffers.items())
        for key in values.keys() & BUFFER_COLUMNS:
            name, values[f"{key}_type"] = buffers[values[key]]
            values[key] = repr(name)
        if "kind" in values:
            values |= {
                "kind": self.schedule.target.vertex_table.names[values["spec"]],
                "op": OPS[values["op"]],
            }
        return CheckError(f"{self.place}: {rule}".format(row=row, **values | more))

    def forbid_overlap(self, starts: Ints, counts: Ints, rule: str) -> None:
        """Raises `CheckError` for a row whose run overlaps another's, which the rule may call `other`."""
        order, joined = overlaps(starts, starts + counts)
        if joined.any():
            at = int(joined.argmax())
            first, second = sorted(order[at - 1 : at + 1].tolist())
            raise self.error(second, rule, other=first)


def transfer_rows(schedule: Schedule, index: int, transfers: Table) -> BlamedRows:
    """The transfers of step `index`."""
    return BlamedRows(
        schedule, transfers, f"step {index}, transfer {{row}} from tile {{src_tile}} to tile {{dst_tile}}"
    )


def job_rows(schedule: Schedule, index: int, jobs: Table) -> BlamedRows:
    """The jobs of step `index`."""
    return BlamedRows(schedule, jobs, f"step {index}, vertex {{vertex}} ({{kind}}) on tile {{tile}}")


def input_rows(schedule: Schedule, given: MappedTensor) -> BlamedRows:
    """The ranges of one input."""
    return BlamedRows(schedule, given.mapping, _in_template(role_of("input", given)) + " of tile {tile}")


def output_rows(schedule: Schedule, result: MappedTensor) -> BlamedRows:
    """The entries of one result's mapping."""
    place = _in_template(role_of("output", result)) + " entry {row} on tile {tile}"
    return BlamedRows(schedule, result.mapping, place)


def role_of(role: str, tensor: MappedTensor) -> str:
    """The word `input` or `output`, and the tensor's name if it has one."""
    return role if tensor.name is None else f"{role} {tensor.name!r}"


def _in_template(text: str) -> str:
    """Text that stays as it is when a template is filled in."""
    return text.replace("{", "{{").replace("}", "}}")


def require_in_memory(
    forbid: Callable[..., None], buffer: str, at: Ints, count: Array, where: Flags | bool = True
) -> None:
    """`count` elements from offset `at` could lie in a buffer."""
    forbid(where & (at < 0), f"the offset {{offset}} in {buffer} is negative", offset=at)
    beyond = where & (count > MAX_BUFFER_ELEMENTS - at)
    forbid(beyond, f"it reaches further into {buffer} than any tile's memory goes")
