"""What one vertex costs: element types, operations, the tile, and PopLibs' estimators."""

from .broadcasts import broadcast_scalar, broadcast_scalar_2d, compare_and_cast
from .casts import cast, cast_2d, cast_single_worker
from .catalogue import FAMILIES, estimate, find_vertex
from .counting import Estimate
from .dtypes import DType
from .dynamic_slices import dynamic_slice, dynamic_slice_2d, sequence_slice
from .elementwise import binary, binary_2d, unary, unary_2d
from .entries import Vertex
from .fills import fill, fill_2d
from .gfloat import gfloat_round, gfloat_unpack
from .histograms import histogram, histogram_2d
from .miscellany import encode_one_hot, iota, normalise_image, pick_scalars, spline_basis, spline_weighting
from .multi_slices import multi_slice, multi_update, multi_update_op
from .multiplies import hadamard_product, scalar_multiply, scalar_multiply_2d
from .nan_checks import has_nan, has_nan_2d
from .operations import Op
from .reduce import continuous_reduce, regions_reduce, single_reduce, strided_reduce
from .scaled import scaled_add, scaled_add_2d
from .selects import clamp, select, select_regions, select_scalars
from .sorts import compare_and_swap, heap_sort
from .tile import Tile
from .vector_broadcasts import broadcast_inner, broadcast_inner_2d, broadcast_outer

__all__ = [
    "FAMILIES",
    "DType",
    "Estimate",
    "Op",
    "Tile",
    "Vertex",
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
    "clamp",
    "compare_and_cast",
    "compare_and_swap",
    "continuous_reduce",
    "dynamic_slice",
    "dynamic_slice_2d",
    "encode_one_hot",
    "estimate",
    "fill",
    "fill_2d",
    "find_vertex",
    "gfloat_round",
    "gfloat_unpack",
    "hadamard_product",
    "has_nan",
    "has_nan_2d",
    "heap_sort",
    "histogram",
    "histogram_2d",
    "iota",
    "multi_slice",
    "multi_update",
    "multi_update_op",
    "normalise_image",
    "pick_scalars",
    "regions_reduce",
    "scalar_multiply",
    "scalar_multiply_2d",
    "scaled_add",
    "scaled_add_2d",
    "select",
    "select_regions",
    "select_scalars",
    "sequence_slice",
    "single_reduce",
    "spline_basis",
    "spline_weighting",
    "strided_reduce",
    "unary",
    "unary_2d",
]
