"""The endings that the search offers for a last stage, and the traffic that each of them saves."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.tile import WORD_BYTES
from ..lowering.stage_decision import Ending
from ..support.tables import Ints, Mask, ints
from .arcs import ENDINGS, PartialFormat, Shapes, States
from .batch import StageBatch
from .sites import SiteModel
from .space import WIDTH_GRAINS, SearchSpace


def with_direct_endings(
    space: SearchSpace,
    form: PartialFormat,
    site: SiteModel,
    states: States,
    shapes: Shapes,
    finishing: Shapes,
    demanded: bool | None = None,
) -> Shapes:
    """`shapes`, and each of the `finishing` stages as a direct one.

    A strategy may have `demanded` that the last stage is direct, or that it is not. An update must be.
    """
    if space.problem.destination.free:
        return shapes
    if space.problem.updates_at_destination:
        demanded = True
    if demanded:
        shapes = shapes[shapes.final == 0]
    if demanded is False or not _may_choose_tiles(space, site):
        return shapes
    width = round_up(states.want_columns[finishing.state], form.width_grain)
    return Shapes.concat([shapes, finishing.replace(ending=ENDINGS.index(Ending.DIRECT), width=width)])


def with_local_endings(
    space: SearchSpace, form: PartialFormat, site: SiteModel, states: States, shapes: Shapes
) -> Shapes:
    """`shapes`, and the last stages that save a tile from sending results or partials to itself."""
    last = shapes[shapes.final == 1]
    if not len(last):
        return shapes
    found = [shapes]
    if space.may_end_near and not site.kind.last_only:
        found.append(_near(space, form, states, last[~last.direct]))
    if form.row_width and _may_choose_tiles(space, site):
        within_a_row = last[last.direct & (last.width <= form.row_width)]
        found.append(within_a_row.replace(ending=ENDINGS.index(Ending.DIRECT_OWN_ROW)))
        found.append(_own_row(space, form, states, last[~last.direct]))
    return Shapes.concat(found)


def over_keeping_tiles(space: SearchSpace, shapes: Shapes) -> Mask:
    """A mask of the shapes that `Effort.keeping_tiles` rules out."""
    too_many = space.wanting > space.problem.effort.keeping_tiles
    return np.asarray((shapes.ending == ENDINGS.index(Ending.NEAR)) & too_many)


def _may_choose_tiles(space: SearchSpace, site: SiteModel) -> bool:
    """Whether an ending may put tasks on any tile. A pipeline keeps the tiles that want results idle."""
    return not (space.pipelined or site.spread or site.kind.last_only)


def _near(space: SearchSpace, form: PartialFormat, states: States, last: Shapes) -> Shapes:
    """The stages in which every tile that wants the result finishes a piece of it.

    A wider piece is more to keep. So beside the widths of `last`, they have an equal share for each of those
    tiles, a few columns more than the narrowest piece, and as many more as fill all workers.
    """
    each, grain = _for_each_grain(last)
    columns = states.columns[each.state]
    equal_share = round_up(ceil_div(columns, space.wanting), grain * form.width_grain)
    a_few_more = np.arange(len(each)) % len(WIDTH_GRAINS)
    wider = round_up(ceil_div(columns, space.tiles) + a_few_more, form.width_grain)
    for_all_workers = round_up(wider, space.problem.target.workers * form.width_grain)
    others = [each.replace(width=width) for width in (equal_share, wider, for_all_workers)]
    found, _ = Shapes.concat([last, *others]).distinct()
    pieces = ceil_div(states.columns[found.state], found.width)
    fewest = max(space.wanting, 2)  # with one piece, a direct stage is the same
    return found.take((pieces >= fewest) & (pieces <= space.tiles), ending=ENDINGS.index(Ending.NEAR))


def _own_row(space: SearchSpace, form: PartialFormat, states: States, last: Shapes) -> Shapes:
    """The stages in which the tiles that hold rows of the same columns share those columns evenly.

    One more tile may share them too. It receives as much as each of the others then sends. Or all tiles
    may, which leaves each the least to merge.
    """
    each, grain = _for_each_grain(last)
    sharing = each.factor
    if space.problem.target.chips == 1:
        sharing = np.concatenate([sharing, sharing + 1, np.full(len(each), space.tiles)])
        each, grain = Shapes.concat([each] * 3), np.tile(grain, 3)
    columns = states.columns[each.state]
    width = round_up(ceil_div(form.row_width, sharing), grain * form.width_grain)
    whole_rows = (form.row_width >= columns) & (width < form.row_width)
    within_a_row = (form.row_width % width == 0) | whole_rows
    usable = within_a_row & (ceil_div(columns, width) <= space.tiles)
    found, _ = each.replace(width=width, ending=ENDINGS.index(Ending.OWN_ROW))[usable].distinct()
    return found


def _for_each_grain(shapes: Shapes) -> tuple[Shapes, Ints]:
    """One of the shapes from each state, repeated for each of `WIDTH_GRAINS`; and each row's grain."""
    _, first = np.unique(shapes.state, return_index=True)
    return shapes[first.repeat(len(WIDTH_GRAINS))], np.tile(WIDTH_GRAINS, len(first))


def bytes_not_sent(batch: StageBatch) -> Count:
    """The bytes of its own row that the fullest sender is sure to read in place."""
    shapes, form = batch.shapes, batch.form
    if not form.row_width:
        return 0
    # The slowest sender gains only if every tile that holds a row gets a task.
    holders = batch.states.depth * ceil_div(batch.states.columns, form.row_width)
    if_placed = np.where(batch.task_count == holders, batch.last_width, 0)
    if_placed = np.where(batch.task_count > holders, shapes.width, if_placed)
    if_direct = np.where(shapes.direct & (batch.space.wanting >= holders), shapes.width, 0)
    return shapes.local_rows * (if_placed + if_direct) * form.spec.src.size


def outputs_kept(batch: StageBatch) -> Ints:
    """The most outputs that the tile which wants the most may have finished itself.

    It is never all of them, since the stage would then be a direct one.
    """
    space, kept = batch.space, batch.shapes.width
    if space.all_want_all:  # the tile that keeps the least decides, and one without a task keeps nothing
        kept = np.where(batch.task_count == space.wanting, batch.last_width, kept)
        kept = np.where(batch.task_count >= space.wanting, kept, 0)
    may_stay = batch.shapes.results_stay | batch.free_layout  # a free layout begins on such tiles
    return ints(np.where(may_stay, np.minimum(kept, batch.states.want - 1).clip(0), 0))


def closing_copy(batch: StageBatch) -> tuple[Count, Count]:
    """The most bytes that a tile sends or receives in the closing copy, and the most messages."""
    space, states, shapes = batch.space, batch.states, batch.shapes
    destination, size = space.problem.destination, space.problem.reduction.out_dtype.size
    if destination.free or (batch.free_layout and destination.name == "consumers"):
        return 0, 0
    kept = outputs_kept(batch)
    fetched = states.want - kept
    in_whole_words = fetched // shapes.width * round_up(batch.result_bytes, WORD_BYTES)
    received = np.maximum(fetched * size, in_whole_words)
    sent = np.where(kept, batch.last_width * size, batch.result_bytes)
    rounds = 1 if space.pipelined else space.repeats  # a pipeline has delivered all rounds but the last
    in_place = shapes.direct
    if batch.free_layout and destination.name == "replicated":  # the one tile with input is all that wants it
        in_place = in_place | (batch.task_count == 1)
    most = np.where(in_place, 0, np.maximum(received, sent) * rounds)
    pieces_fetched = ceil_div(states.want, shapes.width) - np.minimum(kept, 1)
    return (
        np.where(shapes.final, np.maximum(most, states.bytes_to_deliver), 0),
        np.where(shapes.direct, 0, pieces_fetched),
    )
