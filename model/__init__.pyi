from .balanced import BalancedEstimate as BalancedEstimate, balanced_reduction as balanced_reduction
from .calls import call as call
from .chains import best_balanced_chain as best_balanced_chain
from .costs import (
    model_cast as model_cast,
    model_exchange as model_exchange,
    model_fill as model_fill,
    model_multi_slice as model_multi_slice,
    model_multi_update as model_multi_update,
    model_scaled_add as model_scaled_add,
)
from .solving import solve as solve
from .splits import (
    model_ceil_div as model_ceil_div,
    model_product as model_product,
    model_split as model_split,
)
from .stages import (
    BalancedChain as BalancedChain,
    BalancedStage as BalancedStage,
    model_balanced_intertile_reduction as model_balanced_intertile_reduction,
    model_multistage_reduction as model_multistage_reduction,
)
from .target import Target as Target
