"""The target, and CP-SAT building blocks.

Importing ortools takes half a second, so the names that need it load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .balanced import BalancedEstimate, balanced_reduction
from .chains import best_balanced_chain
from .target import Target

if TYPE_CHECKING:
    from .calls import call
    from .costs import (
        model_cast,
        model_exchange,
        model_fill,
        model_multi_slice,
        model_multi_update,
        model_scaled_add,
    )
    from .sizes import model_ceil_div, model_product, model_split
    from .solving import solve
    from .stages import (
        BalancedChain,
        BalancedStage,
        model_balanced_intertile_reduction,
        model_multistage_reduction,
    )

__all__ = [
    "BalancedChain",
    "BalancedEstimate",
    "BalancedStage",
    "Target",
    "balanced_reduction",
    "best_balanced_chain",
    "call",
    "model_balanced_intertile_reduction",
    "model_cast",
    "model_ceil_div",
    "model_exchange",
    "model_fill",
    "model_multi_slice",
    "model_multi_update",
    "model_multistage_reduction",
    "model_product",
    "model_scaled_add",
    "model_split",
    "solve",
]

_SOLVER_MODULES = ("solving", "calls", "sizes", "costs", "stages")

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
