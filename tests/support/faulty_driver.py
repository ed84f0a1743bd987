"""Building and steering faulty_driver.cpp, a driver that wraps lavapipe and fails on request."""

import collections
import contextlib
import ctypes
import os
import subprocess
import sys
from pathlib import Path

from gpulane import _software_driver

from .drivers import copy_manifest, missing

SOURCE = Path(__file__).with_suffix(".cpp")


def build(scratch):
    """Compile the driver, and return the variables that make a child process compute on it."""
    lavapipe = _software_driver.folder() / _software_driver.PREFIX
    if not _software_driver.installed():
        missing("the software driver")
    headers = os.environ.get("GPULANE_HEADER_DIR") or scratch / "include"
    subprocess.run([sys.executable, SOURCE.parents[2] / "cmake/make_headers.py", headers], check=True)
    library = scratch / "libfaulty_driver.so"
    options = ["-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", "-isystem", headers]
    subprocess.run([os.environ.get("CXX", "c++"), *options, SOURCE, "-o", library, "-ldl"], check=True)
    copy_manifest(lavapipe / _software_driver.MANIFEST, scratch / "icd.json", section="ICD", library=library)
    return {
        "VK_DRIVER_FILES": str(scratch / "icd.json"),
        "FAULTY_DRIVER": str(library),
        "FAULTY_DRIVER_WRAPS": str(lavapipe / _software_driver.LIBRARY),
    }


class FaultyDriver:
    """The controls, in a process that started with build()'s variables.

    With FAULTY_DRIVER_DISCRETE set too, the driver presents a discrete GPU: memory type 0 is device-local
    and cannot be mapped, 1 is the host's, 2 is cached but not coherent, 3 is a small mappable window.
    It allows 2**31 - 1 workgroups along x.
    """

    def __init__(self):
        self._library = ctypes.CDLL(os.environ["FAULTY_DRIVER"])
        self._library.faulty_counts.restype = ctypes.c_char_p

    @contextlib.contextmanager
    def failing(self, name="vk", *, skip=0, times=1 << 60):
        """Calls whose names start so run out of device memory, after `skip` of them have not."""
        self._library.faulty_fail(name.encode(), ctypes.c_int64(skip), ctypes.c_int64(times))
        try:
            yield
        finally:
            self._library.faulty_fail(b"", ctypes.c_int64(0), ctypes.c_int64(0))

    @contextlib.contextmanager
    def stalling(self, name):
        """The next call whose name starts so does not return until the block ends. It counts as "stalled"."""
        self._library.faulty_stall(name.encode())
        try:
            yield
        finally:
            self._library.faulty_stall(b"")

    def limit_memory(self, total_bytes):
        self._library.faulty_budget(ctypes.c_uint64(total_bytes))

    def share_memory(self, held_bytes):
        """Report that other processes hold so much of each heap. Allocations succeed all the same."""
        self._library.faulty_share(ctypes.c_uint64(held_bytes))

    def hold(self):
        """Accept submissions, but start none until release()."""
        self._library.faulty_hold(True)

    def release(self):
        self._library.faulty_hold(False)

    def lose(self, silently=False):
        """Lose every open device, with whatever is held.

        With `silently`, waits succeed, and the only sign is that each timeline has the largest value.
        """
        self._library.faulty_lose(silently)

    def counts(self):
        """Successful calls, by name; "failures" injected; submissions "held"; "waiters"; "polls"; "bytes"."""
        pairs = (item.split("=") for item in self._library.faulty_counts().decode().split(","))
        return collections.Counter({name: int(number) for name, number in pairs})

    def made(self):
        """How many objects of each kind have ever been made."""
        return {name: n for name, n in self.counts().items() if name.startswith(("vkCreate", "vkAllocate"))}

    def alive(self):
        """How many objects of each kind are not yet destroyed. Pooled ones are left out."""
        counts = self.counts()
        ends = {name: name.replace("Create", "Destroy") for name in counts if name.startswith("vkCreate")}
        ends |= {"vkCreateComputePipelines": "vkDestroyPipeline", "vkAllocateMemory": "vkFreeMemory"}
        return {name: counts[name] - counts[end] for name, end in ends.items() if counts[name] != counts[end]}
