"""Device buffers as a request's parameters, inputs and outputs."""

import asyncio
import gc

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError
from support.shaders import INCREMENT, SCALE, keep_busy, scale_graph

PRIORITIES = pytest.mark.parametrize("priority", ["normal", "background"])


def counter(dev, length=64, **options):
    """Adds 1 to its parameter, and returns a copy."""
    rec = dev.recorder()
    state = rec.parameter("state", length, np.uint32)
    rec.dispatch(dev.kernel(INCREMENT), {"y": state}, threads=length)
    rec.copy(state, rec.output("seen", length, np.uint32))
    return rec.build(**options)


def scaler(dev):
    rec = dev.recorder()
    x, y = rec.parameter("x", 64, np.float32), rec.parameter("y", 64, np.float32)
    rec.dispatch(dev.kernel(SCALE), {"x": x, "y": y, "p": {"factor": 2}}, threads=64)
    return rec.build()


@PRIORITIES
def test_each_request_uses_its_own_buffer_in_place(dev, priority):
    graph = counter(dev, priority=priority, max_in_flight=3)
    assert graph.parameters == {"state": gpulane.ArraySpec((64,), np.dtype(np.uint32))}
    table = dev.zeros((150, 64), np.uint32)
    states = [*table, *(dev.zeros(64, np.uint32) for _ in range(10))]  # more than a frame keeps programs for
    expected, pending = np.zeros(len(states), int), []
    for index in np.random.default_rng(0).integers(len(states), size=600):
        expected[index] += 1
        pending.append((graph.submit({"state": states[index]}), expected[index]))
    assert all((one.wait()["seen"] == count).all() for one, count in pending)
    assert [state.read()[63] for state in states] == expected.tolist()


def test_a_request_that_waits_keeps_the_buffer_that_it_named(dev):
    graph = counter(dev, max_in_flight=1)

    async def main():
        keep_busy(dev, 0.05)
        requests = [graph.run_async({"state": dev.upload(np.full(64, i, np.uint32))}) for i in range(5)]
        return [result["seen"][0] for result in await asyncio.gather(*requests)]

    assert asyncio.run(main()) == [1, 2, 3, 4, 5]


def test_a_dropped_buffer_is_freed_and_never_confused_with_a_new_one(dev):
    graph = counter(dev, 4096)
    gc.collect()
    dev.synchronize()
    before = dev.memory_stats()
    for i in range(300):
        assert graph.run({"state": dev.upload(np.full(4096, i, np.uint32))})["seen"][-1] == i + 1
    after = dev.memory_stats()
    assert (after.buffer_bytes, after.graph_bytes) == (before.buffer_bytes, before.graph_bytes)


def test_timestamps_may_start_between_requests(engine):
    with gpulane.Device(engine=engine, allow_software=True) as dev:
        graph = counter(dev)
        for _ in range(70):  # past the submissions that are timed unasked
            graph.run({"state": (state := dev.zeros(64, np.uint32))})
        with dev.tag("late"):
            assert graph.run({"state": state})["seen"][0] == 2
        assert "timestamp-query" not in dev.features or dev.gpu_time_s("late") > 0


def test_a_wrong_buffer_is_refused_before_anything_runs(dev, engine):
    graph, good = counter(dev), dev.zeros(64, np.uint32)
    with gpulane.Device(engine=engine, allow_software=True) as other:
        wrong = {
            r"shape \(32,\); expected \(64,\)": good[:32],
            r"shape \(2, 32\)": good.reshape(2, 32),
            "dtype int32; expected uint32": good.view(np.int32),
            "misaligned view": dev.zeros(65, np.uint32)[1:],
            "another device": other.zeros(64, np.uint32),
            "belongs to a recorder": dev.recorder().scratch(64, np.uint32),
            "expected a Buffer": np.zeros(64, np.uint32),
        }
        if dev.limits.storage_alignment_bytes <= 4:
            del wrong["misaligned view"]
        for message, given in wrong.items():
            with pytest.raises(ArgumentError, match=f"parameter 'state'.*{message}"):
                graph.run({"state": given})
    with pytest.raises(ArgumentError, match="missing the input 'state'"):
        graph.run({})
    assert not good.read().any()


def test_an_overlap_that_would_be_a_race_is_refused(dev):
    both = dev.zeros((2, 64), np.float32)
    with pytest.raises(ArgumentError, match="'x' and the parameter 'y' overlap"):
        scaler(dev).run({"x": both[0], "y": both[0]})
    with pytest.raises(ArgumentError, match="both read-only and writable"):
        scaler(dev).run({"x": both[0], "y": both[1]})

    rec = dev.recorder()
    rec.copy(rec.parameter("read", 64, np.float32), both[0])
    rec.copy(both[1], rec.parameter("written", 64, np.float32))
    graph, free = rec.build(), dev.zeros(64, np.float32)
    for given in ({"read": both[0], "written": free}, {"read": free, "written": both[1]}):
        with pytest.raises(ArgumentError, match="overlaps a buffer that the graph was recorded with"):
            graph.run(given)
    both[1].fill(3)
    graph.run({"read": both[1], "written": free})  # two readers may share
    assert (both.read() == 3).all() and (free.read() == 3).all()


def test_parameters_may_be_disjoint_views_of_one_buffer(dev):
    rec = dev.recorder()
    rec.copy(rec.parameter("old", 64, np.uint32)[:10], rec.parameter("new", 64, np.uint32)[:10])
    caches = dev.upload(np.arange(128, dtype=np.uint32).reshape(2, 64))
    rec.build().run({"old": caches[0], "new": caches[1]})
    assert caches[1].read().tolist() == [*range(10), *range(74, 128)]


@PRIORITIES
def test_graphs_chain_without_the_host(dev, priority):
    graph, x = scale_graph(dev, priority=priority), dev.upload(np.arange(64, dtype=np.float32))
    for _ in range(3):
        graph.submit({"x": x, "k": 2}, out={"y": x})
    assert graph.run({"x": x, "k": 2}, out={"y": x})["y"] is x
    assert x.read().tolist() == [16 * i for i in range(64)]
    # A short input is followed by zeros, whichever kind of input came before it.
    for given, head in [(x[1:3], [16, 32]), (np.ones(1, np.float32), [1]), (x[:0], [])] * 2:
        graph.run({"x": x, "k": 1})
        assert graph.run({"x": given, "k": 1})["y"].tolist() == head + [0] * (64 - len(head))
    with pytest.raises(ArgumentError, match=r"output 'y' has the shape \(32,\)"):
        graph.run({"x": x, "k": 1}, out={"y": x[:32]})


@PRIORITIES
def test_an_output_is_cut_to_the_length_of_each_request(dev, priority):
    table = np.arange(30_000 * 3, dtype=np.uint32).reshape(-1, 3)
    rec = dev.recorder()
    rec.copy(dev.upload(table), rec.output("rows", table.shape, np.uint32, length=rec.scalar("n", np.int32)))
    graph = rec.build(priority=priority, max_in_flight=1)
    lengths = [5, 0, 30_000, 1365, 1366, 9000]
    pending = [graph.submit({"n": n}) for n in lengths]
    for one, n in zip(pending, lengths, strict=True):
        assert np.array_equal(one.wait()["rows"], table[:n])

    for out in (np.zeros_like(table), dev.zeros(table.shape, np.uint32)):
        assert graph.run({"n": 2}, out={"rows": out})["rows"].shape == (2, 3)
        assert np.from_dlpack(out)[:3].tolist() == [[0, 1, 2], [3, 4, 5], [0, 0, 0]]
    for n in (-1, 30_001):
        with pytest.raises(ArgumentError, match=r"0 to 30000\. It is the length of the output 'rows'"):
            graph.run({"n": n})


def test_a_scalar_is_held_to_its_max(dev):
    rec = dev.recorder()
    rec.scalar("n", np.int64, max=7)
    graph = rec.build()
    assert graph.run({"n": np.int8(7)}) == {}
    for n, said in ((8, "8"), (-1, "negative")):
        with pytest.raises(ArgumentError, match=f"'n' is {said}; expected 0 to 7"):
            graph.run({"n": n})


def test_measuring_leaves_a_parameter_as_it_was(dev):
    graph, state = counter(dev), dev.zeros(64, np.uint32)
    assert gpulane.benchmark(graph, {"state": state}, budget_s=0.02).wall.median_s > 0
    if "timestamp-query" in dev.features:
        assert len(graph.profile({"state": state}, budget_s=0.02).dispatches) == 1
    assert not state.read().any()
