"""Which clock a device can be timed by."""

from __future__ import annotations

import numpy as np

import gpulane

from .benchmark import benchmark

_SOURCE = """
@group(0) @binding(0) var<storage, read_write> count: array<u32>;
@compute @workgroup_size(1) fn try_clock() { count[0]++; }
"""


def usable_clock(dev: gpulane.Device, timeout_s: float | None) -> str:
    """Return "gpu" if the device's timestamps work, which some that are offered do not, and else "wall"."""
    if "timestamp-query" not in dev.features:
        return "wall"
    kernel, arguments = dev.kernel(_SOURCE), {"count": dev.zeros(1, np.uint32)}
    result = benchmark(kernel, arguments, workgroups=1, repeats=16, budget_s=0.001, timeout_s=timeout_s)
    return "gpu" if result.gpu else "wall"
