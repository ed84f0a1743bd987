"""Fitting work into a device's limits."""

from __future__ import annotations

import math
from collections.abc import Iterable

import gpulane

# One workgroup scans their counts.
MAX_EXPERTS = 1 << 20
# The most that any device asks of a view's offset.
_ALIGNMENT_BYTES = 256
_INTEL = 0x8086


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def binding_bytes(dev: gpulane.Device) -> int:
    """The most that one binding may hold. The kernels' 32-bit indices set a limit of their own."""
    return min(dev.limits.max_storage_binding_bytes, 1 << 31)


def narrow_subgroup(adapter: gpulane.AdapterInfo) -> int | None:
    """The subgroup size that a kernel with many live numbers should ask for, if any.

    On Intel a subgroup's lanes share a fixed number of registers, and any but the narrowest would spill.
    """
    if adapter.vendor_id == _INTEL and "subgroup-size-control" in adapter.features:
        return adapter.min_subgroup_size
    return None


def grid(dev: gpulane.Device, workgroups: int) -> tuple[int, int]:
    """At least this many workgroups, in the two dimensions that wgsl/grid.wgsl unfolds."""
    # A row's threads must have 32-bit ids, however large the workgroups are.
    widest = min(dev.limits.max_workgroup_count[0], (2**32 - 1) // dev.limits.max_workgroup_threads)
    height = ceil_div(workgroups, widest)
    return ceil_div(workgroups, height), height


def passes(dev: gpulane.Device, tokens: int, token_bytes: Iterable[int]) -> list[slice]:
    """Runs of tokens, such that each run of each array can be bound. `token_bytes` has one for each array."""
    sizes, limit = list(token_bytes), binding_bytes(dev)
    most = limit // max(*sizes, 1)
    if tokens > most:
        step = _ALIGNMENT_BYTES // math.gcd(_ALIGNMENT_BYTES, *sizes)
        if most < step:
            raise gpulane.UnsupportedError(
                f"Each token takes {max(sizes)} bytes of one array. The kernels must bind {step} of the "
                f"{tokens} at a time, and this device binds at most {limit} bytes."
            )
        most -= most % step
    return [slice(start, min(start + most, tokens)) for start in range(0, tokens, most or 1)]
