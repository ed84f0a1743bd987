"""Production drivers export and import a shared buffer, and record work on it."""

import noop_kernel
import numpy as np
import pytest

import gpulane
from support.shaders import SCALE

pytestmark = [
    pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session"),
    pytest.mark.skipif(noop_kernel.DRIVER not in noop_kernel.SHARING, reason="its kernel exports no memory"),
]


@pytest.mark.parametrize("length", [64, 5 << 20])
def test_another_device_uses_it_after_the_first_has_closed(dev, length):
    with gpulane.Device(engine="vulkan") as owner:
        table = owner.upload(np.ones(length, np.float32), shareable=True)
        attached = dev.attach(table.share())
    again, y, scale = dev.attach(attached.share()), dev.zeros(length, np.float32), dev.kernel(SCALE)
    dev.synchronize()
    with noop_kernel.counting() as counts:
        dev.run(scale, {"x": again, "y": y, "p": {"factor": 2}}, threads=64).wait()
        assert attached[:16].read().shape == (16,)
    assert counts.submissions >= 2  # NVK may add one of its own
