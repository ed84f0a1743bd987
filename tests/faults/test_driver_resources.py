"""What gpulane asks of the driver, and the paths that a discrete GPU's memory needs."""

import numpy as np
from scenario import ADD, MIB, X, check, request, scenario, until


def requests_make_no_object(rig):
    graph, out = rig.graph(), {"y": np.zeros_like(X)}
    for k in range(20):  # Dawn fills its pools
        graph.run(request(k), out=out)
    before = rig.driver.made()
    for k in range(200):
        graph.run(request(k), out=out)
        check(out, k)
    after = rig.driver.made()
    # Dawn makes another fence whenever it has not yet noticed that the last one is free.
    if rig.dev.engine == "dawn":
        assert after.pop("vkCreateFence") - before.pop("vkCreateFence") <= 2
    assert after == before, (before, after)


@scenario
def test_a_request_makes_no_gpu_object(rig):
    requests_make_no_object(rig)


@scenario(engines=["vulkan"])
def test_even_the_first_request_makes_none_on_vulkan(rig):
    graph = rig.graph()
    before = rig.driver.made()
    check(graph.run(request(1)), 1)
    assert rig.driver.made() == before


@scenario(discrete=True)
def test_a_discrete_gpus_memory(rig):
    dev = rig.dev
    assert (dev.adapter.kind, dev.limits.storage_alignment_bytes) == ("discrete", 256)
    rig.work()
    requests_make_no_object(rig)

    before = rig.driver.counts()["bytes of type 0"]
    data = np.random.default_rng(0).integers(0, 256, 20 * MIB + 3, np.uint8)
    buffer = dev.upload(data)
    assert rig.driver.counts()["bytes of type 0"] - before >= data.nbytes
    for start, stop in [(1, 2), (255, 9 * MIB + 1), (data.size - 5, data.size)]:
        data[start:stop] += 1
        buffer[start:stop].write(data[start:stop])
        assert np.array_equal(buffer[start - 1 :].read(), data[start - 1 :])

    graph = rig.graph()
    graph.run(request(1))
    short = graph.run({"x": X[:10], "k": 0})["y"]
    assert np.array_equal(short, np.where(X < 10, X, 0) + 1)
    assert rig.driver.counts()["vkInvalidateMappedMemoryRanges"] > 0


@scenario(discrete=True, engines=["vulkan"])
def test_only_small_inputs_go_in_the_window_of_mappable_video_memory(rig):
    def in_window():
        return rig.driver.counts()["bytes of type 3"]

    rec, large = rig.dev.recorder(), np.arange(MIB, dtype=np.uint32)
    rec.copy(rec.input("x", large.shape, large.dtype), rec.output("y", large.shape, large.dtype))
    graph, buffer = rec.build(), rig.dev.upload(X)
    assert np.array_equal(graph.run({"x": large})["y"], large) and np.array_equal(buffer.read(), X)
    assert in_window() == 0

    small = rig.graph()
    check(small.run(request(1)), 1)
    assert in_window() > 0


@scenario(discrete=True, engines=["vulkan"])
def test_small_buffers_share_allocations(rig):
    add, buffers = rig.dev.kernel(ADD), [rig.dev.upload(X + i) for i in range(500)]
    rig.dev.run(add, {"x": buffers[499], "y": buffers[0], "k": 1}, threads=X.size)
    assert np.array_equal(buffers[0].read(), X + 500)
    assert rig.driver.counts()["vkAllocateMemory"] <= 6


@scenario
def test_dropped_memory_goes_back_to_the_driver_with_no_further_call(rig):
    rig.work()
    before = rig.driver.counts()["bytes"]
    for busy in (False, True):
        x, y = rig.dev.upload(X), rig.dev.zeros(16 * MIB, np.uint32)
        rig.dev.synchronize()
        assert rig.driver.counts()["bytes"] > before + 32 * MIB
        if busy:
            rig.driver.hold()
            rig.dev.run(rig.dev.kernel(ADD), {"x": x, "y": y, "k": 1}, threads=1)
        del y
        rig.driver.release()
        until(lambda: rig.driver.counts()["bytes"] < before + 32 * MIB)


@scenario
def test_an_idle_device_gives_its_staging_memory_back(rig):
    data = np.ones(4 * MIB, np.uint8)
    buffer = rig.dev.upload(data)
    rig.dev.synchronize()
    before = rig.driver.counts()["bytes"]
    rig.driver.hold()
    buffer.fill(0)
    for _ in range(12):
        buffer.write(data)
    assert rig.driver.counts()["bytes"] > before + 32 * MIB
    rig.driver.release()
    rig.dev.synchronize()
    until(lambda: rig.driver.counts()["bytes"] < before + 16 * MIB)
