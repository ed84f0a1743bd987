"""Reaching Ray, and the names under which a node tells Ray about its GPUs.

Ray counts a node's GPUs as numbered slots that are all alike, and gives a worker whole slots or a fraction of
one. A node's labels say which GPU each slot is, and how much memory a slot stands for.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Mapping
from typing import Any

from .._errors import Error, UnsupportedError

MIB = 1 << 20
MEMORY_RESOURCE = "gpu_memory_mib"
# The MiB that every GPU of the node can give, and then WHOLE_SUFFIX if they cannot be shared.
SIZE_LABEL = "gpulane/gpu-memory-mib"
WHOLE_SUFFIX = "-whole"
NODE_ID_LABEL = "ray.io/node-id"


def slot_label(slot: int) -> str:
    return f"gpulane/gpu-{slot}"


def label_value(gpu_id: str) -> str:
    """A GPU's id in the characters that a label may have."""
    return re.sub(r"[^A-Za-z0-9.-]", "_", gpu_id)[-63:].strip("._-")


def declared_gpus(labels: Mapping[str, str]) -> list[str]:
    """The `label_value` of the GPU in each slot. It is empty for a node that gpulane did not declare."""
    found: list[str] = []
    while value := labels.get(slot_label(len(found))):
        found.append(value)
    return found


def connected_ray(caller: str) -> Any:
    """Return the `ray` module. Many of its functions would start a cluster if there were none."""
    try:
        ray = importlib.import_module("ray")
    except ImportError as error:
        raise UnsupportedError(
            f"gpulane.ray.{caller}() needs Ray, which did not import ({error}). Install the `ray` extra."
        ) from None
    if not ray.is_initialized():
        raise Error(f"gpulane.ray.{caller}() needs a connection to a cluster. Call ray.init() first.")
    return ray
