"""Out of memory raises, and the device goes on."""

import contextlib
import gc
import itertools

import numpy as np
import pytest
from scenario import ADD, MIB, X, check, in_thread, request, scenario, until

import gpulane


@scenario
def test_a_full_device_refuses_and_recovers(rig):
    dev, graph = rig.dev, rig.graph()
    rig.work()
    rig.driver.limit_memory(rig.driver.counts()["bytes"] + 100 * MIB)
    data = np.arange(5 * MIB, dtype=np.uint32)
    for make in (lambda: dev.zeros(data.shape, data.dtype), lambda: dev.upload(data)):
        held = []
        with pytest.raises(gpulane.OutOfMemoryError, match=r"no room for \d+ bytes"):
            while len(held) < 10:
                held.append(make())
                dev.synchronize()
        assert len(held) >= 2
        assert dev.memory_stats().buffer_bytes == len(held) * data.nbytes
        with rig.driver.failing("vkAllocateMemory"):
            check(graph.run(request(1)), 1)
        del held[1:]
        check(graph.run(request(2)), 2)
        assert np.array_equal(dev.upload(data).read(), data)

    rec = dev.recorder()
    rec.dispatch(
        dev.kernel(ADD), {"x": held[0], "y": rec.output("y", data.shape, data.dtype), "k": 1}, threads=1
    )
    before = dev.memory_stats().graph_bytes
    with pytest.raises(gpulane.OutOfMemoryError):
        rec.build(max_in_flight=8)
    assert dev.memory_stats().graph_bytes == before
    rig.work()


@scenario
def test_a_write_that_is_short_of_staging_memory_is_all_or_nothing(rig):
    data = np.arange(6 * MIB, dtype=np.uint32)
    buffer, x, add = rig.dev.zeros(data.shape, data.dtype), rig.dev.upload(X), rig.dev.kernel(ADD)
    rig.dev.synchronize()
    rig.driver.hold()  # so that the host cannot write in place
    rig.dev.run(add, {"x": x, "y": buffer, "k": 1}, threads=64)
    with rig.driver.failing("vkAllocateMemory"), pytest.raises(gpulane.OutOfMemoryError):
        buffer.write(data)
    rig.driver.release()
    assert np.array_equal(buffer[:64].read(), X[:64] + 1)

    rig.driver.limit_memory(rig.driver.counts()["bytes"] + 9 * MIB)  # room for one piece of three
    rig.driver.hold()
    rig.dev.run(add, {"x": x, "y": buffer, "k": 1}, threads=64)
    writing = in_thread(buffer.write, data)
    with pytest.raises(TimeoutError):
        writing.result(0.1)
    rig.driver.release()
    writing.result()
    rig.driver.limit_memory(1 << 40)
    assert np.array_equal(buffer.read(), data)


@scenario
def test_an_allocation_waits_for_memory_that_is_on_its_way_back(rig):
    dev = rig.dev
    rig.work()
    rig.driver.limit_memory(rig.driver.counts()["bytes"] + 100 * MIB)
    first, x = dev.zeros(15 * MIB, np.uint32), dev.upload(X)
    rig.driver.hold()
    dev.run(dev.kernel(ADD), {"x": x, "y": first, "k": 1}, threads=1)
    del first
    second = in_thread(dev.zeros, 15 * MIB, np.uint32)
    with pytest.raises(TimeoutError):
        second.result(0.1)
    rig.driver.release()
    assert not second.result()[:64].read().any()


@scenario(discrete=True, engines=["vulkan"])
def test_each_call_of_the_driver_fails_in_turn(rig):
    """Not on Dawn, which gives the device up when anything but a buffer cannot be made."""
    rig.work()
    rig.dev.close()
    for skip in itertools.count():
        failures, dev = rig.driver.counts()["failures"], None
        with rig.driver.failing(skip=skip), contextlib.suppress(gpulane.OutOfMemoryError):
            rig.work(dev := rig.open())
        if dev:
            rig.work(dev)
            dev.close()
        if rig.driver.counts()["failures"] == failures:
            break
    assert skip > 30
    del dev
    gc.collect()
    until(lambda: not rig.driver.alive())
