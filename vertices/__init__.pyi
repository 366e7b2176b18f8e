from .broadcasts import (
    broadcast_scalar as broadcast_scalar,
    broadcast_scalar_2d as broadcast_scalar_2d,
    compare_and_cast as compare_and_cast,
)
from .casts import cast as cast, cast_2d as cast_2d, cast_single_worker as cast_single_worker
from .catalogue import FAMILIES as FAMILIES, estimate as estimate, find_vertex as find_vertex
from .counting import Estimate as Estimate
from .dtypes import DType as DType
from .dynamic_slices import (
    dynamic_slice as dynamic_slice,
    dynamic_slice_2d as dynamic_slice_2d,
    sequence_slice as sequence_slice,
)
from .elementwise import binary as binary, binary_2d as binary_2d, unary as unary, unary_2d as unary_2d
from .entries import Vertex as Vertex
from .fills import fill as fill, fill_2d as fill_2d
from .gfloat import gfloat_round as gfloat_round, gfloat_unpack as gfloat_unpack
from .histograms import histogram as histogram, histogram_2d as histogram_2d
from .miscellany import (
    encode_one_hot as encode_one_hot,
    iota as iota,
    normalise_image as normalise_image,
    pick_scalars as pick_scalars,
    spline_basis as spline_basis,
    spline_weighting as spline_weighting,
)
from .multi_slices import (
    multi_slice as multi_slice,
    multi_update as multi_update,
    multi_update_op as multi_update_op,
)
from .multiplies import (
    hadamard_product as hadamard_product,
    scalar_multiply as scalar_multiply,
    scalar_multiply_2d as scalar_multiply_2d,
)
from .nan_checks import has_nan as has_nan, has_nan_2d as has_nan_2d
from .operations import Op as Op
from .reduce import (
    continuous_reduce as continuous_reduce,
    regions_reduce as regions_reduce,
    single_reduce as single_reduce,
    strided_reduce as strided_reduce,
)
from .scaled import scaled_add as scaled_add, scaled_add_2d as scaled_add_2d
from .selects import (
    clamp as clamp,
    select as select,
    select_regions as select_regions,
    select_scalars as select_scalars,
)
from .sorts import compare_and_swap as compare_and_swap, heap_sort as heap_sort
from .tile import Tile as Tile
from .vector_broadcasts import (
    broadcast_inner as broadcast_inner,
    broadcast_inner_2d as broadcast_inner_2d,
    broadcast_outer as broadcast_outer,
)
