"""Production drivers' limits on workgroups, and what they say of free video memory."""

import noop_kernel
import numpy as np
import pytest

import gpulane
from support.shaders import SCALE

pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session")
MIB = 1 << 20


def test_a_long_grid_is_allowed_where_the_driver_allows_it(dev):
    along_x, along_y, _ = dev.limits.max_workgroup_count
    assert along_x >= 2**31 - 1 or noop_kernel.DRIVER in ("turnip", "asahi")
    kernel = dev.kernel(SCALE)
    given = {"x": dev.zeros(64, np.float32), "y": dev.zeros(64, np.float32), "p": {"factor": 2}}
    dev.run(kernel, given, threads=min(2**22, 64 * along_x)).wait()
    with pytest.raises(gpulane.ArgumentError, match="along y"):
        dev.run(kernel, given, workgroups=(1, along_y + 1))


def test_video_memory_that_others_hold_is_not_allocated(dev):
    if dev.adapter.kind != "discrete":
        pytest.skip("the chip has no video memory of its own")
    with gpulane.Device(engine="vulkan") as fresh:
        with noop_kernel.memory_in_use(1 << 40), pytest.raises(gpulane.OutOfMemoryError, match="Other proc"):
            fresh.zeros(200 * MIB, np.uint8)
        assert fresh.zeros(200 * MIB, np.uint8).nbytes == 200 * MIB
