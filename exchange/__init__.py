"""What moving bytes between tiles costs: the planner's model, and PopLibs' estimates."""

from .estimates import broadcast_exchange, plain_exchange, plain_rate, transfer_cycles
from .fabric import Fabric

__all__ = ["Fabric", "broadcast_exchange", "plain_exchange", "plain_rate", "transfer_cycles"]
