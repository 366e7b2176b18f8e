"""The target, and CP-SAT building blocks.

Importing ortools takes half a second, so the names that need it load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .target import Target

if TYPE_CHECKING:
    from .solving import solve

__all__ = ["Target", "solve"]

_SOLVER_MODULES = ("solving",)

if not TYPE_CHECKING:  # hidden from mypy, which would otherwise accept any name

    def __getattr__(name):
        if name in __all__:
            for module in _SOLVER_MODULES:
                names = vars(import_module(f".{module}", __name__))
                if name in names:
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
