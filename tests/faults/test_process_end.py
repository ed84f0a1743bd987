"""Exit and fork(). A scenario passes only if its process ends promptly and silently."""

import asyncio
import faulthandler
import os
import platform
import sys
import time

import numpy as np
import pytest
from scenario import ADD, X, check, driver_variables, in_thread, raised, request, scenario, until

import gpulane
from support import run_python

SPIN = """
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
  for (var i = 0; i < 60000; i++) { y[id.x % 64] = y[id.x % 64] * 3 + 1; }
}
"""


@scenario
def test_exit_with_a_gpu_that_never_answers(rig):
    graph, buffer = rig.graph(), rig.dev.upload(X)
    rig.driver.hold()
    rig.kept = graph.submit(request(1))
    in_thread(rig.kept.wait)
    in_thread(buffer.read)
    in_thread(asyncio.run, graph.run_async(request(2)))
    in_thread(graph.run, request(3))
    until(lambda: rig.driver.counts()["held"] >= 2)


@scenario
def test_exit_while_a_long_kernel_runs(rig):
    y = rig.dev.zeros(64, np.uint32)
    for _ in range(10):
        rig.dev.run(rig.dev.kernel(SPIN), {"y": y}, workgroups=(60_000, 60))


@scenario
def test_a_long_kernel_holds_up_only_those_who_wait_for_it(rig):
    """Not a held queue: lavapipe itself blocks in some calls while it runs a kernel."""
    dev, graph, spin = rig.dev, rig.graph(), rig.dev.kernel(SPIN)
    y = dev.zeros(64, np.uint32)
    early = graph.submit(request(1))
    long = dev.run(spin, {"y": y}, workgroups=(60_000, 60))
    check(early.wait(), 1)
    for _ in range(20):
        dev.run(spin, {"y": dev.upload(X)}, workgroups=1)
    assert dev.counters().submissions == 22 and dev.memory_stats().total_bytes > 0
    with pytest.raises(gpulane.WaitTimeoutError):
        graph.run(request(2), timeout_s=0.01)
    assert not long.done()
    dev.close()


@scenario
def test_exit_while_daemon_threads_request_and_compile(rig):
    graph, rounds = rig.graph(), [0, 0, 0]

    def repeat(index, job):
        while True:
            job()
            rounds[index] += 1

    in_thread(repeat, 0, lambda: graph.run(request(1)))
    in_thread(repeat, 1, lambda: asyncio.run(graph.run_async(request(1))))
    in_thread(repeat, 2, lambda: rig.dev.kernel(ADD.replace("+ k", f"+ k + {time.time_ns() % 2**31}")))
    until(lambda: min(rounds) >= 2)


@scenario
def test_a_forked_child_is_told_and_the_parent_goes_on(rig):
    dev, graph, buffer = rig.dev, rig.graph(), rig.dev.upload(X)
    rig.driver.hold()
    pending = graph.submit(request(1))
    waiters = [in_thread(graph.run, request(2)), in_thread(asyncio.run, graph.run_async(request(3)))]
    until(lambda: rig.driver.counts()["held"] >= 2)

    faulthandler.cancel_dump_traceback_later()  # its thread would hang the child's exit
    if not (child := os.fork()):
        # Discovery calls the driver, whose locks the parent's threads may have held at the fork.
        sys.modules["gpulane._compute.adapters"].discover = lambda: os._exit(1)
        for call in (
            gpulane.adapters,
            buffer.read,
            pending.wait,
            pending.done,
            lambda: dev.upload(X),
            lambda: dev.kernel(ADD),
            lambda: graph.run(request(1)),
            lambda: asyncio.run(graph.run_async(request(1))),
            dev.memory_stats,
            dev.cache_stats,
            rig.open,
        ):
            raised(gpulane.ForkError, call)
        dev.close()
        sys.exit(7)  # the whole way out, through every destructor

    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    rig.driver.release()
    for k, outputs in enumerate([pending.wait(), *(waiter.result() for waiter in waiters)], 1):
        check(outputs, k)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc lets exit handlers be skipped")
def test_a_forked_child_skips_the_exit_handlers_that_came_before_the_device(engine, tmp_path_factory):
    """Mesa's own handler crashes only now and then, so one that always does stands in for it."""
    code = """
        import ctypes, os, sys, gpulane
        libc = ctypes.CDLL("libc.so.6")
        libc.on_exit(libc.abort, None)
        dev = gpulane.Device(adapter=0, engine=sys.argv[1])
        if not (child := os.fork()):
            sys.exit(7)
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    env = driver_variables(tmp_path_factory.getbasetemp())
    assert run_python(code, engine, env=env, check=False).returncode == 7
