"""The GPUs, their load and their leases at one moment, for the `gpulane` table and for Prometheus."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ._discovery.api import discover_with_load
from ._discovery.records import GpuUsage
from ._discovery.results import Discovery
from ._discovery.serializing import to_plain
from ._errors import Error
from ._placement.lease import LeaseInfo, leases


@dataclass(frozen=True)
class Snapshot:
    """One reading of the machine."""

    found: Discovery
    loads: dict[str, GpuUsage]  # of every GPU, excluded or not
    leases: tuple[LeaseInfo, ...] | None  # with the callers who wait; None if the ledger cannot be read
    why_no_leases: str | None

    def leased_bytes(self) -> Counter[str]:
        """Return what the leases add up to on each GPU, by its id."""
        leased = Counter[str]()
        for lease in self.leases or ():
            leased.update(dict.fromkeys(lease.gpu_ids, lease.memory_bytes or 0))
        return leased

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.found.to_dict(),
            "usage": {gpu.id: to_plain(self.loads[gpu.id]) for gpu in self.found.gpus},
            "leases": None if self.leases is None else [lease.to_dict() for lease in self.leases],
        }


def take_snapshot(
    timeout_s: float, *, overhead: int | str | None = None, isolate: bool = False, rescan: bool = False
) -> Snapshot:
    """The arguments are as for `discover`. A ledger that cannot be read does not hide the rest."""
    found, loads = discover_with_load((), overhead, timeout_s, isolate, rescan)
    try:
        return Snapshot(found, loads, leases(waiting=True), None)
    except Error as error:
        return Snapshot(found, loads, None, str(error))
