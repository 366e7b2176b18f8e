"""The names of the composites: operations made of several reductions and element-wise steps."""

from enum import StrEnum

DEFAULT_EPSILON = 1e-5


class Composite(StrEnum):
    """A composite operation. Means and sums are over the reduction's axes."""

    SOFTMAX = "softmax"
    LOG_SOFTMAX = "log_softmax"
    LAYER_NORM = "layer_norm"
    """(x − mean) / √(variance + epsilon), with no gain or bias."""
    RMS_NORM = "rms_norm"
    """x / √(mean of x² + epsilon)."""
    VARIANCE = "variance"
    """The mean of (x − mean)²."""
    L2_NORM = "l2_norm"
    ABS_ADD = "abs_add"
    ABS_MAX = "abs_max"
    ARGMAX = "argmax"
    """The index of the first greatest element along one axis, as an int."""
    ARGMIN = "argmin"
    """The index of the first least element along one axis, as an int."""

    @property
    def gives_indices(self) -> bool:
        """Whether the result says where an element is, and not what it is."""
        return self in (Composite.ARGMAX, Composite.ARGMIN)

    @property
    def keeps_shape(self) -> bool:
        """Whether the result has the input's shape."""
        return self in (Composite.SOFTMAX, Composite.LOG_SOFTMAX) or self.takes_epsilon

    @property
    def takes_epsilon(self) -> bool:
        """Whether it divides by a root that `epsilon` keeps from zero."""
        return self in (Composite.LAYER_NORM, Composite.RMS_NORM)


_SPELLINGS = {
    Composite.LOG_SOFTMAX: "logsoftmax",
    Composite.LAYER_NORM: "layernorm",
    Composite.RMS_NORM: "rmsnorm",
    Composite.VARIANCE: "var",
    Composite.L2_NORM: "l2 l2norm",
    Composite.ABS_ADD: "l1 l1_norm abs_sum",
    Composite.ABS_MAX: "absmax",
    Composite.ARGMAX: "arg_max",
    Composite.ARGMIN: "arg_min",
}
COMPOSITE_NAMES = {name: op for op in Composite for name in (op.value, *_SPELLINGS.get(op, "").split())}
"""Every spelling of each composite."""

_NEED_FAST_MATH = {
    "one-pass": "it cancels on data that is far off centre: "
    "the variance keeps no digit once the mean is some 4,000 standard deviations",
    "log-add": "it loses a digit for each digit of a set's maximum, and all of them near 1e7",
}


def accuracy_lost(method: str | None) -> str | None:
    """On what data a method is less accurate than float arithmetic, or `None` if it never is."""
    return next(
        (_NEED_FAST_MATH[part] for part in (method or "").split("+") if part in _NEED_FAST_MATH), None
    )
