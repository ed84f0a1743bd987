"""Which GPUs Ray gave to this worker."""

from __future__ import annotations

import dataclasses
import re
import sys

from .._discovery.api import discover
from .._discovery.choosing import obstacle
from .._discovery.results import Discovery, ExcludedGpu, GpuInfo
from .._errors import NoDeviceError
from ._cluster import declared_gpus, label_value

# Inside a placement group, the resource has the group's id in its name.
_GPU_RESOURCE = re.compile(r"GPU(_group_[0-9A-Za-z]+)?")
_REMEDY = "Ask Ray for a GPU with gpulane.ray.actor_options() or num_gpus, and open that one with Device()."
_REPLACE = "End the worker, call gpulane.ray.withdraw_lost_gpus(), and start another."


def assigned_gpus() -> tuple[GpuInfo, ...]:
    """Return the GPUs that Ray gave to this actor or task. `Device()` opens the best of them.

    Raises:
        NoDeviceError: One of them can no longer be used, or this is not a Ray worker on a node that gpulane
            declared.
    """
    given = assigned_labels()
    if given is None:
        raise NoDeviceError(
            "This process is not a Ray actor or task on a node with GPUs from gpulane.ray.node_resources(). "
            "Use gpulane.discover() to see its GPUs."
        )
    found = _narrowed(discover(), given)
    usable = {label_value(gpu.id) for gpu in found.gpus if not obstacle(gpu)}
    if gone := [label for label in given if label not in usable]:
        raise NoDeviceError(
            f"Ray gave this worker the GPU {gone[0]}, which can no longer be used. {_REPLACE}\n"
            f"{found.explain()}"
        )
    return found.gpus


def as_assigned(found: Discovery) -> Discovery:
    """In a Ray worker on a node that gpulane declared, leave only the worker's own GPUs. Otherwise all."""
    given = assigned_labels()
    return found if given is None else _narrowed(found, given)


def assigned_labels() -> list[str] | None:
    """The `label_value` of each GPU of this worker. None outside a worker, or on a node that has none."""
    ray = sys.modules.get("ray")
    if ray is None or not getattr(ray, "is_initialized", bool)():
        return None
    context = ray.get_runtime_context()
    if getattr(getattr(context, "worker", None), "mode", None) != ray.WORKER_MODE:
        return None
    # gpulane declares no node of a Ray that is too old to have labels.
    if not (declared := declared_gpus(getattr(context, "get_node_labels", dict)() or {})):
        return None
    # ray.get_gpu_ids() gives entries of a visibility variable, which depend on the vendor that Ray found.
    slots = {
        slot
        for name, shares in context.worker.core_worker.resource_ids().items()
        if _GPU_RESOURCE.fullmatch(name)
        for slot, _ in shares
    }
    return [declared[slot] for slot in sorted(slots) if slot < len(declared)]


def usable_if_shown(found: Discovery) -> list[GpuInfo]:
    """The working GPUs, hidden ones included: Ray's variable may name another GPU than its slot's."""
    hidden = [entry.gpu for entry in found.excluded if entry.cause == "hidden"]
    return [gpu for gpu in (*found.gpus, *hidden) if gpu.health != "failed"]


def _narrowed(found: Discovery, given: list[str]) -> Discovery:
    by_label = {label_value(gpu.id): gpu for gpu in usable_if_shown(found)}
    own = tuple(by_label[label] for label in given if label in by_label)
    reason = f"Ray gave this worker {', '.join(given) or 'no GPU'}."
    excluded = [entry for entry in found.excluded if entry.gpu not in own]
    for gpu in found.gpus:
        if label_value(gpu.id) not in given:
            excluded.append(ExcludedGpu(gpu, reason, "hidden", _REMEDY))
        elif gpu not in own:
            excluded.append(ExcludedGpu(gpu, str(obstacle(gpu)), "unhealthy", _REPLACE))
    return dataclasses.replace(found, gpus=own, excluded=tuple(excluded))
