"""Asking every node of a cluster for its Discovery."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from .._discovery.api import check_timeout, discover
from .._discovery.results import Discovery
from .._errors import Error
from ._cluster import NODE_ID_LABEL, connected_ray


@dataclass(frozen=True)
class NodeInventory:
    """How one node of a Ray cluster answered.

    Attributes:
        node_id: Ray's id for the node.
        hostname: Its name.
        address: Its IP address.
        state: "ok"; "timeout" if it did not answer in time; "dead" if Ray has given it up; or "error".
        detail: Why there is no `discovery`, or None.
        discovery: What `discover()` gave there, or None.
    """

    node_id: str
    hostname: str
    address: str
    state: str
    detail: str | None
    discovery: Discovery | None


def inventory(*, timeout_s: float = 30.0) -> dict[str, NodeInventory]:
    """Return what each node reports now, by node id. A node that does not answer is listed with the reason.

    All nodes are asked at once, by tasks that need no resources, so a full node answers too. `timeout_s`
    limits the whole call, and each node's drivers get half of it.

    Raises:
        Error: This process is not connected to Ray.

    Example:
        ```python
        for node in gpulane.ray.inventory().values():
            print(node.hostname, node.discovery.gpus if node.discovery else node.detail)
        ```
    """
    timeout_s = check_timeout(timeout_s)
    deadline = time.monotonic() + timeout_s
    ray = connected_ray("inventory")
    nodes = ray.nodes()
    task = ray.remote(num_cpus=0, max_retries=0)(_look)
    answers = {
        node["NodeID"]: task.options(label_selector={NODE_ID_LABEL: node["NodeID"]}).remote(timeout_s / 2)
        for node in nodes
        if node["Alive"]
    }
    result = {}
    for node in nodes:
        if answer := answers.get(node["NodeID"]):
            outcome = _outcome(ray, answer, deadline, timeout_s)
        else:
            outcome = "dead", node.get("DeathReasonMessage") or "Ray has marked it as dead.", None
        node_id, hostname, address = node["NodeID"], node["NodeManagerHostname"], node["NodeManagerAddress"]
        result[node_id] = NodeInventory(node_id, hostname, address, *outcome)
    return result


def _look(timeout_s: float) -> dict[str, Any]:
    """Runs on a node. Ray uses the worker again, so the drivers are asked in child processes."""
    return discover(timeout_s=timeout_s, isolate=True, rescan=True).to_dict()


def _outcome(
    ray: Any, answer: Any, deadline: float, timeout_s: float
) -> tuple[str, str | None, Discovery | None]:
    try:
        # With no time at all, Ray would not even fetch an answer that has come.
        return (
            "ok",
            None,
            Discovery.from_dict(ray.get(answer, timeout=max(deadline - time.monotonic(), 0.01))),
        )
    except ray.exceptions.GetTimeoutError:
        ray.cancel(answer, force=True)
        return "timeout", f"It did not answer within {timeout_s:g} s.", None
    except (ray.exceptions.RayError, Error) as error:
        cause = getattr(error, "cause", error)
        return "error", f"{type(cause).__name__}: {cause}", None
