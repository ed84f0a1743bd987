"""Every kind of command is recorded and submitted with no message from the validation layer."""

import asyncio
import itertools

import numpy as np
import pytest
from noop_kernel import state

import gpulane
from support import compile_glsl
from support.shaders import INCREMENT, SCALE, scale_graph

X = np.ones(64, np.float32)


@pytest.fixture(autouse=True)
def reaches_the_kernel(dev):
    dev.synchronize()
    before = state.submissions
    yield
    dev.synchronize()
    assert state.submissions > before


def chain(dev, length=64, **options):
    """A graph with an input, scratch memory, a device buffer, a scalar and an output, each after the last."""
    rec, scale = dev.recorder(), dev.kernel(SCALE)
    buffers = [rec.input("x", length, "f4"), rec.scratch(length, "f4"), dev.zeros(length, "f4")]
    buffers.append(rec.output("y", length, "f4"))
    factor = rec.scalar("k", "f4")
    for x, y in itertools.pairwise(buffers):
        rec.dispatch(scale, {"x": x, "y": y, "p": {"factor": factor}}, threads=length)
        rec.barrier()
    return rec.build(**options)


@pytest.mark.parametrize("size", [1, 259, 1 << 16, (20 << 20) + 1])
def test_transfers_around_a_dispatch(dev, size):
    data = np.ones(size + 4, np.uint8)
    buffer = dev.upload(data)
    dev.run(dev.kernel(INCREMENT), {"y": buffer[:4].view("u4")}, threads=1)
    buffer[3:].write(data[3:])
    buffer.read()
    buffer.write(data)
    buffer[1:].read()
    dev.zeros(size, np.uint8).read()


@pytest.mark.parametrize("barriers", ["hazard", "serial", "markers"])
@pytest.mark.parametrize("length", [64, 1 << 20])
def test_requests_one_by_one_and_in_flight_together(dev, barriers, length):
    graph = chain(dev, length, barriers=barriers, max_in_flight=3)
    graph.run({"x": np.ones(length, "f4"), "k": 2})
    graph.run({"x": X[:5], "k": 2}, out={"y": np.empty(length, "f4")})
    for pending in [graph.submit({"x": X, "k": k}) for k in range(7)]:
        pending.wait()


def test_requests_of_tasks(dev):
    async def serve(graph):
        await asyncio.gather(*(graph.run_async({"x": X, "k": k}) for k in range(7)))

    asyncio.run(serve(scale_graph(dev)))


def test_single_dispatches_that_depend_on_each_other(dev):
    scale, a, b = dev.kernel(SCALE), dev.upload(X), dev.zeros(64, "f4")
    for factor in range(300):  # enough for command buffers and descriptor sets to be used again
        dev.run(scale, {"x": a, "y": b, "p": {"factor": factor}}, threads=64)
        a, b = b, a


@pytest.mark.parametrize("unit", ["threads", "workgroups"])
def test_counts_from_a_buffer_and_from_a_scalar(dev, unit):
    increment, counts, y = dev.kernel(INCREMENT), dev.zeros(3, "u4"), dev.zeros(64, "u4")
    rec = dev.recorder()
    rec.dispatch(increment, {"y": counts}, threads=3)
    rec.dispatch(increment, {"y": y}, **{unit: counts})
    rec.dispatch(increment, {"y": y}, **{unit: rec.scalar("n", "u4")})
    rec.dispatch(increment, {"y": counts}, threads=3)
    graph = rec.build()
    graph.run({"n": 1})
    dev.run(increment, {"y": y}, **{unit: counts})
    graph.run({"n": 2})


def test_immediate_data_and_overrides(dev):
    source = """
        @group(1) @binding(3) var<storage, read_write> y: array<u32>;
        var<immediate> v: vec2u;
        override width = 1u;
        @compute @workgroup_size(width) fn main(@builtin(local_invocation_index) i: u32) { y[i] = v.x - v.y; }
    """
    dev.run(
        dev.kernel(source, constants={"width": 32}), {"y": dev.zeros(32, "u4"), "v": [3, 1]}, workgroups=1
    )


def test_a_kernel_without_bounds_checks(dev):
    dev.run(dev.kernel(INCREMENT, bounds_checks=False), {"y": dev.zeros(64, "u4")}, threads=64)


@pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session")
def test_spirv_with_push_constants(dev):
    code = compile_glsl("""#version 450
        layout(local_size_x = 32) in;
        layout(set = 1, binding = 2) buffer Y { uint values[]; } y;
        layout(push_constant) uniform P { uint value; } p;
        void main() { y.values[gl_GlobalInvocationID.x] = p.value; }
    """)
    dev.run(dev.kernel(code, language="spirv"), {"y": dev.zeros(32, "u4"), "p": {"value": 3}}, threads=32)


def test_timestamps_of_tagged_work(dev, engine):
    with gpulane.Device(engine=engine) as tagged:  # its own, since a tag may leave timing on
        graph, y = chain(tagged), tagged.zeros(64, "u4")
        for _ in range(3):
            graph.run({"x": X, "k": 2})
            with tagged.tag("some"):
                graph.run({"x": X, "k": 2})
                tagged.run(tagged.kernel(INCREMENT), {"y": y}, threads=64).wait()
        assert tagged.counters().submissions >= 9


def test_timed_replays(dev):
    graph, inputs = chain(dev), {"x": X, "k": 2}
    graph.profile(inputs, budget_s=0.01)
    gpulane.benchmark(graph, inputs, repeats=3, budget_s=0.01)
    gpulane.benchmark(graph, inputs, repeats=3, budget_s=0.01, cache="cold", rotate_bytes=1 << 14)


@pytest.mark.parametrize("priority", ["normal", "background"])
def test_parameters_copies_fills_and_loops(dev, priority):
    rec, increment = dev.recorder(), dev.kernel(INCREMENT)
    state, flag = rec.parameter("state", 128, "u4"), rec.input("flag", 1, "u4")
    rec.fill(carried := rec.scratch(64, "u4"), 7)
    with rec.repeat(20, while_=flag):
        rec.dispatch(increment, {"y": (local := rec.scratch(64, "u4"))}, threads=64)
        rec.copy(local, state[:64])
    rec.copy(carried, state[64:])
    rec.copy(state, rec.output("y", 128, "u4", length=rec.scalar("n", "u4")))
    graph = rec.build(priority=priority, pool=dev.scratch_pool())
    for n in (1, 128, 1):
        graph.run({"state": dev.zeros(128, "u4"), "flag": np.ones(1, "u4"), "n": n})
        given = {"state": dev.zeros(128, "u4"), "flag": dev.zeros(1, "u4"), "n": n}
        graph.run(given, out={"y": dev.zeros(128, "u4")})
