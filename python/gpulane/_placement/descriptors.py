"""File descriptors that a forked child does not keep.

A lock lasts while any process has its descriptor, so a child would otherwise keep its dead parent's leases.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable

# Held across fork(), so that no descriptor is open and not yet listed.
_lock = threading.RLock()
_open: set[Descriptor] = set()


class Descriptor:
    """Owns the descriptor that `opener` returns. `number` is -1 once it is closed."""

    def __init__(self, opener: Callable[[], int]) -> None:
        with _lock:
            self.number = opener()
            _open.add(self)

    def close(self) -> None:
        with _lock:
            number, self.number = self.number, -1
            _open.discard(self)
            if number >= 0:
                with contextlib.suppress(OSError):
                    os.close(number)

    def __enter__(self) -> int:
        return self.number

    def __exit__(self, *_: object) -> None:
        self.close()


def _close_all_in_child() -> None:
    for descriptor in list(_open):
        descriptor.close()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_close_all_in_child
    )
