"""The program behind a plan, as arrays and as a file."""

from ..steps.tables import Compute, Exchange, Kind
from .reading import load_schedule, schedule_from_dict
from .schedule import JointSchedule, Schedule

__all__ = ["Compute", "Exchange", "JointSchedule", "Kind", "Schedule", "load_schedule", "schedule_from_dict"]
