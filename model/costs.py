"""Common estimators, ready made for a CP-SAT model. Each returns a variable that holds tile cycles."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ortools.sat.python.cp_model import CpModel, IntVar

from ..exchange import plain_rate
from ..vertices import DType, Estimate, Op, cast, fill, multi_slice, multi_update, multi_update_op, scaled_add
from ..vertices.counting import ceil_div
from ..vertices.dtypes import parse_dtype
from .arithmetic import Size, at_least_messages, bounds, define, multiply, size_variable, transfer
from .assumptions import require_one_chip, require_poplibs_vertex
from .balanced import MAX_SIZE, message_time
from .calls import call
from .target import Target


def model_exchange(
    m: CpModel, target: Target, num_bytes: Size, name: str = "", messages: Size | None = None
) -> IntVar:
    """A tile receives `num_bytes`. The sync is not included.

    A target with `message_cycles` also needs the number of `messages` in which the bytes come.
    """
    require_one_chip(target, "model_exchange")
    size = size_variable(m, num_bytes, "num_bytes", 0, MAX_SIZE)
    rate = plain_rate(target.exchange_bytes_per_cycle)
    if messages is not None:
        count = size_variable(m, messages, "messages", 0, MAX_SIZE)
        return at_least_messages(m, transfer(m, size, rate), count, message_time(target), name)
    if target.message_cycles:
        raise ValueError(
            f"the target has message_cycles {target.message_cycles:g}, so model_exchange needs `messages`"
        )
    return transfer(m, size, rate, name)


def model_cast(
    m: CpModel, target: Target, elements: Size, src: DType | str, dst: DType | str, name: str = ""
) -> IntVar:
    """All workers convert `elements`. As in PopLibs' planners, a cast to the same type costs nothing."""
    src, dst = parse_dtype(src, DType), parse_dtype(dst, DType)
    if src is dst:
        size_variable(m, elements, "elements")
        return define(m, 0, name=name)
    require_poplibs_vertex(target, "cast", "model_cast")
    return call(m, partial(cast, src, dst, tile=target.tile), elements, name=name)


def model_fill(m: CpModel, target: Target, elements: Size, dtype: DType | str, name: str = "") -> IntVar:
    """The workers fill `elements`. As in PopLibs' planners, each is offered whole vectors, two at least."""
    require_poplibs_vertex(target, "fill", "model_fill")
    dtype = parse_dtype(dtype, DType)
    vector = target.tile.vector_width(dtype)
    one_worker = cache(partial(fill, dtype, tile=target.tile))

    def cycles(n: int) -> int:
        busiest = min(n, vector * max(2, ceil_div(n, vector * target.workers)))
        return target.workers * one_worker(busiest).cycles

    return call(m, cycles, elements, name=name)


def model_scaled_add(
    m: CpModel, target: Target, elements: Size, dtype: DType | str, name: str = "", **options: Any
) -> IntVar:
    """All workers do A += bB on `elements`. `options` are those of `vertices.scaled_add`."""
    return call(m, partial(scaled_add, dtype, tile=target.tile, **options), elements, name=name)


def model_multi_slice(
    m: CpModel,
    target: Target,
    region: Size,
    offsets: Size,
    dtype: DType | str,
    in_range: Size | None = None,
    name: str = "",
    **options: Any,
) -> IntVar:
    """`vertices.multi_slice`, whose `options` it takes. `region` and `offsets` are at least 1."""
    return _rows(m, partial(multi_slice, dtype, tile=target.tile, **options), region, offsets, in_range, name)


def model_multi_update(
    m: CpModel,
    target: Target,
    region: Size,
    offsets: Size,
    dtype: DType | str,
    in_range: Size | None = None,
    op: Op | str | None = None,
    name: str = "",
    **options: Any,
) -> IntVar:
    """`vertices.multi_update`, or with an `op` `multi_update_op`. The rest is as for `model_multi_slice`."""
    vertex = partial(multi_update, dtype) if op is None else partial(multi_update_op, op, dtype)
    return _rows(m, partial(vertex, tile=target.tile, **options), region, offsets, in_range, name)


def _rows(
    m: CpModel,
    estimator: Callable[..., Estimate],
    region: Size,
    offsets: Size,
    in_range: Size | None,
    name: str,
) -> IntVar:
    """These vertices cost a set-up, a scan of the offsets, and the same again for each row in range.

    Each term depends on one size. So three short tables and a product replace a table over all three sizes.
    """
    widest = bounds(size_variable(m, region, "region", 1))[1]
    offsets = size_variable(m, offsets, "offsets", 1)
    hits = offsets if in_range is None else size_variable(m, in_range, "in_range")
    if bounds(hits)[0] > bounds(offsets)[1]:
        raise ValueError(
            f"in_range is at least {bounds(hits)[0]}, more than the {bounds(offsets)[1]} offsets"
        )
    m.add(hits <= offsets)

    def cycles(region: int, offsets: int = 1, in_range: int = 0) -> int:
        return estimator(region=region, offsets=offsets, in_range=in_range).cycles

    shortest_scan = cycles(widest)
    setup = call(m, lambda n: cycles(n) if n else None, region)
    scan = call(m, lambda n: cycles(widest, offsets=n) - shortest_scan, offsets)
    per_row = call(m, lambda n: cycles(n, in_range=1) - cycles(n) if n else None, region)
    return define(m, setup + scan + multiply(m, per_row, hits), name=name)
