"""Proof that a lease is live which no change to the ledger's files can remove. Only Linux has it.

A holder takes a read lock on one byte of the ledger's folder, and of the folder above in case the ledger is
removed whole. The byte's offset is a hash of the ledger's name, then the lease's id. The kernel keeps these
locks and drops them with the process, so a marker without a record means that the record was lost.
"""

from __future__ import annotations

import contextlib
import os
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator

from .descriptors import Descriptor

ID_BITS = 40
_NAME_BITS = 22
_FLOCK = struct.Struct("hhqqi4x")  # struct flock: type, whence, start, length, pid

if sys.platform == "linux":
    import fcntl


def place(path: str, lease_id: str) -> list[Descriptor]:
    """Mark the lease as live until `withdraw`, or the end of the process."""
    kept = []
    for folder, base in _places(path):
        kept.append(folder)
        with contextlib.suppress(OSError):
            _control(folder, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, base + int(lease_id, 16), 1)
    return kept


def withdraw(markers: Iterable[Descriptor]) -> None:
    for folder in markers:
        # Closing is not enough while a child that is about to exec has a copy of the descriptor.
        with contextlib.suppress(OSError, ValueError):
            _control(folder, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, 0, 0)
        folder.close()


def others(path: str, known_ids: Iterable[str]) -> set[str]:
    """Return the ids of the live leases that are not among `known_ids`."""
    known = sorted(int(one, 16) for one in known_ids)
    found = set()
    for folder, base in _places(path):
        # The kernel names one lock in a range at a time, so each one found splits its range in two.
        gaps = list(zip([-1, *known], [*known, 1 << ID_BITS], strict=True))
        with folder, contextlib.suppress(OSError):
            while gaps:
                low, high = gaps.pop()
                if high - low < 2:
                    continue
                kind, start, length = _control(
                    folder, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, base + low + 1, high - low - 1
                )
                if kind != fcntl.F_UNLCK and length == 1:
                    found.add(f"{start - base:010x}")
                    gaps += [(low, start - base), (start - base, high)]
    return found


def _places(path: str) -> Iterator[tuple[Descriptor, int]]:
    """Each folder that can be opened, and the offset at which this ledger's markers start in it."""
    if sys.platform != "linux":
        return
    parent, name = os.path.split(path)
    name_hash = 1 + zlib.crc32(os.fsencode(name)) % (1 << _NAME_BITS)
    for folder, base in ((path, 0), (parent, name_hash << ID_BITS)):
        try:
            opened = Descriptor(lambda: os.open(folder, os.O_RDONLY | os.O_DIRECTORY))  # noqa: B023
        except OSError:
            continue
        yield opened, base


def _control(folder: Descriptor, command: int, kind: int, start: int, length: int) -> tuple[int, int, int]:
    answer = fcntl.fcntl(folder.number, command, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))
    kind, _, start, length, _ = _FLOCK.unpack(answer)
    return kind, start, length
