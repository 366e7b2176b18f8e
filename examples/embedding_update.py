"""Plans a float embedding update, `table[indices] += scale * gradients`, with CP-SAT.

The lookups, the table's rows and its columns are each split over tiles. Tiles that share a block of the
table but see different lookups add into partials of their own, and a balanced reduction combines them.
The terms follow the embedding planner in PopLibs' DynamicSlice.cpp; all figures are model cycles.
"""

from dataclasses import dataclass

from ortools.sat.python import cp_model

from tilereduce.model import (
    Target,
    model_balanced_intertile_reduction,
    model_ceil_div,
    model_exchange,
    model_fill,
    model_multi_update,
    model_product,
    model_scaled_add,
    model_split,
    solve,
)

WORD = 4  # bytes in a float, and in an index


@dataclass(frozen=True)
class UpdatePlan:
    splits: dict[str, int]
    cycles: dict[str, int]
    temp_bytes: int


def plan_update(
    target: Target, rows: int, columns: int, lookups: int, max_temp_bytes: int
) -> UpdatePlan | None:
    """The fastest plan that needs at most `max_temp_bytes` a tile beside the table, or None."""
    m = cp_model.CpModel()
    row_split, tile_rows = model_split(m, rows, target.tiles)
    column_split, tile_columns = model_split(m, columns, target.tiles)
    # Every split of the lookups is offered: even with no fewer lookups a tile, the reduction may gain.
    lookup_split = m.new_int_var(1, min(lookups, target.tiles), "lookup_split")
    tile_lookups = model_ceil_div(m, lookups, lookup_split)
    model_product(m, lookup_split, row_split, column_split, at_most=target.tiles)

    # A tile receives its columns of the gradients, and their indices.
    received = WORD * model_product(m, tile_lookups, tile_columns + 1)
    # Workers divide the tile's rows. With uniform indices, a worker gets its rows' share of the lookups.
    worker_rows = model_ceil_div(m, tile_rows, target.workers)
    in_range = model_ceil_div(m, model_product(m, tile_lookups, worker_rows), rows)

    # Without a split of the lookups the table is updated in place, and there are no partials.
    is_split = m.new_bool_var("is_split")
    m.add(lookup_split > 1).only_enforce_if(is_split)
    m.add(lookup_split == 1).only_enforce_if(~is_split)
    partials = model_product(m, tile_rows, tile_columns, is_split, at_most=max_temp_bytes // (2 * WORD))
    reduction = model_balanced_intertile_reduction(m, target, partials, lookup_split, input_type="float")
    stored = model_ceil_div(m, model_product(m, tile_rows, tile_columns), lookup_split)

    cycles = {
        "exchange": target.sync_cycles + model_exchange(m, target, received),
        "fill": model_product(m, is_split, model_fill(m, target, partials, "float")),
        "multi-update": model_multi_update(
            m, target, tile_columns, tile_lookups, "float", in_range, op="add", scale_type="float"
        ),
        "reduction": reduction.total,
        "scaled add": model_product(
            m, is_split, model_scaled_add(m, target, reduction.outputs_per_tile, "float")
        ),
    }

    # The partials are live first with what was received, and then with what the reduction gathers.
    gathered = WORD * model_product(m, reduction.outputs_per_tile, lookup_split)
    temp_bytes = m.new_int_var(0, max_temp_bytes, "temp_bytes")
    m.add_max_equality(temp_bytes, [WORD * partials + received, WORD * partials + gathered])
    m.add(WORD * stored + temp_bytes <= target.bytes_per_tile)

    m.minimize(sum(cycles.values()))
    solver, status = solve(m)
    if status != cp_model.OPTIMAL:
        return None
    splits = {"lookups": lookup_split, "rows": row_split, "columns": column_split}
    return UpdatePlan(
        {name: solver.value(split) for name, split in splits.items()},
        {name: solver.value(term) for name, term in cycles.items()},
        solver.value(temp_bytes),
    )


if __name__ == "__main__":
    for limit in (64_000, 32_000, 16_000):
        plan = plan_update(Target.preset("mk2"), rows=1000, columns=200, lookups=18_000, max_temp_bytes=limit)
        print(f"At most {limit:,} temporary bytes a tile:{'' if plan else ' no plan'}")
        if plan:
            print("  split", ", ".join(f"{name} by {parts}" for name, parts in plan.splits.items()))
            print("  " + " + ".join(f"{name} {cycles:,}" for name, cycles in plan.cycles.items()))
            print(f"  = {sum(plan.cycles.values()):,} model cycles, with {plan.temp_bytes:,} temporary bytes")
