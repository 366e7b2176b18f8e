"""The sizes beyond which a schedule is not replayed. Each is checked before its memory is taken."""

MAX_BUFFER_ELEMENTS = 1 << 40
"""No target has a tile that holds more."""
MAX_BUFFER_SLOTS = 1 << 25
"""Buffers × tiles."""
MAX_STEP_FIGURES = 1 << 27
"""Numbers in the tables of a `Measured`: steps × tiles × (workers + 6)."""
MAX_COUNTED_ELEMENTS = 1 << 46
"""Elements that are held, or handled in one step, for counts to stay exact in 64 bits."""
MAX_HELD_ELEMENTS = 1 << 29
"""Elements in all buffers of all tiles, for a run on data."""
MAX_HANDLED_ELEMENTS = 1 << 32
"""Elements that all steps read or write, for a run on data."""
MAX_REREAD_ELEMENTS = 1 << 24
"""Elements that one vertex reads, if that is more than all buffers hold."""
