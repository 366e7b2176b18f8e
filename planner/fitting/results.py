"""A fitted target, and how far to trust it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from ...model.target import Target
from ..problem.targets import save_target
from ..reports.tables import table
from ..support.files import FilePath, write_atomically
from ..support.wording import counted
from .regression import FOLDS, Uncertainty
from .scatter import Point, fit_page


@dataclass(frozen=True)
class FittedRow:
    """A measurement, and its model cycles: at the start, after the fit, and by a fit that did not see it."""

    name: str
    measured: float
    initial: int
    predicted: int
    held_out: int | None


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit_target` found. An error is the median of |predicted − measured| / measured over the rows."""

    target: Target
    initial: dict[str, float]
    """The free fields before the fit."""
    rows: tuple[FittedRow, ...]
    uncertainty: Uncertainty
    notes: tuple[str, ...] = ()
    """What the reader of the file wants the user to know."""

    @property
    def values(self) -> dict[str, float]:
        """The free fields after the fit."""
        return {name: getattr(self.target, name) for name in self.initial}

    @property
    def error(self) -> float:
        """On the rows that were fitted."""
        return self._error(row.predicted for row in self.rows)

    @property
    def initial_error(self) -> float:
        """Before the fit."""
        return self._error(row.initial for row in self.rows)

    @property
    def held_out_error(self) -> float | None:
        """Cross-validated: each row is predicted by a fit that did not see it. `None` for a single row."""
        return self._error(row.held_out or 0 for row in self.rows) if len(self.rows) > 1 else None

    def _error(self, cycles: Iterable[int]) -> float:
        return median(abs(each / row.measured - 1) for each, row in zip(cycles, self.rows, strict=True))

    @property
    def warnings(self) -> list[str]:
        """What the data leaves open."""
        confounded = [
            f"the data cannot tell {', '.join(group[:-1])} and {group[-1]} apart: other values of them fit "
            "about as well; fix one, or add rows in which they weigh differently"
            for group in self.uncertainty.confounded
        ]
        unused = "the data cannot tell the value of {}: no row's cycles depend on it near the fit"
        return confounded + list(map(unused.format, self.uncertainty.unused))

    def to_dict(self) -> dict[str, Any]:
        """What `fit --json` prints."""
        return {
            "target": self.target.to_dict(saving=False),
            "free": list(self.initial),
            "error": self.error,
            "held_out_error": self.held_out_error,
            "initial_error": self.initial_error,
            "standard_errors": self.uncertainty.standard_errors,
            "confounded": list(map(list, self.uncertainty.confounded)),
            "unused": list(self.uncertainty.unused),
            "warnings": self.warnings,
            "rows": list(map(asdict, self.rows)),
        }

    def save(self, path: FilePath) -> None:
        """Writes the target as a TOML file, or as JSON if the name ends in `.json`."""
        save_target(self.target, path, f"Fitted: {', '.join(self.initial)}. {self._summary()}")

    def to_html(self) -> str:
        """A page with predicted against measured cycles, which needs no other file."""
        points = [Point(row.name, row.measured, row.initial, row.predicted) for row in self.rows]
        return fit_page(self._summary(), self.warnings, self._fields(), points)

    def save_report(self, path: FilePath) -> None:
        """Writes `to_html`."""
        write_atomically(path, self.to_html())

    def _fields(self) -> tuple[list[str], list[list[str]]]:
        errors = self.uncertainty.standard_errors
        rows = [
            [
                name,
                f"{self.initial[name]:,}",
                f"{value:,}",
                "-" if errors[name] is None else f"{errors[name]:,.2f}",
            ]
            for name, value in self.values.items()
        ]
        return ["field", "before", "fitted", "standard error"], rows

    def _summary(self) -> str:
        count = len(self.rows)
        text = f"Median error on {counted(count, 'row')}: {self.error:.1%}"
        if self.held_out_error is not None:
            method = f"{FOLDS}-fold cross-validation" if count > FOLDS else "leaving one out"
            text += f"; held out ({method}) {self.held_out_error:.1%}"
        return f"{text}; before the fit {self.initial_error:.1%}."

    def __str__(self) -> str:
        return f"{table(*self._fields()).rstrip()}\n\n{self._summary()}"
