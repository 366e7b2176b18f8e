"""The errors that are not bad input. Bad input is a plain `ValueError`."""

from collections.abc import Mapping


class NoPlanError(Exception):
    """No plan was found.

    `conflict` names a smallest set of constraints that clash, and `nearest` gives for each the closest value
    that would work with the others unchanged. `limits_hit` names the effort limits that may have hidden a
    plan.
    """

    def __init__(
        self,
        message: str,
        conflict: tuple[str, ...] = (),
        nearest: Mapping[str, object] | None = None,
        limits_hit: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message)
        self.limits_hit = limits_hit
        self.conflict = conflict
        self.nearest = dict(nearest or {})


class OutOfTimeError(NoPlanError):
    """The time limit ran out before any plan was found."""


class StrategyError(ValueError):
    """A user's strategy raised an error of its own, which `cause` describes."""

    def __init__(self, strategy: str, cause: str) -> None:
        super().__init__(strategy, cause)
        self.strategy = strategy
        self.cause = cause

    def __str__(self) -> str:
        return f"strategy {self.strategy} failed: {self.cause}"


class CheckError(Exception):
    """A well-formed schedule breaks a rule of the machine, or computes the wrong result."""


class DoesNotFitError(NoPlanError, ValueError):
    """The input alone is too large for the tiles that are to hold it: bad input for which no plan exists."""
