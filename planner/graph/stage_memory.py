"""Estimates the memory that a batch of stages needs. With one round, no plan needs less."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ..layout.problem import BUFFER_BYTES
from ..support.tables import Ints
from .batch import StageBatch


def memory_columns(batch: StageBatch) -> dict[str, Count]:
    """The columns of `Arcs` about memory."""
    later_tasks = _tasks_of_later_rounds(batch)
    busy_tiles = _tiles_with_full_tasks(batch)
    data = _data_bytes(batch, later_tasks)
    code = _code_bytes(batch, later_tasks)
    spare = _room(batch, busy_tiles) - (data + code) * batch.space.margin
    return {
        "data_bytes": data,
        "code_bytes": code,
        "spare_bytes": np.floor(_within_room_for_results(batch, spare)),
        "mean_code_bytes": _mean_code_bytes(batch, busy_tiles),
    }


def _tasks_of_later_rounds(batch: StageBatch) -> Count:
    """The mean number of tasks that a tile gets in the other rounds.

    Those go to the emptiest tiles, and so spread over all. A direct stage has the same tiles every time.
    """
    share_of_tiles = np.minimum(batch.task_count / len(batch.space.room), 1)
    return np.where(batch.shapes.direct, 1, share_of_tiles) * (batch.space.rounds - 1)


def _tiles_with_full_tasks(batch: StageBatch) -> Ints:
    """The number of tiles whose task is in neither a short band nor a narrow piece."""
    states, shapes = batch.states, batch.shapes
    return np.clip(states.depth // shapes.factor * (states.columns // shapes.width), 1, len(batch.space.room))


def _gathered_bytes(batch: StageBatch) -> Count:
    """The buffer that a task receives into. Its last row needs no padding."""
    if batch.free_layout:
        return 0
    tasks = batch.tasks
    rows = batch.panels * batch.shapes.factor - batch.shapes.local_rows
    elements = (rows - 1) * tasks.pitch + np.minimum(tasks.panel, batch.states.columns)
    return round_up(elements * batch.form.spec.src.size, BUFFER_BYTES)


def _written_bytes(batch: StageBatch) -> Count:
    """The largest buffer that a task's kernel writes, if it has anything to do."""
    largest = round_up(np.maximum(batch.result_bytes, batch.tasks.between), BUFFER_BYTES)
    return np.where(batch.tasks.compute > 0, largest, 0)


def _data_bytes(batch: StageBatch, later_tasks: Count) -> Count:
    """What a task gathers and writes, beside the finished results of the other rounds."""
    gathered = _gathered_bytes(batch)
    other_results = np.where(batch.shapes.final, later_tasks * batch.result_bytes, 0)
    data = gathered + _written_bytes(batch) + other_results
    if batch.space.rounds == 1 or batch.form.raw:
        return data
    # Where most tiles receive, some of them still hold the partials that they send.
    most_receive = 2 * batch.task_count > len(batch.space.room)
    return np.maximum(data, gathered + np.where(most_receive, batch.states.held, 0))


def _code_bytes(batch: StageBatch, later_tasks: Count) -> Count:
    """A receiver's exchange code. In the other rounds it sends as much as it receives, unless direct."""
    one_task = batch.messages_received * batch.space.problem.target.message_bytes
    ends = np.where(batch.shapes.direct, 1, 2)
    return one_task * (1 + later_tasks * ends)


def _mean_code_bytes(batch: StageBatch, busy_tiles: Ints) -> Count:
    """The exchange code of senders and receivers in all rounds, averaged over the tiles."""
    space = batch.space
    messages = batch.messages_received * busy_tiles * space.rounds
    return 2 * messages * space.problem.target.message_bytes // len(space.room)


def _room(batch: StageBatch, busy_tiles: Ints) -> Count:
    """The free bytes of the fullest tile that gets a full task. A free layout's block takes its share."""
    space, shapes = batch.space, batch.shapes
    room = np.where(shapes.direct, space.room_at_end, space.room[busy_tiles - 1])
    if not batch.free_layout:
        return room
    block = round_up(shapes.factor * shapes.width * batch.form.spec.src.size, BUFFER_BYTES)
    return np.minimum(room, space.problem.capacity - block)


def _within_room_for_results(batch: StageBatch, spare: Count) -> Count:
    """`spare`, or less if the closing copy leaves less on the tile that receives the most."""
    space, shapes, want = batch.space, batch.shapes, batch.states.want
    if batch.free_layout or space.problem.destination.free:
        return spare
    code = ceil_div(want, shapes.width) * space.problem.target.message_bytes
    arriving = (want * batch.form.spec.goal.size + code) * space.rounds
    has_copy = (shapes.final == 1) & ~shapes.direct
    return np.where(has_copy, np.minimum(spare, space.room_at_end - arriving * space.margin), spare)
