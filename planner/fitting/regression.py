"""Robust least squares for the free fields, its cross-validation, and what the data leaves open.

The unknowns are times: a rate stands as its inverse, cycles per byte. Cycles are then convex and piecewise
linear in them. The residual of a row is the logarithm of predicted over measured, so that a short
measurement counts as much as a long one, and a soft L1 loss keeps outliers from pulling the fit. A port
takes the longer of its bytes and its messages, so a field can be hidden at one starting point and decisive
at another; hence several starts.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.sparse.csgraph import connected_components

from ...model.target import TARGET_FIELDS
from .loads import RATES, Predictor, Reals

FOLDS = 10
_STARTS = 6
_OUTLIER = 0.03  # the relative error beyond which a row's pull stops growing
_PRIOR = 1e-3  # a faint pull to the starting target, which settles whatever the data does not
_DIGITS = 4
_ENTANGLED = 10  # a field's variance is this many times what it would be, were the others known
_VAGUE = 0.25  # a standard error above this share of the value
_SINGULAR = 1e6


@dataclass(frozen=True)
class Uncertainty:
    """How well the rows determine the fields."""

    standard_errors: dict[str, float | None]
    """`None` for a field that they do not determine."""
    unused: tuple[str, ...]
    """Fields on which no row's cycles depend."""
    confounded: tuple[tuple[str, ...], ...]
    """Groups of fields that can be traded against each other."""


class Regression:
    """Fits the fields in `start` so that `predictor` gives `measured`."""

    def __init__(self, predictor: Predictor, measured: Reals, start: Mapping[str, float]) -> None:
        self.predictor, self.measured, self.names = predictor, measured, tuple(start)
        self._is_rate = np.isin(self.names, RATES)
        limits = [self._flipped([getattr(TARGET_FIELDS[n], end) for n in start]) for end in ("least", "most")]
        self._lower, self._upper = np.minimum(*limits), np.maximum(*limits)
        self._start = self._flipped(list(start.values()))
        self._scale = self._typical_times()

    def _flipped(self, values: Reals | list[float]) -> Reals:
        """Times from fields, or fields from times."""
        return np.asarray(np.asarray(values, float) ** np.where(self._is_rate, -1, 1))

    def _cycles(self, times: Reals) -> Reals:
        return self.predictor.cycles(dict(zip(self.names, self._flipped(times).tolist(), strict=True)))

    def _typical_times(self) -> Reals:
        """For each field, about the most that it can be: then it alone would explain some of the rows."""
        scales, huge = [], 1e12
        for unit in np.eye(len(self.names)):
            weight = np.round(self._cycles(self._lower + huge * unit) / huge, 3)
            shares = self.measured[weight > 0] / weight[weight > 0]
            scales.append(np.quantile(shares, 0.1) if len(shares) else max(1, self._start @ unit))
        return np.array(scales)

    def _residuals(self, times: Reals) -> Reals:
        return np.log(np.maximum(self._cycles(times), 1e-3) / self.measured)

    def solve(self, rows: NDArray[np.bool_] | slice = slice(None)) -> dict[str, float]:
        """The fields that fit these rows best, as a target can hold them."""

        def residuals(scaled: Reals) -> Reals:
            pull = _PRIOR * (scaled - self._start / self._scale)
            return np.concatenate([self._residuals(scaled * self._scale)[rows], pull])

        bounds = self._lower / self._scale, self._upper / self._scale
        others = np.random.default_rng(0).uniform(0.05, 1, (_STARTS - 2, len(self.names)))
        starts = np.clip([self._start / self._scale, np.ones(len(self.names)), *others], *bounds)
        tried = [least_squares(residuals, x, bounds=bounds, loss="soft_l1", f_scale=_OUTLIER) for x in starts]
        times = min(tried, key=lambda result: result.cost).x * self._scale
        times = np.where(self._unused(times), self._start, times)
        return {
            name: _held(name, value) for name, value in zip(self.names, self._flipped(times), strict=True)
        }

    def held_out(self) -> Reals:
        """For each row, the cycles that a fit to the other folds predicts. Ten rows or fewer: one a fold."""
        fold = np.random.default_rng(0).permutation(len(self.measured)) % FOLDS
        predicted = np.zeros(len(fold))
        for number in np.unique(fold):
            left_out = fold == number
            predicted[left_out] = self.predictor.cycles(self.solve(~left_out), rounded=True)[left_out]
        return predicted

    def _slopes(self, times: Reals) -> Reals:
        """How each row's residual grows with each field's time."""
        steps, here = 1e-6 * self._scale, self._residuals(times)
        return np.column_stack([self._residuals(times + step) - here for step in np.diag(steps)]) / steps

    def _unused(self, times: Reals) -> NDArray[np.bool_]:
        """The fields that change no row, neither here nor back at their starting value."""
        here, restored = self._cycles(times), np.where(np.eye(len(times)), self._start, times)
        same = np.array([np.array_equal(here, self._cycles(each)) for each in restored])
        return np.asarray(same & ~self._slopes(times).any(axis=0))

    def uncertainty(self, values: Mapping[str, float]) -> Uncertainty:
        """The usual linear estimate: from the slopes at the fit, and the spread of the residuals."""
        times = self._flipped([values[name] for name in self.names])
        slopes = self._slopes(times)
        length = np.linalg.norm(slopes, axis=0)
        used, unit = length > 0, slopes / np.where(length > 0, length, 1)
        covariance = np.linalg.inv(unit.T @ unit + 1e-10 * np.eye(len(times)))
        inflation = np.diag(covariance)
        spare = len(self.measured) - used.sum()
        noise = np.sqrt((self._residuals(times) ** 2).sum() / max(1, spare))
        error = noise * np.sqrt(inflation) / np.where(used, length, 1)

        entangled = used & (inflation > _ENTANGLED)
        vague = (inflation > _SINGULAR) | (error > _VAGUE * np.maximum(times, 0.1 * self._scale))
        related = np.abs(covariance) > 0.3 * np.sqrt(np.outer(inflation, inflation))
        group = connected_components(related & np.outer(entangled & vague, entangled), directed=False)[1]
        names = np.array(self.names)
        groups = [tuple(names[group == number].tolist()) for number in np.unique(group)]
        error[self._is_rate] /= times[self._is_rate] ** 2
        known = used & (inflation <= _SINGULAR) & (spare > 0)
        return Uncertainty(
            {name: _short(e) if ok else None for name, e, ok in zip(self.names, error, known, strict=True)},
            tuple(names[~used].tolist()),
            tuple(each for each in groups if len(each) > 1),
        )


def _short(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")


def _held(name: str, value: float) -> float:
    """The nearest value that the field can have, without digits that mean nothing."""
    field = TARGET_FIELDS[name]
    if field.type is int:
        return round(float(value))
    return min(max(_short(value if name in RATES else round(value, _DIGITS)), field.least), field.most)
