"""The sizes beyond which input is refused at once. All are far above real use."""

MAX_RANK = 32
MAX_ELEMENTS = 1 << 44
MAX_INDICES = 1 << 31
"""Elements along the axis of an argmax or an argmin, whose index is an int."""
MAX_TILES = 1 << 16
MAX_RANGES = 2_000_000
"""Ranges in a mapping that the user lists, or boxes that a layout is cut into."""
MAX_EXCHANGES = 2048
"""In a plan file, over all its rounds."""
MAX_PARCELS = 6_000_000
"""Pairs of a box and a receiver's piece in one stage, each of which is at least one transfer."""
MAX_JOINT = 256
"""Reductions that are planned to run together."""
MAX_INPUTS = 4096
"""The inputs of a formula, and likewise its results."""
MAX_STEPS = 32_768
"""In a formula, with those that no result needs."""
MAX_FORMULA_CHARACTERS = 2_000_000
MAX_NAME_CHARACTERS = 100
MAX_EXPONENT = 64
MAX_FILE_BYTES = 1 << 30
"""A schedule file, after decompression."""
MAX_SMALL_FILE_BYTES = 1 << 26
"""Any other file of ours: a mapping, a plan, a target, a list of problems."""


def require_within(what: str, value: int, limit: int) -> None:
    """Raises `ValueError` if there are more than `limit` of `what`."""
    if value > limit:
        raise ValueError(f"{value:,} {what} are over the limit of {limit:,}")
