"""Each call that can wait, against each thing that ends a wait."""

import asyncio
import contextlib
import faulthandler
import gc
import itertools
import os
import signal
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from scenario import ADD, MIB, PATIENCE_S, X, check, in_thread, raised, request, scenario, until

import gpulane

_numbers = itertools.count(os.getpid() << 8)


def new_source():
    """A kernel that no cache has."""
    return ADD.replace("+ k", f"+ k + {next(_numbers)}")


def in_task(call):
    return lambda **options: asyncio.run(call(**options))


class Calls:
    """Calls by name: those in `timed` take timeout_s. After block(), each of them has to wait."""

    def __init__(self, rig):
        self.rig, dev = rig, rig.dev
        self.graph, self.add = rig.graph(max_in_flight=1), dev.kernel(ADD)
        self.x, self.y, counts = dev.upload(X), dev.zeros(X.shape, X.dtype), dev.upload(X[:1])
        self.arguments = {"x": self.x, "y": self.y, "k": 1}
        large, data = dev.zeros(20 * MIB, np.uint8), np.ones(20 * MIB, np.uint8)
        graph, background, x, y = self.graph, rig.graph(priority="background"), self.x, self.y
        self.rec = rec = dev.recorder()
        with rec.repeat(20, while_=self.x[1]):
            rec.dispatch(self.add, {"x": x, "y": rec.parameter("y", X.shape, X.dtype), "k": 1}, threads=1)
        loop = rec.build(pool=dev.scratch_pool())
        self.timed = {
            "run": lambda **t: graph.run(request(1), **t),
            "submit": lambda **t: graph.submit(request(1), **t).wait(**t),
            "background": lambda **t: background.run(request(1), **t),
            "loop": lambda **t: loop.run({"y": y}, **t),
            "read": y.read,
            "large read": large.read,
            "synchronize": dev.synchronize,
            "run_async": in_task(lambda **t: graph.run_async(request(1), **t)),
            "read_async": in_task(y.read_async),
            "write_async": in_task(lambda **t: y.write_async(X, **t)),
            "large write_async": in_task(lambda **t: large[1:].write_async(data[1:], **t)),
            "copy": in_task(lambda **t: y.write_async(x, **t)),
            "copy of bytes": in_task(lambda **t: large[1:3].write_async(large[6:8], **t)),
            "dev.run_async": in_task(lambda **t: dev.run_async(self.add, self.arguments, threads=1, **t)),
            "with counts": in_task(lambda **t: dev.run_async(self.add, self.arguments, threads=counts, **t)),
        }
        self.all = self.timed | {
            "dev.run": lambda: dev.run(self.add, self.arguments, threads=1),
            "fill": lambda: y.fill(3),
            "write": lambda: y.write(X),
            "large write": lambda: large.write(data),
            "profile": lambda: graph.profile(request(1), budget_s=0.001),
        }
        for call in self.all.values():
            call()

    def block(self):
        """Holds the GPU, and fills all the room that there is behind it."""
        dev = self.rig.dev
        dev.synchronize()
        self.rig.driver.hold()
        self.pending = self.graph.submit(request(1))
        for _ in range(256):
            dev.run(self.add, self.arguments, threads=1)
            self.y.write(X)


def ends_in_time(call):
    with contextlib.suppress(gpulane.WaitTimeoutError):
        in_thread(lambda: call(timeout_s=0.005)).result(PATIENCE_S)


@scenario
def test_timeouts_are_kept_behind_a_full_queue(rig):
    calls = Calls(rig)
    calls.block()
    for name, call in calls.timed.items():
        error = in_thread(lambda call=call: call(timeout_s=0.002)).exception(PATIENCE_S)
        assert isinstance(error, gpulane.WaitTimeoutError), (name, error)
        assert error.submitted == (name == "synchronize"), name
    rig.driver.release()
    rig.work()


@scenario
def test_timeouts_are_kept_while_another_thread_is_in_the_driver(rig):
    dev, calls = rig.dev, Calls(rig)

    def drop_a_buffer():
        dev.zeros(64 * MIB, np.uint8)[:1].read()
        dev.memory_stats()

    slow = {"vkCreateComputePipelines": lambda: dev.kernel(new_source())}
    if rig.engine == "vulkan":  # Dawn makes the others under a lock of its own
        slow |= {
            "vkAllocateMemory": drop_a_buffer,
            "vkFreeMemory": drop_a_buffer,
            "vkBeginCommandBuffer": rig.graph,
            "vkQueueSubmit": lambda: calls.y.fill(0),
        }
    for name, cause in slow.items():
        dev.synchronize()
        with rig.driver.stalling(name):
            other = in_thread(cause)
            until(lambda: rig.driver.counts()["stalled"])
            for call in calls.timed.values():
                ends_in_time(call)
        other.result(PATIENCE_S)
    rig.work()


@scenario
def test_a_task_keeps_its_timeout_while_gpulane_compiles_for_it(rig):
    dev = gpulane.Device(adapter=0, engine=rig.engine, cache_dir=False)
    add, x, y = dev.kernel(ADD), dev.upload(X), dev.zeros(X.shape, X.dtype)
    for call in (
        in_task(lambda **t: y.view(np.uint8)[1:3].write_async(x.view(np.uint8)[4:6], **t)),
        in_task(lambda **t: dev.run_async(add, {"x": x, "y": y[64:], "k": 0}, threads=x[1:2], **t)),
    ):
        with rig.driver.stalling("vkCreateComputePipelines"):
            ends_in_time(call)
        call()
    assert (y.read()[0], y.read()[65]) == (256, 1)


def interrupt(call):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits "ignore"
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        call()
        time.sleep(PATIENCE_S)  # so that the signal cannot come later
        pytest.fail("no signal came")


@scenario
def test_ctrl_c_ends_each_wait_and_the_device_goes_on(rig):
    calls = Calls(rig)
    calls.block()
    for call in [*calls.all.values(), calls.pending.wait]:
        interrupt(call)
    rig.driver.release()
    check(calls.pending.wait(), 1)
    for call in calls.all.values():
        call()
    rig.work()


@scenario
def test_ctrl_c_ends_a_compile_and_then_the_process_ends(rig):
    source = new_source()
    with rig.driver.stalling("vkCreateComputePipelines"):
        interrupt(lambda: rig.dev.kernel(source))
        until(lambda: rig.driver.counts()["stalled"])
        interrupt(lambda: rig.dev.kernel(source))
    rig.dev.kernel(source)
    rig.never_ending = rig.driver.stalling("vkCreateComputePipelines")
    rig.never_ending.__enter__()
    interrupt(lambda: rig.dev.kernel(new_source()))


@scenario
def test_a_signal_handler_uses_what_it_interrupted(rig):
    calls, answers = Calls(rig), []
    for name in ("run", "loop", "background", "large write", "large read", "dev.run"):

        def handler(*_, name=name):
            rig.driver.release()
            calls.all[name]()
            answers.append(calls.graph.run(request(5)))

        signal.signal(signal.SIGALRM, handler)
        calls.block()
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        calls.all[name]()
        until(lambda: answers)
        check(answers.pop(), 5)


def all_waiting(rig):
    """A thread in each call, as Futures by name."""
    calls = Calls(rig)
    calls.block()
    waiters = {name: in_thread(call) for name, call in calls.all.items()}
    time.sleep(0.2)
    assert not any(waiter.done() for waiter in waiters.values()), waiters
    return calls, waiters


def all_raise(waiters, kind):
    errors = {name: waiter.exception(PATIENCE_S) for name, waiter in waiters.items()}
    others = {name: error for name, error in errors.items() if not isinstance(error, kind)}
    assert not others, others


@scenario
def test_close_ends_each_wait(rig):
    calls, waiters = all_waiting(rig)
    with rig.driver.stalling("vkCreateComputePipelines"):
        waiters["compile"] = in_thread(rig.dev.kernel, new_source())
        until(lambda: rig.driver.counts()["stalled"])
        rig.dev.close()
        all_raise(waiters, gpulane.ClosedError)
    for call in (*calls.all.values(), calls.rec.build, rig.dev.scratch_pool):
        raised(gpulane.ClosedError, call)
    rig.driver.release()
    until(lambda: not rig.driver.alive())


@scenario
def test_a_loss_ends_each_wait(rig):
    _, waiters = all_waiting(rig)
    rig.driver.lose()
    all_raise(waiters, gpulane.DeviceLostError)
    rig.work(rig.open())


@scenario
def test_a_fork_and_then_an_exit_with_a_thread_in_each_wait(rig):
    calls, _ = all_waiting(rig)
    faulthandler.cancel_dump_traceback_later()  # its thread would hang the child's exit
    if not (child := os.fork()):
        for call in (*calls.all.values(), calls.rec.build, rig.dev.scratch_pool):
            raised(gpulane.ForkError, call)
        del calls, call
        gc.collect()
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@scenario(discrete=True)
def test_a_task_that_is_cancelled_as_its_time_runs_out_has_its_array_back(rig):
    buffer, data = rig.dev.zeros(20 * MIB, np.uint8), np.ones(20 * MIB, np.uint8)
    rig.dev.synchronize()
    rig.driver.hold()

    async def write():
        try:
            await buffer.write_async(data, timeout_s=1)
        finally:
            data[:] = 2

    async def main():
        task = asyncio.create_task(write())
        await asyncio.sleep(0)
        asyncio.get_running_loop().call_later(1, task.cancel)
        time.sleep(1)  # so that the timeout and the cancellation come in one turn of the loop
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    rig.driver.release()
    assert np.unique(buffer.read()[:: MIB // 2]).tolist() in ([0], [1])


@scenario
def test_calls_that_ended_early_hold_no_memory(rig):
    dev, rec, data = rig.dev, rig.dev.recorder(), np.ones(MIB, np.uint8)
    rec.copy(rec.input("x", MIB, np.uint8), rec.parameter("p", MIB, np.uint8))
    rec.output("y", MIB, np.uint8)
    graph = rec.build(max_in_flight=1)
    kept, before = dev.upload(data), dev.memory_stats().buffer_bytes
    parameters = [dev.upload(data) for _ in range(40)]
    dev.synchronize()
    rig.driver.hold()
    graph.submit({"x": data, "p": kept})

    def inputs():
        return {"x": data.copy(), "p": parameters.pop()}

    async def end_early():
        for call in (
            lambda **t: graph.run_async(inputs(), **t),
            lambda **t: kept.read_async(**t),
        ):
            for ending in (call(timeout_s=0.001), asyncio.wait_for(call(), 0.001)):
                with contextlib.suppress(TimeoutError):
                    await ending
        for call in (graph.run, graph.submit):
            with contextlib.suppress(gpulane.WaitTimeoutError):
                call(inputs(), timeout_s=0)

    gc.collect()
    gc.disable()
    tracemalloc.start()
    for _ in range(10):
        asyncio.run(end_early())
    assert tracemalloc.get_traced_memory()[0] < MIB
    assert dev.memory_stats().buffer_bytes == before
    rig.driver.release()
    until(lambda: dev.memory_stats().staging_bytes < MIB and not dev.memory_stats().retiring_bytes)
