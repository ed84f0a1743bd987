"""What a caller of `reserve` asks for, and why it cannot be had."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from .._discovery.api import discover
from .._discovery.choosing import pick_group
from .._discovery.results import Discovery, GpuInfo
from .._discovery.runner import Runner
from .._discovery.sizes import parse_size
from .._display import format_bytes, safe
from .._errors import ArgumentError, NoDeviceError
from .accounting import Room
from .lease import describe
from .ledger import Entry
from .naming import Names, check_present, named

_MOST_LEASES_SHOWN = 16


def memory_size(given: object) -> int:
    """Check a `memory` argument, and return it in bytes."""
    if (memory_bytes := parse_size(given, "memory")) == 0:
        raise ArgumentError(f"memory is {given!r:.80}; expected a size above 0, such as '30 GiB'.")
    return memory_bytes


@dataclass(frozen=True)
class Request:
    """The arguments of `reserve`, checked."""

    memory_bytes: int
    count: int
    gpu_names: Names
    runners: Sequence[Runner]
    same_model: bool
    overhead: int | str | None
    label: str | None

    def discover(self, timeout_s: float) -> Discovery:
        return discover(runners=self.runners, overhead=self.overhead, timeout_s=timeout_s)

    def candidates(self, found: Discovery) -> list[GpuInfo]:
        """The GPUs that would do if nobody used them."""
        return [
            gpu
            for gpu in named(found, self.gpu_names)
            if gpu.free_bytes is not None
            and (gpu.total_bytes is None or gpu.total_bytes >= self.memory_bytes)
        ]

    def pick(
        self, found: Discovery, free: dict[str, int | None], pool_free: dict[str, int | None]
    ) -> tuple[GpuInfo, ...] | None:
        return pick_group(
            found,
            count=self.count,
            need_bytes=self.memory_bytes,
            same_model=self.same_model,
            free=free,
            pool_free=pool_free,
        )

    def check_possible(self, found: Discovery) -> None:
        """Raise NoDeviceError if no wait could help, so that the caller does not hold up the queue."""
        if any(driver.state == "timeout" for driver in found.drivers):
            return
        idle = tuple(dataclasses.replace(gpu, occupied=False) for gpu in self.candidates(found))
        free: dict[str, int | None] = {gpu.id: self.memory_bytes for gpu in idle}
        pools = {gpu.memory_pool_id: gpu.memory_pool_total_bytes for gpu in idle}
        if self.pick(dataclasses.replace(found, gpus=idle), free, pools) is None:
            check_present(found, self.gpu_names)
            problem = (
                f"This machine cannot give {self}, even when idle."
                if found.gpus
                else "There is no usable GPU."
            )
            raise NoDeviceError(f"{safe(problem)}\n{found.explain()}")

    def refusal(
        self, found: Discovery, room: Room, entries: Sequence[Entry], waited_s: float
    ) -> NoDeviceError:
        when = f"within {waited_s:g} s" if waited_s else "now"
        lines = [f"Cannot reserve {self} {when}.", "Left after leases:"]
        for gpu in self.candidates(found):
            if gpu.id not in room.gpus:
                lines.append(f"  {gpu.id}: none, as it is in exclusive mode and has a lease")
                continue
            pending = room.unallocated[gpu.id]
            note = f" ({format_bytes(pending)} is leased and not known to be allocated)" if pending else ""
            lines.append(f"  {gpu.id}: {format_bytes(room.left(gpu))}{note}")
        if entries:
            lines.append("Leases, and callers who came earlier:")
        for info in map(describe, entries[:_MOST_LEASES_SHOWN]):
            where = ", ".join(info.gpu_ids) or f"{info.count} GPU(s)"
            label = f" ({info.label:.80})" if info.label else ""
            lines.append(
                f"  process {info.pid}{label}, {info.state}: {format_bytes(info.memory_bytes)} on {where}"
            )
        if len(entries) > _MOST_LEASES_SHOWN:
            lines.append(f"  and {len(entries) - _MOST_LEASES_SHOWN} more")
        lines.append("Ask for less, or wait longer: timeout_s in Python, --timeout on the command line.")
        return NoDeviceError("\n".join([*map(safe, lines), found.explain()]))

    def __str__(self) -> str:
        model = " of one model" if self.same_model else ""
        where = "one GPU" if self.count == 1 else f"each of {self.count} GPUs{model}"
        among = f" among {', '.join(sorted(self.gpu_names)):.400}" if self.gpu_names else ""
        return f"{format_bytes(self.memory_bytes)} on {where}{among}"
