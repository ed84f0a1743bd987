"""Loops in a graph, which a count or a flag on the device ends."""

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError, UnsupportedError
from support.shaders import INCREMENT

PRIORITIES = pytest.mark.parametrize("priority", ["normal", "background"])

COUNT_DOWN = """
@group(0) @binding(0) var<storage, read_write> left: array<u32>;
@compute @workgroup_size(1) fn count_down() { left[0] -= 1; }
"""


def increment(rec, y, **extent):
    rec.dispatch(rec.device.kernel(INCREMENT), {"y": y}, **(extent or {"threads": len(y)}))


def countdown_graph(dev, count, **options):
    rec = dev.recorder()
    left, rounds = rec.input("left", 1, np.uint32), rec.output("rounds", 1, np.uint32)
    with rec.repeat(count, while_=left):
        increment(rec, rounds)
        rec.dispatch(dev.kernel(COUNT_DOWN), {"left": left}, threads=1)
    return rec.build(**options)


@PRIORITIES
@pytest.mark.parametrize("barriers", ["hazard", "serial", "markers"])
def test_a_loop_ends_at_its_count_or_its_flag(dev, priority, barriers):
    graph = countdown_graph(dev, 21, priority=priority, barriers=barriers)
    lefts = [0, 1, 7, 8, 9, 20, 21, 22, 1000, 0]
    pending = [graph.submit({"left": np.array([left], np.uint32)}) for left in lefts]
    assert [one.wait()["rounds"][0] for one in pending] == [min(left, 21) for left in lefts]


def test_the_largest_count_costs_no_more_than_a_small_one(dev):
    graph = countdown_graph(dev, 2**20)
    assert graph.memory_bytes == countdown_graph(dev, 8).memory_bytes
    assert graph.run({"left": np.array([3], np.uint32)}, timeout_s=10)["rounds"][0] == 3
    with pytest.raises(ArgumentError, match="from 0 to 1048576"):
        countdown_graph(dev, 2**20 + 1)


@PRIORITIES
def test_loops_follow_each_other_with_counts_and_extents_from_the_request(dev, priority):
    rec = dev.recorder()
    y, state = rec.output("y", (4, 128), np.uint32), rec.parameter("state", 1, np.uint32)
    groups = rec.input("groups", 1, np.uint32)
    increment(rec, y[0])
    with rec.repeat(rec.scalar("n", np.uint32, max=20)):
        increment(rec, y[1], threads=rec.scalar("width", np.uint32))
        increment(rec, y[2], workgroups=groups)
        increment(rec, state)
    with rec.repeat(rec.scalar("m", np.int32), max=3):
        rec.copy(y[1], y[3])
    with rec.repeat(0):
        rec.fill(y, 9)
    with rec.repeat(5):
        pass
    increment(rec, y[0])
    graph, total = rec.build(priority=priority), dev.zeros(1, np.uint32)
    for n, m in ((11, 1), (0, 3), (20, 0)):
        given = {"n": n, "m": m, "width": 64, "groups": np.array([2], np.uint32), "state": total}
        assert graph.run(given)["y"][:, ::64].tolist() == [[2, 2], [n, 0], [n, n], [n if m else 0, 0]]
    assert total.read()[0] == 31
    for wrong in ({"n": 21}, {"m": -1}, {"m": 4}):
        with pytest.raises(ArgumentError, match="expected 0 to"):
            graph.run(given | wrong)
    with pytest.raises(ArgumentError, match="asked too much"):
        graph.run(given | {"n": 3, "groups": np.array([2**32 - 1], np.uint32)})


@pytest.mark.parametrize("barriers", ["hazard", "markers"])
def test_scratch_lasts_the_loop_unless_it_is_declared_inside(dev, barriers):
    rec = dev.recorder()
    y, outer = rec.output("y", (3, 64), np.uint32), rec.scratch(64, np.uint32)
    with rec.repeat(rec.scalar("n", np.uint32, max=20)):
        increment(rec, outer)
        rec.barrier()
        rec.copy(outer, y[0])
        for _ in range(2):
            rec.barrier()
            increment(rec, inner := rec.scratch(64, np.uint32))
            rec.barrier()
            rec.copy(inner, y[1])
    rec.copy(inner, y[2])
    graph = rec.build(barriers=barriers)
    for n in (11, 0, 3):
        assert graph.run({"n": n})["y"][:, 63].tolist() == [n, min(n, 1), min(n, 1)]


def test_wrong_loops_are_refused(dev):
    rec = dev.recorder()
    y = rec.output("y", 2, np.uint32)
    wrong = {
        "expected one uint32": {"count": 2, "while_": y},
        "1 float32": {"count": 2, "while_": y[:1].view(np.float32)},
        "expected a device buffer": {"count": 2, "while_": True},
        "has no limit": {"count": rec.scalar("n", np.uint32)},
        "f32 scalar": {"count": rec.scalar("f", np.float32), "max": 2},
        "count is -1": {"count": -1},
    }
    for message, arguments in wrong.items():
        with pytest.raises(ArgumentError, match=message), rec.repeat(**arguments):
            pass
    with rec.repeat(3):
        increment(rec, y)
        with pytest.raises(UnsupportedError, match="nested"), rec.repeat(2):
            pass
        with pytest.raises(ArgumentError, match="inside a repeat"):
            rec.build()
    assert rec.build().run({"n": 0, "f": 0})["y"].tolist() == [3, 3]


def test_a_loop_can_be_measured(dev):
    graph, given = countdown_graph(dev, 5), {"left": np.array([3], np.uint32)}
    assert gpulane.benchmark(graph, given, budget_s=0.02).wall.median_s > 0
    if "timestamp-query" in dev.features:
        assert [one.label for one in graph.profile(given, budget_s=0.02).dispatches] == ["main", "count_down"]
