"""Each test shows a fault in Dawn or Mesa without gpulane, through the wgpudawn package.

When an upgrade makes one fail, the fault is gone: remove its workaround, which docs/architecture.md lists.
"""

import sys
import textwrap

import pytest

from gpulane import _software_driver
from support import run_python
from support.drivers import missing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the software driver")

OPEN_LAVAPIPE = """
import ctypes, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ctypes.CDLL(sys.argv[1])
import wgpudawn
from wgpudawn.backends.dawn.extras import set_instance_extras
set_instance_extras(enable_toggles=["allow_unsafe_apis"])

def run(source, features=()):
    adapter = next(one for one in wgpudawn.gpu.enumerate_adapters_sync() if "llvmpipe" in one.info["device"])
    device = adapter.request_device_sync(required_features=list(features))
    y = device.create_buffer(size=4096, usage="STORAGE|COPY_SRC")
    module = device.create_shader_module(code=source)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": 0, "resource": {"buffer": y}}]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(1)
    compute.end()
    device.queue.submit([encoder.finish()])
    return device.queue.read_buffer(y).cast("I").tolist()
"""
LOOP = """
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(1) fn main() {
  for (var i = 0u; i < arrayLength(&y); i++) { var s: u32; s++; y[i] = s; }
}"""
MATRIX = """enable f16; enable chromium_experimental_subgroup_matrix;
@group(0) @binding(0) var<storage, read_write> y: array<f16>;
var<workgroup> tile: array<vec3f, 64>;
@compute @workgroup_size(8) fn main() {
  let matrix = subgroupMatrixLoad<subgroup_matrix_left<f16, 8, 8>, LAYOUT>(&tile, 0, 8);
  subgroupMatrixStore<row_major>(&y, 0, matrix, 8);
}"""


def without_gpulane(code, **options):
    loader, manifest = _software_driver.installed() or missing("the software driver")
    env = {"VK_DRIVER_FILES": manifest}
    return run_python(OPEN_LAVAPIPE + textwrap.dedent(code), loader, env=env, **options)


def test_tint_does_not_zero_a_loops_variable_in_each_round():
    assert without_gpulane(f"print(run({LOOP!r})[:4])").stdout == "[1, 2, 3, 4]\n"  # WGSL requires all ones


def test_dawn_prints_to_stderr_when_it_lowers_a_limit():
    assert "artificially reduced" in without_gpulane("wgpudawn.gpu.enumerate_adapters_sync()").stderr


def test_lavapipe_crashes_on_a_matrix_loaded_by_columns_from_vec3():
    features = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"]
    code = f"""
        for layout in ("row_major", "col_major"):
            run({MATRIX!r}.replace("LAYOUT", layout), {features})
            print(layout, flush=True)
    """
    result = without_gpulane(code, check=False)
    assert result.stdout == "row_major\n" and result.returncode < 0, result.stderr
