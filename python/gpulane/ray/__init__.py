"""GPUs on a Ray cluster: what a node declares, what an actor asks for, and what every node has.

Ray does all the scheduling. Nothing here starts it, and importing this module does not import it.
"""

from ._declaring import node_env, node_resources
from ._inventory import NodeInventory, inventory
from ._options import actor_options
from ._withdrawing import withdraw_lost_gpus
from ._worker import assigned_gpus

__all__ = [
    "NodeInventory",
    "actor_options",
    "assigned_gpus",
    "inventory",
    "node_env",
    "node_resources",
    "withdraw_lost_gpus",
]
