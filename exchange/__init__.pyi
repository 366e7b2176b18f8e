from .estimates import (
    broadcast_exchange as broadcast_exchange,
    plain_exchange as plain_exchange,
    plain_rate as plain_rate,
    transfer_cycles as transfer_cycles,
)
from .fabric import Fabric as Fabric
