"""Whose the processes that a driver lists are, and what they run. Only Linux tells."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Collection
from pathlib import Path

from .._placement.processes import ids_are_ours

_LONGEST_COMMAND = 100


def describe_processes(pids: Collection[int]) -> dict[int, tuple[str, str]]:
    """Return the user and the command of each that can be seen from here."""
    described: dict[int, tuple[str, str]] = {}
    if sys.platform == "linux" and ids_are_ours(pids):
        for pid in pids:
            with contextlib.suppress(OSError):
                described[pid] = _describe(Path("/proc", str(pid)))
    return described


def _describe(folder: Path) -> tuple[str, str]:
    try:
        user = folder.owner()
    except KeyError:  # an account without a name
        user = str(folder.stat().st_uid)
    program, *arguments = os.fsdecode((folder / "cmdline").read_bytes()).rstrip("\0").split("\0")
    command = " ".join([os.path.basename(program), *arguments])
    return user, command if len(command) <= _LONGEST_COMMAND else command[: _LONGEST_COMMAND - 3] + "..."
