"""Device loss wakes every waiter with the first cause, and a new Device works."""

import asyncio

import pytest
from scenario import ADD, PATIENCE_S, X, in_thread, raised, request, scenario, until

import gpulane


@scenario
def test_every_waiter_wakes_with_the_first_cause(rig):
    dev, graph, buffer = rig.dev, rig.graph(max_in_flight=2), rig.dev.upload(X)
    add, other = dev.kernel(ADD), dev.upload(X)
    rig.driver.hold()
    pending = dev.run(add, {"x": other, "y": buffer, "k": 1}, threads=1)
    ticket = graph.submit(request(0))

    async def tasks():
        waits = [pending, ticket, *(graph.run_async(request(k)) for k in range(3))]
        return await asyncio.gather(*waits, return_exceptions=True)

    waiters = [in_thread(call) for call in (pending.wait, ticket.wait, buffer.read, dev.synchronize)]
    waiters += [in_thread(graph.run, request(k)) for k in range(4)]
    loop = in_thread(asyncio.run, tasks())
    until(lambda: rig.driver.counts()["held"] >= 3)
    with pytest.raises(TimeoutError):
        loop.result(0.1)
    rig.driver.lose()

    errors = [waiter.exception(PATIENCE_S) for waiter in waiters] + loop.result(PATIENCE_S)
    for call in (lambda: dev.upload(X), lambda: dev.kernel(ADD), lambda: graph.run(request(1)), buffer.read):
        errors.append(raised(gpulane.DeviceLostError, call))
    assert {type(error) for error in errors} == {gpulane.DeviceLostError}, errors
    (cause,) = set(map(str, errors))
    assert "VK_ERROR_DEVICE_LOST" in cause

    with rig.open() as fresh:
        rig.work(fresh)
    dev.close()
    until(lambda: not rig.driver.alive())


@scenario
def test_a_loss_while_idle_shows_at_the_next_request(rig):
    for _ in range(2):
        graph = rig.graph()
        rig.work()
        rig.driver.lose()
        with pytest.raises(gpulane.DeviceLostError):
            graph.run(request(1))
        rig.dev = rig.open()  # the lost one is dropped, not closed
    rig.work()


@scenario
def test_work_that_was_lost_is_never_reported_done(rig):
    graph = rig.graph()
    rig.driver.hold()
    pending = graph.submit(request(1))
    rig.driver.lose()
    with pytest.raises(gpulane.DeviceLostError):
        until(pending.done)
        pending.wait()


@scenario(engines=["vulkan"])
def test_a_loss_that_shows_only_in_the_timelines_value(rig):
    graph = rig.graph()
    rig.driver.hold()
    pending = graph.submit(request(1))
    rig.driver.lose(silently=True)
    assert "vkGetSemaphoreCounterValue" in str(raised(gpulane.DeviceLostError, pending.wait))
