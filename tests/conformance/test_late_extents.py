"""Extents that each request gives, or that the GPU computes. None above the limit reaches the driver."""

import numpy as np
import pytest

from gpulane import ArgumentError
from support.shaders import INCREMENT

WRITE_COUNT = """
@group(0) @binding(0) var<storage, read_write> counts: array<u32, 4>;
@group(0) @binding(1) var<uniform> n: u32;
@compute @workgroup_size(1) fn main() { counts[3] = n; }
"""


def test_threads_from_a_scalar(dev):
    rec = dev.recorder()
    n, y = rec.scalar("n", np.int32), rec.output("y", 256, np.uint32)
    rec.dispatch(dev.kernel(INCREMENT), {"y": y}, threads=n)
    rec.dispatch(dev.kernel(INCREMENT), {"y": y}, threads=n)
    rec.dispatch(dev.kernel(INCREMENT.replace("(64)", "(1)")), {"y": y}, threads=(n, 1))
    graph = rec.build()
    for count, rounded in ((65, 128), (0, 0), (256, 256), (1, 64)):
        assert graph.run({"n": count})["y"].sum() == 2 * rounded + count
    with pytest.raises(ArgumentError, match="'n' is negative"):
        graph.run({"n": -1})
    if dev.limits.max_workgroup_count[0] < 2**31 - 1:
        with pytest.raises(ArgumentError, match="device's limit"):
            graph.run({"n": dev.limits.max_workgroup_count[0] + 1})
    with pytest.raises(ArgumentError, match="f32 scalar"):
        rec.dispatch(dev.kernel(INCREMENT), {"y": y}, threads=rec.scalar("f", np.float32))


@pytest.mark.parametrize("barriers", ["hazard", "serial", "markers"])
def test_workgroups_that_the_gpu_computed(dev, barriers):
    rec, y = dev.recorder(), dev.zeros(256, np.uint32)
    counts = rec.scratch(4, np.uint32)
    rec.dispatch(dev.kernel(WRITE_COUNT), {"counts": counts, "n": rec.scalar("n", np.uint32)}, workgroups=1)
    rec.barrier()
    rec.dispatch(dev.kernel(INCREMENT), {"y": y}, workgroups=counts[3:], label="late")
    graph = rec.build(barriers=barriers, max_in_flight=1)
    graph.run({"n": 2})
    refused = graph.submit({"n": 2**32 - 1})
    graph.run({"n": 1})
    with pytest.raises(ArgumentError, match=f"'late' did not run.* {2**32 - 1} workgroups"):
        refused.wait()
    with pytest.raises(ArgumentError, match="did not run"):
        graph.run({"n": min(dev.limits.max_workgroup_count[0] + 1, 2**26)})
    graph.run({"n": 0})
    assert y.read().reshape(4, 64).mean(axis=1).tolist() == [2, 1, 0, 0]
    assert graph.labels == ("main", "late")


def test_a_single_dispatch_takes_a_buffer_too(dev):
    increment, y = dev.kernel(INCREMENT), dev.zeros(256, np.uint32)
    assert dev.run(increment, {"y": y}, threads=dev.upload(np.uint32([65, 1, 1]))).wait() is None
    with pytest.raises(ArgumentError, match="along z"):
        dev.run(increment, {"y": y}, threads=dev.upload(np.uint32([1, 1, 2**32 - 1]))).wait()
    assert y.read().sum() == 128
    for wrong in (dev.zeros(4, np.uint32), dev.zeros(1, np.float32), dev.zeros(0, np.uint32)):
        with pytest.raises(ArgumentError, match="1 to 3 uint32"):
            dev.run(increment, {"y": y}, threads=wrong)
