"""A software driver takes its memory from the process, and crashes if there is none. gpulane raises first."""

import contextlib
import mmap
import time
from pathlib import Path

import numpy as np
from scenario import ADD, MIB, X, raised, scenario

import gpulane

DISPATCHES = 600  # more than a driver has descriptor sets to spare for


@contextlib.contextmanager
def little_address_space():
    import resource  # which Windows lacks

    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (used + 8 * MIB, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@contextlib.contextmanager
def few_mappings():
    """Where the system allows too many to use them up, this takes address space instead."""
    most = int(Path("/proc/sys/vm/max_map_count").read_text())
    if most > 2**17:
        with little_address_space():
            yield
        return
    time.sleep(1)  # gpulane trusts its last count for so long
    used = Path("/proc/self/maps").read_bytes().count(b"\n")
    taken = [mmap.mmap(-1, 1) for _ in range(most - used - 300)]
    yield
    taken.clear()


def runs_out_and_goes_on(rig, shortage):
    dev, rec, add = rig.dev, rig.dev.recorder(), rig.dev.kernel(ADD)
    x, y, state = dev.upload(X), rec.parameter("y", X.shape, X.dtype), dev.zeros(X.shape, X.dtype)
    for k in range(DISPATCHES):
        rec.dispatch(add, {"x": x, "y": y, "k": k}, threads=1)
    graphs = [rec.build(priority=priority) for priority in ("normal", "background")]
    graphs[0].run({"y": (kept := dev.zeros(X.shape, X.dtype))})
    with shortage():
        for call in (
            lambda: dev.zeros(600 * MIB, np.uint8),
            lambda: graphs[0].run({"y": state}),
            lambda: graphs[1].run({"y": state}),
            lambda: graphs[1].submit({"y": state}),
            lambda: dev.kernel(ADD.replace("+ k", "- k")),
        ):
            raised(gpulane.OutOfMemoryError, call)
    assert kept.read().any() and not state.read().any()
    graphs[1].run({"y": state})
    assert state.read()[0] == DISPATCHES - 1
    rig.work()


@scenario
def test_address_space_runs_out(rig):
    runs_out_and_goes_on(rig, little_address_space)


@scenario
def test_mappings_run_out(rig):
    runs_out_and_goes_on(rig, few_mappings)
