"""What reflection finds in SPIR-V from glslang."""

import pytest
from _gpulane_testing import reflect_spirv

import gpulane
from support import compile_glsl

BLOCKS = """#version 450
#extension GL_EXT_scalar_block_layout : require
layout(local_size_x = 4, local_size_y_id = 7) in;
layout(constant_id = 3) const uint COUNT = 5;
layout(constant_id = 4) const bool FLAG = true;
struct Item { vec3 position; float mass; vec2 speed; };
layout(set = 2, binding = 1) buffer Out { float y[]; };
layout(binding = 9) readonly buffer In { Item data[]; } items;
layout(binding = 0) uniform Params { float a; float weights[2]; layout(row_major) mat2x3 m; } p;
layout(binding = 3, scalar) readonly buffer Tight { vec3 points[]; };
layout(binding = 4) buffer Idle { float idle[]; };
layout(push_constant) uniform Push { uint offset; };
shared float tile[COUNT * 2 + 1];
float mass() { return items.data[offset].mass; }
void main() { tile[0] = mass() + points[0].x; y[0] = FLAG ? tile[1] * p.a : 0; }
"""


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3"])
def test_blocks_constants_and_sizes(target):
    code = compile_glsl(BLOCKS, target=target)
    found = reflect_spirv(code)
    assert [(b["name"], b["group"], b["binding"], b["space"], b["writable"]) for b in found["bindings"]] == [
        ("p", 0, 0, "uniform", False),
        ("points", 0, 3, "storage", False),
        ("items", 0, 9, "storage", False),
        ("y", 2, 1, "storage", True),
    ]
    params, points, items, _ = (binding["type"] for binding in found["bindings"])
    assert [(m["name"], m["offset"]) for m in params["members"]] == [("a", 0), ("weights", 16), ("m", 48)]
    matrix = params["members"][2]["type"]
    assert (matrix["count"], matrix["stride"], matrix["element"]["stride"]) == (2, 4, 16)
    assert (points["stride"], items["stride"]) == (12, 32)
    assert (found["immediate"]["name"], found["unused"][0]["name"]) == ("offset", "idle")
    assert (found["workgroup_size"], found["workgroup_memory_bytes"]) == ((4, 1, 1), 44)

    specialized = reflect_spirv(code, "main", {"COUNT": 8, "7": 3, "FLAG": 0})
    assert (specialized["workgroup_size"], specialized["workgroup_memory_bytes"]) == ((4, 3, 1), 68)


def test_without_names_the_places_remain():
    found = reflect_spirv(compile_glsl(BLOCKS, "-g0"))
    places = [(b["name"], b["group"], b["binding"]) for b in found["bindings"]]
    assert places == [("", 0, 0), ("", 0, 3), ("", 0, 9), ("", 2, 1)]


@pytest.mark.parametrize(
    ("declaration", "statement", "message"),
    [
        ("layout(binding=0, r32f) uniform image2D i;", "imageStore(i, ivec2(0), vec4(0));", "out of scope"),
        ("layout(binding=0) buffer B { float x; } b[2];", "b[1].x = 1;", "array of descriptors"),
        (
            "#extension GL_EXT_buffer_reference : require\nlayout(buffer_reference) buffer R { float x; };"
            "layout(binding=0) buffer B { R r; };",
            "r.x = 1;",
            "physical addresses",
        ),
    ],
)
def test_what_cannot_be_bound_is_refused(declaration, statement, message):
    with pytest.raises(gpulane.UnsupportedError, match=message):
        reflect_spirv(compile_glsl(f"#version 450\n{declaration}\nvoid main() {{ {statement} }}"))


def test_text_and_ragged_bytes_are_refused():
    for bad in [b"", BLOCKS.encode()[:400], compile_glsl(BLOCKS)[:-1], compile_glsl(BLOCKS)[:-4]]:
        with pytest.raises(gpulane.CompileError):
            reflect_spirv(bad)
