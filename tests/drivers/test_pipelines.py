"""What production drivers make of a kernel."""

import noop_kernel
import numpy as np
import pytest

import gpulane
from support import run_python
from support.shaders import SCALE

on_vulkan = pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session")

LANES = """enable subgroups; enable subgroup_size_control;
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
override lanes: u32;
@compute @workgroup_size(128) @subgroup_size(lanes)
fn main(@builtin(local_invocation_index) i: u32) { y[i] = subgroupAdd(i); }
"""


def test_each_subgroup_size_is_valid_to_ask_for(dev):
    if "subgroup-size-control" not in dev.features:
        with pytest.raises(gpulane.CompileError, match="subgroup"):
            dev.kernel(LANES, constants={"lanes": 32})
        return
    for lanes in {dev.adapter.min_subgroup_size, dev.adapter.max_subgroup_size}:
        kernel = dev.kernel(LANES, constants={"lanes": lanes})
        dev.run(kernel, {"y": dev.zeros(128, np.uint32)}, workgroups=1).wait()
        assert dev.engine == "dawn" or kernel.resources().execution_width == lanes
    with pytest.raises(gpulane.CompileError, match=r"subgroup.size"):
        dev.kernel(LANES, constants={"lanes": dev.adapter.min_subgroup_size // 2})


@on_vulkan
def test_the_driver_reports_registers_and_spills(dev):
    resources = dev.kernel(SCALE).resources()
    assert resources.registers > 0 and resources.spills in (0, None)


# How many allocations the driver makes as each engine compiles a kernel. The Dawn engine compiles it once.
COUNT_COMPILES = """
import gpulane, noop_kernel
for engine in ("vulkan", "dawn"):
    with gpulane.Device(engine=engine, cache_dir=False) as dev:
        dev.kernel("@compute @workgroup_size(1) fn main() {{}}", **{options})  # starts the compilers
        with noop_kernel.counting() as counts:
            dev.kernel({source!r}, **{options})
    print(counts.allocations["driver"])
"""
WITHOUT_THE_RELAY = "import gpulane._compute.dawn as dawn; dawn._RELAY = 'absent/libvulkan.so.1'"


def compiles(source, *, first="", **options):
    code = first + COUNT_COMPILES.format(source=source, options=options)
    ours, once = map(int, run_python(code, env=noop_kernel.WITHOUT_VALIDATION).stdout.split())
    assert once > 100
    return ours / once


@on_vulkan
@pytest.mark.parametrize("bounds_checks", [True, False])
def test_the_driver_compiles_a_cold_kernel_once(dev, bounds_checks):
    assert compiles(SCALE, bounds_checks=bounds_checks) < 1.25
    if "subgroup-size-control" in dev.features:
        assert compiles(LANES.replace(": u32;", f" = {dev.adapter.max_subgroup_size}u;")) < 1.25


@on_vulkan
def test_without_the_relay_the_driver_reuses_what_it_compiled_for_dawn(dev):
    if noop_kernel.DRIVER == "anv":
        pytest.skip("ANV's cache keys depend on slm_robust_vectorization, which Mesa 26.1 never sets")
    assert compiles(SCALE, first=WITHOUT_THE_RELAY) < 1.25


@on_vulkan
def test_a_kernel_with_checked_indices_compiles_and_is_valid_to_run(dev):
    rec = dev.recorder()
    arguments = {"x": rec.scratch(64, np.float32), "y": rec.scratch(64, np.float32), "p": {"factor": 2}}
    rec.dispatch(dev.kernel(SCALE), arguments, threads=64)
    assert rec.build().check().bounds_checked
