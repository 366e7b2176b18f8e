"""A table whose columns are worked out on demand has the same rows as one that is written out."""

import numpy as np
import pytest

from tilereduce.planner.support.tables import Column, Rows
from tilereduce.planner.support.wide_tables import LONG, WideRows


class Plain(Rows):
    a = Column()
    b = Column(7)
    c = Column(-1)


class Wide(WideRows):
    a = Column()
    b = Column(7)
    c = Column(-1)


def random_step(rng, length):
    """An operation for a table of that length."""
    values = rng.integers(0, 9, length)
    rows = rng.integers(0, max(length, 1), rng.choice([0, 5, 2 * LONG]) if length else 0)
    more = int(rng.choice([0, 3, LONG]))
    steps = [
        lambda table: table.replace(a=values),
        lambda table: table.replace(b=3, c=values > 4),
        lambda table: table[values > 1],
        lambda table: table.take(rows, c=rows),
        lambda table: table.concat([table, table.of(more, a=np.arange(more))]),
        lambda table: table.concat([table.of(LONG, b=2), table]),
        lambda table: table.deferred(lambda: table, a=table.a),
    ]
    return steps[rng.integers(len(steps))]


@pytest.mark.parametrize("seed", range(10))
def test_any_sequence_of_operations_gives_the_rows_of_a_plain_table(seed):
    rng = np.random.default_rng(seed)
    plain, wide = (kind.of(LONG, a=np.arange(LONG)) for kind in (Plain, Wide))
    for _ in range(40):
        step = random_step(rng, len(plain))
        plain, wide = step(plain), step(wide)
        name = rng.choice(list(Plain.fields))
        assert np.array_equal(getattr(wide, name), getattr(plain, name))
    assert np.array_equal(wide.data, plain.data)


def test_a_long_table_is_not_written_out_and_keeps_its_own_values():
    values = np.arange(LONG)
    table = Wide.concat([Wide.of(LONG, a=values), Wide.of(LONG)]).replace(c=4)
    values[:] = 0
    assert table.a[:LONG].tolist() == list(range(LONG))
    assert table.b.strides == (0,)
    assert "data" not in vars(table)
