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

    `max_workgroup_count` is the most workgroups of a dispatch along x, y and z. `max_workgroups` is the least
    of the three, and so holds along any axis.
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
    """One subgroup matrix product: m x k by k x n of `component`, into `result`. Types are WGSL's."""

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

    `kind` is "discrete", "integrated", "software" or "unknown". `gpu_id` is the id of the GpuInfo that it is.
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
    """Return everything that a Device can open, whether visible or not, software drivers included."""
    return survey().adapters


def survey() -> Survey:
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
