"""What one vertex costs: element types, operations, the tile, and PopLibs' estimators."""

from .broadcasts import broadcast_scalar, broadcast_scalar_2d, compare_and_cast
from .casts import cast, cast_2d, cast_single_worker
from .counting import Estimate
from .dtypes import DType
from .elementwise import binary, binary_2d, unary, unary_2d
from .fills import fill, fill_2d
from .multi_slices import multi_slice, multi_update, multi_update_op
from .operations import Op
from .reduce import continuous_reduce, regions_reduce, single_reduce, strided_reduce
from .scaled import scaled_add, scaled_add_2d
from .tile import Tile
from .vector_broadcasts import broadcast_inner, broadcast_inner_2d, broadcast_outer

__all__ = [
    "DType",
    "Estimate",
    "Op",
    "Tile",
    "binary",
    "binary_2d",
    "broadcast_inner",
    "broadcast_inner_2d",
    "broadcast_outer",
    "broadcast_scalar",
    "broadcast_scalar_2d",
    "cast",
    "cast_2d",
    "cast_single_worker",
    "compare_and_cast",
    "continuous_reduce",
    "fill",
    "fill_2d",
    "multi_slice",
    "multi_update",
    "multi_update_op",
    "regions_reduce",
    "scaled_add",
    "scaled_add_2d",
    "single_reduce",
    "strided_reduce",
    "unary",
    "unary_2d",
]
