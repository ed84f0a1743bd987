"""Compiling WGSL, reflecting it, and the features that an adapter lists."""

import pickle

import numpy as np
import pytest

from gpulane import ArgumentError, CompileError, Override, UnsupportedError
from support.shaders import SCALE

OUT = "@group(0) @binding(0) var<storage, read_write> y: array<u32>;\n"

MODULE = """
struct Item { at: vec3f, id: u32 }
@group(0) @binding(3) var<storage, read> items: array<Item>;
@group(2) @binding(7) var<storage, read_write> y: array<u32>;
@group(2) @binding(1) var<uniform> bias: u32;
@id(5) override gain: u32 = 1;
override width = 4u;
override negate = false;
var<workgroup> tile: array<u32, width>;

@compute @workgroup_size(width)
fn gather(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
  tile[i] = items[id.x].id * gain + bias;
  workgroupBarrier();
  y[id.x] = select(tile[width - 1 - i], 0u, negate);
}
@compute @workgroup_size(2, 3)
fn mark(@builtin(local_invocation_index) i: u32) { y[i] = 9; }
"""


def run(dev, source, length, arguments=(), dtype=np.uint32, workgroups=1, **options):
    y = dev.zeros(length, dtype)
    dev.run(dev.kernel(source, **options), {"y": y, **dict(arguments)}, workgroups=workgroups)
    return y.read().tolist()


def needs(dev, driver, feature):
    if feature not in dev.features:
        assert driver != "lavapipe", f"lavapipe has {feature}"
        pytest.skip(f"the adapter lacks {feature}")


def test_entry_points_constants_and_groups(dev):
    items = np.zeros(8, [("at", "f4", 3), ("id", "u4")])
    items["id"] = np.arange(8)
    given = {"items": dev.upload(items), "bias": 100}
    assert run(dev, MODULE, 4, given, entry="gather") == [103, 102, 101, 100]
    assert run(dev, MODULE, 8, given, entry="gather", constants={5: 2, "width": 8}) == list(
        range(114, 99, -2)
    )
    assert run(dev, MODULE, 4, given, entry="gather", constants={"gain": 2, "negate": True}) == [0] * 4
    assert run(dev, MODULE, 7, entry="mark") == run(dev, MODULE, 7, given, entry="mark") == [9] * 6 + [0]


def test_reflection(dev):
    kernel = dev.kernel(MODULE, entry="gather", constants={"width": 16})
    assert (kernel.entry, kernel.entries, kernel.label) == ("gather", ("gather", "mark"), "gather")
    assert (kernel.workgroup_size, kernel.workgroup_memory_bytes) == ((16, 1, 1), 64)
    assert [(b.name, b.group, b.binding, b.space, b.access) for b in kernel.bindings] == [
        ("items", 0, 3, "storage", "read"),
        ("bias", 2, 1, "uniform", "read"),
        ("y", 2, 7, "storage", "read_write"),
    ]
    items = kernel.bindings[0].type
    assert (items.kind, items.count, items.stride_bytes) == ("array", None, 16)
    assert [(m.name, m.offset_bytes, m.type.scalar) for m in items.element.members] == [
        ("at", 0, "f32"),
        ("id", 12, "u32"),
    ]
    assert kernel.overrides[0] == Override("gain", 5, "u32")
    assert pickle.loads(pickle.dumps(kernel.bindings)) == kernel.bindings
    assert [b.used for b in dev.kernel(MODULE, entry="mark").bindings] == [False, False, True]


def test_a_compile_error_has_tints_message_and_position(dev):
    with pytest.raises(CompileError, match=r"(?s)'mine'.*unresolved value 'nope'") as caught:
        dev.kernel(OUT + "@compute @workgroup_size(1)\nfn main() { y[0] = nope; }", label="mine")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.line, copy.column) == (3, 20)


@pytest.mark.parametrize(
    "source", ["fn (", "\0", "@compute @workgroup_size(0) fn main() {}", "/* open", "é€"]
)
def test_text_that_is_not_wgsl_is_a_compile_error(dev, source):
    with pytest.raises(CompileError) as caught:
        dev.kernel(source)
    assert caught.value.line == 1


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("@compute @workgroup_size(4096) fn main() {}", "threads in a workgroup along x"),
        ("@compute @workgroup_size(64, 64) fn main() {}", "4096 threads in a workgroup"),
        (
            "var<workgroup> a: array<u32, 60000>; @compute @workgroup_size(1) fn main() { a[0] = 1; }",
            "240000 bytes of workgroup memory",
        ),
        (
            "@group(40) @binding(0) var<uniform> a: u32; @compute @workgroup_size(1) fn main() { _ = a; }",
            "41 bind groups",
        ),
    ],
)
def test_a_kernel_beyond_the_device_names_the_limit(dev, source, limit):
    with pytest.raises(CompileError, match=f"{limit}, but the device's limit is"):
        dev.kernel(source)


def test_textures_are_out_of_scope(dev):
    source = "@group(0) @binding(1) var t: texture_2d<f32>;" + OUT
    with pytest.raises(UnsupportedError, match=r"(?i)texture"):
        dev.kernel(source + "@compute @workgroup_size(1) fn main() { y[0] = textureDimensions(t).x; }")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "gather.*mark"),
        ({"entry": "nope"}, "nope.*gather"),
        ({"entry": "gather", "constants": {"nope": 1}}, "nope.*width"),
        ({"entry": "gather", "constants": {"width": -1}}, "width"),
        ({"entry": "gather", "constants": {"width": 1.5}}, "width"),
        ({"entry": "gather", "constants": {"width": 10**400}}, "width"),
        ({"entry": "gather", "constants": {"width": "4"}}, "width"),
        ({"entry": "gather", "constants": [1]}, "mapping"),
        ({"entry": "gather", "language": "glsl"}, "'wgsl'"),
        ({"entry": "gather", "label": "\ud800"}, "label"),
        ({"entry": "gather", "workgroup_size": 4}, "MSL"),
    ],
)
def test_wrong_options(dev, options, message):
    with pytest.raises(ArgumentError, match=message):
        dev.kernel(MODULE, **options)


@pytest.mark.parametrize(
    "source", [None, 3, b"\xff\xfe", "\ud800", " " * (2**24 + 1), "é" * (2**23 + 1)], ids=range(6)
)
def test_wrong_source(dev, source):
    with pytest.raises(ArgumentError, match="source"):
        dev.kernel(source)


def test_source_as_an_editor_saves_it(dev):
    saved = "\ufeff" + SCALE.replace("\n", "\r\n")
    assert dev.kernel(saved).entry == dev.kernel(saved.encode()).entry == "main"


def test_out_of_range_accesses_stay_inside_the_binding(dev):
    source = """
    @group(0) @binding(0) var<storage, read> x: array<u32>;
    @group(0) @binding(1) var<storage, read_write> y: array<u32>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = x[id.x * 1000003] + x[64 + id.x]; }"""
    x, y = dev.upload(np.repeat(np.uint32([9, 1, 9]), 64)), dev.upload(np.full(192, 5, np.uint32))
    dev.run(dev.kernel(source), {"x": x[64:128], "y": y[64:128]}, threads=4096)
    before, inside, after = y.read().reshape(3, 64)
    assert set(before) == set(after) == {5}
    assert inside.max() <= 2


def test_workgroup_memory_starts_as_zeros(dev):
    source = """var<workgroup> tile: array<u32, 64>;
    @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32,
                                         @builtin(global_invocation_id) id: vec3u) {
      y[id.x] = tile[i]; workgroupBarrier(); tile[63 - i] = 7; }"""
    assert set(run(dev, OUT + source, 64 * 32, workgroups=32)) == {0}


def test_a_kernel_without_bounds_checks_gives_the_same_answer(dev):
    source = (
        OUT + "@compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) { y[i] = i; }"
    )
    assert run(dev, source, 4, bounds_checks=False) == [0, 1, 2, 3]


def test_immediate_data(dev):
    source = OUT + "var<immediate> v: vec2u; @compute @workgroup_size(1) fn main() { y[0] = v.x - v.y; }"
    assert run(dev, source, 1, {"v": (9, 2)}) == [7]


def test_f16_of_odd_length(dev, driver):
    needs(dev, driver, "shader-f16")
    source = "enable f16;" + SCALE.replace("f32", "f16")
    given = {"x": dev.upload(np.arange(5, dtype=np.float16)), "p": {"factor": 0.5}}
    assert run(dev, source, 5, given, np.float16) == [0, 0.5, 1, 1.5, 2]


def test_subgroups(dev, driver):
    needs(dev, driver, "subgroups")
    source = """@compute @workgroup_size(128)
    fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_size) size: u32) {
      y[2 * i] = subgroupAdd(1u); y[2 * i + 1] = size; }"""
    (size,) = set(run(dev, "enable subgroups;" + OUT + source, 256))
    assert dev.adapter.min_subgroup_size <= size <= dev.adapter.max_subgroup_size


def test_a_kernel_gets_the_subgroup_size_that_it_asks_for(dev, driver):
    needs(dev, driver, "subgroup-size-control")
    source = f"""enable subgroups; enable subgroup_size_control; {OUT} override lanes: u32;
    @compute @workgroup_size(128) @subgroup_size(lanes)
    fn main(@builtin(local_invocation_index) i: u32) {{ y[i] = subgroupAdd(1u); }}"""
    least, most = dev.adapter.min_subgroup_size, dev.adapter.max_subgroup_size
    for lanes in least, most:
        assert set(run(dev, source, 128, constants={"lanes": lanes})) == {lanes}
    with pytest.raises(CompileError, match=r"subgroup.size"):
        dev.kernel(source, constants={"lanes": least // 2})


def test_a_subgroup_matrix_stays_inside_its_binding(dev, driver):
    needs(dev, driver, "subgroup-matrix")
    shape = next(c for c in dev.adapter.subgroup_matrices if c.result == "f32")
    source = f"""enable chromium_experimental_subgroup_matrix;
    @group(0) @binding(0) var<storage, read_write> y: array<f32>;
    @group(0) @binding(1) var<uniform> at: u32;
    @compute @workgroup_size({dev.adapter.max_subgroup_size}) fn main() {{
      subgroupMatrixStore<row_major>(&y, at, subgroup_matrix_result<f32, {shape.n}, {shape.m}>(1), {shape.n});
    }}"""
    kernel, whole = dev.kernel(source), dev.zeros(8192, np.float32)
    for at in 1020, 1024, 4096, 2**28:
        dev.run(kernel, {"y": whole[:1024], "at": at}, workgroups=1)
    assert not whole[1024:].read().any()
    if dev.engine == "vulkan":
        assert kernel.native_code() != dev.kernel(source, bounds_checks=False).native_code()


def test_subgroup_matrices(dev, driver):
    needs(dev, driver, "subgroup-matrix")
    usable = [c for c in dev.adapter.subgroup_matrices if (c.component, c.result) == ("f16", "f32")]
    if not usable and driver != "lavapipe":
        pytest.skip("the adapter has no f16 to f32 product")
    m, n, k = usable[0].m, usable[0].n, usable[0].k
    source = f"""enable f16; enable chromium_experimental_subgroup_matrix;
    @group(0) @binding(0) var<storage, read> a: array<f16>;
    @group(0) @binding(1) var<storage, read> b: array<f16>;
    @group(0) @binding(2) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size({dev.adapter.max_subgroup_size}) fn main() {{
      let left = subgroupMatrixLoad<subgroup_matrix_left<f16, {k}, {m}>, row_major>(&a, 0, {k});
      let right = subgroupMatrixLoad<subgroup_matrix_right<f16, {n}, {k}>, row_major>(&b, 0, {n});
      subgroupMatrixStore<row_major>(&y, 0, subgroupMatrixMultiply<f32>(left, right), {n});
    }}"""
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    assert run(dev, source, (m, n), {"a": dev.upload(a), "b": dev.upload(b)}, np.float32) == (a @ b).tolist()


def test_a_feature_that_is_absent_is_a_compile_error(dev):
    if "shader-f16" in dev.features:
        assert dev.kernel("enable f16;" + SCALE)
    else:
        with pytest.raises(CompileError, match="f16"):
            dev.kernel("enable f16;" + SCALE)


def test_native_code_and_resources(dev):
    kernel = dev.kernel(MODULE, entry="gather", constants={"width": 32})
    if dev.adapter.backend == "vulkan":
        assert kernel.native_code()[:4] == b"\x03\x02\x23\x07"
    elif dev.adapter.backend == "metal":
        assert b"kernel void" in kernel.native_code()
    resources = kernel.resources()
    assert resources.workgroup_memory_bytes == 128
    assert 32 <= resources.max_threads <= dev.limits.max_workgroup_threads
    if dev.adapter.kind == "software":
        assert (resources.registers, resources.spills) == (None, None)
    assert pickle.loads(pickle.dumps(resources)) == resources
