"""What production drivers make of a kernel."""

import logging

import numpy as np
import pytest

import gpulane
from support.shaders import SCALE

INTEL = 0x8086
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


@on_vulkan
@pytest.mark.parametrize("source", [SCALE, LANES.replace(": u32;", " = LANES;")], ids=["plain", "subgroups"])
def test_the_driver_compiles_a_cold_kernel_once(dev, caplog, source):
    if dev.adapter.vendor_id == INTEL:
        pytest.skip("ANV reuses its code in some processes and compiles again in others")
    if "subgroup" in source and dev.adapter.min_subgroup_size == dev.adapter.max_subgroup_size:
        pytest.skip("Dawn cannot ask this driver for full subgroups, so its pipeline is not the engine's")
    with gpulane.Device(engine="vulkan", cache_dir=False) as cold, caplog.at_level(logging.DEBUG, "gpulane"):
        cold.kernel(source.replace("LANES", f"{dev.adapter.max_subgroup_size}u"))
    assert "The driver reused its code for 'main'." in caplog.messages


@on_vulkan
def test_a_kernel_with_checked_indices_compiles_and_is_valid_to_run(dev):
    rec = dev.recorder()
    arguments = {"x": rec.scratch(64, np.float32), "y": rec.scratch(64, np.float32), "p": {"factor": 2}}
    rec.dispatch(dev.kernel(SCALE), arguments, threads=64)
    assert rec.build().check().bounds_checked
