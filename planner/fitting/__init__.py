"""Finds numeric fields of a target from measured cycles.

rows of a file → observations → loads → least squares → Fit → text, JSON, a page, a target file
"""

from .fits import fit_target
from .results import Fit

__all__ = ["Fit", "fit_target"]
