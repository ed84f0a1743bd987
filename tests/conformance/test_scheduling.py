"""What the scheduler promises: withdrawn work never runs, and independent work passes background work."""

import asyncio
import gc
import pickle
import threading

import numpy as np
import pytest

from gpulane import ArgumentError, WaitTimeoutError
from support.shaders import INCREMENT, background_work, keep_busy, scale_graph

REQUEST = {"x": np.ones(64, np.float32), "k": 2}


def counting_graph(dev, **options):
    total, rec = dev.zeros(1, np.uint32), dev.recorder()
    rec.dispatch(dev.kernel(INCREMENT), {"y": total}, threads=1)
    rec.copy(total, rec.output("seen", 1, np.uint32))
    return rec.build(max_in_flight=1, **options), total


def by_thread(graph, **options):
    return graph.run(**options)


def by_task(graph, **options):
    return asyncio.run(graph.run_async(**options))


@pytest.mark.parametrize("call", [by_thread, by_task])
def test_a_timeout_says_whether_the_request_runs(dev, call):
    (graph, total), out = counting_graph(dev), {"seen": np.full(1, 9, np.uint32)}
    keep_busy(dev)
    errors = []
    for _ in range(2):
        with pytest.raises(WaitTimeoutError) as caught:
            call(graph, out=out, timeout_s=0.01)
        errors.append(caught.value)
    assert [(error.submitted, error.pending is not None) for error in errors] == [
        (True, True),
        (False, False),
    ]
    assert errors[0].pending.wait()["seen"][0] == total.read()[0] == 1
    assert out["seen"][0] == 9
    copy = pickle.loads(pickle.dumps(errors[0]))
    assert (str(copy), copy.submitted, copy.pending) == (str(errors[0]), True, None)


def test_every_wait_that_times_out_says_what_goes_on(dev):
    buffer, busy = dev.zeros(1, np.uint32), keep_busy(dev)
    with pytest.raises(WaitTimeoutError) as read:
        buffer.read(timeout_s=0)
    with pytest.raises(WaitTimeoutError) as wait:
        busy.wait(0)
    with pytest.raises(WaitTimeoutError) as synchronize:
        dev.synchronize(timeout_s=0)
    assert (read.value.submitted, wait.value.pending, synchronize.value.submitted) == (False, busy, True)
    synchronize.value.pending.wait()
    assert busy.done()


def test_a_cancelled_request_never_runs_though_its_turn_comes_before_the_loops(dev):
    graph, total = counting_graph(dev)

    async def main():
        keep_busy(dev, 0.1)
        first, task = graph.submit(), asyncio.ensure_future(graph.run_async())
        await asyncio.sleep(0)
        task.cancel()
        first.wait()
        dev.synchronize()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    assert total.read()[0] == 1


def test_callers_are_served_in_order_on_one_thread_for_all_graphs(dev):
    graphs = [counting_graph(dev)[0] for _ in range(20)]

    async def main():
        keep_busy(dev, 0.2)
        tasks = [asyncio.ensure_future(graph.run_async()) for _ in range(5) for graph in graphs]
        await asyncio.sleep(0)
        threads = sum(thread.name.startswith("gpulane") for thread in threading.enumerate())
        last = await asyncio.to_thread(graphs[0].run)
        return [(await task)["seen"][0] for task in tasks], last["seen"][0], threads

    seen, last, threads = asyncio.run(main())
    assert (seen, last) == (sorted([1, 2, 3, 4, 5] * 20), 6)
    assert threads <= 3  # one for each device that a test has lately used


def test_independent_work_passes_a_background_graph_and_dependent_work_waits(dev):
    small, other = scale_graph(dev), dev.zeros(1, np.uint32)
    graph, written, read = background_work(dev, 0.5)
    pending = graph.submit()
    assert small.run(REQUEST)["y"][0] == 2
    other.write(np.ones(1, np.uint32))
    assert other.read()[0] == asyncio.run(other.read_async())[0] == read.read()[0] == 1
    assert not pending.done()

    with pytest.raises(WaitTimeoutError):
        written.read(timeout_s=0)
    read.write(np.full(1, 5, np.uint32))  # the background graph must not see it
    dev.run(dev.kernel(INCREMENT), {"y": written}, threads=1)
    assert written.read()[0] == 2
    assert pending.wait() == {}
    assert (graph.priority, small.priority) == ("background", "normal")
    with pytest.raises(ArgumentError, match="priority"):
        scale_graph(dev, priority="high")


@pytest.mark.parametrize("size", [0, 7, 100_000, 21 * 2**20 + 1])
@pytest.mark.parametrize("busy_s", [0, 0.05])
def test_tasks_read_and_write(dev, size, busy_s):
    data = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
    whole, copy = dev.zeros(size + 2, np.uint8), dev.zeros(size, np.uint8)

    async def main():
        keep_busy(dev, busy_s)
        await whole[1:-1].write_async(data, timeout_s=30)
        await copy.write_async(whole[1:-1])
        out = np.zeros((size, 2), np.uint8)[:, 0]
        assert await copy.read_async(out=out) is out
        return out, await whole.read_async(timeout_s=30)

    out, padded = asyncio.run(main())
    assert np.array_equal(out, data)
    assert np.array_equal(padded, np.pad(data, 1))


@pytest.mark.parametrize("busy_s", [0, 0.2])
def test_a_write_that_times_out_happens_whole_or_not_at_all(dev, busy_s):
    buffer, data = dev.zeros(48 * 2**20, np.uint8), np.ones(48 * 2**20, np.uint8)
    dev.synchronize()
    keep_busy(dev, busy_s)
    try:
        asyncio.run(buffer.write_async(data, timeout_s=0.002))
        submitted = True
    except WaitTimeoutError as error:
        submitted = error.submitted
    data[:] = 2
    assert (buffer.read() == submitted).all()


def test_a_task_runs_single_dispatches_without_blocking(dev):
    kernel = dev.kernel(INCREMENT)

    async def main(busy_s):
        """Whether all the calls were made while the device was busy."""
        arguments, busy = {"y": dev.zeros(1, np.uint32)}, keep_busy(dev, busy_s)
        tasks = [asyncio.ensure_future(dev.run_async(kernel, arguments, threads=1)) for _ in range(300)]
        await asyncio.sleep(0)
        last = dev.run_async(kernel, arguments, threads=1, timeout_s=0.001)
        (error,) = await asyncio.gather(last, return_exceptions=True)
        in_time = not busy.done()
        await asyncio.gather(*tasks)
        if in_time:
            assert isinstance(error, WaitTimeoutError) and not error.submitted
            assert arguments["y"].read()[0] == 300
        return in_time

    assert any(asyncio.run(main(busy_s)) for busy_s in (0.4, 2, 10))  # a sanitizer may need the longer ones


def test_writes_far_ahead_of_the_device_hold_bounded_memory(dev):
    gc.collect()
    buffer, data, most = dev.zeros(2**20, np.uint32), np.ones(2**20, np.uint32), 0
    keep_busy(dev, 0.2)
    for _ in range(40):
        dev.run(dev.kernel(INCREMENT), {"y": buffer}, threads=1)
        buffer.write(data)
        most = max(most, dev.memory_stats().staging_bytes)
    assert 0 < most <= 96 * 2**20
