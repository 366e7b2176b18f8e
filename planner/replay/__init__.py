"""Replays a schedule: checks its rules and its result, counts its cycles, or runs it on data.

Nothing here knows how a schedule was found, so a plan's figures can be held against these.
"""

from .arithmetic import execute
from .timing import Measured, measure
from .verdict import Checked, check

__all__ = ["Checked", "Measured", "check", "execute", "measure"]
