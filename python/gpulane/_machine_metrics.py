"""The series that describe a machine's GPUs and drivers. All are gauges."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterator

from ._discovery.records import GpuInfo, GpuUsage
from ._discovery.results import Discovery
from ._snapshot import Snapshot, take_snapshot

# By the name after "gpulane_": the help text, and then the labels.
GAUGES: dict[str, tuple[str, ...]] = {
    "driver_up": ("1 if the driver answered. One that is not installed is 0.", "driver"),
    "driver_info": ("How the driver answered.", "driver", "state", "version"),
    "gpu_up": ("1 if the GPU answers and has not failed.", "gpu"),
    "gpu_info": ("What the GPU is.", "gpu", "name", "vendor", "index", "pci_address", "memory_pool"),
    "gpu_excluded": ("1 for a GPU that is not on offer, with the cause.", "gpu", "cause"),
    "gpu_health": ("1 for the GPU's state of health, and 0 for the other states.", "gpu", "health"),
    "gpu_free_memory_bytes": ("Free memory of each visible GPU.", "gpu"),
    "gpu_used_memory_bytes": ("Memory that is not free.", "gpu"),
    "gpu_total_memory_bytes": ("All of the GPU's memory.", "gpu"),
    "gpu_leased_memory_bytes": ("What the leases on the GPU add up to, allocated or not.", "gpu"),
    "gpu_utilization_ratio": ("The share of the time in which the GPU ran work.", "gpu"),
    "gpu_temperature_celsius": ("The temperature of the chip.", "gpu"),
    "gpu_power_watts": ("The power that the card draws.", "gpu"),
    "gpu_power_limit_watts": ("The most that the card may draw.", "gpu"),
    "gpu_processes": ("The number of processes on the GPU.", "gpu"),
    "gpu_process_memory_bytes": ("The memory that a process holds on the GPU.", "gpu", "pid"),
    "leases": ("The number of leases in each state.", "state"),
}

# The name of a gauge, the values of its labels, and its value or None.
Sample = tuple[str, list[str], float | None]

_RESCAN_INTERVAL_S = 60.0


class MachineMetrics:
    """Reads the machine for each scrape. Any thread may call it."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._lock = threading.Lock()
        self._seen: set[str] = set()
        self._rescan_at: float | None = None

    def samples(self) -> Iterator[Sample]:
        rescan_at = self._rescan_at
        rescan = rescan_at is not None and time.monotonic() >= rescan_at
        snapshot = take_snapshot(self._timeout_s, rescan=rescan)
        found = snapshot.found
        # A driver that was missing or broken may have been repaired, which only a new scan shows.
        if not _has_trouble(found):
            self._rescan_at = None
        elif rescan or rescan_at is None:
            self._rescan_at = time.monotonic() + _RESCAN_INTERVAL_S

        for driver in found.drivers:
            yield "driver_up", [driver.name], driver.state == "ok"
            yield "driver_info", [driver.name, driver.state, driver.version or ""], 1
        listed: list[tuple[GpuInfo, str | None]] = [(gpu, None) for gpu in found.gpus]
        listed += [(entry.gpu, entry.cause) for entry in found.excluded if entry.cause != "hidden"]
        for gpu, cause in listed:
            yield from _state(gpu, cause)
            yield from _load(gpu.id, snapshot.loads[gpu.id])
        for gpu_id in self._vanished(snapshot, [gpu for gpu, _ in listed]):
            yield "gpu_up", [gpu_id], 0
        yield from _leases(snapshot)

    def _vanished(self, snapshot: Snapshot, gpus: list[GpuInfo]) -> list[str]:
        """The cards that once worked, and that no driver lists now. Partitions come and go on purpose."""
        with self._lock:
            self._seen |= {gpu.id for gpu in gpus if gpu.memory_pool_id == gpu.id and gpu.total_bytes}
            return sorted(self._seen - snapshot.loads.keys())


def _has_trouble(found: Discovery) -> bool:
    return (
        not found.gpus
        or any(driver._has_failed() for driver in found.drivers)
        or not all(entry._is_intended() for entry in found.excluded)
    )


def _state(gpu: GpuInfo, cause: str | None) -> Iterator[Sample]:
    index = "" if gpu.index is None else str(gpu.index)
    yield "gpu_up", [gpu.id], cause in (None, "partitioned") and gpu.health != "failed"
    yield "gpu_info", [gpu.id, gpu.name, gpu.vendor, index, gpu.pci_address or "", gpu.memory_pool_id], 1
    if cause:
        yield "gpu_excluded", [gpu.id, cause], 1
    else:
        yield "gpu_free_memory_bytes", [gpu.id], gpu.free_bytes
    for health in ("ok", "degraded", "failed") if gpu.health else ():
        yield "gpu_health", [gpu.id, health], health == gpu.health


def _load(gpu_id: str, load: GpuUsage) -> Iterator[Sample]:
    yield "gpu_used_memory_bytes", [gpu_id], load.used_bytes
    yield "gpu_total_memory_bytes", [gpu_id], load.total_bytes
    yield "gpu_utilization_ratio", [gpu_id], load.utilization
    yield "gpu_temperature_celsius", [gpu_id], load.temperature_c
    yield "gpu_power_watts", [gpu_id], load.power_w
    yield "gpu_power_limit_watts", [gpu_id], load.power_limit_w
    yield "gpu_processes", [gpu_id], None if load.processes is None else len(load.processes)
    held = Counter[int]()  # a driver may list one id twice, and a series may not repeat
    for process in load.processes or ():
        if process.used_bytes is not None:
            held[process.pid] += process.used_bytes
    for pid, used_bytes in held.items():
        yield "gpu_process_memory_bytes", [gpu_id, str(pid)], used_bytes


def _leases(snapshot: Snapshot) -> Iterator[Sample]:
    if snapshot.leases is None:
        return
    leased = snapshot.leased_bytes()
    for gpu in snapshot.found.gpus:
        yield "gpu_leased_memory_bytes", [gpu.id], leased[gpu.id]
    for state in ("held", "waiting", "damaged"):
        yield "leases", [state], sum(lease.state == state for lease in snapshot.leases)
