"""Every setting of a problem: one row gives its flag, its column in a list, and its name in a sweep.

A setting of the group `REDUCTION`, `TARGET`, `LINEAR` or `CONSTRAINTS` is passed under its own name to
`Reduction`, `Target`, `Linear` or `Constraints`. So a new field of one of those needs only its row here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

from ...model.target import TARGET_FIELDS
from ...vertices.names import spelling
from ..problem.composite_ops import DEFAULT_EPSILON, Composite
from .by_name import for_each, from_texts
from .cells import flag_cell, real_cell, sizes_cell, whole_cell, word_cell
from .element_types import type_cell
from .file_cells import layout_cell, temp_bytes_cell, temp_bytes_flag
from .formulas import inputs_cell
from .strategies import strategy_cell


class Group(Enum):
    """What a setting is a part of."""

    REDUCTION = auto()
    FORMULA = auto()
    TARGET = auto()
    LAYOUTS = auto()
    LINEAR = auto()
    SEARCH = auto()
    CONSTRAINTS = auto()


def _unchanged(value: Any) -> Any:
    return value


_CELL_OF_TYPE: dict[type, Callable[[Any], Any]] = {int: whole_cell, float: real_cell, bool: flag_cell}


@dataclass(frozen=True)
class Setting:
    """One value that a user can give."""

    name: str
    group: Group
    help: str | None
    """The help of its flag. Without one, it has no flag."""
    type: type = str
    metavar: str | None = None
    """What stands for the value in the help, if its type does not say enough."""
    from_cell: Callable[[Any], Any] | None = None
    """Reads a cell of a list or a value of a sweep, if its type does not say enough."""
    from_flag: Callable[[Any], Any] = _unchanged
    """Turns what the flag was given, which is a list if it `repeats`, into the value."""
    repeats: bool = False
    """Whether its flag may be given several times."""
    several: bool = False
    """Whether a flag that `repeats` also takes several values at once."""
    flag: str | None = None
    """Its flag, if that is not its name with dashes."""
    poplibs_flag: str | None = None
    """A second spelling of its flag: that of PopLibs' `reduce_op`."""
    aliases: tuple[str, ...] = ()
    """Other names of its column, without marks or capitals, the likeliest first."""
    has_commas: bool = False
    """Whether a value may hold commas, so that a sweep's values are separated by semicolons."""
    has_semicolons: bool = False
    """Whether a value may hold semicolons too, so that a sweep takes one value from each flag."""
    by_name: bool = False
    """Whether it may have a value for each of a formula's inputs or results, with a flag for each."""
    may_be_table: bool = False
    """Whether its value in a JSON or TOML list may be a table, which is then no row."""

    def read_cell(self, value: Any) -> Any:
        """The value that a cell stands for. What is not text is left for the planner to check."""
        read = self.from_cell or _CELL_OF_TYPE.get(self.type, _unchanged)
        return for_each(value, read) if self.by_name else read(value)

    def read_flag(self, value: Any) -> Any:
        """The value that the flag stands for."""
        return from_texts(value) if self.by_name else self.from_flag(value)


def _tiles_cell(value: Any) -> Any:
    return [value] if isinstance(value, int) else value


def _pins_cell(value: Any) -> Any:
    return re.split(r"[;\s]+(?=[0-9]+\s*:)", value) if isinstance(value, str) else value


_POPLIBS_TARGET_FLAGS = {"tiles": "--tiles-per-ipu", "chips": "--ipus"}
_TARGET_ALIASES = {
    "tiles": ("tilesperipu",),
    "chips": ("ipus",),
    "exchange_bytes_per_cycle": ("exchangerate",),
    "sync_cycles": ("sync",),
    "data_path_bits": ("datapath",),
}

_ROWS = (
    Setting(
        "shape",
        Group.REDUCTION,
        'such as 4,3136,8 or 4x3136x8 or "(4, 3136, 8)"',
        from_cell=sizes_cell,
        has_commas=True,
    ),
    Setting(
        "axes",
        Group.REDUCTION,
        "the axes to reduce, such as 1 or 0,-1; all; or '' for none",
        from_cell=sizes_cell,
        poplibs_flag="--dims",
        aliases=("axis", "reduceaxes", "reductionaxes", "reducedims", "reductiondims", "dims", "dim"),
        has_commas=True,
    ),
    Setting(
        "op",
        Group.REDUCTION,
        "add (default), mean, square_add, log_add, mul, max, min, logical_and, logical_or; "
        f"or a composite: {', '.join(Composite)}",
        from_cell=word_cell,
        poplibs_flag="--operation",
        aliases=("operation",),
    ),
    Setting(
        "dtype",
        Group.REDUCTION,
        "half (or bfloat16, planned as half), float (default), int, unsigned or bool; "
        "in a formula, of the inputs that name no type",
        metavar="TYPE",
        from_cell=type_cell,
        poplibs_flag="--type",
        aliases=("datatype", "type"),
    ),
    Setting(
        "out_dtype",
        Group.REDUCTION,
        "of the result (default: that of the input); for one of a formula's, such as y=half",
        metavar="TYPE",
        from_cell=type_cell,
        by_name=True,
        may_be_table=True,
    ),
    Setting(
        "partials_type",
        Group.REDUCTION,
        "of intermediate results (default: float for half arithmetic)",
        metavar="TYPE",
        from_cell=type_cell,
    ),
    Setting("scale", Group.REDUCTION, "multiplies the result; for log_add, is added to it", float),
    Setting("update", Group.REDUCTION, "combine the result with the old output", bool),
    Setting(
        "epsilon",
        Group.REDUCTION,
        f"of layer_norm and rms_norm (default: {DEFAULT_EPSILON})",
        float,
        aliases=("eps",),
    ),
    Setting(
        "fast_math",
        Group.REDUCTION,
        "allow a composite or a formula quicker methods that are less accurate than float on some data",
        bool,
    ),
    Setting(
        "formula",
        Group.FORMULA,
        "such as 'm = max(x, -1, keepdims=True); y = exp(x - m)', which is parsed and never executed; "
        "or the name of one in the library, such as layer_norm or softmax_grad",
        metavar="TEXT",
        has_semicolons=True,
    ),
    Setting(
        "inputs",
        Group.FORMULA,
        "an input of the formula, such as x=512x768:half; give several, or repeat it",
        metavar="NAME=SHAPE:TYPE",
        from_cell=inputs_cell,
        repeats=True,
        several=True,
        flag="--input",
        aliases=("input",),
        has_commas=True,
        may_be_table=True,
    ),
    Setting("target", Group.TARGET, "mk1, mk2, bow, or a TOML or JSON file", may_be_table=True),
    *(
        Setting(
            name,
            Group.TARGET,
            field.meaning,
            field.type,
            metavar="NAME" if field.type is str else None,
            from_cell=spelling if field.type is str else None,
            poplibs_flag=_POPLIBS_TARGET_FLAGS.get(name),
            aliases=_TARGET_ALIASES.get(name, ()),
        )
        for name, field in TARGET_FIELDS.items()
    ),
    Setting("vertices", Group.TARGET, None, may_be_table=True),
    Setting(
        "layout",
        Group.LAYOUTS,
        "linear (default), free, partials, split-k, grid:B0,B1,..., shard:AXIS (over the chips) "
        "or a JSON file; "
        "for one input of a formula, such as x=grid:1,768, and repeated for others",
        from_cell=partial(layout_cell, "layout"),
        by_name=True,
        has_commas=True,
        may_be_table=True,
    ),
    Setting(
        "out_layout",
        Group.LAYOUTS,
        "free (default), linear, tile:N, consumers, replicated, each-chip, shard:AXIS, grid:B0,B1,... "
        "or a JSON file; "
        "or input, the default where the result has the input's shape; "
        "for one result of a formula, such as y=input, and repeated for others",
        metavar="LAYOUT",
        from_cell=partial(layout_cell, "out_layout"),
        by_name=True,
        has_commas=True,
        may_be_table=True,
    ),
    Setting(
        "strategy",
        Group.SEARCH,
        "best, popops, conv, balanced, single-stage, two-stage, binary-tree, gather, another registered "
        "name, module:function or file.py:function",
        metavar="SPEC",
        from_cell=strategy_cell,
    ),
    Setting(
        "time_limit",
        Group.SEARCH,
        "of each search, which then gives the best plan so far",
        float,
        metavar="SECONDS",
    ),
    Setting(
        "effort",
        Group.SEARCH,
        "default, or draft for a search that is about three times as quick and gives up a few percent; "
        "limits that a plan has hit may follow or stand alone, such as 'beam=8000 counting=500'",
        metavar="NAME",
        may_be_table=True,
    ),
    Setting("grain_size", Group.LINEAR, "of the linear layout", int),
    Setting("min_elements_per_tile", Group.LINEAR, "of the linear layout", int),
    Setting("max_stages", Group.CONSTRAINTS, "stages with an exchange", int),
    Setting("max_fan_in", Group.CONSTRAINTS, "partials of one output gathered in one exchange", int),
    Setting(
        "max_temp_bytes",
        Group.CONSTRAINTS,
        "beyond the input, on any tile; or one per tile, with commas or in a JSON file",
        metavar="N",
        from_cell=temp_bytes_cell,
        from_flag=temp_bytes_flag,
    ),
    Setting(
        "use_tiles",
        Group.CONSTRAINTS,
        "such as 0-63,128: the only tiles that may work, besides input's and output's",
        metavar="TILES",
        from_cell=_tiles_cell,
        has_commas=True,
    ),
    Setting(
        "pins",
        Group.CONSTRAINTS,
        "such as 1:factor=8 or 2:width=4; may be repeated",
        metavar="PIN",
        from_cell=_pins_cell,
        repeats=True,
        flag="--pin",
        aliases=("pin",),
        has_commas=True,
        may_be_table=True,
    ),
    Setting(
        "method",
        Group.CONSTRAINTS,
        "the only method for a composite or a formula, such as two-pass; compare lists them",
        metavar="NAME",
    ),
    Setting("constraints", Group.CONSTRAINTS, None, may_be_table=True),
)
SETTINGS = {setting.name: setting for setting in _ROWS}


def settings_of(*groups: Group) -> list[Setting]:
    """The settings of these groups, in the order of the table."""
    return [setting for setting in _ROWS if setting.group in groups]
