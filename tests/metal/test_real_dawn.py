"""The Metal engine on the MSL of the real macOS Dawn. A Dawn that lays its arguments out anew fails here.

No MSL runs. Each test reads from the MSL where the kernel would look, and checks what the engine put there.
"""

import re
import struct

import numpy as np
import pytest
from double import library

from gpulane import kernels

pytestmark = pytest.mark.skipif("not config.option.real_dawn", reason="needs --real-dawn")

Y = "@group(2) @binding(1) var<storage, read_write> y: array<u32>;"
DTYPES = {"float": np.float32, "uint": np.uint32, "int": np.int32}
MAIN = "@compute @workgroup_size(4, 2) fn main(@builtin(local_invocation_index) i: u32)"


@pytest.fixture(autouse=True)
def metal_reads_the_entry_point(monkeypatch):
    """The double refuses a dispatch that leaves one of the MSL's arguments unset."""

    def functions_of(code):
        name = re.search(r"kernel void (\w+)\(", code)[1]
        buffers = [library.buffer(f"slot {n}", int(n)) for n in re.findall(r"\[\[buffer\((\d+)\)", code)]
        shared = [
            library.threadgroup("shared", int(n)) for n in re.findall(r"\[\[threadgroup\((\d+)\)", code)
        ]
        return [library.Function(name, *buffers, *shared)]

    monkeypatch.setattr(library, "readers", [functions_of])


def dispatched(mac, dev, source, arguments, **options):
    """The kernel's MSL, and what the engine gave it."""
    kernel = dev.kernel(source, **options)
    dev.run(kernel, arguments, workgroups=1).wait()
    return kernel.native_code().decode(), mac.dispatches()[-1]


def test_each_binding_and_its_size_are_where_the_msl_reads_them(mac, dev):
    source = f"""{Y}
        @group(0) @binding(900) var<storage> x: array<f32>;
        @group(0) @binding(5) var<storage> never: array<u32>;
        @group(0) @binding(3) var<uniform> bias: i32;
        {MAIN} {{ y[i] = u32(x[i]) + u32(bias) + 111 * arrayLength(&y) + 222 * arrayLength(&x); }}"""
    x, y = dev.upload(np.full(6, 2, np.float32)), dev.upload(np.full(5, 3, np.uint32))
    code, dispatch = dispatched(mac, dev, source, {"x": x, "y": y, "bias": -1})
    slots = {
        kind: int(n) for kind, n in re.findall(r"(float|uint|int)(?:, 1>)?\* \w+ \[\[buffer\((\d+)", code)
    }
    found = {kind: dispatch.memory(slots[kind], dtype)[0] for kind, dtype in DTYPES.items()}
    assert found == {"float": 2, "uint": 3, "int": -1}

    (offset, name) = re.search(r"/\* 0x(\w+) \*/ array<uint, 3> (\w+);", code).groups()
    lengths = {
        member: struct.unpack_from("I", dispatch.slots[30], int(offset, 16) + 4 * int(index))[0] // 4
        for member, index in re.findall(rf"\.(\w+)=\(\(\*[\w.]+\)\.{name}\[(\d+)u\] / 4u\)", code)
    }
    used = {int(factor): lengths[member] for factor, member in re.findall(r"(111|222)u \* \w+\.(\w+)", code)}
    assert used == {111: 5, 222: 6}, code


@pytest.mark.parametrize("align", [4, 16, 32, 64])
def test_the_block_of_immediates_has_tints_layout_and_length(mac, dev, align):
    source = (
        f"{Y} struct S {{ @align({align}) a: u32, b: u32 }} var<immediate> s: S; {MAIN} {{ y[i] = s.b; }}"
    )
    code, dispatch = dispatched(mac, dev, source, {"y": dev.zeros(5, np.uint32), "s": {"a": 7, "b": 9}})
    kind = re.search(r"constant (\w+)\* \w+ \[\[buffer\(30\)", code)[1]
    members = re.findall(r"/\* 0x(\w+) \*/ (.+) \w+;", re.search(rf"struct {kind} {{(.*?)}};", code, re.S)[1])
    own, zero, sizes, *padding = ((int(offset, 16), member) for offset, member in members)
    block = dispatch.slots[30]
    assert (zero[1], sizes[1]) == ("uint", "array<uint, 1>")
    assert struct.unpack_from("2I", block, own[0]) == (7, 9)
    assert [struct.unpack_from("I", block, offset)[0] for offset, _ in (zero, sizes)] == [0, 20]
    assert len(block) >= sizes[0] + 4 + sum(int(re.search(r"(\d+)>", member)[1]) for _, member in padding)


def test_workgroup_memory_and_size_come_from_dawns_blob(mac, dev):
    source = f"{Y} override n = 1u; var<workgroup> tile: array<u32, n>; {MAIN} {{ y[i] = tile[i]; }}"
    code, dispatch = dispatched(mac, dev, source, {"y": dev.zeros(8, np.uint32)}, constants={"n": 257})
    assert "array<uint, 257>" in code
    assert (dispatch.threads, dispatch.threadgroup_bytes) == ((4, 2, 1), {0: 1040})


def test_a_kernel_without_bounds_checks_has_none(mac, dev):
    source, arguments = f"{Y} {MAIN} {{ y[i] = 1; }}", {"y": dev.zeros(8, np.uint32)}
    codes = [dispatched(mac, dev, source, arguments, bounds_checks=checks)[0] for checks in (True, False)]
    assert ["min(" in code for code in codes] == [True, False]


def test_the_limits_are_those_that_the_manual_gives(dev):
    limits = dev.limits
    assert (limits.max_storage_buffers, limits.max_storage_binding_bytes) == (10, (4 << 30) - 4)
    assert limits.max_buffer_bytes == dev.metal_device.max_buffer_bytes == 8 << 30


def test_the_shipped_kernels_are_translated(mac, dev):
    x, weights = np.ones((40, 256), np.float32), np.ones((64, 256), np.float16)
    for tokens in (1, 40):
        kernels.linear(kernels.upload_weights(dev, weights), x[:tokens])
    kernels.matmul_f16(dev, weights, weights)
    codes = [code for code, _ in mac.gpu.libraries]
    assert len(codes) >= 3 and any("simdgroup_multiply" in code for code in codes)
