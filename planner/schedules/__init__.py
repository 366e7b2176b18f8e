"""The program behind a plan, as arrays and as a file."""

from .schedule import JointSchedule, Schedule, load_schedule, schedule_from_dict
from .steps import Compute, Exchange, Kind

__all__ = ["Compute", "Exchange", "JointSchedule", "Kind", "Schedule", "load_schedule", "schedule_from_dict"]
