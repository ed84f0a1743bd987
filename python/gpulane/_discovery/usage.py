"""The load on each GPU."""

from __future__ import annotations

from .. import _core
from .api import check_timeout
from .records import GpuProcess as GpuProcess
from .records import GpuUsage as GpuUsage


def usage(*, timeout_s: float | None = None) -> dict[str, GpuUsage]:
    """Return the memory, utilization, temperature, power and processes of each usable, visible GPU by its id.

        for gpu_id, load in gpulane.usage().items():
            print(gpu_id, load.utilization, load.used_bytes)

    `timeout_s` is as for `free_memory`. Every figure of a GPU whose driver takes longer is None.
    """
    return _core.usage(None if timeout_s is None else check_timeout(timeout_s))
