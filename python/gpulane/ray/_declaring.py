"""What a node tells Ray about its GPUs as it starts."""

from __future__ import annotations

import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from .._discovery.api import discover
from .._discovery.choosing import obstacle
from .._discovery.environment import visibility_env
from .._discovery.results import GpuInfo
from .._discovery.runner import Runner
from .._discovery.sizes import parse_size
from .._errors import ArgumentError
from .._placement import accounting, ledger
from .._placement.naming import GpuChoice, check_present, gpu_names, named
from ._cluster import MEMORY_RESOURCE, MIB, SIZE_LABEL, WHOLE_SUFFIX, label_value, slot_label

# Ray sets one of these in each worker, to the entry that is at its slot's place in the node's own value.
_VARIABLES = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "HIP_VISIBLE_DEVICES"}


def node_resources(
    *,
    gpus: GpuChoice = None,
    runners: Iterable[Runner] | Runner = (),
    min_free_bytes: int | str = 0,
    overhead: int | str | None = None,
) -> dict[str, Any]:
    """Return what this machine should declare to Ray: its usable GPUs, of any vendor, and their memory.

        ray.init(**gpulane.ray.node_resources())

    `Device()` then opens the right GPU in each worker. So do CUDA and ROCm programs, unless a GPU that Ray
    would number has been left out. That gives a warning, and `node_env()` is the remedy.

    Args:
        gpus: Declare only these GPUs, ids or indices.
        runners: Declare only the GPUs that any of these accepts.
        min_free_bytes: Leave out a GPU that has less free, once leases are counted.
        overhead: As for `discover`.

    Returns:
        The arguments `num_gpus`, `resources` and `labels` of `ray.init`, as JSON's types.

    Raises:
        NoDeviceError: One of `gpus` is not on this machine.
    """
    free = _usable(gpus, runners, min_free_bytes, overhead)
    if not _ray_numbers_them_alike(list(free)):
        warnings.warn(
            "Ray numbers this machine's GPUs differently from those declared, so it would show CUDA and ROCm "
            "programs the wrong one. Start the node with gpulane.ray.node_env() or `gpulane ray-node`.",
            stacklevel=2,
        )
    return _declaration(free)


def node_env(
    *,
    gpus: GpuChoice = None,
    runners: Iterable[Runner] | Runner = (),
    min_free_bytes: int | str = 0,
    overhead: int | str | None = None,
    style: str = "uuid",
) -> dict[str, str]:
    """Return the variables under which a Ray node declares `node_resources()`, and sees only those GPUs.

    `style` is as for `visibility_env`, and the other arguments are those of `node_resources`.

    Raises:
        NoDeviceError: One of `gpus` is not on this machine.

    Example:
        ```python
        os.environ.update(gpulane.ray.node_env())
        ray.init()
        ```
    """
    free = _usable(gpus, runners, min_free_bytes, overhead)
    declared = _declaration(free)
    return {
        **(_visibility(list(free), style) if free else {}),
        **_added_to("RAY_OVERRIDE_RESOURCES", {"GPU": declared["num_gpus"], **declared["resources"]}),
        **_added_to("RAY_OVERRIDE_LABELS", declared["labels"]),
    }


def _usable(
    gpus: object, runners: Iterable[Runner] | Runner, min_free_bytes: object, overhead: int | str | None
) -> dict[GpuInfo, int]:
    """Return the GPUs to declare, in the order of their slots, with the bytes that each can give."""
    wanted, least = gpu_names(gpus), parse_size(min_free_bytes, "min_free_bytes")
    held = [
        entry.record
        for entry in ledger.read_settled(ledger.location())
        if entry.record and entry.record.state == "held"
    ]
    found = discover(runners=runners, overhead=overhead)
    check_present(found, wanted)

    room = accounting.room(found.gpus, held, accounting.read_process_memory() if held else {})
    usable = [
        gpu
        for gpu in named(found, wanted)
        if gpu.id in room.gpus and not obstacle(gpu) and room.left(gpu) >= least
    ]
    # Ray sets AMD's variable wherever ROCm-SMI finds a GPU, and otherwise NVIDIA's. That vendor comes first.
    vendors = ["amd", "nvidia"] if any("rocm_smi" in gpu.sources for gpu in usable) else ["nvidia", "amd"]
    usable.sort(key=lambda gpu: vendors.index(gpu.vendor) if gpu.vendor in vendors else len(vendors))
    sharers = Counter(gpu.memory_pool_id for gpu in usable)
    return {
        gpu: min(room.left(gpu), (room.pools[gpu.memory_pool_id] or 0) // sharers[gpu.memory_pool_id])
        for gpu in usable
    }


def _declaration(free: dict[GpuInfo, int]) -> dict[str, Any]:
    labels = {slot_label(slot): label_value(gpu.id) for slot, gpu in enumerate(free)}
    sizes = [size // MIB for size in free.values()]
    if sizes and all(sizes):
        whole = any(gpu.compute_mode == "exclusive_process" for gpu in free)
        labels[SIZE_LABEL] = f"{min(sizes)}{WHOLE_SUFFIX if whole else ''}"
    resources = {MEMORY_RESOURCE: sum(sizes)} if any(sizes) else {}
    return {"num_gpus": len(free), "resources": resources, "labels": labels}


def _visibility(gpus: Sequence[GpuInfo], style: str) -> dict[str, str]:
    # Ray hands the entries out one by one, so here MIG slices may stand beside whole cards.
    nvidia = [gpu for gpu in gpus if gpu.vendor == "nvidia"]
    env = visibility_env([gpu for gpu in gpus if gpu not in nvidia[1:]], style=style)
    if (cuda := _VARIABLES["nvidia"]) in env and nvidia:
        env[cuda] = ",".join(gpu.visibility_env(style=style)[cuda] for gpu in nvidia)
    env.pop("DRI_PRIME", None)  # It would show every worker the same GPU.
    for name in _VARIABLES.values():
        if (value := env.get(name, os.environ.get(name))) is not None:
            # Ray wants an entry for every slot. A negative number names no GPU.
            entries = value.split(",") if value else []
            env[name] = ",".join(entries + [str(-1 - slot) for slot in range(len(entries), len(gpus))])
    return env


def _ray_numbers_them_alike(gpus: Sequence[GpuInfo]) -> bool:
    """Whether the entry that Ray takes for each slot, with the variables as they are, names its GPU."""
    for slot, gpu in enumerate(gpus):
        if gpu.vendor != gpus[0].vendor or gpu.vendor not in _VARIABLES:
            break
        value = os.environ.get(_VARIABLES[gpu.vendor])
        entries = [str(slot)] if value is None else value.split(",")[slot : slot + 1]
        if not any(
            entry == str(gpu.index) or (len(entry) > 4 and gpu.id.startswith(entry)) for entry in entries
        ):
            return False
    return True


def _added_to(name: str, values: dict[str, Any]) -> dict[str, str]:
    """Ray's autoscaler may have set the variable already."""
    given = os.environ.get(name) or "{}"
    try:
        return {name: json.dumps({**json.loads(given), **values})}
    except (ValueError, TypeError):
        raise ArgumentError(
            f"{name} is {given!r:.80}; expected a JSON object. Correct it, or unset it."
        ) from None
