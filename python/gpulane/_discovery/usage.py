"""The load on each GPU."""

from __future__ import annotations

from .. import _core
from .api import check_timeout
from .records import GpuProcess as GpuProcess
from .records import GpuUsage as GpuUsage


def usage(*, timeout_s: float | None = None) -> dict[str, GpuUsage]:
    """Return the load on each usable, visible GPU, by its id.

    `timeout_s` is as for `free_memory`. If a GPU's driver takes longer, all of that GPU's figures are None.

    Raises:
        ArgumentError: `timeout_s` or an environment variable is wrong.

    Example:
        ```python
        for gpu_id, load in gpulane.usage().items():
            print(gpu_id, load.utilization, load.used_bytes)
        ```
    """
    return _core.usage(None if timeout_s is None else check_timeout(timeout_s))
