"""How much memory is left on each GPU once the leases are counted.

The driver's figure already lacks what holders have allocated, so only the rest of each lease is taken from
it. Where it is not certain that memory belongs to a lease, it is counted twice, which never overbooks.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._discovery.results import GpuInfo
from .._discovery.usage import usage
from . import processes
from .record import MAX_NUMBER, Record

# The bytes of each process on each GPU, by their ids. A GPU whose driver does not tell is left out.
ProcessMemory = Mapping[str, Mapping[int, int | None]]


class Room(NamedTuple):
    """What a new lease may have: by GPU id, and by pool id. A GPU that can take no lease is left out."""

    gpus: dict[str, int | None]
    pools: dict[str, int | None]
    unallocated: Counter[str]  # by GPU id, the bytes that are leased and not known to be allocated

    def left(self, gpu: GpuInfo) -> int:
        """The most that one lease may have on this GPU."""
        own, pool = self.gpus.get(gpu.id) or 0, self.pools.get(gpu.memory_pool_id)
        return own if pool is None else min(own, pool)


def read_process_memory(timeout_s: float | None = None) -> ProcessMemory:
    return {
        gpu_id: {process.pid: process.used_bytes for process in load.processes}
        for gpu_id, load in usage(timeout_s=timeout_s).items()
        if load.processes is not None
    }


def least_of(first: ProcessMemory, second: ProcessMemory) -> ProcessMemory:
    """What each process had at both readings."""
    return {
        gpu_id: {pid: min(used or 0, second.get(gpu_id, {}).get(pid) or 0) for pid, used in users.items()}
        for gpu_id, users in first.items()
    }


def used_before(memory: ProcessMemory, gpus: Sequence[GpuInfo]) -> dict[str, dict[str, int]]:
    """The part of a new record which keeps earlier allocations from being taken for the lease's."""
    return {
        gpu.id: {str(pid): MAX_NUMBER if used is None else used for pid, used in memory[gpu.id].items()}
        for gpu in gpus
        if gpu.id in memory
    }


def room(gpus: Sequence[GpuInfo], held: Sequence[Record], memory: ProcessMemory) -> Room:
    leased, leased_in_pool = Counter[str](), Counter[str]()
    unallocated, unallocated_in_pool = Counter[str](), Counter[str]()
    trusted = bool(held) and processes.ids_are_ours({pid for users in memory.values() for pid in users})
    for gpu_id in {gpu_id for record in held for gpu_id in record.pools}:
        records = [record for record in held if gpu_id in record.pools]
        rests = _unallocated(gpu_id, records, memory.get(gpu_id, {}) if trusted else {})
        for record, rest in zip(records, rests, strict=True):
            leased[gpu_id] += record.memory_bytes
            leased_in_pool[record.pools[gpu_id]] += record.memory_bytes
            unallocated[gpu_id] += rest
            unallocated_in_pool[record.pools[gpu_id]] += rest

    result = Room({}, {}, unallocated)
    for gpu in gpus:
        if gpu.compute_mode == "exclusive_process" and leased[gpu.id]:
            continue
        pool = gpu.memory_pool_id
        result.gpus[gpu.id] = _left(gpu.free_bytes, unallocated[gpu.id], gpu.total_bytes, leased[gpu.id])
        result.pools[pool] = _left(
            gpu.memory_pool_free_bytes,
            unallocated_in_pool[pool],
            gpu.memory_pool_total_bytes,
            leased_in_pool[pool],
        )
    return result


def _left(free: int | None, unallocated: int, total: int | None, leased: int) -> int | None:
    """Leases never add up to more than the total, even where `free` does not show other processes' use."""
    if free is None:
        return None
    return max(0, free - unallocated if total is None else min(free - unallocated, total - leased))


def _unallocated(gpu_id: str, records: Sequence[Record], users: Mapping[int, int | None]) -> list[int]:
    """Return what is left of each lease once each byte of each process is counted for at most one of them."""
    counted = [0] * len(records)
    for pid, used in users.items():
        if used:
            _share_out(gpu_id, pid, used, records, counted)
    return [
        max(0, record.memory_bytes - max(seen, record.allocated_bytes))
        for record, seen in zip(records, counted, strict=True)
    ]


def _share_out(gpu_id: str, pid: int, used: int, records: Sequence[Record], counted: list[int]) -> None:
    """Add one process's memory to `counted`: for the leases of its nearest ancestor first, oldest first."""
    family = processes.lineage(pid)
    claims = sorted(
        (family.index(holder), place)
        for place, record in enumerate(records)
        if (holder := processes.Process(record.pid, record.start_ticks)) in family
    )
    # What the process had when each lease was granted. A lease can have only what came after that.
    floors = {}
    for _, place in claims:
        before = records[place].used_before.get(gpu_id, {})
        floors[place] = max(before.get(str(pid), 0), before.get(str(family[0].pid), 0))
    spare_above = {floor: max(0, used - floor) for floor in floors.values()}

    # What a holder has marked as allocated comes first, or it would be counted for another lease as well.
    limits = [(place, records[place].allocated_bytes) for place in floors]
    limits += [
        (place, records[place].memory_bytes) for place in floors if gpu_id in records[place].used_before
    ]
    for place, limit in limits:
        lower = [floor for floor in spare_above if floor <= floors[place]]
        share = max(0, min(limit - counted[place], *(spare_above[floor] for floor in lower)))
        counted[place] += share
        for floor in lower:
            spare_above[floor] -= share
