"""The parts of what discovery returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from .._display import fields_text
from .._errors import ArgumentError

Variables = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class GpuInfo:
    """One GPU, or one slice or partition of one. Unknown is None.

    Attributes:
        id: The vendor's UUID, else the PCI address.
        name: The product's name.
        vendor: "nvidia", "amd", "apple", "intel" and so on.
        family: The API that reaches it: "cuda", "rocm", "metal", "vulkan" or "dxgi".
        total_bytes: Its memory.
        free_bytes: Its free memory, less the overhead. For an AMD partition, a lower bound.
        capabilities: What the hardware does natively, such as "bf16".
        architecture: Such as "sm_90" or "gfx1100".
        integrated: Whether its memory is the host's.
        pci_address: Such as "0000:03:00.0".
        driver_version: The version of its driver.
        api_version: The driver's version of CUDA or Vulkan.
        numa_node: The NUMA node that it is attached to.
        sources: The probes that reported it.
        index: Its number in CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES. A MIG slice has none.
        cpu_affinity: The numbers of the logical CPUs that are nearest to it.
        memory_pool_id: The same for GPUs that share memory. For any other, its `id`.
        memory_pool_total_bytes: The memory of that pool.
        memory_pool_free_bytes: What is free in that pool, less the overhead.
        health: "ok", "degraded" or "failed".
        health_detail: Why it is degraded or has failed.
        health_remedy: What to do about that.
        compute_mode: "default", "exclusive_process" or "prohibited", for an NVIDIA card.
        occupied: Whether it is in exclusive mode and another process holds it.
    """

    id: str
    name: str
    vendor: str
    family: str
    total_bytes: int | None
    free_bytes: int | None
    capabilities: frozenset[str]
    architecture: str | None
    integrated: bool | None
    pci_address: str | None
    driver_version: str | None
    api_version: str | None
    numa_node: int | None
    sources: tuple[str, ...]
    _env: Variables | None = field(default=(), repr=False, compare=False)
    _uuids: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _luid: int | None = field(default=None, repr=False, compare=False)
    _env_by_index: Variables | None = field(default=None, repr=False, compare=False)
    index: int | None = None
    cpu_affinity: tuple[int, ...] | None = None
    memory_pool_id: str = ""
    memory_pool_total_bytes: int | None = None
    memory_pool_free_bytes: int | None = None
    health: str | None = None
    health_detail: str | None = None
    health_remedy: str | None = None
    compute_mode: str | None = None
    occupied: bool = False

    __str__ = fields_text

    def __post_init__(self) -> None:
        if not self.memory_pool_id:
            vars(self).update(
                memory_pool_id=self.id,
                memory_pool_total_bytes=self.total_bytes,
                memory_pool_free_bytes=self.free_bytes,
            )

    def __setstate__(self, state: dict[str, object]) -> None:
        """A pickle from release 0.1 has no pool."""
        vars(self).update(state)
        self.__post_init__()

    def visibility_env(self, *, style: str = "uuid") -> dict[str, str]:
        """Return the variables that give a child process this GPU alone, as `gpulane.visibility_env` does.

        Raises:
            ArgumentError: The style is unknown, or it is "index" and this is a MIG slice.
        """
        if not isinstance(style, str) or style not in ("uuid", "index"):
            raise ArgumentError(f"style is {style!r:.80}; expected 'uuid' or 'index'.")
        variables = self._env if style == "uuid" else self._env_by_index
        if variables is not None:
            return dict(variables)
        if self._env is None:
            raise ArgumentError(
                f"The record of {self.id!r} was saved without its visibility variables. "
                "Discover its machine again with this release of gpulane."
            )
        raise ArgumentError(
            f"{self.id!r} has no number: CUDA numbers only whole cards that it can open. Use style='uuid'."
        )


@dataclass(frozen=True)
class ExcludedGpu:
    """A GPU that `discover` left out.

    Attributes:
        gpu: What is known about it.
        reason: Why it was left out, for people to read.
        cause: The same for programs to test, such as "hidden", "no_driver" or "lost".
        remedy: What to do about it, or None.
    """

    gpu: GpuInfo
    reason: str
    cause: str
    remedy: str | None

    __str__ = fields_text

    def _is_intended(self) -> bool:
        """Whether somebody chose this, so that it is no fault."""
        return self.cause in ("hidden", "partitioned")


@dataclass(frozen=True)
class Link:
    """How two GPUs are connected. Unknown is None.

    Attributes:
        gpu_ids: The two GPUs.
        kind: "nvlink", "xgmi" or "pcie".
        path: What lies between them. For NVLink, "direct" or "switch"; for XGMI, "direct" or "indirect"; for
            PCIe, from nearest to farthest, "switch", "host_bridge", "numa_node" or "system".
        count: The number of NVLinks.
        bytes_per_s: The bandwidth that the driver states for an XGMI link.
    """

    gpu_ids: tuple[str, ...]
    kind: str | None = None
    path: str | None = None
    count: int | None = None
    bytes_per_s: int | None = None


# The core fills the slots of these two in order.
@dataclass(frozen=True, slots=True)
class GpuProcess:
    """A process that is using a GPU.

    Attributes:
        pid: Its id as the driver sees it. Inside a container, that is usually the host's id for it.
        used_bytes: The memory that it holds on the GPU, or None if that is unknown.
    """

    pid: int
    used_bytes: int | None


@dataclass(frozen=True, slots=True)
class GpuUsage:
    """The load on one GPU. Unknown is None.

    Attributes:
        used_bytes: The memory that is not free, the driver's own included.
        total_bytes: All of its memory.
        utilization: The share of the driver's last sampling period in which it ran work, from 0 to 1.
        temperature_c: The temperature of the chip. A slice or a partition gives its card's.
        power_w: The power that the card draws.
        power_limit_w: The most that it may draw.
        processes: The processes that use it.
    """

    used_bytes: int | None
    total_bytes: int | None
    utilization: float | None
    temperature_c: float | None
    power_w: float | None
    power_limit_w: float | None
    processes: tuple[GpuProcess, ...] | None

    __str__ = fields_text


@dataclass(frozen=True)
class DriverStatus:
    """How one driver answered.

    Attributes:
        name: The name of the probe that asked it, such as "nvml".
        state: "ok", "missing", "not_loaded", "mismatch", "no_permission", "timeout" or "error".
        version: The driver's version, or None.
        detail: More about the state, for people to read, or None.
        remedy: What to do about a problem, or None.
    """

    name: str
    state: str
    version: str | None
    detail: str | None
    remedy: str | None

    __str__ = fields_text

    def _has_failed(self) -> bool:
        """Whether it is there and does not work, which is worse than not being there."""
        return self.state not in ("ok", "missing", "not_loaded")


@dataclass(frozen=True)
class CpuInfo:
    """The host's processors. A figure that is unknown is None.

    Attributes:
        name: The processor's name.
        packages: The number of processor packages that are online.
        physical_cores: The number of cores that are online.
        logical_cores: The number of hardware threads that are online.
        performance_cores: How many of the physical cores are not efficiency cores.
        efficiency_cores: How many are efficiency cores. It is 0 if all cores are alike.
        usable_cores: How many cores this process may use under its affinity and quota, such as 1.5.
        features: Its vector extensions by Linux's names, such as "avx2" and "neon".
    """

    name: str | None
    packages: int | None
    physical_cores: int | None
    logical_cores: int | None
    performance_cores: int | None
    efficiency_cores: int | None
    usable_cores: float | None
    features: frozenset[str]

    __str__ = fields_text


@dataclass(frozen=True)
class SystemInfo:
    """The host's memory and processors, within this process's limits. A figure that is unknown is None.

    Attributes:
        total_bytes: The most memory that this process may use.
        available_bytes: How much of that it could still allocate, counting caches that can be reclaimed.
        free_swap_bytes: The swap space that it could still use.
        cpu: The host's processors.
    """

    total_bytes: int | None
    available_bytes: int | None
    free_swap_bytes: int | None
    cpu: CpuInfo

    __str__ = fields_text


class Machine(Protocol):
    """The fields of a `Discovery`, for the modules that its methods are built on."""

    @property
    def gpus(self) -> tuple[GpuInfo, ...]: ...
    @property
    def excluded(self) -> tuple[ExcludedGpu, ...]: ...
    @property
    def drivers(self) -> tuple[DriverStatus, ...]: ...
    @property
    def links(self) -> tuple[Link, ...]: ...
