"""The driver is the one that was asked for, validation is live, and the stand-in for the kernel works."""

import subprocess
import threading

import noop_kernel
import numpy as np
import pytest
from noop_kernel import CHIP, DRIVER, WITHOUT_VALIDATION, state

import gpulane
from support import run_python
from support.shaders import SCALE, scale_graph

ADAPTERS = {
    "radv:navi21": ("RADV NAVI21", "discrete"),
    "radv:navi31": ("RADV NAVI31", "discrete"),
    "radv:gfx1201": ("RADV GFX1201", "discrete"),
    "radv:strix1": ("RADV STRIX1", "integrated"),
    "nvk:turing": ("NVK", "discrete"),  # nouveau's shim does not name its chip
    "nvk:ampere": ("NVK", "discrete"),
    "anv:tgl": ("TGL", "integrated"),
    "anv:mtl": ("MTL", "integrated"),
    "anv:lnl": ("LNL", "integrated"),
    "anv:dg2": ("DG2", "discrete"),
    "anv:bmg": ("BMG", "discrete"),
    "turnip:a750": ("Adreno (TM) 750", "integrated"),
    "asahi:m1": ("Apple M1", "integrated"),
}
INPUTS = {"x": np.ones(64, np.float32), "k": 2}

on_vulkan = pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session")


def test_the_default_device_is_this_chip(dev):
    name, kind = ADAPTERS[CHIP]
    assert name in dev.adapter.name and dev.adapter.kind == kind


def test_a_child_python_has_the_chip_and_other_programs_start():
    child = run_python("import gpulane; print(gpulane.Device().adapter.name)")
    assert ADAPTERS[CHIP][0] in child.stdout
    assert subprocess.check_output(["sh", "-c", "echo started"], text=True) == "started\n"


def test_validation_sees_a_missing_barrier(validated):
    code = f"""
        import gpulane
        with gpulane.Device(engine="vulkan") as dev:
            rec, scale = dev.recorder(), dev.kernel({SCALE!r})
            a, b = dev.zeros(64, "f4"), dev.zeros(64, "f4")
            for x, y in (a, b), (b, a):
                rec.dispatch(scale, dict(x=x, y=y, p=dict(factor=2)), threads=64)
            rec.build(barriers="markers").run()
    """
    run_python(code, env=validated.env)
    assert any("SYNC-HAZARD" in message for message in validated.messages())


@on_vulkan
def test_a_busy_gpu_finishes_submissions_in_order_and_only_when_told(dev):
    graph = scale_graph(dev)
    graph.run(INPUTS)
    with noop_kernel.busy():
        first, second = graph.submit(INPUTS), graph.submit(INPUTS)
        with pytest.raises(gpulane.WaitTimeoutError):
            first.wait(timeout_s=0.02)
        noop_kernel.finish(state.unfinished // 2)
        first.wait(timeout_s=30)
        assert not second.done()
    second.wait(timeout_s=30)


@on_vulkan
def test_a_wait_sleeps_in_the_kernel_until_the_gpu_is_done(dev):
    graph = scale_graph(dev)
    waiter = threading.Thread(target=graph.run, args=[INPUTS])
    with noop_kernel.busy():
        waiter.start()
        noop_kernel.wait_until(lambda: state.blocked_waiters)
    waiter.join(30)
    assert not waiter.is_alive() and state.unfinished == 0


@pytest.mark.skipif(DRIVER != "radv", reason="the limit is amdgpu's")
def test_the_33rd_unfinished_submission_sleeps():
    code = """
        import ctypes, threading, noop_kernel
        from noop_kernel import state
        AMDGPU_CS = 0xC0186444
        submit = lambda: ctypes.CDLL(None).ioctl(-1, ctypes.c_ulong(AMDGPU_CS), bytes(24))
        with noop_kernel.busy():
            assert [submit() for _ in range(32)] == [0] * 32
            (last := threading.Thread(target=submit)).start()
            noop_kernel.wait_until(lambda: state.blocked_submitters)
            assert state.submissions == 32
            noop_kernel.finish()
            last.join()
            assert (state.submissions, state.unfinished) == (33, 32)
    """
    run_python(code)


@pytest.mark.skipif(DRIVER == "asahi", reason="this driver ignores a refused submission")
def test_the_driver_learns_of_a_reset():
    code = """
        import gpulane, noop_kernel, pytest
        dev = gpulane.Device(engine="vulkan")
        rec = dev.recorder()
        rec.dispatch(dev.kernel("@compute @workgroup_size(1) fn main() {}"), workgroups=1)
        graph = rec.build()
        graph.run()
        with noop_kernel.reset(), pytest.raises(gpulane.DeviceLostError):
            graph.run(timeout_s=30)
    """
    run_python(code, env=WITHOUT_VALIDATION)


@on_vulkan
def test_counting_sees_submissions_and_who_allocates(dev):
    with noop_kernel.counting() as building:
        graph = scale_graph(dev)
        np.ones(1 << 16)
    assert all(building.allocations[owner] for owner in ("gpulane", "python"))
    graph.run(INPUTS)
    with noop_kernel.counting() as running:
        for _ in range(10):
            graph.run(INPUTS)
    assert running.submissions == 10 and running.ioctls > 10
    assert running.command_bytes is None if DRIVER in ("anv", "asahi") else running.command_bytes > 0


@pytest.mark.skipif(ADAPTERS[CHIP][1] != "discrete", reason="it has no video memory")
def test_a_small_bar_makes_an_upload_go_through_the_gpu():
    code = """
        import sys, gpulane, noop_kernel, numpy as np
        noop_kernel.set_bar_bytes(int(sys.argv[1]))
        with gpulane.Device(engine="vulkan") as dev:
            buffer = dev.zeros(1 << 20, "u1")
            dev.synchronize()
            before = noop_kernel.state.submissions
            buffer.write(np.ones(1 << 20, "u1"))
            dev.synchronize()
            print(noop_kernel.state.submissions - before, file=sys.stderr)  # the layer prints to stdout
    """
    whole, small = (int(run_python(code, size).stderr.split()[-1]) for size in (1 << 40, 256 << 20))
    assert whole == 0 and small > 0
