"""A caller's MSL: arguments by name from Metal's reflection, constants, and errors."""

import struct

import numpy as np
import pytest
from double import library as msl
from double.library import Function, buffer, constant, define, threadgroup

import gpulane


def scale(dispatch):
    factor, _, _, _, *shift, _ = dispatch.memory(30, np.float32)[:8]
    dispatch.memory(5, np.float32)[:3] = dispatch.memory(2, np.float32)[:3] * factor + shift


PARAMS = msl.struct(factor=(0, msl.FLOAT), shift=(16, msl.FLOAT3))
SCALE = define(
    """
    // void scale(device float& x)
    kernel void other(constant float& x, device float* p) {}
    kernel void scale(device float* y [[buffer(5)]], const device float *x [[buffer(2)]],
                      constant Params & /* by value */ p [[buffer(30)]], device float* spare [[buffer(1)]]) {}
    """,
    Function(
        "scale",
        *(buffer("y", 5, writable=True), buffer("x", 2), buffer("p", 30, PARAMS, 32, align=16)),
        buffer("spare", 1, used=False),
        run=scale,
    ),
    Function("other", buffer("x", 0), buffer("p", 1, writable=True)),
    Function("shade", functionType=2),
)
DOUBLE = """
    @group(0) @binding(0) var<storage, read_write> v: array<f32>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { v[id.x] *= 2; }
"""


def compile_one(dev, *arguments, parameters="", function=None, **options):
    function = Function("main0", *arguments, **function or {})
    code = define(f"kernel void main0({parameters}) {{}} // {id(function)}", function)
    return dev.kernel(code, language="msl", **{"workgroup_size": 32} | options)


def test_arguments_go_to_their_slots_by_name(mac, dev):
    kernel = dev.kernel(SCALE, language="msl", entry="scale", workgroup_size=(8, 2))
    assert (kernel.entries, kernel.workgroup_size, kernel.native_code().decode()) == (
        ("other", "scale"),
        (8, 2, 1),
        SCALE,
    )
    assert {one.name: (one.binding, one.space, one.used) for one in kernel.bindings} == {
        "x": (2, "storage", True),
        "y": (5, "storage", True),
        "p": (30, "uniform", True),
        "spare": (1, "storage", False),
    }
    x, y = dev.upload(np.float32([1, 2, 3])), dev.zeros(3, np.float32)
    dev.run(kernel, {"x": x, "y": y, "p": {"factor": 2.0, "shift": [10, 20, 30]}}, threads=(17, 3)).wait()
    (dispatch,) = mac.dispatches()
    assert (sorted(dispatch.slots), dispatch.groups, dispatch.threads) == ([2, 5, 30], (3, 2, 1), (8, 2, 1))
    assert y.read().tolist() == [12, 24, 36]


def test_msl_and_wgsl_share_buffers_an_encoder_and_the_last_slot(mac, dev):
    own, double = dev.kernel(SCALE, language="msl", entry="scale", workgroup_size=1), dev.kernel(DOUBLE)
    rec = dev.recorder()
    a, b = rec.input("a", 3, np.float32), rec.scratch(3, np.float32)
    c = rec.output("c", 3, np.float32)
    p = {"factor": rec.scalar("k", np.float32), "shift": [1, 1, 1]}
    rec.dispatch(own, {"x": a, "y": b, "p": p}, threads=1)
    rec.dispatch(double, {"v": b}, threads=3)
    rec.dispatch(own, {"x": b, "y": c, "p": p}, threads=1)
    rec.dispatch(double, {"v": c}, threads=3)
    assert rec.build().run({"a": np.float32([1, 2, 3]), "k": 3.0})["c"].tolist() == [50, 86, 122]
    _clearing, computing = mac.gpu.committed[-1].encoders
    assert len(computing.dispatches) == 4


def test_a_module_and_a_pipeline_state_are_compiled_once(mac, dev):
    for entry, size in [("scale", 1), ("scale", 1), ("scale", 64), ("other", 1)]:
        dev.kernel(SCALE, language="msl", entry=entry, workgroup_size=size)
    assert (len(mac.gpu.libraries), [state.name for state in mac.gpu.states]) == (1, ["scale", "other"])


@pytest.mark.parametrize(
    ("darwin", "version"),
    [("22.6.0", (3, 0)), ("23.1.0", (3, 1)), ("24.5.0", (3, 2)), ("25.0.0", (4, 0)), ("27.0.0", (4, 1))],
)
def test_the_language_is_the_newest_that_the_system_has(mac, dev, darwin, version):
    mac.sysctl["kern.osrelease"] = darwin
    compile_one(dev)
    assert mac.gpu.libraries[0][1] == version


@pytest.mark.parametrize(
    ("element", "size", "align", "name", "stride"),
    [
        (msl.HALF, 2, 2, "array<f16>", 2),
        (msl.FLOAT3, 16, 16, "array<vec3<f32>>", 16),
        (msl.FLOAT3, 12, 4, "array<vec3<f32>>", 12),  # packed_float3
        (msl.FLOAT3X2, 24, 8, "array<mat3x2<f32>>", 24),
        (msl.BOOL, 1, 1, "array<u8>", 1),
        (msl.LONG + 1, 16, 16, "array<vec2<i64>>", 16),
        (msl.BFLOAT, 2, 2, "array<array<u16, 1>>", 2),
        (msl.struct(__s=(0, msl.UINT)), 4, 4, "array<u32>", 4),  # atomic_uint
        (msl.struct(__elems=(0, msl.array(msl.INT, 3, 4))), 12, 4, "array<array<i32, 3>>", 12),
        (msl.array(msl.array(msl.FLOAT, 2, 4), 3, 8), 24, 4, "array<array<array<f32, 2>, 3>>", 24),
        (PARAMS, 32, 16, "array<struct>", 32),
    ],
)
def test_types_keep_metals_layout(dev, element, size, align, name, stride):
    (binding,) = compile_one(dev, buffer("x", 0, element, size, align=align)).bindings
    assert (binding.type.name, binding.type.stride_bytes) == (name, stride)


def test_a_buffer_of_another_dtype_is_refused(dev):
    kernel = compile_one(dev, buffer("x", 0, msl.HALF, 2))
    with pytest.raises(gpulane.ArgumentError, match="float16"):
        dev.run(kernel, {"x": dev.zeros(4, np.float32)}, threads=1)


def test_a_number_is_not_taken_for_the_bits_of_a_bfloat(dev):
    kernel = compile_one(dev, buffer("x", 0, msl.BFLOAT, 2), parameters="constant bfloat& x")
    with pytest.raises(gpulane.ArgumentError, match="'x'"):
        dev.run(kernel, {"x": 2}, threads=1)


@pytest.mark.parametrize(
    ("code", "is_value"),
    [
        ("kernel void k(constant uint&n) {}", True),
        ("[[kernel]] void k (\n const constant uint & __restrict n [[buffer(0)]]) {}", True),
        ("kernel void k(constant uint* n) { uint& n2 = n[0] & n; } /* void k(uint& n)", False),
        ("void f(uint* n); kernel void k(constant uint& n) {}", True),
        (
            'template <class T> kernel void t(constant T& n) {}\ntemplate [[host_name("k")]] K t<uint>;',
            True,
        ),
        ("template <class T> kernel void t(constant T& n) {} kernel void u(device T* n) {}", False),
        ("KERNEL(k, n) // a macro", False),
    ],
)
def test_only_a_reference_stands_for_one_value(dev, code, is_value):
    kernel = dev.kernel(
        define(code, Function("k", buffer("n", 0, msl.UINT))), language="msl", workgroup_size=1
    )
    assert kernel.bindings[0].type.name == ("u32" if is_value else "array<u32>")


CONSTANTS = {
    "constants": [
        constant("gain", 3, msl.HALF),
        constant("fast", 0, msl.BOOL),
        constant("shift", 1, msl.INT, required=False),
        constant("tint", 2, msl.FLOAT3, required=False),
    ]
}


def test_function_constants_are_given_in_their_own_types(mac, dev):
    compile_one(dev, function=CONSTANTS, constants={"gain": 1.5, "fast": True, "shift": -2})
    compile_one(dev, function=CONSTANTS, constants={"gain": 2, "fast": False})
    assert [state.values for state in mac.gpu.states] == [
        {0: b"\1", 1: struct.pack("i", -2), 3: struct.pack("e", 1.5)},
        {0: b"\0", 3: struct.pack("e", 2)},
    ]


@pytest.mark.parametrize(
    ("constants", "error", "said"),
    [
        ({"fast": True}, gpulane.ArgumentError, "'gain' needs a value"),
        ({"fast": True, "gain": 1e6}, gpulane.ArgumentError, "65504"),
        ({"fast": True, "gain": 1, "gian": 1}, gpulane.ArgumentError, "'gian'"),
        ({"fast": True, "gain": 1, "tint": 1}, gpulane.UnsupportedError, "'tint' is a vector"),
    ],
)
def test_bad_constants_are_named(dev, constants, error, said):
    with pytest.raises(error, match=said):
        compile_one(dev, function=CONSTANTS, constants=constants)


def test_a_threadgroup_argument_gets_its_memory(mac, dev):
    limits = {"static_bytes": 64, "max_threads": 448}
    kernel = compile_one(dev, threadgroup("tile", 2), function=limits, workgroup_memory_bytes=100)
    dev.run(kernel, threads=1).wait()
    assert mac.dispatches()[0].threadgroup_bytes == {2: 112}
    assert (kernel.resources().workgroup_memory_bytes, kernel.resources().max_threads) == (176, 448)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "said"),
    [
        ([threadgroup("a", 0)], {}, gpulane.ArgumentError, "workgroup_memory_bytes="),
        ([], {"workgroup_memory_bytes": 16}, gpulane.ArgumentError, "no threadgroup argument"),
        ([threadgroup("a", 0), threadgroup("b", 1)], {}, gpulane.UnsupportedError, "several threadgroup"),
        ([msl.argument("image", 0, 2)], {}, gpulane.UnsupportedError, "'image'"),
        ([buffer("table", 0, msl.struct(p=(0, msl.POINTER)), 8)], {}, gpulane.UnsupportedError, "'table'"),
        ([], {"function": {"max_threads": 16}}, gpulane.CompileError, "at most 16 threads"),
        ([], {"function": {"functionType": 1}}, gpulane.CompileError, "no compute entry point"),
        ([], {"entry": "absent"}, gpulane.ArgumentError, "'main0'"),
    ],
)
def test_a_kernel_that_cannot_be_run_is_refused(dev, arguments, options, error, said):
    with pytest.raises(error, match=said):
        compile_one(dev, *arguments, **options)


def test_metals_error_keeps_its_place_and_loses_its_control_characters(dev):
    msl.sources["bad"] = "program_source:1:2: warning: unused\nprogram_source:12:34: error: no '\x1b[2Jx'\n"
    with pytest.raises(gpulane.CompileError, match=r"no ' \[2Jx'") as caught:
        dev.kernel("bad", language="msl", workgroup_size=1)
    assert (caught.value.line, caught.value.column) == (12, 34)


def test_a_nul_does_not_cut_the_source_short(dev):
    with pytest.raises(gpulane.CompileError, match="NUL"):
        dev.kernel(SCALE + "\0 more", language="msl", entry="scale", workgroup_size=1)


def test_a_buffer_may_be_as_large_as_metal_allows_and_msl_binds_all_of_it(mac, dev):
    assert dev.limits.max_buffer_bytes == mac.gpu.maxBufferLength > 1 << 32
    x = dev.zeros((1 << 30) + 64, np.float32)  # the double's memory costs nothing until it is touched
    x[-64:].write(np.full(64, 7, np.float32))

    def first_and_last(dispatch):
        values = dispatch.memory(0, np.float32)
        values[0] = values[-1]

    kernel = compile_one(dev, buffer("x", 0, writable=True), function={"run": first_and_last})
    dev.run(kernel, {"x": x}, threads=1)
    assert x[:1].read().tolist() == [7]
    with pytest.raises(gpulane.ArgumentError, match="limit for a storage binding"):
        dev.run(dev.kernel(DOUBLE), {"v": x}, threads=1)
