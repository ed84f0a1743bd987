"""How a program under `gpulane exec` says that it has allocated its memory, without importing gpulane."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING

from .._errors import ClosedError, Error
from ._output import print_problem

if TYPE_CHECKING:
    from .._placement.lease import Lease


def watch_for_allocation(lease: Lease, load_time_s: float | None) -> dict[str, str]:
    """Mark the lease as allocated after `load_time_s`, or when the program writes to a pipe.

    Returns the variable that gives the program the pipe's path. It is under /proc, so only Linux has it.
    """
    if load_time_s:
        timer = threading.Timer(load_time_s, _mark, [lease])
        timer.daemon = True
        timer.start()
    if sys.platform != "linux":
        return {}
    reading, writing = os.pipe()

    def listen() -> None:
        while os.read(reading, 4096):
            _mark(lease)

    threading.Thread(target=listen, daemon=True).start()
    return {"GPULANE_ALLOCATED_FILE": f"/proc/{os.getpid()}/fd/{writing}"}


def _mark(lease: Lease) -> None:
    try:
        lease.mark_allocated()
    except ClosedError:
        pass  # The program has just ended.
    except Error as error:
        print_problem("warning", str(error))
