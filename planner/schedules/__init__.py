"""The program behind a plan, as arrays and as a file."""

from .reading import load_schedule, schedule_from_dict
from .schedule import Compute, Exchange, JointSchedule, Kind, Schedule

__all__ = ["Compute", "Exchange", "JointSchedule", "Kind", "Schedule", "load_schedule", "schedule_from_dict"]
