"""Values as C++ source."""

import math

import numpy as np

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ..runs import Columns, Runs, candidate_runs

TYPES = {
    DType.HALF: "HALF",
    DType.FLOAT: "FLOAT",
    DType.INT: "INT",
    DType.UNSIGNED: "UNSIGNED_INT",
    DType.BOOL: "BOOL",
}
RANGES = {
    DType.HALF: (-65504.0, 65504.0),
    DType.FLOAT: (float(np.finfo(np.float32).min), float(np.finfo(np.float32).max)),
    DType.INT: (-(2.0**31), 2.0**31 - 1),
    DType.UNSIGNED: (0.0, 2.0**32 - 1),
    DType.BOOL: (0.0, 1.0),
}
"""The least and the greatest finite value of each type."""
_WIDTH = 116


def identity(op: Op, dtype: DType, finite: bool) -> float:
    """What changes no result of `op`. With `finite`, the value that PopLibs' C++ code starts from."""
    least, most = RANGES[dtype] if finite or not dtype.floating else (-math.inf, math.inf)
    nothing = RANGES[DType.HALF][0] if finite else -math.inf
    return {Op.MUL: 1.0, Op.LOGICAL_AND: 1.0, Op.MAX: least, Op.MIN: most, Op.LOG_ADD: nothing}.get(op, 0.0)


def number(value: float) -> str:
    """A double."""
    if math.isinf(value):
        return f"{'-' if value < 0 else ''}std::numeric_limits<double>::infinity()"
    return repr(float(value))


def string(text: str) -> str:
    """A string that means `text` and nothing else, whatever is in it."""
    plain = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_ "
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode(errors="replace")) + '"'


class Tables:
    """Collects arrays for the C++ struct `Table`, which gives its rows back sorted."""

    def __init__(self) -> None:
        self.arrays: list[str] = []

    def add(self, what: str, columns: Columns, places: list[str]) -> str:
        """Keeps an array, and returns the `Table` for it. Rows may be sorted by `places` to form runs."""
        values = np.stack(list(columns.values()))
        if not values.size:
            return "{}"
        runs = next(candidate_runs(columns, places, 1), Runs(values, np.arange(values.shape[1])))
        steps = np.take(runs.values, runs.starts + 1, axis=1, mode="clip") - runs.values[:, runs.starts]
        rows = np.concatenate([runs.lengths[None], runs.values[:, runs.starts], steps]).T.tolist()
        rows = [row if row[0] > 1 else row[: len(values) + 1] for row in rows]
        name, lines = f"table{len(self.arrays)}", [""]
        for text in (",".join(map(str, row)) for row in rows):
            if len(lines[-1]) + len(text) > _WIDTH:
                lines.append("")
            lines[-1] += f" {text},"
        body = "\n".join(f" {line}" for line in lines if line)
        self.arrays.append(f"// {what}: {', '.join(columns)}\nconst std::int64_t {name}[] = {{\n{body}\n}};")
        return f"{{{len(values)}, {name}, {sum(map(len, rows))}}}"
