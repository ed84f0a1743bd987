"""Work that the scheduler slices, reorders or waits for in a task. Results keep the order submitted."""

from __future__ import annotations

import asyncio

import numpy as np

import gpulane

from ..answers import expect_equal, random_words
from ..registry import device_check
from ..shaders import mix_graph, mix_kernel, mixed, mixed_in_turn

_LENGTH = 1 << 18
_STEPS = 100


@device_check("background")
def background(dev: gpulane.Device) -> None:
    """Small requests go between a background graph's slices. Work on its buffers keeps its place."""
    kernel, first = mix_kernel(dev), random_words(_LENGTH)
    state, result = dev.upload(first), dev.zeros(_LENGTH, np.uint32)
    rec = dev.recorder()
    pair = [state, rec.scratch(_LENGTH, np.uint32)]
    for key in range(_STEPS):
        rec.dispatch(kernel, {"x": pair[key % 2], "y": pair[1 - key % 2], "key": key}, threads=_LENGTH)
    long, small = rec.build(priority="background"), mix_graph(dev, 64)

    pending = [long.submit()]
    for key in range(20):
        x = random_words(64, key)
        expect_equal(
            "A request beside a background graph", small.run({"x": x, "key": key})["y"], mixed(x, key)
        )
    pending.append(long.submit())
    dev.run(kernel, {"x": state, "y": result, "key": 7}, threads=_LENGTH)
    pending.append(long.submit())
    state.write(first)
    wanted = mixed_in_turn(first, [*range(_STEPS), *range(_STEPS), 7])
    expect_equal("A dispatch between two background requests", result.read(), wanted)
    for one in pending:
        one.wait()
    expect_equal("A write after a background request", state.read(), first)


@device_check("async-transfers")
def async_transfers(dev: gpulane.Device) -> None:
    kernel = mix_kernel(dev)

    async def round_trips(count: int) -> None:
        x, y = dev.zeros(count, np.uint32), dev.zeros(count, np.uint32)
        for key in (1, 2):
            words = random_words(count, key)
            await x.write_async(words)
            dev.run(kernel, {"x": x, "y": y, "key": key}, threads=count)
            expect_equal(f"A task's round trip of {count} words", await y.read_async(), mixed(words, key))

    async def together() -> None:
        await asyncio.gather(*map(round_trips, (1, 63, 4096, 300_001, 2_500_003)))

    asyncio.run(together())
