"""Encoders, barriers, memory, times and failures on the Metal engine."""

import itertools
import threading

import numpy as np
import pytest
from double.commands import CONCURRENT, SERIAL
from double.device import PRIVATE, SHARED
from double.library import Function, buffer, define

import gpulane

DISPATCH_S = 1e-5  # on the double, where a copy takes a hundred times as long


def add_one(dispatch):
    dispatch.memory(1, np.float32)[:4] = dispatch.memory(0, np.float32)[:4] + 1


ADD_ONE = define(
    "kernel void add_one(const device float* x, device float* y) {}",
    Function("add_one", buffer("x", 0), buffer("y", 1, writable=True), run=add_one),
)
INPUTS = {"x": np.float32([1, 2, 3, 4])}


@pytest.fixture
def kernel(dev):
    return dev.kernel(ADD_ONE, language="msl", workgroup_size=4)


def two_chains(kernel, **options):
    """x -> a -> b and x -> c -> d, with a marker where the second steps begin."""
    rec = kernel.device.recorder()
    x = rec.input("x", 4, np.float32)
    a, b, c, d = (rec.output(name, 4, np.float32) for name in "abcd")
    for source, target in [(x, a), (x, c), (a, b), (c, d)]:
        if target is b:
            rec.barrier()
        rec.dispatch(kernel, {"x": source, "y": target}, threads=4)
    return rec.build(**options)


def run_once(kernel):
    dev = kernel.device
    return dev.run(kernel, {"x": dev.zeros(4, np.float32), "y": dev.zeros(4, np.float32)}, threads=4)


def names(encoder, *wanted):
    return [call[0] for call in encoder.calls if call[0] in wanted]


@pytest.mark.parametrize(
    ("barriers", "kind", "order"),
    [
        ("serial", SERIAL, ["dispatch"] * 4),
        ("hazard", CONCURRENT, ["dispatch", "dispatch", "barrier", "dispatch", "dispatch"]),
        ("markers", CONCURRENT, ["dispatch", "dispatch", "barrier", "dispatch", "dispatch"]),
    ],
)
def test_a_graph_is_one_encoder_with_the_planners_barriers(mac, kernel, barriers, kind, order):
    graph = two_chains(kernel, barriers=barriers)
    mac.gpu.committed.clear()
    assert graph.run(INPUTS)["d"].tolist() == [3, 4, 5, 6]
    (commands,) = mac.gpu.committed
    (encoder,) = commands.encoders
    assert (encoder.kind, names(encoder, "dispatch", "barrier")) == (kind, order)


def test_only_what_changes_is_set_again(mac, dev, kernel):
    x, y = dev.zeros(128, np.float32), dev.zeros(4, np.float32)
    rec = dev.recorder()
    for view in (x[:4], x[:4], x[64:68]):
        rec.dispatch(kernel, {"x": view, "y": y}, threads=4)
    rec.build().run()
    calls = [
        ("pipeline",),
        ("buffer", 0),
        ("buffer", 1),
        ("dispatch",),
        ("dispatch",),
        ("offset", 0),
        ("dispatch",),
    ]
    assert mac.gpu.committed[-1].encoders[0].calls == calls


def test_a_dispatch_of_nothing_is_not_encoded(mac, dev, kernel):
    rec = dev.recorder()
    rec.dispatch(kernel, {"x": dev.zeros(4, np.float32), "y": rec.output("y", 4, np.float32)}, threads=0)
    assert rec.build().run()["y"].tolist() == [0] * 4
    assert mac.dispatches() == []


def test_a_count_that_each_request_gives_is_read_from_a_buffer(mac, dev, kernel):
    rec = dev.recorder()
    arguments = {"x": rec.input("x", 4, np.float32), "y": rec.output("y", 4, np.float32)}
    rec.dispatch(kernel, arguments, threads=rec.scalar("n", np.uint32))
    rec.build().run(INPUTS | {"n": 9})
    (dispatch,) = mac.dispatches()
    assert (len(dispatch.groups), dispatch.counts()) == (2, (3, 1, 1))


def test_unified_memory_is_shared_and_needs_no_copies(mac, dev):
    array = np.arange(1001, dtype=np.float32)
    assert (dev.upload(array).read() == array).all()
    assert {buffer.mode for buffer in mac.gpu.buffers} == {SHARED}
    assert not [commands for commands in mac.gpu.committed if commands.encoders]


def test_a_discrete_gpu_gets_private_memory_and_one_command_buffer_for_a_request(mac):
    mac.gpu.hasUnifiedMemory = False
    with gpulane.Device(engine="metal", cache_dir=False) as dev:
        odd = np.arange(7, dtype=np.float16)
        assert (dev.upload(odd).read() == odd).all()
        assert not dev.zeros(9, np.uint8).read().any()
        graph = two_chains(dev.kernel(ADD_ONE, language="msl", workgroup_size=4))
        graph.run(INPUTS)
        mac.gpu.committed.clear()
        assert graph.run(INPUTS)["b"].tolist() == [3, 4, 5, 6]
    (commands,) = mac.gpu.committed
    steps = [set(names(encoder, "copy", "fill", "dispatch")) for encoder in commands.encoders]
    assert steps == [{"copy"}, {"dispatch"}]
    # The input is copied to the GPU. A small output is written straight to the host's memory.
    assert {slot: buffer.mode for slot, (buffer, _) in mac.dispatches()[0].slots.items()} == {
        0: PRIVATE,
        1: SHARED,
    }


def test_a_commit_does_not_wait_and_a_wait_can_time_out(mac, kernel):
    with mac.gpu.paused() as held:
        pending = [run_once(kernel) for _ in range(100)]
        assert len(held) == 16  # the rest wait in gpulane, where they can still be cancelled
        with pytest.raises(gpulane.WaitTimeoutError):
            pending[0].wait(timeout_s=0.01)
    pending[-1].wait()


def test_work_that_ends_out_of_order_is_done_only_after_all_before_it(mac, kernel):
    with mac.gpu.paused() as held:
        pending = [run_once(kernel) for _ in range(3)]
        mac.gpu.execute(held.pop(1))
        assert [one.done() for one in pending] == [False, False, False]
        mac.gpu.execute(held.pop(0))
        assert [one.done() for one in pending] == [True, True, False]


def test_a_tag_gets_the_times_of_its_command_buffers(dev, kernel):
    graph = two_chains(kernel)
    with dev.tag("step"):
        run_once(kernel).wait()
        graph.run(INPUTS)
    assert dev.gpu_time_s("step") == pytest.approx(5 * DISPATCH_S)


def test_a_profile_gives_each_dispatch_a_command_buffer_that_waits_for_the_last(mac, kernel):
    profile = two_chains(kernel).profile(INPUTS)
    assert [one.gpu_s for one in profile.dispatches] == pytest.approx([DISPATCH_S] * 4)
    assert profile.total_s == pytest.approx(4 * DISPATCH_S)
    links = [
        (a.signals, b.waits_for) for a, b in itertools.pairwise(mac.gpu.committed) if a.signals or b.waits_for
    ]
    assert len(links) >= 3
    assert all(signal == wait for signal, wait in links)


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_benchmark_leaves_out_the_copies_around_its_dispatches(mac, cache):
    mac.gpu.hasUnifiedMemory = False
    with gpulane.Device(engine="metal", cache_dir=False) as dev:
        graph = two_chains(dev.kernel(ADD_ONE, language="msl", workgroup_size=4))
        result = gpulane.benchmark(graph, INPUTS, cache=cache, budget_s=0.05)
    assert result.gpu.median_s == pytest.approx(4 * DISPATCH_S)


def test_a_start_time_from_before_the_last_end_is_not_counted_twice(mac, kernel):
    mac.gpu.starts_early_s = 5e-4
    starts = [one.start_s for one in two_chains(kernel).profile(INPUTS).dispatches]
    steps = np.diff(starts)
    assert (steps > 0).all()
    assert steps[1:] == pytest.approx(DISPATCH_S + 1e-4)  # with the double's pause between command buffers


def test_a_failed_command_buffer_raises_its_first_cause_in_every_waiter(mac, kernel):
    errors = []

    def wait(pending):
        with pytest.raises(gpulane.DeviceLostError) as caught:
            pending.wait(timeout_s=60)
        errors.append(str(caught.value))

    with mac.gpu.paused() as held:
        threads = [threading.Thread(target=wait, args=[run_once(kernel)]) for _ in range(3)]
        for thread in threads:
            thread.start()
        mac.gpu.failures = ["Caused GPU Address Fault Error", "Ignored (for causing prior GPU errors)"]
        mac.gpu.execute(held.pop(0))
        for thread in threads:
            thread.join()  # though their own work has not ended
    assert len(errors) == 3
    assert all("Address Fault" in error for error in errors)
    with pytest.raises(gpulane.DeviceLostError, match="Address Fault"):
        run_once(kernel)


def test_a_command_buffer_that_metal_does_not_give_loses_the_device(mac, kernel):
    mac.gpu.refuses = ["commands"]
    with pytest.raises(gpulane.DeviceLostError, match="no command buffer"):
        run_once(kernel)


def test_a_queue_that_metal_does_not_give_is_no_device(mac):
    mac.gpu.refuses = ["queue"]
    with pytest.raises(gpulane.NoDeviceError, match="could not make a queue on 'Apple M2'"):
        gpulane.Device(engine="metal")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"refuses": ["buffer"]}, "could not allocate"),
        ({"recommendedMaxWorkingSetSize": 1 << 20}, "working set"),
    ],
)
def test_running_out_of_memory_leaves_the_device_usable(mac, dev, kernel, change, said):
    vars(mac.gpu).update(change)
    with pytest.raises(gpulane.OutOfMemoryError, match=said):
        dev.zeros(1 << 20, np.float32)
    mac.gpu.refuses = []
    run_once(kernel).wait()


def test_closing_with_work_in_flight_releases_nothing_early(mac, dev, kernel):
    """The double fails a test whose command buffers run on released objects."""
    with mac.gpu.paused():
        run_once(kernel)
        closing = threading.Thread(target=dev.close)
        closing.start()
        closing.join(0.05)
        assert closing.is_alive()
    closing.join()
    assert mac.gpu.currentAllocatedSize == 0
