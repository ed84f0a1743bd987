"""Keeping Ray from handing out a GPU that failed after its node started.

Ray cannot change a running node's count of GPUs, so an idle actor takes that GPU and keeps it.
"""

from __future__ import annotations

import os
import threading
import time
from typing import Any

from .._discovery.api import check_timeout, discover
from .._discovery.results import Discovery
from ._cluster import NODE_ID_LABEL, connected_ray, declared_gpus, label_value
from ._inventory import inventory
from ._worker import assigned_labels, usable_if_shown

_NAMESPACE = "gpulane"


def withdraw_lost_gpus(*, timeout_s: float = 60.0) -> dict[str, tuple[str, ...]]:
    """Keep Ray from assigning any GPU that was lost or has failed since its node started.

    Call it when an actor's `Device()` fails, once that actor has ended, because a GPU that is still assigned
    cannot be withdrawn. It may briefly take the node's other free GPUs. `timeout_s` limits the call.

    Returns the GPUs that are withdrawn, now or earlier, by node id. Each is named as in its node's labels.

    Raises:
        Error: This process is not connected to Ray.
    """
    deadline = time.monotonic() + check_timeout(timeout_s)
    ray = connected_ray("withdraw_lost_gpus")
    declared = {node["NodeID"]: declared_gpus(node["Labels"]) for node in ray.nodes()}
    lost = {
        node.node_id: gone
        for node in inventory(timeout_s=timeout_s / 2).values()
        if node.discovery and (gone := _lost(declared.get(node.node_id, []), node.discovery))
    }
    result = {}
    for place, (node_id, gone) in enumerate(lost.items()):
        share_s = (deadline - time.monotonic()) / (len(lost) - place)
        if taken := _take(ray, node_id, gone, time.monotonic() + share_s):
            result[node_id] = tuple(sorted(taken))
    return result


def _lost(declared: list[str], found: Discovery) -> set[str]:
    """A driver that is only slow has lost nothing."""
    if any(driver.state == "timeout" for driver in found.drivers):
        return set()
    return set(declared) - {label_value(gpu.id) for gpu in usable_if_shown(found)}


class _Placeholder:
    """Holds one GPU. If that one works, it ends by itself, in case its creator has died."""

    def __init__(self, patience_s: float) -> None:
        self._lost = _lost(assigned_labels() or [], discover(isolate=True))
        if not self._lost:
            threading.Timer(patience_s, os._exit, [0]).start()

    def lost(self) -> set[str]:
        return self._lost


def _take(ray: Any, node_id: str, gone: set[str], deadline: float) -> set[str]:
    """Ray chooses the slot, so take one after another until the lost ones are among them."""
    prefix = f"lost-gpu-{node_id}-"
    earlier = [
        actor["name"]
        for actor in ray.util.list_named_actors(all_namespaces=True)
        if actor["namespace"] == _NAMESPACE and actor["name"].startswith(prefix)
    ]
    placeholder = ray.remote(num_cpus=0, num_gpus=1, label_selector={NODE_ID_LABEL: node_id})(_Placeholder)
    taken: set[str] = set()
    needless = []
    try:
        while not gone <= taken and (left_s := deadline - time.monotonic()) > 0:
            is_new = not earlier
            name = prefix + os.urandom(4).hex() if is_new else earlier.pop()
            actor = placeholder.options(
                name=name, namespace=_NAMESPACE, lifetime="detached", get_if_exists=True
            )
            handle = actor.remote(left_s)
            if is_new:
                needless.append(handle)
            try:
                lost = ray.get(handle.lost.remote(), timeout=left_s)
            except ray.exceptions.RayError:
                if is_new:
                    break
                continue
            taken |= lost
            if lost and is_new:
                needless.pop()
    finally:
        for handle in needless:
            ray.kill(handle)
    return taken
