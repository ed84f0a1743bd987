"""WGSL on the Metal engine: Tint's slots, sizes and workgroup memory, and the cache."""

import struct

import numpy as np
import pytest
from double import tint

import gpulane

SCATTERED = """
    struct Step { add: u32, times: u32, unused: u32 }
    var<immediate> step: Step;
    @group(2) @binding(1) var<storage, read_write> y: array<u32>;
    @group(0) @binding(7) var<storage> x: array<u32>;
    @group(0) @binding(5) var<storage> never: array<u32>;
    @group(0) @binding(3) var<uniform> bias: u32;
    @compute @workgroup_size(4, 2) fn main(@builtin(local_invocation_index) i: u32) {
        if (i < arrayLength(&y)) { y[i] = x[i] * step.times + step.add + bias + 1000 * arrayLength(&x); }
    }
"""
FILL = """
    override value = 1u;
    @group(0) @binding(0) var<storage, read_write> y: array<u32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = value; }
"""
TILED = FILL.replace("= value;", "= value + tile[0];") + "var<workgroup> tile: array<u32, 257>;"


def test_bindings_take_slots_by_rank_and_their_sizes_follow_the_immediates(mac, dev):
    x, y = dev.upload(np.arange(80, dtype=np.uint32)), dev.zeros(5, np.uint32)
    arguments = {"x": x[64:70], "y": y, "bias": 100, "step": {"add": 7, "times": 2, "unused": 9}}
    dev.run(dev.kernel(SCATTERED), arguments, workgroups=1).wait()
    (dispatch,) = mac.dispatches()
    assert sorted(dispatch.slots) == [0, 1, 2, 30]
    assert dispatch.slots[1][1] == 256
    assert dispatch.slots[30] == struct.pack("8I", 7, 2, 9, 0, 4, 24, 20, 0)
    assert (dispatch.groups, dispatch.threads, dispatch.threadgroup_bytes) == ((1, 1, 1), (4, 2, 1), {})
    assert y.read().tolist() == [6107 + 2 * i for i in range(64, 69)]


def test_the_immediates_are_padded_to_their_alignment(mac, dev):
    source = FILL.replace("override value = 1u;", "struct S { @align(64) n: u32 } var<immediate> s: S;")
    y = dev.zeros(64, np.uint32)
    dev.run(dev.kernel(source.replace("= value", "= s.n")), {"y": y, "s": {"n": 3}}, threads=64)
    assert y.read().tolist() == [3] * 64
    assert len(mac.dispatches()[0].slots[30]) == 128


def test_workgroup_memory_is_an_argument_in_multiples_of_16(mac, dev):
    mac.tint_function = {"max_threads": 64}
    kernel = dev.kernel(TILED)
    dev.run(kernel, {"y": dev.zeros(64, np.uint32)}, threads=64).wait()
    assert mac.dispatches()[0].threadgroup_bytes == {0: 1040}
    resources = kernel.resources()
    assert (resources.max_threads, resources.execution_width, resources.workgroup_memory_bytes) == (
        64,
        32,
        1040,
    )


def test_tints_code_is_compiled_with_dawns_options_and_is_the_native_code(mac, dev):
    code = dev.kernel(FILL).native_code().decode()
    assert mac.gpu.libraries == [(code, None)]
    assert tint.ENTRY in code


def test_a_pipeline_state_is_compiled_once(mac, dev):
    y = dev.zeros(64, np.uint32)
    for value in (1, 2, 1, 2):
        dev.run(dev.kernel(FILL, constants={"value": value}), {"y": y}, threads=64).wait()
        assert y.read().tolist() == [value] * 64
    assert (mac.translations, len(mac.gpu.libraries), len(mac.gpu.states)) == (2, 2, 2)
    assert (dev.cache_stats().misses, dev.cache_stats().memory_hits) == (2, 2)


def test_another_device_finds_the_msl_on_disk(mac, tmp_path):
    for _ in range(2):
        with gpulane.Device(engine="metal", cache_dir=tmp_path) as dev:
            y = dev.zeros(64, np.uint32)
            dev.run(dev.kernel(TILED), {"y": y}, threads=64).wait()
            assert y.read().all()
            stats = dev.cache_stats()
    assert (mac.translations, stats.disk_hits, stats.misses) == (1, 1, 0)
    assert [dispatch.threadgroup_bytes for dispatch in mac.dispatches()] == [{0: 1040}] * 2


def test_invalid_wgsl_gets_tints_error(mac, dev):
    with pytest.raises(gpulane.CompileError, match="cannot assign") as caught:
        dev.kernel(FILL.replace("= value", "= 1.5f"))
    assert caught.value.line == 4
    assert mac.gpu.libraries == []


@pytest.mark.parametrize(
    "alter",
    [
        lambda blob: blob[:-1],
        lambda blob: blob + b"\0",
        lambda blob: blob[:-21] + b"\1" + blob[-21:],  # an older Dawn, which passes sizes in another way
        lambda blob: blob[:28] + b"\xff" * 8 + blob[36:],
        lambda blob: tint.cache_blob(tint.ENTRY, (16, 16), (64, 1, 1)),
    ],
)
def test_msl_in_a_form_that_is_not_known_is_refused(mac, dev, alter):
    mac.alter_blob = alter
    with pytest.raises(gpulane.UnsupportedError, match="did not hand over its MSL"):
        dev.kernel(FILL)


@pytest.mark.parametrize(
    ("function", "said"),
    [
        ({"max_threads": 32}, "at most 32 threads"),
        ({"static_bytes": 32000}, "33040 bytes of workgroup memory"),
        ({"refusal": "out of registers"}, "out of registers"),
    ],
)
def test_what_metal_cannot_run_does_not_compile(mac, dev, function, said):
    mac.tint_function = function
    with pytest.raises(gpulane.CompileError, match=said):
        dev.kernel(TILED)
    mac.tint_function = {}
    assert dev.kernel(TILED).entry == "main"
