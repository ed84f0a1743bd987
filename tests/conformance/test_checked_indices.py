"""Which indices Graph.check finds, in the code that the Vulkan engine instruments."""

import numpy as np
import pytest

from support import compile_glsl

pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True)

HEAD = """
struct Cloud { count: u32, corners: array<vec2u, 3>, points: array<vec4u> }
struct Table { rows: array<vec4u, 5>, after: vec4u }
@group(0) @binding(0) var<storage, read> given: array<i32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(1) @binding(4) var<storage, read_write> cloud: Cloud;
@group(1) @binding(7) var<storage, read_write> counts: array<atomic<u32>>;
@group(2) @binding(0) var<uniform> table: Table;
var<workgroup> tile: array<u32, 6>;
var<private> own: array<u32, 7>;
fn get_at(from_: ptr<storage, array<u32>, read_write>, at: u32) -> u32 { return from_[at]; }
fn set_to(p: ptr<storage, u32, read_write>) { *p = 1; }
"""


def wgsl(dev, body, size=1, **options):
    return dev.kernel(
        f"""{HEAD} @compute @workgroup_size({size})
        fn main(@builtin(global_invocation_id) id: vec3u) {{ let s = given[0]; let i = u32(s); {body} }}""",
        **options,
    )


def graph_of(kernel, threads=1):
    dev = kernel.device
    rec = dev.recorder()
    arguments = {"given": rec.input("given", 1, "i4"), "y": dev.zeros(8, "u4"), "counts": dev.zeros(9, "u4")}
    arguments |= {"cloud": dev.zeros(32 + 2 * 16, "u1"), "table": dev.zeros(6 * 16, "u1")}
    rec.dispatch(kernel, arguments, threads=threads)
    return rec.build()


def found(graph, index):
    report = graph.check({"given": np.int32([index])})
    assert report.bounds_checked
    return [(fault.access, fault.binding, fault.index, fault.length) for fault in report.faults]


@pytest.mark.parametrize(
    ("body", "access", "binding", "length"),
    [
        ("y[0] = y[i];", "read", "y", 8),
        ("y[i] = 1;", "write", "y", 8),
        ("atomicAdd(&counts[i], 1);", "write", "counts", 9),
        ("y[0] = atomicLoad(&counts[i]);", "read", "counts", 9),
        ("cloud.points[i].y = 1;", "write", "cloud", 2),
        ("y[0] = cloud.corners[i].x;", "read", "cloud", 3),
        ("y[0] = cloud.points[1][i];", "read", "cloud", 4),
        ("y[0] = table.rows[i].x;", "read", "table", 5),
        ("tile[i] = 1; workgroupBarrier(); y[0] = tile[0];", "write", "tile", 6),
        ("y[0] = own[i];", "read", "own", 7),
        ("var local: array<u32, 3>; local[i] = 1; y[0] = local[1];", "write", "local", 3),
        ("let v = cloud.corners[0] + 1; y[0] = v[i];", "read", "v", 2),
        ("y[0] = get_at(&y, i);", "read", "y", 8),
        ("set_to(&y[i]);", "write", "y", 8),
        ("if (s > 0) { y[i] = 1; return; } y[0] = 2;", "write", "y", 8),
    ],
)
def test_the_last_element_is_inside_and_the_next_is_not(dev, body, access, binding, length):
    graph = graph_of(wgsl(dev, body))
    assert found(graph, length - 1) == []
    assert found(graph, length) == [(access, binding, length, length)]
    assert found(graph, 1 << 30) == [(access, binding, 1 << 30, length)]


def test_a_negative_index_is_reported_with_its_sign(dev):
    assert found(graph_of(wgsl(dev, "y[s] = 1;")), -3) == [("write", "y", -3, 8)]
    assert found(graph_of(wgsl(dev, "y[i - 1] = 1;")), 0) == [("write", "y", 2**32 - 1, 8)]


def test_a_pointer_that_is_never_used_is_no_fault(dev):
    assert found(graph_of(wgsl(dev, "let p = &y[i]; if (i < 8) { *p = 1; }")), 100) == []


def test_the_first_fault_of_the_first_thread_is_reported(dev):
    kernel = wgsl(dev, "for (var k = 0u; k < 4; k++) { y[0] = u32(given[(id.x / i) * (k + 1)]); }", size=64)
    [fault] = graph_of(kernel, threads=(5000, 3)).check({"given": np.int32([777])}).faults
    assert (fault.thread, fault.index) == ((777, 0, 0), 1)


def test_a_kernel_without_bounds_checks_gets_them(dev):
    graph = graph_of(wgsl(dev, "y[i] = 1;", bounds_checks=False))
    assert found(graph, 1 << 29) == [("write", "y", 1 << 29, 8)]
    assert graph.trace({"given": np.int32([1 << 29])})["y"][:7].tolist() == [0] * 7


def test_a_subgroup_matrix_must_lie_wholly_inside(dev):
    if "llvmpipe" not in dev.adapter.name or "subgroup-matrix" not in dev.features:
        pytest.skip("the matrix has lavapipe's shape")
    kernel = dev.kernel(f"""enable chromium_experimental_subgroup_matrix;
        @group(0) @binding(0) var<storage, read> given: array<i32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size({dev.adapter.max_subgroup_size}) fn main() {{
          y[0] = 1;  // the validation layer takes no matrix store for an access, and then reports hazards
          subgroupMatrixStore<row_major>(&y, u32(given[0]), subgroup_matrix_result<f32, 8, 8>(), 16);
        }}""")
    rec = dev.recorder()
    rec.dispatch(kernel, {"given": rec.input("given", 1, "i4"), "y": rec.scratch(128, "f4")}, workgroups=1)
    graph = rec.build()
    assert (found(graph, 8), found(graph, 12)) == ([], [("write", "y", 131, 128)])


@pytest.mark.parametrize(
    ("target", "flags", "name"),
    [("vulkan1.0", (), "fours"), ("vulkan1.3", (), "fours"), ("vulkan1.1", ("-g0",), (0, 1))],
)
def test_spirv_is_checked_by_the_variable_that_it_uses(dev, target, flags, name):
    source = """#version 450
    layout(local_size_x = 1) in;
    layout(binding = 0) readonly buffer Given { int given[]; };
    layout(binding = 1) buffer Ones { float ones[]; };
    layout(binding = 1) buffer Fours { vec4 fours[]; };
    void main() { ones[0] = fours[given[0]].x; }"""
    rec, kernel = dev.recorder(), dev.kernel(compile_glsl(source, *flags, target=target), language="spirv")
    rec.dispatch(kernel, {(0, 0): rec.input("given", 1, "i4"), (0, 1): rec.scratch(8, "f4")}, threads=1)
    graph = rec.build()
    assert (found(graph, 1), found(graph, 2)) == ([], [("read", name, 2, 2)])


def test_a_kernel_with_no_binding_to_spare_is_said_not_to_be_checked(dev):
    names = [f"b{number}" for number in range(dev.limits.max_storage_buffers)]
    head = "".join(f"layout(binding = {i}) buffer B{i} {{ uint {name}; }};" for i, name in enumerate(names))
    source = f"#version 450\nlayout(local_size_x = 1) in; {head} void main() {{ b0 = {' + '.join(names)}; }}"
    kernel = dev.kernel(compile_glsl(source), language="spirv", label="full")
    rec = dev.recorder()
    rec.dispatch(kernel, {name: rec.scratch(1, "u4") for name in names}, threads=1)
    report = rec.build().check()
    assert report.ok and not report.bounds_checked and "'full'" in report.not_checked[0]
