"""What moving bytes between tiles costs."""

from .estimates import broadcast_exchange, plain_exchange, plain_rate, transfer_cycles

__all__ = ["broadcast_exchange", "plain_exchange", "plain_rate", "transfer_cycles"]
