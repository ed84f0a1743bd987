"""Graphs with state: parameters, copies and fills, loops, and scratch memory that is reused."""

from __future__ import annotations

import numpy as np

import gpulane

from ..answers import expect, expect_equal, random_words
from ..registry import device_check
from ..shaders import mix_graph, mix_kernel, mixed, mixed_in_turn

_LENGTH = 1 << 14

_ADD = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(128) fn add(@builtin(global_invocation_id) id: vec3u) { y[id.x] += x[id.x] + 1; }
"""
_COUNT_DOWN = """
@group(0) @binding(0) var<storage, read_write> left: u32;
@compute @workgroup_size(1) fn count_down() { left -= 1; }
"""


@device_check("parameters")
def parameters(dev: gpulane.Device) -> None:
    """One graph works in place on whichever buffer or view a request names, with several in flight."""
    kernel, rec = mix_kernel(dev), dev.recorder()
    state, other = rec.parameter("state", _LENGTH, np.uint32), rec.scratch(_LENGTH, np.uint32)
    rec.dispatch(kernel, {"x": state, "y": other, "key": rec.scalar("key", np.uint32)}, threads=_LENGTH)
    rec.dispatch(kernel, {"x": other, "y": state, "key": 1}, threads=_LENGTH)
    graph = rec.build(max_in_flight=3)

    wanted = random_words(80 * _LENGTH).reshape(80, _LENGTH)
    rows = dev.upload(wanted[:10])
    states = [*(rows[index] for index in range(10)), *map(dev.upload, wanted[10:])]
    pending = []
    for key, index in enumerate(np.random.default_rng(0).integers(len(states), size=300).tolist()):
        if key % 7 == 0:  # a new buffer may get the memory of one that the graph has seen
            states[index] = dev.upload(wanted[index])
        pending.append(graph.submit({"state": states[index], "key": key}))
        wanted[index] = mixed_in_turn(wanted[index], (key, 1))
    for one in pending:
        one.wait()
    expect_equal("The buffers that requests named", np.stack([one.read() for one in states]), wanted)


@device_check("chaining")
def chaining(dev: gpulane.Device) -> None:
    graph, first = mix_graph(dev, _LENGTH), random_words(_LENGTH)
    x, y = dev.upload(first), dev.zeros(_LENGTH, np.uint32)
    graph.run({"x": x, "key": 1}, out={"y": y})
    got = graph.run({"x": y, "key": 2})["y"]
    expect_equal("Two requests joined by a device buffer", got, mixed_in_turn(first, (1, 2)))


@device_check("copies-and-fills")
def copies_and_fills(dev: gpulane.Device) -> None:
    """In a graph and outside one: between dispatches, within one buffer, and from and to any byte."""
    kernel, first = mix_kernel(dev), random_words(_LENGTH)
    wanted = mixed(first, 1)
    on_host = wanted.view(np.uint8)
    copies = ((0, 4096, 1024), (4096, 8192, 1024), (1, 12_003, 1001))  # from, to and bytes
    fills = ((np.uint32, 5000, 5100, 0x01020304), (np.uint16, 11_001, 11_100, 0xABCD), (np.uint8, 3, 9, 0))
    for source, target, count in copies:
        on_host[target : target + count] = on_host[source : source + count]
    for dtype, start, stop, value in fills:
        wanted.view(dtype)[start:stop] = value

    rec = dev.recorder()
    x, y, z = dev.upload(first), dev.zeros(_LENGTH, np.uint32), dev.zeros(_LENGTH, np.uint32)
    for where, dispatch, copy, fill, finish in (
        ("in a graph", rec.dispatch, rec.copy, rec.fill, lambda: rec.build().run()),
        ("between buffers", dev.run, lambda a, b: b.write(a), gpulane.Buffer.fill, dev.synchronize),
    ):
        z.write(first)
        dispatch(kernel, {"x": x, "y": y, "key": 1}, threads=_LENGTH)
        for source, target, count in copies:
            copy(y.view(np.uint8)[source : source + count], y.view(np.uint8)[target : target + count])
        for dtype, start, stop, value in fills:
            fill(y.view(dtype)[start:stop], value)
        dispatch(kernel, {"x": y, "y": z, "key": 2}, threads=_LENGTH)
        finish()
        expect_equal(f"The result of copies and fills {where}", z.read(), mixed(wanted, 2))


@device_check("loops")
def loops(dev: gpulane.Device) -> None:
    """A loop ends at its count or when a kernel clears its flag, whichever is first."""
    kernel, rec = mix_kernel(dev), dev.recorder()
    state, left = rec.parameter("state", _LENGTH, np.uint32), rec.parameter("left", 1, np.uint32)
    other = rec.scratch(_LENGTH, np.uint32)
    with rec.repeat(rec.scalar("most", np.uint32, max=100), while_=left):
        rec.dispatch(kernel, {"x": state, "y": other, "key": 1}, threads=_LENGTH)
        rec.copy(other, state)
        rec.dispatch(dev.kernel(_COUNT_DOWN), {"left": left}, workgroups=1)
    graph, first = rec.build(), random_words(_LENGTH)
    for most, flag in ((100, 3), (5, 1000), (100, 0), (0, 1), (100, 100)):
        words, counter = dev.upload(first), dev.upload(np.array([flag], np.uint32))
        graph.run({"state": words, "left": counter, "most": most})
        what, rounds = (
            f"a loop of at most {most} rounds, whose flag counts down from {flag},",
            min(most, flag),
        )
        expect_equal(f"The state of {what}", words.read(), mixed_in_turn(first, [1] * rounds))
        expect_equal(f"The flag of {what}", counter.read(), [flag - rounds])


def _chain(dev: gpulane.Device, length: int, steps: int, pool: gpulane.ScratchPool | None) -> gpulane.Graph:
    """A graph that adds `steps` to its input, if each step's own scratch starts as zeros."""
    kernel, rec = dev.kernel(_ADD), dev.recorder()
    x = rec.input("x", length, np.uint32)
    for step in range(1, steps + 1):
        y = rec.output("y", length, np.uint32) if step == steps else rec.scratch(length, np.uint32)
        rec.dispatch(kernel, {"x": x, "y": y}, threads=length)
        x = y
    return rec.build(pool=pool)


@device_check("scratch")
def scratch(dev: gpulane.Device) -> None:
    """Scratch that takes the memory of earlier scratch starts as zeros, in one graph and across a pool."""
    steps = 60
    for where, pool in (("of its own", None), ("from a pool", dev.scratch_pool())):
        graphs = {length: _chain(dev, length, steps, pool) for length in (_LENGTH, 8 * _LENGTH, 128)}
        inputs = [random_words(length, seed) for seed in range(3) for length in graphs]
        for x, pending in [(x, graphs[len(x)].submit({"x": x})) for x in inputs]:
            expect_equal(f"A chain with scratch {where}", pending.wait()["y"], x + np.uint32(steps))
        held = graphs[8 * _LENGTH].memory_bytes / (8 * _LENGTH * 4)
        expect(held < steps / 2, f"A chain of {steps} steps with scratch {where} holds {held:.0f} arrays.")
