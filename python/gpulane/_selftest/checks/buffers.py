"""Transfers and views. A kernel reads and writes the data, since the host alone could agree with itself."""

from __future__ import annotations

import numpy as np

import gpulane

from ..answers import expect_equal, random_words
from ..registry import device_check
from ..shaders import mix_kernel, mixed

# The last is large enough to be transferred in several pieces.
_WORD_COUNTS = (1, 63, 4096, 300_001, 5_000_003)


@device_check("transfers")
def transfers(dev: gpulane.Device) -> None:
    kernel = mix_kernel(dev)
    for count in _WORD_COUNTS:
        first, second = random_words(count, 1), random_words(count, 2)
        x, y, z = dev.upload(first), dev.zeros(count, np.uint32), dev.zeros(count, np.uint32)
        dev.run(kernel, {"x": x, "y": y, "key": 1}, threads=count)
        x.write(second)  # it must wait for the dispatch, which may not have started
        dev.run(kernel, {"x": x, "y": z, "key": 2}, threads=count)
        expect_equal(f"The result of an upload of {count} words", y.read(), mixed(first, 1))
        expect_equal(f"The result of a write of {count} words", z.read(), mixed(second, 2))
        expect_equal(f"A write of {count} words, read back", x.read(), second)
        del x, y, z
        dev.synchronize()
        expect_equal("A new buffer in reused memory", dev.zeros(count, np.uint32).read(), np.zeros(count))


@device_check("views")
def views(dev: gpulane.Device) -> None:
    source, wanted = random_words(8 * 64, 1).reshape(8, 64), random_words(8 * 64, 2).reshape(8, 64)
    x, y = dev.upload(source), dev.upload(wanted)
    dev.run(mix_kernel(dev), {"x": x[1:4], "y": y[4:7], "key": 3}, threads=3 * 64)
    wanted[4:7] = mixed(source[1:4].ravel(), 3).reshape(3, 64)
    expect_equal("A buffer after a dispatch on three of its rows", y.read(), wanted)

    on_device, on_host = y.view(np.uint8).reshape(-1), wanted.view(np.uint8).reshape(-1)
    for start, stop in ((1, 2), (3, 14), (1021, 1283)):
        on_host[start:stop] = ~on_host[start:stop]
        on_device[start:stop].write(on_host[start:stop])
        around = slice(start - 1, stop + 1)
        expect_equal(f"A read around bytes {start} to {stop}", on_device[around].read(), on_host[around])
    dev.run(mix_kernel(dev), {"x": y, "y": x, "key": 4}, threads=x.size)
    expect_equal("The result of writes inside words", x.read().ravel(), mixed(wanted.ravel(), 4))


@device_check("bounds")
def bounds(dev: gpulane.Device) -> None:
    """A store past the end of a view stays inside the view."""
    kernel = dev.kernel("""
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = 7; }""")
    wanted = random_words(4 * 64).reshape(4, 64)
    y = dev.upload(wanted)
    dev.run(kernel, {"y": y[1]}, threads=3 * 64)
    wanted[1] = 7
    expect_equal("A buffer after stores past the end of its second row", y.read(), wanted)


@device_check("dlpack")
def dlpack(dev: gpulane.Device) -> None:
    x = random_words(1000)
    y = dev.zeros(x.shape, x.dtype)
    dev.run(mix_kernel(dev), {"x": dev.upload(x), "y": y, "key": 1}, threads=y.size)
    exported = np.from_dlpack(y)
    y.write(x)
    dev.synchronize()
    expect_equal("An exported copy, after a write to its buffer", exported, mixed(x, 1))
