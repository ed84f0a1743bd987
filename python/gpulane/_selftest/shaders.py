"""A kernel that many checks use, and the same in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

import gpulane

# It reverses the array, so each workgroup reads what a distant one wrote, and a missing barrier shows.
_MIX = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> key: u32;
@compute @workgroup_size(128)
fn mix_words(@builtin(global_invocation_id) id: vec3u) {
  let n = arrayLength(&y);
  if (id.x < n) { y[id.x] = x[n - 1 - id.x] * 2654435761u + key; }
}
"""


def mix_kernel(dev: gpulane.Device) -> gpulane.Kernel:
    """Return the kernel `y = mixed(x, key)`. It takes a thread for each word."""
    return dev.kernel(_MIX)


def mixed(x: NDArray[np.uint32], key: int) -> NDArray[np.uint32]:
    return x[::-1] * np.uint32(2654435761) + np.uint32(key)


def mixed_in_turn(x: NDArray[np.uint32], keys: Iterable[int]) -> NDArray[np.uint32]:
    return functools.reduce(mixed, keys, x)


def mix_graph(dev: gpulane.Device, length: int, *, max_in_flight: int = 2) -> gpulane.Graph:
    """Return a graph of that kernel, with the input "x", the scalar "key" and the output "y"."""
    rec = dev.recorder()
    x, y = rec.input("x", length, np.uint32), rec.output("y", length, np.uint32)
    rec.dispatch(mix_kernel(dev), {"x": x, "y": y, "key": rec.scalar("key", np.uint32)}, threads=length)
    return rec.build(max_in_flight=max_in_flight)
