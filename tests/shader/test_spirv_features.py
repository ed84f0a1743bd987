"""What other compilers' SPIR-V relies on: aliased bindings, wide constants and optional capabilities."""

import math
import sys

import numpy as np
import pytest

import gpulane
from support import compile_glsl, run_gpulane

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="SPIR-V needs the Vulkan engine"),
    pytest.mark.parametrize("engine", ["vulkan"], indirect=True),
]


def module(declarations, body, *extensions, flags=()):
    head = "".join(f"#extension GL_{name} : require\n" for name in extensions)
    source = f"#version 450\n{head}layout(local_size_x = 4) in;\n{declarations}\n"
    source += f"void main() {{ uint i = gl_LocalInvocationIndex; {body} }}"
    return compile_glsl(source, *flags, target="vulkan1.2")


def run(dev, code, y, arguments=(), **options):
    y = dev.upload(y)
    dev.run(dev.kernel(code, language="spirv", **options), {(0, 0): y, **dict(arguments)}, workgroups=1)
    return y.read().tolist()


Y = "layout(binding = 0) buffer Y { float y[]; };"
ALIASES = f"""{Y}
layout(binding = 1) readonly buffer Head {{ float first; }};
layout(binding = 1) readonly buffer Fours {{ vec4 fours[]; }};
layout(binding = 1) readonly buffer Bits {{ uint bits[]; }};
layout(binding = 1) readonly buffer Idle {{ int idle[]; }};
"""
SUM = "y[i] = first + fours[1][i] + uintBitsToFloat(bits[7]);"


@pytest.mark.parametrize("dtype", ["f4", "u4", "i4"])
@pytest.mark.parametrize("key", ["first", "fours", "bits", "idle", (0, 1)])
def test_any_variable_on_a_binding_names_it_and_gives_its_layout(dev, key, dtype):
    x = dev.upload(np.arange(1, 9, dtype="f4").view(dtype))
    assert run(dev, module(ALIASES, SUM), np.zeros(4, "f4"), {key: x}) == [14, 15, 16, 17]


def test_packing_keeps_any_variables_layout_and_casts_to_the_one_that_is_named(dev):
    kernel, words = dev.kernel(module(ALIASES, SUM), language="spirv"), np.arange(8, dtype="u4")
    assert kernel.pack("fours", words) is words and kernel.pack((0, 1), words) is words
    assert [kernel.pack(name, words, cast=True).dtype for name in ("fours", "idle")] == ["f4", "i4"]


@pytest.mark.parametrize("name", ["bits", "fours", "0:1"])
def test_the_command_line_takes_a_file_with_the_layout_of_any_alias(engine, tmp_path, name):
    (tmp_path / "sum.spv").write_bytes(module(ALIASES, SUM))
    np.save(tmp_path / "x.npy", np.arange(1, 9, dtype="f4").view("u4"))
    run_gpulane("run", "sum.spv", f"{name}=x.npy", "y=zeros:4", "--workgroups=1", cwd=tmp_path)
    assert np.load(tmp_path / "y.out.npy").tolist() == [14, 15, 16, 17]


def test_aliases_are_one_argument(dev):
    kernel = dev.kernel(module(ALIASES, SUM), language="spirv")
    _, x = kernel.bindings
    assert {x.name, *(alias.name for alias in x.aliases)} == {"first", "fours", "bits", "idle"}
    y, data = dev.zeros(4, "f4"), dev.zeros(8, "f4")
    with pytest.raises(gpulane.ArgumentError, match="given twice"):
        dev.run(kernel, {"y": y, "fours": data, "bits": data}, workgroups=1)
    with pytest.raises(gpulane.ArgumentError, match="float64"):
        dev.run(kernel, {"y": y, "fours": dev.zeros(8, "f8")}, workgroups=1)


def test_a_binding_is_writable_if_any_variable_on_it_is(dev):
    both = "layout(binding = 0) readonly buffer A { vec4 a[]; }; " + Y
    code = module(both, "y[4 + i] = 2 * a[0][i];", flags=("-g0",))
    assert [binding.access for binding in dev.kernel(code, language="spirv").bindings] == ["read_write"]
    assert run(dev, code, np.arange(8, dtype="f4")) == [0, 1, 2, 3, 0, 2, 4, 6]


def test_a_binding_cannot_be_both_uniform_and_storage(dev):
    with pytest.raises(gpulane.CompileError, match="both as a uniform buffer and as a storage buffer"):
        dev.kernel(module(Y + "layout(binding = 0) uniform U { float u; };", "y[i] = u;"), language="spirv")


def constant_in_a_buffer(type_name):
    declarations = f"""layout(constant_id = 0) const {type_name} c = {type_name}(1);
    layout(binding = 0) buffer Y {{ {type_name} y[]; }};"""
    return module(declarations, "y[i] = c;", "EXT_shader_explicit_arithmetic_types")


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_an_integer_constant_takes_its_whole_range(dev, name):
    code, limits = constant_in_a_buffer(f"{name}_t"), np.iinfo(name)
    for value in limits.min, limits.max - 1, np.dtype(name).type(limits.max):
        assert run(dev, code, np.zeros(4, name), constants={"c": value}) == [int(value)] * 4
    for value in limits.min - 1, limits.max + 1, 0.5, math.inf:
        with pytest.raises(gpulane.ArgumentError, match="'c'"):
            dev.kernel(code, language="spirv", constants={"c": value})


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_a_float_constant_takes_its_whole_range(dev, name):
    code = constant_in_a_buffer(f"{name}_t")
    for value in float(np.finfo(name).max), -math.inf, math.nan, 3:
        np.testing.assert_equal(run(dev, code, np.zeros(4, name), constants={0: value}), [value] * 4)
    if name != "float64":
        with pytest.raises(gpulane.ArgumentError, match="takes numbers from"):
            dev.kernel(code, language="spirv", constants={0: 1e39})


def float_control(capability, mode, bits):
    return f"spirv_execution_mode(capabilities = [{capability}], {mode}, {bits});"


@pytest.mark.parametrize(
    ("declarations", "body", "extensions", "expected"),
    [
        (float_control(4467, 4462, 32), "y[i] *= 2;", ["EXT_spirv_intrinsics"], [2, 4, 6, 8]),
        ("", "atomicMax(y[0], float(5 * i));", ["EXT_shader_atomic_float2"], [15, 2, 3, 4]),
        ("", "y[i] = expectEXT(i, 1u);", ["EXT_expect_assume"], [0, 1, 2, 3]),
        ("", "y[i] = subgroupClusteredRotate(i, 1, 4);", ["KHR_shader_subgroup_rotate"], [1, 2, 3, 0]),
        (
            "shared A { uint bits[4]; }; shared B { float numbers[4]; };",
            "bits[i] = floatBitsToUint(y[i]); barrier(); y[i] = numbers[3 - i];",
            ["EXT_shared_memory_block"],
            [4, 3, 2, 1],
        ),
    ],
    ids=["rounding", "atomic maximum", "expect", "rotate", "workgroup blocks"],
)
def test_the_devices_capabilities_are_enabled(dev, declarations, body, extensions, expected):
    assert run(dev, module(Y + declarations, body, *extensions), np.float32([1, 2, 3, 4])) == expected


def test_missing_capabilities_are_all_named(dev):
    words = np.frombuffer(module(Y, "y[i] = 1;"), np.uint32)
    declared = [word for number in (5373, 5404, 4479, 999_999) for word in (2 << 16 | 17, number)]
    with pytest.raises(gpulane.UnsupportedError) as caught:
        dev.kernel(np.insert(words, 5, declared), language="spirv")
    lacking, _, never = str(caught.value).partition(" lacks")
    assert "ShaderSMBuiltinsNV" in lacking and "AtomicFloat16VectorNV" in lacking
    assert "RayTracingKHR" in never and "number 999999" in never


def test_a_float_control_is_needed_at_its_own_width(dev):
    with pytest.raises(gpulane.UnsupportedError, match="RoundingModeRTE for 8-bit floats"):
        dev.kernel(module(float_control(4467, 4462, 8), "", "EXT_spirv_intrinsics"), language="spirv")
