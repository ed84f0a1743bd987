"""What a request costs beside its dispatches: commands, allocations, and room in the kernel's queue."""

import asyncio
import sys

import noop_kernel
import numpy as np
import pytest
from noop_kernel import DRIVER, state

import gpulane
from support.shaders import INCREMENT, scale_graph

pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session")
sees_commands = pytest.mark.skipif(
    DRIVER in ("anv", "asahi"), reason="it does not tell the kernel their size"
)

INPUTS = {"x": np.ones(64, np.float32), "k": 2}


@pytest.fixture
def own(engine):
    """A device that is past the submissions which are timed unasked."""
    with gpulane.Device(engine=engine) as device:
        graph = scale_graph(device)
        for _ in range(64):
            graph.run(INPUTS)
        yield device


def command_bytes(call):
    call()
    with noop_kernel.counting() as counts:
        call()
    assert counts.submissions >= 1
    return counts.command_bytes


def increment_graph(dev, target):
    rec = dev.recorder()
    rec.dispatch(dev.kernel(INCREMENT), {"y": target(rec)}, threads=64)
    return rec.build()


@sees_commands
def test_timestamps_cost_nothing_until_they_are_asked_for(own):
    graph, kernel, y = scale_graph(own), own.kernel(INCREMENT), own.zeros(64, np.uint32)
    calls = [lambda: graph.run(INPUTS), lambda: own.run(kernel, {"y": y}, threads=64).wait()]
    untimed = [command_bytes(call) for call in calls]
    assert own.counters(reset=True).timed_submissions == 64
    timed = [command_bytes(call) for call in calls]
    assert own.counters().timed_submissions == 4
    # The queries are reset and read by the host, so two timestamps are all that is added.
    assert all(0 < more - less <= 200 for less, more in zip(untimed, timed, strict=True)), (untimed, timed)


@sees_commands
def test_a_small_output_costs_the_gpu_no_more_than_a_buffer_does(own):
    to_buffer = increment_graph(own, lambda _: own.zeros(64, np.uint32))
    to_output = increment_graph(own, lambda rec: rec.output("y", 64, np.uint32))
    assert command_bytes(to_output.run) == command_bytes(to_buffer.run)


def test_a_request_with_out_allocates_nothing_and_runs_no_python(own):
    graph, out = scale_graph(own), {"y": np.empty(64, np.float32)}
    inputs, called = {**INPUTS, "k": np.float32(2)}, []
    graph.run(inputs, out=out, timeout_s=10)
    with noop_kernel.counting() as counts:
        graph.run(inputs, out=out, timeout_s=10)
    assert counts.allocations["gpulane"] == 0

    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    graph.run(inputs, out=out, timeout_s=np.int64(10))
    sys.setprofile(None)
    assert called == ["run"]


def test_the_kernel_never_has_so_many_submissions_that_one_blocks(own):
    graph, kernel, y = scale_graph(own), own.kernel(INCREMENT), own.zeros(64, np.uint32)
    with noop_kernel.busy():
        for _ in range(100):
            own.run(kernel, {"y": y}, threads=64)
        for call in (graph.run, lambda *a, **k: asyncio.run(graph.run_async(*a, **k))):
            with pytest.raises(gpulane.WaitTimeoutError) as caught:
                call(INPUTS, timeout_s=0.02)
            assert not caught.value.submitted
        assert state.blocked_submitters == 0
    own.synchronize(timeout_s=30)
