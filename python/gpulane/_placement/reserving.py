"""Waiting in line for a lease, and granting it."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence

from .._discovery.api import free_memory
from .._discovery.environment import visibility_env
from .._discovery.results import GpuInfo
from .._errors import NoDeviceError
from . import accounting, ledger, processes
from .holding import OwnEntry
from .lease import Lease
from .ledger import Entry, Folder
from .record import MAX_NUMBER, Record
from .request import Request

_DRIVER_WAIT_S = 2.0
# Even a caller who will not wait for room waits this long for the lock, which many may want at once.
_LOCK_WAIT_S = 15.0
# A folder that seems to have been removed this often is one that can hold no files, such as /proc.
_MOST_REMOVALS = 8
# A waiting caller whose process has not run for this long is passed over until it runs again.
_STOPPED_AFTER_S = 5.0
# The first in line looks this often. Those behind look less often, so that a long line costs little.
_POLL_S = 0.025
_LONGEST_POLL_S = 0.5


class Reservation:
    """One call of `reserve`."""

    def __init__(self, request: Request, timeout_s: float) -> None:
        self._request, self._timeout_s = request, timeout_s
        self._deadline = time.monotonic() + timeout_s
        self._path = ledger.location()
        self._entry: OwnEntry | None = None
        self._damaged_since: dict[str, float] = {}
        self._waiting_ahead = 0
        self._candidates: list[GpuInfo] = []

    def wait(self) -> Lease:
        # Loading the drivers can take seconds, so it is done before the lock is taken.
        if len(free_memory(overhead=self._request.overhead)) < self._request.count:
            self._request.check_possible(self._request.discover(_DRIVER_WAIT_S))
        removals = 0
        try:
            while True:
                with ledger.locked(self._path, max(self._time_left_s(), _LOCK_WAIT_S)) as folder:
                    try:
                        if lease := self._attempt(folder):
                            return lease
                    except FileNotFoundError:  # The folder was removed while it was open.
                        if (removals := removals + 1) > _MOST_REMOVALS:
                            raise
                pause_s = min(_POLL_S * (1 + self._waiting_ahead), _LONGEST_POLL_S)
                time.sleep(max(min(pause_s, self._time_left_s()), _POLL_S))
        except BaseException:
            if self._entry:
                self._entry.remove()
            raise

    def _time_left_s(self) -> float:
        return self._deadline - time.monotonic()

    def _attempt(self, folder: Folder) -> Lease | None:
        """Grant the lease, or take a place in line, or raise if the time is up."""
        is_last = self._time_left_s() <= 0
        own_id = self._entry.id if self._entry else None
        entries = [entry for entry in ledger.read(folder, tidy=True) if entry.id != own_id]
        if self._must_wait_for_repair(entries, is_last):
            return None
        records = [entry.record for entry in entries if entry.record]
        last_ticket = max((record.ticket for record in records), default=0)
        ticket = self._entry.record.ticket if self._entry else min(last_ticket + 1, MAX_NUMBER)
        relevant = [entry for entry in entries if _comes_before(entry, ticket)]
        ahead = [entry.record for entry in relevant if entry.record and entry.record.state == "waiting"]
        self._waiting_ahead = len(ahead)
        # Whatever comes free on a GPU that an earlier caller could use is kept for that caller.
        kept = {pool for record in ahead for pool in record.pools.values()}
        pools = {gpu.memory_pool_id for gpu in self._candidates}
        if self._entry and not is_last and pools and pools <= kept:
            return None

        # A process may allocate or free while the free memory is read, so its own is read before and after.
        before = accounting.read_process_memory(_DRIVER_WAIT_S)
        found = self._request.discover(_DRIVER_WAIT_S)
        after = accounting.read_process_memory(_DRIVER_WAIT_S) if any(before.values()) else before
        self._candidates = self._request.candidates(found)
        held = [record for record in records if record.state == "held"]
        room = accounting.room(self._candidates, held, accounting.least_of(before, after))
        offered = {
            gpu.id: room.gpus[gpu.id]
            for gpu in self._candidates
            if gpu.id in room.gpus and gpu.memory_pool_id not in kept
        }
        if gpus := self._request.pick(found, offered, room.pools):
            record = self._record(ticket, "held", gpus, accounting.used_before(after, gpus))
            return Lease(self._enter(folder, record), gpus, visibility_env(gpus))
        self._request.check_possible(found)
        if is_last:
            raise self._request.refusal(found, room, relevant, self._timeout_s)
        record = self._record(ticket, "waiting", self._candidates, {})
        if self._entry is None:
            self._enter(folder, record)
        elif record.pools != self._entry.record.pools:
            self._enter(folder, dataclasses.replace(self._entry.record, pools=record.pools))
        return None

    def _must_wait_for_repair(self, entries: Sequence[Entry], is_last: bool) -> bool:
        """A live lease that cannot be read may hold anything, so nothing is granted beside it."""
        now = time.monotonic()
        damaged = [entry for entry in entries if entry.record is None]
        self._damaged_since = {entry.id: self._damaged_since.get(entry.id, now) for entry in damaged}
        for entry in damaged:
            if is_last and now - self._damaged_since[entry.id] > ledger.REPAIR_WAIT_S:
                holder = "its holder" if entry.pid is None else f"its holder, process {entry.pid}"
                raise NoDeviceError(
                    f"Cannot tell what is free: lease {entry.id} in {self._path} is live, and its record "
                    f"{entry.problem}. Resume or end {holder}."
                )
        return bool(damaged)

    def _record(
        self, ticket: int, state: str, gpus: Sequence[GpuInfo], used_before: dict[str, dict[str, int]]
    ) -> Record:
        holder = processes.current()
        return Record(
            ticket=ticket,
            state=state,
            pid=holder.pid,
            start_ticks=holder.start_ticks,
            label=self._request.label,
            created_s=time.time(),
            memory_bytes=self._request.memory_bytes,
            count=self._request.count,
            pools={gpu.id: gpu.memory_pool_id for gpu in gpus},
            used_before=used_before,
            allocated_bytes=0,
        )

    def _enter(self, folder: Folder, record: Record) -> OwnEntry:
        if self._entry is None:
            self._entry = OwnEntry(folder, record)
        else:
            self._entry.update(record)
        return self._entry


def _comes_before(entry: Entry, ticket: int) -> bool:
    record = entry.record
    return record is not None and (
        record.state == "held" or (record.ticket < ticket and entry.age_s < _STOPPED_AFTER_S)
    )
