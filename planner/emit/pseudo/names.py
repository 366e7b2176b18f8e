"""What a listing calls tensors, buffers and vertices. Users name those too, so each name is made safe."""

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...schedules.data import MappedTensor, ScheduleData
from ...support.identifiers import Namespace
from .nests import LOOP_VARIABLES

_RESERVED = {
    *LOOP_VARIABLES,
    *["g", "n", "s", "t", "x", "y", "slot", "of", "tile", "worker", "range", "enumerate"],
    *["buffer", "send", "fetch"],
}
_OURS = re.compile(
    r"(step_|[xyT])\d+|(starts|ends)(_at)?"
    r"|(g|sender|src|other|dst|worker|count|outputs|partials|stride|outer|outer_stride|rows|vertex|region|turn"
    r"|trips|run|index|first)\d?(_(buffer|step|last)\d?)*"
)
"""The names of the listing's functions, tables and loop variables."""
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


@dataclass(frozen=True)
class Names:
    """What the listing calls one problem's tensors and buffers, and the target's vertices."""

    inputs: Sequence[str]
    results: Sequence[str]
    prefix: str
    """What its buffers' names start with, in a joint schedule."""
    buffers: Sequence[str]
    vertices: Sequence[str]


def names_for(parts: Sequence[ScheduleData]) -> list[Names]:
    """The names for each member of a schedule. Harmless names are kept, and no two are the same."""
    namespace = Namespace()

    def safe(name: str, stand_in: str) -> str:
        name = namespace.claim(name if _PLAIN.fullmatch(name) else stand_in)
        while name in _RESERVED or _OURS.fullmatch(name) or keyword.iskeyword(name):
            name = namespace.claim(f"{name}_")
        return name

    def tensor_names(stem: str, tensors: Sequence[MappedTensor]) -> list[str]:
        return [
            stem if one.name is None else safe(f"{stem}_{one.name}", f"{stem}_{n}")
            for n, one in enumerate(tensors)
        ]

    vertices = [safe(name, f"vertex{n}") for n, name in enumerate(parts[0].target.vertex_table.names)]
    found = []
    for index, part in enumerate(parts):
        member, prefix = (str(index), f"r{index}_") if len(parts) > 1 else ("", "")
        inputs = tensor_names(f"x{member}", part.inputs)
        results = tensor_names(f"y{member}", part.results)
        given = [f"in_{one.name}" if one.name else "input" for one in part.inputs]
        given += [part.label_name(buffer) for buffer in list(part.buffers)[len(given) :]]
        buffers = [safe(prefix + name, f"{prefix}buffer{n}") for n, name in enumerate(given)]
        found.append(Names(inputs, results, prefix, buffers, vertices))
    return found
