"""The stages that a tree may have, each with an estimate that takes all sets to be like the deepest."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....model.target import Target
from ....vertices.counting import ceil_div
from ....vertices.dtypes import DType
from ....vertices.table import VertexVariant
from ...builder.sweeps import vertex_cycles
from ...lowering.decisions import MOST_STAGES
from ...nodes.kinds import Arg
from ...problem.constraints import Pin
from ...support.tables import classes, total
from .bands import host_tiles
from .lowering import IndexJob
from .parts import Parts, ranks
from .scans import arg_cycles, arg_vertex, copy_vertex
from .trees import Hosts, IndexStage, Scan

_LEVELS = (2, 3, 4)  # a factor is offered that would finish in so many equal stages
_DEEPEST = 4  # stages of a tree, unless a limit on the fan-in or a pin needs more
_QUICK_TO_COUNT = 1 << 18  # pieces of a stage; one with more is a last resort
_WORD = DType.FLOAT.size


@dataclass(frozen=True)
class State:
    """What is left after so many `stages`: `sets` open sets, with `turns` parts on `chips` chips each."""

    stages: int
    sets: int
    turns: int
    values: int
    """The most values of one set."""
    part_values: int
    """The most values of one set in one part."""
    held: int
    """The most values on one tile."""
    chips: int
    of_elements: bool = False
    in_columns: bool = False


@dataclass(frozen=True)
class Arc:
    """A stage from one state to the next, or to the end. It seems to break so many constraints: `faults`."""

    source: State
    stage: IndexStage
    result: State | None
    cycles: int
    faults: int


def state_of(job: IndexJob, parts: Parts) -> State:
    """The state in which these parts are open, before any stage."""
    target = job.problem.target
    group, rank = ranks(parts, np.zeros_like(parts.tile))
    edges = np.concatenate([parts.out + parts.sets, parts.out])
    changes = np.concatenate([-parts.count, parts.count])[edges.argsort(kind="stable")]
    on_chips, _ = classes(group, parts.tile // target.tiles)
    of_elements = parts.are_elements
    return State(
        stages=0,
        sets=int(parts.outputs.replace(tile=0).united().size.sum()),
        turns=job.x.view.depth if of_elements else int(rank.max()) + 1,
        values=int(changes.cumsum().max()),
        part_values=1 if of_elements else int(parts.count.max()),
        held=int(total(parts.tile, parts.sets * parts.count, target.total_tiles).max()),
        chips=int(np.bincount(group[on_chips]).max()),
        of_elements=of_elements,
        in_columns=bool(((parts.set_step == 1) & (parts.sets > 1)).any()) or not parts.are_runs,
    )


def scan_cycles(
    target: Target, variant: VertexVariant, runs: int, values: int, of_winners: bool, merges: bool = True
) -> int:
    """About the cycles in which a tile scans so many runs of so many values, whole or cut."""
    workers = target.workers
    whole = target.pass_cycles(ceil_div(runs, workers) * arg_cycles(variant, values, of_winners))
    if runs >= workers:
        one_more_start = arg_cycles(variant, 1, of_winners)
        shared = runs * arg_cycles(variant, values, of_winners) // workers + one_more_start
    else:
        shared = arg_cycles(variant, ceil_div(runs * values, workers), of_winners)
    merging = target.pass_cycles(arg_cycles(variant, ceil_div(workers, runs) + 1, True)) if merges else 0
    return int(min(whole, target.pass_cycles(shared) + merging))


def rough_cycles(target: Target, node: Arg, sets: int, values: int, in_rows: bool, tiles: int) -> int:
    """About the cycles of a tree. A tile has so many `values` of its `sets`, each on so many `tiles`."""
    variant = arg_vertex(target, node.op, node.args[0].dtype)
    cycles = scan_cycles(target, variant, sets, values, of_winners=False, merges=tiles == 1)
    if not in_rows:
        cycles += int(target.fabric.cycles(sets * values * _WORD))
    if tiles == 1:
        return cycles
    width = ceil_div(sets, tiles)

    def merging(levels: int) -> int:
        fan_in = math.ceil(tiles ** (1 / levels))
        exchange = int(target.fabric.cycles(2 * width * fan_in * _WORD))
        return levels * (exchange + scan_cycles(target, variant, width, fan_in, of_winners=True))

    return cycles + min(map(merging, (1, *_LEVELS)))


class StageGraph:
    """The arcs of a job, whose first exchange follows so many others of its plan."""

    def __init__(self, job: IndexJob, exchanges_before: int) -> None:
        self._job = job
        self._target = job.problem.target
        self._constraints = job.problem.constraints
        self._before = exchanges_before
        self._pins: Mapping[int, Pin] = {
            pin.stage - exchanges_before: pin
            for pin in self._constraints.pins
            if pin.stage > exchanges_before
        }
        hosts = host_tiles(job.problem)
        self._hosts = len(hosts)
        self._room = int(np.median(job.problem.room[hosts]))
        self._vertex = arg_vertex(self._target, job.op, DType.FLOAT)
        self._most_wanted = 0
        if job.wanted is not None:
            self._most_wanted = int(total(job.wanted.tile, job.wanted.size, self._target.total_tiles).max())

    def arcs_from(self, states: list[State]) -> list[Arc]:
        """Every arc that can be reached from these states. Arcs of later stages come later."""
        arcs: list[Arc] = []
        while states:
            new = [
                self._arc(state, stage) for state in dict.fromkeys(states) for stage in self._stages(state)
            ]
            states = [arc.result for arc in new if arc.result]
            arcs += new
        return arcs

    def closing_faults(self, stages: int, closes: bool) -> int:
        """The constraints broken by ending after so many stages, and a copy if the tree `closes` with one."""
        exchanges, most = stages + (1 if closes else 0), self._constraints.max_stages
        too_many = 0 if most is None else max(self._before + exchanges - most, 0)
        return too_many + sum(stage > exchanges for stage in self._pins)

    def _stages(self, state: State) -> Iterator[IndexStage]:
        pin = self._pins.get(state.stages + 1)
        width = pin.width if pin and pin.width else 0
        for copies in (False, True) if state.in_columns else (False,):
            scan = Scan(copies=copies)
            if self._job.wanted is not None:
                yield IndexStage(state.turns, 0, Hosts.WANTED, scan)
            for hosts in (Hosts.ANY, Hosts.NEAR, Hosts.ON_CHIP) if self._target.chips > 1 else (Hosts.ANY,):
                if hosts is Hosts.ON_CHIP and (state.chips == 1 or state.turns <= state.chips):
                    continue
                turns = ceil_div(state.turns, state.chips) if hosts is Hosts.ON_CHIP else state.turns
                for factor in self._factors(state, turns, pin):
                    if hosts is Hosts.ON_CHIP and state.of_elements and factor == turns:
                        factor = state.turns  # a chip's elements need not start on a multiple of their number
                    yield IndexStage(factor, width, hosts, scan)

    def _factors(self, state: State, turns: int, pin: Pin | None) -> list[int]:
        factors = {turns}
        if state.stages + 1 < max(_DEEPEST, *self._pins, 0):
            factors |= {math.ceil(turns ** (1 / levels)) for levels in _LEVELS[: _DEEPEST - state.stages - 1]}
            if any(stage > state.stages + 1 for stage in self._pins):
                factors.add(2)
        if state.of_elements:  # bands that give every tile one set, or a few, or as many as it has now
            per_tile = ceil_div(state.sets * state.values, self._hosts)
            factors |= {ceil_div(state.values, max(self._hosts // state.sets, 1))}
            factors |= {per_tile >> shift for shift in range(0, per_tile.bit_length(), 2)}
        if (most := self._constraints.max_fan_in) and state.stages + 1 < MOST_STAGES:
            allowed = most // state.part_values
            factors = {factor for factor in factors if factor <= allowed} | {turns, allowed}
        if pin and pin.factor:
            factors.add(pin.factor // state.part_values)
        return sorted(factor for factor in factors if factor == turns or 1 < factor < turns)

    def _arc(self, state: State, stage: IndexStage) -> Arc:
        target, on_chip = self._target, stage.hosts is Hosts.ON_CHIP
        sides = state.chips if on_chip else 1
        bands = sides * ceil_div(ceil_div(state.turns, sides), stage.factor)
        fan_in = min(stage.factor * state.part_values, ceil_div(state.values, sides))
        width = max(ceil_div(state.sets * bands, self._hosts), min(stage.width, state.sets * bands))
        if stage.hosts is Hosts.WANTED:
            width = min(self._most_wanted, state.sets)

        arrays = 1 if state.of_elements else 2
        dtype = self._job.x.dtype if state.of_elements and stage.scan.copies else DType.FLOAT
        values = width * fan_in
        moved = max(values, state.held) * arrays * dtype.size
        if stage.scan.copies:
            messages = arrays * (fan_in + ceil_div(state.held, width))
        else:
            messages = arrays * (values + state.held) // (1 if state.in_columns else self._run(state, fan_in))
        cycles = self._exchange_cycles(state, stage, moved, messages // 2, arrays * dtype.size)
        cycles += scan_cycles(target, self._vertex, width, fan_in, not state.of_elements)
        needed = (values + state.held) * arrays * dtype.size + messages * target.message_bytes
        if stage.scan.copies:
            each = vertex_cycles(copy_vertex(target, dtype), 1)
            cycles += int(target.pass_cycles(ceil_div(values * arrays, target.workers) * each))
        elif state.of_elements and self._job.x.dtype is DType.HALF:
            cycles += target.launch_cycles + state.held // 2

        pin, most = self._pins.get(state.stages + 1), self._constraints.max_fan_in
        pieces = state.sets * bands * min(fan_in, ceil_div(self._hosts, bands)) // width
        faults = [
            needed > self._room,
            pieces > _QUICK_TO_COUNT,
            most is not None and fan_in * ceil_div(width, state.sets) > most,  # a tile may have several bands
            pin is not None and (pin.factor not in (None, fan_in) or pin.width not in (None, width)),
        ]
        if bands > 1:
            after = State(state.stages + 1, state.sets, bands, bands, 1, width, min(state.chips, bands))
            return Arc(state, stage, replace(after, in_columns=width > 1), cycles, sum(faults))
        closes = self._job.wanted is not None and stage.hosts is not Hosts.WANTED
        if closes:
            cycles += int(target.fabric.cycles(max(self._most_wanted, width) * _WORD))
        return Arc(state, stage, None, cycles, sum(faults) + self.closing_faults(state.stages + 1, closes))

    @staticmethod
    def _run(state: State, fan_in: int) -> int:
        """The values in one transfer, where sets are rows."""
        return min(fan_in, state.held) if state.of_elements else state.part_values

    def _exchange_cycles(self, state: State, stage: IndexStage, moved: int, messages: int, size: int) -> int:
        """An exchange with so many bytes and messages on the busiest port, of values of this `size`."""
        target = self._target
        stays = stage.hosts is Hosts.ON_CHIP or (stage.hosts is Hosts.NEAR and state.chips == 1)
        if target.chips == 1 or stays:
            return int(target.fabric.cycles(moved, messages))
        crossing = state.sets * state.values * size * (state.chips - 1) / state.chips / target.chips
        hops = max(state.chips // 2, 1)
        return int(target.fabric.cycles(moved, messages, crossing / target.link_bytes_per_cycle, hops))
