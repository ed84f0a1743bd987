"""No wait or read reports success for work that the GPU did not run.

Here it runs nothing, and the kernel says that all has finished: which is what a reset looks like.
"""

import asyncio

import noop_kernel
import numpy as np
import pytest

import gpulane
from support.shaders import INCREMENT, scale_graph

INPUTS = {"x": np.ones(64, np.float32), "k": 2}


def dispatch(dev):
    y = dev.zeros(64, np.uint32)
    return y, dev.run(dev.kernel(INCREMENT), {"y": y}, threads=64)


def poll(pending):
    noop_kernel.wait_until(pending.done)


WAITS = {
    "run": lambda dev: scale_graph(dev).run(INPUTS),
    "background": lambda dev: scale_graph(dev, priority="background").run(INPUTS),
    "run_async": lambda dev: asyncio.run(scale_graph(dev).run_async(INPUTS)),
    "wait": lambda dev: dispatch(dev)[1].wait(),
    "done": lambda dev: poll(dispatch(dev)[1]),
    "read": lambda dev: dispatch(dev)[0].read(),
    "read_async": lambda dev: asyncio.run(dispatch(dev)[0].read_async()),
    "synchronize": lambda dev: (dispatch(dev), dev.synchronize()),
    "benchmark": lambda dev: gpulane.benchmark(scale_graph(dev), INPUTS, budget_s=0.01),
}


@pytest.mark.parametrize("wait", WAITS)
def test_work_that_did_not_run_loses_the_device(engine, monkeypatch, wait):
    monkeypatch.delenv("GPULANE_DEBUG")
    with gpulane.Device(engine=engine) as dev:
        with pytest.raises(gpulane.DeviceLostError, match="did not run"):
            WAITS[wait](dev)
        with pytest.raises(gpulane.DeviceLostError, match="did not run"):
            dev.zeros(1, np.uint32)
