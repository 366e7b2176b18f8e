"""What one vertex costs: element types, operations, the tile, and PopLibs' estimators."""

from .counting import Estimate
from .dtypes import DType
from .operations import Op
from .reduce import continuous_reduce, regions_reduce, single_reduce, strided_reduce
from .tile import Tile

__all__ = [
    "DType",
    "Estimate",
    "Op",
    "Tile",
    "continuous_reduce",
    "regions_reduce",
    "single_reduce",
    "strided_reduce",
]
