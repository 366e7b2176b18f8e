"""A limit on a kernel's cycles spares work, and never changes which kernel is chosen."""

import numpy as np
import pytest

from tilereduce.planner.kernels import choice
from tilereduce.planner.kernels.costing import Jobs, kernel_costs
from tilereduce.planner.kernels.memos import memo_for
from tilereduce.planner.kernels.specs import NEVER

from .one_tile import spec_of

KEEPS = (1, 2, 6)


def random_jobs(count):
    rng = np.random.default_rng(0)
    a, r, b = (rng.choice(sizes, count) for sizes in ([1, 1, 2, 5], [2, 3, 7, 40, 301], [1, 1, 3, 8, 21, 96]))
    return Jobs.of(count, a=a, r=r, b=b, sa=r * b, sr=b, at=rng.integers(0, 3, count))


def costs(spec, jobs, under=NEVER):
    return np.array([one.data for one in kernel_costs(spec, jobs, KEEPS, under)])


@pytest.mark.parametrize(("op", "dtype"), [("add", "half"), ("mul", "float"), ("logical_or", "bool")])
def test_kernels_are_the_same_under_any_limit_and_whatever_was_asked_before(op, dtype):
    spec, jobs = spec_of(op, dtype).unfinished, random_jobs(60).distinct()[0]
    memo_for.cache_clear()
    free = costs(spec, jobs)
    memo_for.cache_clear()
    for more in (-40, 0, 1, -5):
        under = free[0, 0] + more
        limited, within = costs(spec, jobs, under), free[:, 0] < under
        assert np.array_equal(limited[:, 0], np.where(within, free[:, 0], NEVER))
        assert np.array_equal(limited[:, 1][within], free[:, 1][within])
    assert np.array_equal(costs(spec, jobs), free)


def test_a_limit_and_the_memory_of_choices_spare_work(monkeypatch):
    spec, jobs, asked, options = spec_of("max", "half").unfinished, random_jobs(60), [], choice._candidates
    monkeypatch.setattr(
        choice, "_candidates", lambda kit, some, *more: asked.append(len(some)) or options(kit, some, *more)
    )

    def work(under):
        asked.clear()
        costs(spec, jobs, under)
        return sum(asked)

    memo_for.cache_clear()
    limited = work(150)
    memo_for.cache_clear()
    assert limited < work(NEVER) / 2
    assert work(NEVER) == 0
