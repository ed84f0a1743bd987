"""A GPU that allows far more workgroups along x than along y and z."""

import numpy as np
from scenario import raised, scenario

from gpulane import ArgumentError, Device
from gpulane.kernels import _limits

LAST = """
@group(0) @binding(0) var<storage, read_write> seen: array<u32, 2>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) count: vec3u) {
  if id.x + 1 == 64 * count.x { seen = array(id.x, seen[1] + 1); }
}
"""


def ways_to_give(dev, extent):
    """Functions that each run LAST with three counts, and return its last id and how many threads had it."""
    kernel = dev.kernel(LAST)

    def alone(counts):
        seen = dev.zeros(2, np.uint32)
        dev.run(kernel, {"seen": seen}, **{extent: counts}).wait()
        return seen.read().tolist()

    rec = dev.recorder()
    scalars = tuple(rec.scalar(axis, np.uint32) for axis in "xyz")
    rec.dispatch(kernel, {"seen": rec.output("seen", 2, np.uint32)}, **{extent: scalars})
    graph = rec.build()
    return (
        alone,
        lambda counts: alone(dev.upload(np.uint32(counts))),
        lambda counts: graph.run(dict(zip("xyz", counts, strict=True)))["seen"].tolist(),
    )


@scenario(discrete=True, engines=["vulkan"])
def test_each_axis_has_its_own_limit(rig):
    limits = rig.dev.limits
    assert (limits.max_workgroup_count, limits.max_workgroups) == ((2**31 - 1, 65535, 65535), 65535)
    for run in ways_to_give(rig.dev, "threads"):
        assert run((2**22, 1, 1)) == [2**22 - 1, 1]
        for axis, counts in (("y", (1, 65536, 1)), ("z", (1, 1, 65536))):
            error = raised(ArgumentError, lambda run=run, counts=counts: run(counts))
            assert f"along {axis} (65536 threads), but the device's limit is 65535" in str(error)
    assert _limits.grid(rig.dev, 100_000) == (100_000, 1)
    width, height = _limits.grid(rig.dev, 2**29)
    assert width * limits.max_workgroup_threads < 2**32 and width * height >= 2**29


@scenario(discrete=True, engines=["vulkan"])
def test_no_thread_gets_an_id_past_32_bits(rig):
    for extent, most in (("workgroups", 2**26 - 1), ("threads", 2**32 - 64)):
        for run in ways_to_give(rig.dev, extent):
            assert run((most, 0, 1)) == [0, 0]
            error = raised(ArgumentError, lambda run=run, most=most: run((most + 1, 0, 1)))
            assert f"32-bit ids, so its limit is {2**26 - 1}." in str(error)


@scenario(discrete=True, engines=["dawn"])
def test_dawn_allows_its_one_limit_along_every_axis(rig):
    assert rig.dev.limits.max_workgroup_count == (65535,) * 3
    for run in ways_to_give(rig.dev, "threads"):
        error = raised(ArgumentError, lambda run=run: run((2**22, 1, 1)))
        assert "the device's limit is 65535" in str(error)


def test_a_guards_report_is_not_read_where_nothing_is_said_to_execute(engine, monkeypatch):
    """There the report's memory holds whatever it held before. Here a real refusal stands for that."""
    monkeypatch.setenv("GPULANE_DEBUG", "unexecuted")
    with Device(engine=engine, allow_software=True) as dev:
        rec = dev.recorder()
        count = rec.input("count", 1, np.uint32)
        rec.dispatch(dev.kernel(LAST), {"seen": rec.output("seen", 2, np.uint32)}, workgroups=count)
        assert rec.build().run({"count": np.uint32([2**32 - 1])})["seen"].tolist() == [0, 0]
