"""Shared buffers, between devices of one process. tests/test_sharing_processes.py has several processes."""

import asyncio
import dataclasses
import pickle
import sys

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError, UnsupportedError
from support.shaders import INCREMENT, SCALE, keep_busy

TABLE = np.arange(4 * 64, dtype=np.float32).reshape(4, 64)


@pytest.fixture
def owner(dev):
    """A second device on the same adapter."""
    if dev.engine != "vulkan" or sys.platform != "linux":
        pytest.skip("this engine does not share memory")
    with gpulane.Device(adapter=dev.adapter, engine=dev.engine) as device:
        yield device


def test_other_engines_say_that_they_cannot(dev):
    if dev.engine == "vulkan" and sys.platform == "linux":
        pytest.skip("this engine shares memory")
    for call in (
        lambda: dev.upload(TABLE, shareable=True),
        dev.upload(TABLE).share,
        lambda: dev.attach(None),
    ):
        with pytest.raises(UnsupportedError, match="copy in each process"):
            call()


def test_it_is_the_same_memory(dev, owner):
    table = owner.upload(TABLE, shareable=True)
    same, y = dev.attach(pickle.loads(pickle.dumps(table.share()))), dev.zeros(TABLE.shape, np.float32)
    np.testing.assert_array_equal(same.read(), TABLE, strict=True)
    table.write(-TABLE)
    owner.synchronize()
    dev.run(dev.kernel(SCALE), {"x": same, "y": y, "p": {"factor": 2}}, threads=y.size)
    np.testing.assert_array_equal(y.read(), -2 * TABLE)


def test_share_waits_for_the_writes_before_it(dev, owner):
    table = owner.upload(np.zeros(64, np.uint32), shareable=True)
    keep_busy(owner, 0.05)
    owner.run(owner.kernel(INCREMENT), {"y": table}, threads=64)
    assert dev.attach(table.share()).read().tolist() == [1] * 64


@pytest.mark.parametrize(
    "array",
    [np.zeros((0, 3)), np.arange(7, dtype=np.uint8), np.float32(3), np.ones(2, "f4,u2"), np.arange(1 << 21)],
    ids=lambda array: f"{array.nbytes} bytes",
)
def test_any_array_can_be_shared(dev, owner, array):
    table = owner.upload(array, shareable=True)
    np.testing.assert_array_equal(dev.attach(table.share()).read(), array, strict=True)


def test_a_view_is_shared_as_that_view_and_may_be_passed_on(dev, owner):
    table = owner.upload(TABLE, shareable=True)
    rows = dev.attach(table[1:3].share())
    np.testing.assert_array_equal(rows.read(), TABLE[1:3])
    np.testing.assert_array_equal(
        owner.attach(rows[1].view(np.int32).share()).read(), TABLE[2].view(np.int32)
    )


@pytest.mark.parametrize("on_the_owner", [False, True])
def test_an_attached_buffer_is_read_only(dev, owner, on_the_owner):
    dev = owner if on_the_owner else dev
    table = owner.upload(np.ones((2, 64), np.uint32), shareable=True)
    same, other, increment = dev.attach(table.share())[1], dev.zeros(64, np.uint32), dev.kernel(INCREMENT)
    rec = dev.recorder()
    rec.copy(rec.parameter("read", 64, np.uint32), rec.output("y", 64, np.uint32))
    rec.copy(rec.input("x", 64, np.uint32), rec.parameter("copied", 64, np.uint32))
    rec.fill(rec.parameter("filled", 64, np.uint32), 3)
    rec.dispatch(increment, {"y": rec.parameter("bound", 64, np.uint32)}, threads=64)
    graph, written = rec.build(), {name: dev.zeros(64, np.uint32) for name in ("copied", "filled", "bound")}
    given = {"read": other, "x": other, **written}
    for write in (
        lambda: same.write(np.zeros(64, np.uint32)),
        lambda: same.view(np.uint8)[1:2].write(np.zeros(1, np.uint8)),
        lambda: same.write(other),
        lambda: same.fill(0),
        lambda: asyncio.run(same.write_async(np.zeros(64, np.uint32))),
        lambda: asyncio.run(same.write_async(other)),
        lambda: dev.run(increment, {"y": same}, threads=64),
        lambda: gpulane.benchmark(increment, {"y": same}, threads=64),
        lambda: dev.recorder().dispatch(increment, {"y": same}, threads=64),
        lambda: dev.recorder().copy(other, same),
        lambda: dev.recorder().fill(same, 0),
        lambda: graph.run(given, out={"y": same}),
        *(lambda name=name: graph.run(given | {name: same}) for name in written),
    ):
        with pytest.raises(ArgumentError, match="read-only"):
            write()
    assert (graph.run(given | {"read": same, "x": same})["y"] == 1).all()
    other.write(same)
    assert (written["copied"].read() == 1).all() and (other.read() == 1).all() and (table.read() == 1).all()


def test_on_its_owner_it_is_in_order_with_the_writes(owner):
    table, increment = owner.upload(np.zeros(64, np.uint32), shareable=True), owner.kernel(INCREMENT)
    same, rec = owner.attach(table.share()), owner.recorder()
    for _ in range(200):
        rec.dispatch(increment, {"y": table}, threads=64)
    graph = rec.build(priority="background")
    keep_busy(owner, 0.05)
    graph.submit()
    assert same.read().tolist() == [200] * 64
    del table, rec, graph
    owner.synchronize()
    assert owner.attach(same.share()).read().tolist() == [200] * 64


def test_a_graph_keeps_it_after_the_first_device_has_closed(dev, owner):
    table = owner.upload(TABLE, shareable=True)
    handle, rec = table.share(), dev.recorder()
    arguments = {"x": dev.attach(handle), "y": rec.output("y", TABLE.shape, np.float32), "p": {"factor": 3}}
    rec.dispatch(dev.kernel(SCALE), arguments, threads=TABLE.size)
    graph = rec.build()
    del arguments, rec
    owner.close()
    np.testing.assert_array_equal(graph.run()["y"], 3 * TABLE)
    assert graph.check().ok
    assert gpulane.benchmark(graph, budget_s=0.01).wall.median_s > 0
    np.testing.assert_array_equal(dev.attach(handle).read(), TABLE)


def test_mistakes_are_refused(dev, owner):
    with pytest.raises(ArgumentError, match="shareable=True"):
        owner.upload(TABLE).share()
    with pytest.raises(ArgumentError, match="shareable"):
        owner.upload(TABLE, shareable="yes")
    table = owner.upload(TABLE, shareable=True)
    handle = table.share()
    with pytest.raises(ArgumentError, match=r"share\(\)"):
        dev.attach(table)
    for change in ({"shape": (5, 64)}, {"_buffer_bytes": 1 << 20}):
        with pytest.raises(ArgumentError):
            dev.attach(dataclasses.replace(handle, **change))
    with pytest.raises(UnsupportedError, match="another version"):
        dev.attach(dataclasses.replace(handle, _version=2))
    owner.close()
    with pytest.raises(ArgumentError, match="No process holds"):
        dev.attach(handle)
    for call in (table.share, lambda: owner.attach(handle)):
        with pytest.raises(gpulane.ClosedError):
            call()
