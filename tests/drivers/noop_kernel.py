"""The controls of the stand-in for the kernel (stand_in/), in a Python that `tools/dev drivers` started.

    with noop_kernel.counting() as counts:
        graph.run(inputs)
    counts.ioctls, counts.command_bytes, counts.allocations["gpulane"]

    with noop_kernel.busy():
        pending = graph.submit(inputs)    # it stays unfinished until the block ends

It needs only the standard library, so scripts, benchmarks and child processes can import it.
"""

import bisect
import collections
import contextlib
import ctypes
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

CHIP = os.environ["GPULANE_TEST_CHIP"]  # as "radv:navi31"
DRIVER = CHIP.partition(":")[0]
# The drivers whose memory the stand-in can export and import.
SHARING = ("radv", "nvk", "anv")

# The `env` of run_python for a child that must not have the validation layer.
WITHOUT_VALIDATION = {"VK_INSTANCE_LAYERS": None}

_library = ctypes.CDLL(None)


class State(ctypes.Structure):
    """The kernel's live figures. The first three are totals for the process."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "ioctls",
            "submissions",
            "command_bytes",
            "unfinished",  # submissions that busy() is holding
            "blocked_submitters",  # threads asleep in amdgpu's submission
            "blocked_waiters",  # threads asleep on a fence or a timeline
        )
    )


_library.stand_in_counters.restype = ctypes.POINTER(State)
_library.stand_in_stop_recording.restype = ctypes.c_int64
state = _library.stand_in_counters().contents


def wait_until(condition, timeout_s=30):
    """Wait for another thread to get somewhere, as in `wait_until(lambda: state.blocked_submitters)`."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.001)


@contextlib.contextmanager
def busy():
    """No submission finishes in the block, the driver's own included.

    On RADV, one that finds 32 unfinished sleeps in the kernel, as under amdgpu.
    """
    _library.stand_in_hold(True)
    try:
        yield
    finally:
        _library.stand_in_hold(False)


def finish(submissions=1):
    """Inside busy(), let the oldest submissions finish."""
    _library.stand_in_finish(ctypes.c_int64(submissions))


@contextlib.contextmanager
def reset(*, after=0):
    """Reset the GPU, once it has accepted `after` more submissions.

    The fences of unfinished work are signalled. From then until the block ends, submissions are refused,
    and i915 tells ANV of a hang when it asks.
    """
    _library.stand_in_reset_after(ctypes.c_int64(after))
    try:
        yield
    finally:
        _library.stand_in_reset_after(ctypes.c_int64(-1))


def set_bar_bytes(size_bytes):
    """Let the host reach only so much video memory, on RADV, NVK and Arc. Call it before Vulkan is loaded."""
    _library.stand_in_set_bar(ctypes.c_uint64(size_bytes))


@contextlib.contextmanager
def memory_in_use(size_bytes):
    """The kernel reports that all processes together use so much video memory, on RADV, NVK and Arc."""
    _library.stand_in_set_used(ctypes.c_uint64(size_bytes))
    try:
        yield
    finally:
        _library.stand_in_set_used(ctypes.c_uint64(0))


@dataclass
class Counts:
    """What all threads did during a block.

    `command_bytes` includes the driver's preambles, and leaves out buffers that others chain to. ANV and
    asahi do not tell the kernel, so there it is None. `allocations` counts calls of malloc and its kin by
    who made them: "gpulane", "driver", "python" (with NumPy), or another library's file name. Python's
    small objects come from its own pools, and are not seen.
    """

    ioctls: int = 0
    submissions: int = 0
    command_bytes: int | None = None
    allocations: collections.Counter = field(default_factory=collections.Counter)


_STACK_DEPTH, _MOST_ALLOCATIONS = 8, 1 << 18
# It is never freed, since another thread may still be writing to it when a block ends.
_stacks = (ctypes.c_uint64 * _STACK_DEPTH * _MOST_ALLOCATIONS)()


@contextlib.contextmanager
def counting():
    """Yield Counts that are filled in when the block ends. Allocation is slow meanwhile, so time nothing."""
    counts, before = Counts(), State.from_buffer_copy(state)
    _library.stand_in_start_recording(_stacks, ctypes.c_int64(_MOST_ALLOCATIONS))
    try:
        yield counts
    finally:
        allocations = _library.stand_in_stop_recording()
    counts.ioctls = state.ioctls - before.ioctls
    counts.submissions = state.submissions - before.submissions
    if DRIVER not in ("anv", "asahi"):
        counts.command_bytes = state.command_bytes - before.command_bytes
    assert allocations <= _MOST_ALLOCATIONS, f"{allocations} allocations are too many to record"
    counts.allocations = _count_by_owner(_stacks[:allocations])
    ctypes.memset(_stacks, 0, allocations * ctypes.sizeof(_stacks[0]))


def _count_by_owner(stacks):
    lines = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
    starts = [int(line[0].partition("-")[0], 16) for line in lines]
    owners = [_owner(line[5] if len(line) > 5 else "") for line in lines]
    counts = collections.Counter()
    for stack in stacks:
        callers = [owners[bisect.bisect(starts, address) - 1] for address in stack if address]
        while callers and callers[0] == "kernel":  # the stand-in's malloc
            del callers[0]
        owner = next((caller for caller in callers if caller != "runtime"), "runtime")
        if owner != "kernel":
            counts[owner] += 1
    return counts


def _owner(path):
    name = os.path.basename(path)
    if name.startswith(("libc.so", "libstdc++", "ld-linux")):
        return "runtime"
    if name.startswith("libstand_in") or name.endswith("_drm_shim.so"):
        return "kernel"
    if name.startswith(("libvulkan", "libdrm")):
        return "driver"
    if "/gpulane/_core." in path:
        return "gpulane"
    if name.startswith(("python", "libpython")) or "/lib-dynload/" in path or "/numpy/" in path:
        return "python"
    return name or "generated code"
