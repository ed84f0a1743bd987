"""Asking Ray for GPU memory, which it knows only as a fraction of a GPU."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

from .._discovery.choosing import check_count
from .._discovery.sizes import parse_size
from .._display import format_bytes
from .._errors import NoDeviceError
from .._placement.request import memory_size
from ._cluster import MEMORY_RESOURCE, MIB, SIZE_LABEL, WHOLE_SUFFIX, connected_ray, declared_gpus

# Ray counts a resource in these parts of one, and drops the remainder.
_PARTS = 10_000
_SIZE = re.compile(rf"([1-9][0-9]{{0,15}})({WHOLE_SUFFIX})?")


def actor_options(memory: int | str, *, count: int = 1, min_gpu_memory: int | str = 0) -> dict[str, Any]:
    """Return the options with which an actor or a task gets this much memory on each of its GPUs.

        Searcher.options(**gpulane.ray.actor_options("30 GiB")).remote()

    The memory becomes a fraction of a GPU, so Ray counts it together with every other `num_gpus`. Where nodes
    differ, the fraction is that of the smallest GPUs which are large enough.

    Args:
        memory: How much on each GPU: bytes, or a size such as "30 GiB".
        count: How many GPUs. Ray gives several only as whole ones.
        min_gpu_memory: Use only nodes whose GPUs each declare this much, which makes the fraction smaller.

    Returns:
        The options `num_gpus`, `resources` and `label_selector`.

    Raises:
        NoDeviceError: No live node declares such GPUs. If they are only busy, Ray makes the actor wait.
        Error: This process is not connected to Ray.
    """
    wanted = memory_size(memory), check_count(count), parse_size(min_gpu_memory, "min_gpu_memory")
    nodes = connected_ray("actor_options").nodes()
    return options_for([node["Labels"] for node in nodes if node["Alive"]], *wanted)


def options_for(nodes: Iterable[dict[str, str]], memory_bytes: int, count: int, least: int) -> dict[str, Any]:
    """Return the result of `actor_options` for nodes that have these labels."""
    memory_mib = -(-memory_bytes // MIB)
    parts: dict[str, int] = {}
    offers = set()
    for labels in nodes:
        if size := _SIZE.fullmatch(labels.get(SIZE_LABEL, "")):
            size_mib, slots = int(size[1]), len(declared_gpus(labels))
            offers.add(f"{slots} of {format_bytes(size_mib * MIB)}")
            if size_mib >= memory_mib and size_mib * MIB >= least and slots >= count:
                parts[size[0]] = _PARTS if size[2] else -(-memory_mib * _PARTS // size_mib)
    if not parts:
        problem = f"No live Ray node has {count} GPU(s) of {format_bytes(max(memory_bytes, least))} each."
        if offers:
            raise NoDeviceError(f"{problem} The nodes declare: {'; '.join(sorted(offers))}. Ask for less.")
        raise NoDeviceError(
            f"{problem} None declares GPU memory: start them with gpulane.ray.node_resources(), "
            "or under `gpulane ray-node`."
        )
    return {
        "num_gpus": count if count > 1 else _fraction(max(parts.values())),
        "resources": {MEMORY_RESOURCE: memory_mib * count},
        "label_selector": {SIZE_LABEL: f"in({','.join(sorted(parts))})"},
    }


def _fraction(parts: int) -> float:
    fraction = parts / _PARTS
    return fraction if int(fraction * _PARTS) == parts else math.nextafter(fraction, 1)
