"""The formula under each vertex, against the vertex table's own cycles."""

import numpy as np
import pytest

from tilereduce.planner import Target
from tilereduce.planner.analysis.bound.prices import price_of
from tilereduce.vertices.operations import Op
from tilereduce.vertices.specs import REDUCING, Kind

OPS = ["add", "square_add", "log_add", "mul", "max"]
OWN = {f"any_{kind.label}": {"like": kind.label, "ops": OPS} for kind in REDUCING}
LINEAR = {
    kind.label: {"cycles": {"base": 2.5, "per_output": 0.3, "per_element": 0.7}, "max_count": 1 << 30}
    for kind in Kind
}


def variants(target):
    table = target.vertex_table
    for index, spec in enumerate(table.rows):
        for signature in spec.signatures:
            yield from filter(
                None, (table.variant(index, *signature, update=update) for update in (False, True))
            )


def formula(price, values, rows):
    return price.base + np.maximum(1, values / price.width) * (price.per_column + price.per_row * (rows - 1))


@pytest.mark.parametrize(
    "fields",
    [
        {"vertices": OWN},
        {"vertices": OWN, "data_path_bits": 32},
        {"vertices": OWN, "data_path_bits": 128, "interleaved": True},
        {"vertices": OWN, "data_path_bits": 4096, "interleaved": True},
        {"vertices": LINEAR},
    ],
)
def test_no_vertex_is_cheaper_than_its_formula(fields):
    rng = np.random.default_rng(0)
    values, rows, strides = np.rint(2 ** rng.uniform(0, [[14], [13], [9]], (3, 3000))).astype(int)
    for variant in variants(Target(**fields)):
        kind, column = variant.kind, variant.column
        written = np.minimum(values, variant.max_outputs)
        read = rows if kind in (*REDUCING, Kind.ARG) else 1
        outer = rng.integers(1, 4, len(rows)) if kind is Kind.STRIDED and variant.op is not Op.LOG_ADD else 1
        runs = {Kind.BROADCAST: rng.integers(1, 4, len(rows)), Kind.VECTOR: rows + 1}.get(kind, 1)
        cycles = variant.cycles(-(-written // column) * column, read, strides * column, outer, rows=runs)
        least = formula(price_of(variant), written * runs, read * outer)
        assert (least <= variant.setup + cycles + 1e-6).all(), (variant.spec.name, variant.op, variant.src)


def test_the_formula_is_close_for_long_vertices():
    for variant in variants(Target()):
        values, rows = min(4096, variant.max_outputs), 4096 if variant.kind in REDUCING else 1
        runs = 4095 if variant.kind is Kind.VECTOR else 1
        cycles = variant.cycles(values, rows, values, rows=runs, indexed=True)
        assert formula(price_of(variant), values * runs, rows) > 0.97 * cycles
