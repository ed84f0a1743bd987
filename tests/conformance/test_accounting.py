"""Counters, tags and memory figures."""

import asyncio
import contextvars
import threading

import numpy as np
import pytest

import gpulane
from support.shaders import INCREMENT, keep_busy, scale_graph

REQUEST = {"x": np.ones(64, np.float32), "k": 2}


@pytest.fixture
def own(dev):
    with gpulane.Device(adapter=dev.adapter, engine=dev.engine) as device:
        yield device


def test_counters_count_requests_and_not_transfers(own):
    rec, y = own.recorder(), own.zeros(64, np.uint32)
    for _ in range(3):
        rec.dispatch(own.kernel(INCREMENT), {"y": y}, threads=64)
    graph = rec.build()
    graph.run(), graph.run(), own.run(own.kernel(INCREMENT), {"y": y}, threads=64), y.read()
    counters = own.counters(reset=True)
    assert (counters.submissions, counters.dispatches) == (3, 7)
    assert min(counters.encode_s, counters.submit_s, counters.wait_s) > 0
    if "timestamp-query" in own.features:
        assert own.gpu_time_s() == counters.gpu_s > 0
        assert counters.timed_submissions == 3
        assert own.counters() == gpulane.Counters(0, 0, 0, 0, 0, 0, 0)
    else:
        assert own.gpu_time_s() is own.gpu_time_s("any") is counters.gpu_s is None


def test_where_timestamps_are_dear_they_pause_until_asked_for(own):
    if "timestamp-query" not in own.features:
        pytest.skip("the adapter has no timestamps")
    cheap = own.engine == "metal"
    graph = scale_graph(own)
    for _ in range(70):
        graph.run(REQUEST)
    first = own.counters()
    graph.run(REQUEST)
    second = own.counters()
    assert (first.submissions, first.timed_submissions) == (70, 70 if cheap else 64)
    assert second.timed_submissions == first.timed_submissions + 1
    assert second.gpu_s > first.gpu_s > 0
    assert (own.gpu_time_s() is not None) == cheap


def test_awaiting_counts_as_waiting(own):
    async def main():
        await pending

    pending = keep_busy(own, 0.3)
    own.counters(reset=True)
    asyncio.run(main())
    assert own.counters().wait_s > 0.001


def test_a_tag_may_be_nested_in_itself_and_left_in_another_context(own):
    graph, scope = scale_graph(own), own.tag("a")

    def stream():
        with scope, scope:
            yield graph.run(REQUEST)

    steps = stream()
    for _ in range(2):
        contextvars.copy_context().run(next, steps, None)
    list(stream())
    before = own.gpu_times_s()
    graph.run(REQUEST)
    assert own.gpu_times_s() == before
    assert before["a"] is None or before["a"] > 0


def test_tags_follow_threads_tasks_and_nesting(own):
    if "timestamp-query" not in own.features:
        pytest.skip("the adapter has no timestamps")
    graph = scale_graph(own, max_in_flight=1)

    async def task(name, requests):
        with own.tag(name):
            await asyncio.sleep(0)
            for _ in range(requests):
                await graph.run_async(REQUEST)

    async def main():
        await asyncio.gather(task("a", 2), task("idle task", 0), task("b", 2))

    with own.tag("outer"):
        with own.tag("inner"):
            graph.run(REQUEST)
        asyncio.run(main())

    def in_thread():
        entered.wait()
        graph.run(REQUEST)

    entered, thread = threading.Event(), threading.Thread(target=in_thread)
    thread.start()
    with own.tag("idle thread"):
        entered.set()
        thread.join()
    times = own.gpu_times_s()
    assert {name for name, seconds in times.items() if seconds} == {"inner", "a", "b"}
    assert sum(times.values()) < own.gpu_time_s()  # which has the other thread's too
    assert own.gpu_time_s("never used") == 0

    with own.tag("a"):
        keep_busy(own, 0.05).wait()
    graph.run(REQUEST)
    assert own.gpu_time_s("a") > times["a"] + 0.005
    assert own.gpu_time_s("b") == times["b"]


def test_memory_is_counted_until_the_gpu_is_done_with_it(own):
    keep_busy(own, 0.01).wait()
    increment, before = own.kernel(INCREMENT), own.memory_stats()
    buffer, graph = own.zeros(1 << 18, np.uint32), scale_graph(own, 1 << 10, max_in_flight=3)
    held = own.memory_stats()
    assert (held.buffer_count, held.buffer_bytes) == (
        before.buffer_count + 1,
        before.buffer_bytes + (1 << 20),
    )
    assert held.graph_bytes >= 3 * 2 * 4096

    keep_busy(own, 0.5)
    pending = own.run(increment, {"y": buffer}, threads=64)
    del buffer, graph
    assert own.memory_stats().retiring_bytes >= (1 << 20) + held.graph_bytes
    pending.wait()
    after = own.memory_stats()
    assert (after.buffer_bytes, after.graph_bytes, after.retiring_bytes) == (before.buffer_bytes, 0, 0)
    assert (
        after.total_bytes == after.buffer_bytes + after.staging_bytes < held.total_bytes <= after.peak_bytes
    )
