"""Video memory that others hold is not there to be had, though the driver would grant it."""

import numpy as np
from scenario import MIB, raised, scenario

import gpulane

VIDEO_BYTES = 4096 * MIB


@scenario(discrete=True, engines=["vulkan"])
def test_other_processes_and_devices_count_on_a_discrete_gpu(rig):
    other = rig.open()
    rig.work(), rig.work(other)
    rig.driver.share_memory(VIDEO_BYTES - rig.driver.counts()["bytes of type 0"] - 50 * MIB)
    error = raised(gpulane.OutOfMemoryError, lambda: rig.dev.zeros(60 * MIB, np.uint8))
    assert f"Only {50 * MIB} bytes are free. Other processes" in str(error)

    held = other.zeros(30 * MIB, np.uint8)
    error = raised(gpulane.OutOfMemoryError, lambda: rig.dev.zeros(30 * MIB, np.uint8))
    assert f"Only {20 * MIB} bytes are free" in str(error)
    rig.work()
    del held
    other.close()
    assert not rig.dev.zeros(30 * MIB, np.uint8)[:64].read().any()
    rig.driver.share_memory(0)
    assert not rig.dev.zeros(60 * MIB, np.uint8)[:64].read().any()


@scenario(engines=["vulkan"])
def test_a_budget_of_system_memory_refuses_nothing(rig):
    rig.driver.share_memory(1 << 60)
    assert not rig.dev.zeros(60 * MIB, np.uint8)[:64].read().any()
    rig.work()
