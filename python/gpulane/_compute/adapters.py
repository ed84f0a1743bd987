"""What can be opened as a device."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import NamedTuple

from .. import _core, _software_driver
from .._discovery.api import discover
from .._discovery.choosing import obstacle
from .._discovery.results import Discovery, GpuInfo
from .._display import fields_text
from . import dawn


@dataclass(frozen=True)
class Limits:
    """The most that an adapter allows.

    Attributes:
        max_buffer_bytes: The size of the largest buffer.
        max_storage_binding_bytes: The most that one storage binding can cover. Bind views of a larger buffer.
        max_uniform_binding_bytes: The most that one uniform binding can cover.
        storage_alignment_bytes: A view that is bound as storage must start at a multiple of this.
        uniform_alignment_bytes: A view that is bound as a uniform must start at a multiple of this.
        max_bind_groups: How many values of `@group` a kernel may use.
        max_storage_buffers: How many storage buffers a kernel may bind.
        max_uniform_buffers: How many uniform buffers a kernel may bind.
        max_immediate_bytes: The largest size of a kernel's `var<immediate>`.
        max_workgroup_memory_bytes: The most workgroup memory that a kernel may use.
        max_workgroup_threads: The most threads in one workgroup.
        max_workgroup_size: The most threads of a workgroup along x, y and z.
        max_workgroups: The smallest of `max_workgroup_count`, so it is allowed along any axis.
        max_workgroup_count: The most workgroups of a dispatch along x, y and z.
    """

    max_buffer_bytes: int
    max_storage_binding_bytes: int
    max_uniform_binding_bytes: int
    storage_alignment_bytes: int
    uniform_alignment_bytes: int
    max_bind_groups: int
    max_storage_buffers: int
    max_uniform_buffers: int
    max_immediate_bytes: int
    max_workgroup_memory_bytes: int
    max_workgroup_threads: int
    max_workgroup_size: tuple[int, int, int]
    max_workgroups: int
    max_workgroup_count: tuple[int, int, int]

    __str__ = fields_text


@dataclass(frozen=True)
class SubgroupMatrixConfig:
    """One shape of matrix product that a subgroup can compute: `m` x `k` times `k` x `n`.

    Attributes:
        component: The WGSL type of the two factors' elements, such as "f16".
        result: The WGSL type of the result's elements.
        m: The number of rows of the left matrix and of the result.
        n: The number of columns of the right matrix and of the result.
        k: The number of columns of the left matrix, and of rows of the right one.
    """

    component: str
    result: str
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k} {self.component} into {self.result}"


@dataclass(frozen=True)
class AdapterInfo:
    """A GPU or a software driver, as one compute API offers it.

    Attributes:
        index: Its position in `adapters()`, which `Device(adapter=)` takes.
        name: The name that its driver gives it.
        backend: The API that offers it, such as "vulkan" or "metal".
        kind: "discrete", "integrated", "software" or "unknown".
        driver: The driver's description of itself.
        vendor_id: The vendor's id, which for a card is its PCI id.
        device_id: The vendor's id for this model.
        features: The optional features that it has, such as "shader-f16" and "subgroups".
        limits: The most that it allows.
        min_subgroup_size: The fewest threads that a subgroup may have, or None if that is unknown.
        max_subgroup_size: The most threads that a subgroup may have, or None if that is unknown.
        subgroup_matrices: The subgroup matrix products that it can compute.
        gpu_id: The `GpuInfo.id` of its GPU, or None if it matches no discovered GPU.
    """

    index: int
    name: str
    backend: str
    kind: str
    driver: str
    vendor_id: int
    device_id: int
    features: frozenset[str]
    limits: Limits
    min_subgroup_size: int | None
    max_subgroup_size: int | None
    subgroup_matrices: tuple[SubgroupMatrixConfig, ...]
    gpu_id: str | None

    __str__ = fields_text


class Survey(NamedTuple):
    """The machine's GPUs beside its adapters. `problems` say why there are not more of those."""

    found: Discovery
    adapters: tuple[AdapterInfo, ...]
    handles: list[_core.Adapter]
    problems: list[str]
    core: _core.Survey


def adapters() -> tuple[AdapterInfo, ...]:
    """Return every adapter that a Device can open, including hidden GPUs and software drivers."""
    return survey().adapters


def survey() -> Survey:
    _core.refuse_if_forked()  # first, because discovery could get stuck in the driver and keep its lock
    found = discover()
    if "ray" in sys.modules:
        from ..ray._worker import as_assigned

        found = as_assigned(found)
    dawn.announce()
    gpus = [for_core(gpu) for gpu in found.gpus]
    gpus += [for_core(one.gpu, f"{one.reason} {one.remedy or ''}".rstrip()) for one in found.excluded]
    core = _core.Survey(gpus, _software_driver.announce())
    handles, ids = core.adapters, core.gpu_ids
    infos = tuple(describe(one, index, ids[index]) for index, one in enumerate(handles))
    return Survey(found, infos, handles, core.problems, core)


def for_core(gpu: GpuInfo, excluded: str | None = None) -> _core.SurveyedGpu:
    return _core.SurveyedGpu(
        id=gpu.id,
        name=gpu.name,
        uuids=gpu._uuids,
        luid=gpu._luid,
        pci_address=gpu.pci_address,
        excluded=excluded,
        free_bytes=gpu.free_bytes,
        integrated=bool(gpu.integrated),
        degraded=gpu.health == "degraded",
        blocked=obstacle(gpu) is not None,
    )


def describe(adapter: _core.Adapter, index: int, gpu_id: str | None) -> AdapterInfo:
    fields = adapter.describe()
    limits = fields["limits"]
    limits |= {name: tuple(limits[name]) for name in ("max_workgroup_size", "max_workgroup_count")}
    fields["limits"] = Limits(**limits, max_workgroups=min(limits["max_workgroup_count"]))
    fields["features"] = frozenset(fields["features"])
    fields["subgroup_matrices"] = tuple(SubgroupMatrixConfig(*row) for row in fields["subgroup_matrices"])
    return AdapterInfo(index=index, gpu_id=gpu_id, **fields)
