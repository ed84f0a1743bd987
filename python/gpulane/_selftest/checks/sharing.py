"""Memory that another process uses too."""

from __future__ import annotations

import pickle
import subprocess
import sys
import tempfile

import numpy as np

import gpulane

from ..._discovery.child import interpreter
from ..answers import expect_equal, random_words
from ..registry import Skipped, device_check
from ..shaders import mix_kernel, mixed

_LENGTH = 1 << 18
# Takes an adapter's index and a handle, and gives back what a kernel makes of the shared buffer.
_OTHER_PROCESS = """
import pickle, sys, gpulane
from gpulane._selftest.shaders import mix_kernel
adapter, handle, file = pickle.load(sys.stdin.buffer)
with gpulane.Device(adapter=adapter, engine="vulkan", cache_dir=False) as dev:
    x, y = dev.attach(handle), dev.zeros(handle.shape, handle.dtype)
    dev.run(mix_kernel(dev), {"x": x, "y": y, "key": 2}, threads=y.size)
    y.read().tofile(file)
"""


@device_check("sharing")
def sharing(dev: gpulane.Device) -> None:
    """Another process sees what a kernel wrote here. A second device keeps the memory after the first."""
    first = random_words(_LENGTH)
    with gpulane.Device(adapter=dev.adapter, engine=dev.engine, cache_dir=False) as owner:
        try:
            table = owner.upload(np.zeros_like(first), shareable=True)
        except gpulane.UnsupportedError as error:
            raise Skipped(str(error)) from None
        owner.run(mix_kernel(owner), {"x": owner.upload(first), "y": table, "key": 1}, threads=_LENGTH)
        handle = table.share()
        attached = dev.attach(handle)
    expect_equal("A shared buffer whose first device has closed", attached.read(), mixed(first, 1))
    with tempfile.NamedTemporaryFile(prefix="gpulane-selftest-") as file:
        request = pickle.dumps((dev.adapter.index, handle, file.name))
        subprocess.run(
            [interpreter() or sys.executable, "-P", "-c", _OTHER_PROCESS], input=request, check=True
        )
        got = np.fromfile(file.name, np.uint32)
    expect_equal("What another process made of a shared buffer", got, mixed(mixed(first, 1), 2))
