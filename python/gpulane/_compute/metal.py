"""The Metal device behind a Device on macOS."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._display import fields_text


@dataclass(frozen=True)
class MetalDevice:
    """What Metal reports about a GPU.

    Attributes:
        name: The GPU's name.
        registry_id: An id that is the same in every process, until the Mac restarts.
        gpu_family: The newest family that the GPU supports, such as "apple9" or "mac2", or None.
        unified_memory: Whether the GPU shares the host's memory.
        low_power: Whether it is the Mac's low-power GPU.
        removable: Whether it is an external GPU.
        recommended_working_set_bytes: The most memory that Metal recommends using, or None.
        max_buffer_bytes: The size of Metal's largest buffer.
        max_threadgroup_memory_bytes: The most workgroup memory that a kernel may use.
    """

    name: str
    registry_id: int
    gpu_family: str | None
    unified_memory: bool
    low_power: bool
    removable: bool
    recommended_working_set_bytes: int | None
    max_buffer_bytes: int
    max_threadgroup_memory_bytes: int

    __str__ = fields_text


def device_behind(adapter: _core.Adapter) -> MetalDevice | None:
    """None on other systems, and where the adapter could be either of two devices."""
    for fields in _core.metal_devices():
        if fields["registry_id"] == adapter.luid:
            unknown = {
                name: None for name in ("gpu_family", "recommended_working_set_bytes") if not fields[name]
            }
            return MetalDevice(**fields | unknown)
    return None


def time_mps_product(
    device: MetalDevice, a: NDArray[np.float16], b: NDArray[np.float16], runs: int
) -> tuple[NDArray[np.float16], list[float]]:
    """Return `a @ b.T` by Metal Performance Shaders, and the GPU's seconds for each of `runs` runs."""
    result, times = _core.time_mps_product(device.registry_id, a.tobytes(), b.tobytes(), a.shape[1], runs)
    return np.frombuffer(result, np.float16).reshape(len(a), len(b)), times
