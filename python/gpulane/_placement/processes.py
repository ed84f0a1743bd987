"""Which processes the ids that a GPU driver gives are, and whose children."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from typing import NamedTuple

_HOST_NAMESPACE = "pid:[4026531836]"  # The kernel's PROC_PID_INIT_INO.
_MAX_DEPTH = 256


class Process(NamedTuple):
    """The same from every namespace: the id that the process sees for itself, and when it started."""

    pid: int
    start_ticks: int | None


def current() -> Process:
    status = _parent_and_start("self")
    return Process(os.getpid(), status[1] if status else None)


def ids_are_ours(pids: Collection[int]) -> bool:
    """Whether a driver's process ids mean here what they mean to it.

    In a container they may be the host's, and one may equal an unrelated id of the container's by chance.
    They are believed there only if every one of them exists.
    """
    if sys.platform != "linux":
        return True
    try:
        if os.readlink("/proc/self/ns/pid") == _HOST_NAMESPACE:
            return True
    except OSError:
        pass
    return all(os.path.exists(f"/proc/{pid}") for pid in pids if pid)


def lineage(pid: int) -> list[Process]:
    """Return the process and its ancestors, nearest first. Only Linux tells the ancestors."""
    if sys.platform != "linux":
        return [Process(pid, None)]
    found: list[Process] = []
    while pid > 0 and len(found) < _MAX_DEPTH and (status := _parent_and_start(pid)):
        found.append(Process(_own_pid(pid), status[1]))
        pid = status[0]
    return found


def _read(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _parent_and_start(pid: int | str) -> tuple[int, int] | None:
    # The program's name comes first, in brackets, and may hold anything.
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return (int(fields[1]), int(fields[19])) if len(fields) > 19 else None


def _own_pid(pid: int) -> int:
    ids = _read(pid, "status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return int(ids[-1]) if ids else pid
