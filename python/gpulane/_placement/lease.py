"""A lease that this process holds, and what can be seen of anybody's."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

from .._discovery.sizes import parse_size
from .._display import format_bytes
from .._errors import ClosedError, UnsupportedError
from . import ledger

if TYPE_CHECKING:
    from .._discovery.results import GpuInfo
    from .holding import OwnEntry


class Lease:
    """Memory on one GPU or several, from `reserve`.

    It lasts until its `with` block ends, `release()` is called or the process ends. Dropping it does not end
    it, and a forked child does not hold it.
    """

    def __init__(self, entry: OwnEntry, gpus: tuple[GpuInfo, ...], env: dict[str, str]) -> None:
        self._entry, self._gpus, self._env = entry, gpus, env

    @property
    def id(self) -> str:
        """Its id in `leases()`."""
        return self._entry.id

    @property
    def gpus(self) -> tuple[GpuInfo, ...]:
        """The GPUs, as they were at the grant."""
        return self._gpus

    @property
    def env(self) -> dict[str, str]:
        """The variables to lay over a child's environment, so that it sees these GPUs alone."""
        return dict(self._env)

    @property
    def memory_bytes(self) -> int:
        """The memory reserved on each GPU."""
        return self._entry.record.memory_bytes

    def mark_allocated(self, memory: int | str | None = None) -> None:
        """Say that the memory has been allocated, so that it is not counted as both used and reserved.

        Call it once the model is loaded. It is needed where the driver cannot say which process holds what,
        as in most containers, and it is harmless elsewhere. `memory` is how much has been allocated on each
        GPU so far, and None means the whole lease.

        Raises:
            ClosedError: The lease has ended.
        """
        allocated = (
            self.memory_bytes if memory is None else min(parse_size(memory, "memory"), self.memory_bytes)
        )
        if not self._entry.live:
            raise ClosedError(f"Lease {self.id} has been released, or belongs to the parent of this process.")
        self._entry.update(dataclasses.replace(self._entry.record, allocated_bytes=allocated))

    def release(self) -> None:
        """End the lease. A second call does nothing."""
        self._entry.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("A Lease belongs to one process. Send its `env` or its `gpus` instead.")

    def __repr__(self) -> str:
        where = ", ".join(gpu.id for gpu in self._gpus)
        state = "" if self._entry.live else ", ended"
        return f"<gpulane.Lease {self.id}: {format_bytes(self.memory_bytes)} on {where}{state}>"


@dataclass(frozen=True)
class LeaseInfo:
    """One lease of any process. Unknown is None.

    Attributes:
        id: The holder's `Lease.id`.
        state: "held", "waiting", or "damaged" for a live lease whose record cannot be read.
        pid: The holder's process id, as the holder sees it.
        user: The holder's account.
        label: The `label` given to `reserve`.
        gpu_ids: The GPUs that it holds. A caller who waits has none.
        memory_bytes: How much is held, or wanted, on each GPU.
        count: How many GPUs are held or wanted.
        created_s: The `time.time()` of the grant, or of the start of the wait.
    """

    id: str
    state: str
    pid: int | None
    user: str | None
    label: str | None
    gpu_ids: tuple[str, ...]
    memory_bytes: int | None
    count: int | None
    created_s: float | None

    def to_dict(self) -> dict[str, Any]:
        """Return the same fields as JSON's types."""
        return {**vars(self), "gpu_ids": list(self.gpu_ids)}


def leases(*, waiting: bool = False) -> tuple[LeaseInfo, ...]:
    """Return the live leases of every process that shares the ledger, oldest first.

    With `waiting`, the callers that are waiting for a lease are listed too. It writes nothing and asks no
    driver.

    Raises:
        Error: The ledger's folder exists but cannot be read.
    """
    found = map(describe, ledger.read_settled(ledger.location()))
    return tuple(info for info in found if waiting or info.state != "waiting")


def describe(entry: ledger.Entry) -> LeaseInfo:
    if (record := entry.record) is None:
        return LeaseInfo(entry.id, "damaged", entry.pid, entry.user(), None, (), None, None, None)
    return LeaseInfo(
        id=entry.id,
        state=record.state,
        pid=record.pid,
        user=entry.user(),
        label=record.label,
        gpu_ids=tuple(record.pools) if record.state == "held" else (),
        memory_bytes=record.memory_bytes,
        count=record.count,
        created_s=record.created_s,
    )
