"""Lavapipe's compiler crashes on some loads of a subgroup matrix from an array of vec3."""

import numpy as np
import pytest

import gpulane
from support import compile_glsl

HEAD = """enable f16; enable chromium_experimental_subgroup_matrix;
struct Cloud { count: u32, points: array<vec3f> }
alias Left = subgroup_matrix_left<f16, 8, 8>;
@group(0) @binding(0) var<storage, read_write> points: array<vec3f>;
@group(0) @binding(1) var<storage, read_write> cloud: Cloud;
@group(0) @binding(2) var<storage, read_write> y: array<f16>;
var<workgroup> tile: array<vec3f, 64>;
fn through(p: ptr<storage, array<vec3f>, read_write>) -> Left {
  return subgroupMatrixLoad<Left, col_major>(p, 0, 8);
}
"""


@pytest.fixture(autouse=True)
def on_lavapipe(dev):
    if "llvmpipe" not in dev.adapter.name:
        pytest.skip("the limit is lavapipe's")


def kernel(dev, body):
    return dev.kernel(f"{HEAD} @compute @workgroup_size(8) fn main() {{ {body} }}")


@pytest.mark.parametrize(
    "matrix",
    [
        *(
            f"subgroupMatrixLoad<Left, col_major>(&{name}, 0, 8)"
            for name in ("points", "cloud.points", "tile")
        ),
        "through(&points)",
        "subgroupMatrixLoad<subgroup_matrix_right<f16, 8, 8>, row_major>(&points, 0, 8)",
    ],
)
def test_a_load_is_refused(dev, matrix):
    with pytest.raises(gpulane.UnsupportedError, match="array of vec3"):
        kernel(dev, f"subgroupMatrixStore<row_major>(&y, 0, {matrix}, 8);")


def test_what_lavapipe_can_compile_is_allowed(dev):
    assert kernel(
        dev,
        """let left = subgroupMatrixLoad<Left, row_major>(&points, 0, 8);
        let right = subgroupMatrixLoad<subgroup_matrix_right<f16, 8, 8>, col_major>(&points, 0, 8);
        var sum = subgroupMatrixLoad<subgroup_matrix_result<f32, 8, 8>, col_major>(&points, 0, 8);
        sum = subgroupMatrixMultiplyAccumulate(subgroupMatrixLoad<Left, col_major>(&y, 0, 8), right, sum);
        subgroupMatrixStore<col_major>(&points, 0, subgroupMatrixMultiplyAccumulate(left, right, sum), 8);""",
    )


@pytest.mark.parametrize("engine", ["vulkan"], indirect=True)
def test_spirv_is_refused_too(dev):
    def compile_for(width, layout):
        source = f"""#version 450
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer X {{ vec4 x[]; }};
        layout(binding = 1) buffer Y {{ float16_t y[]; }};
        void main() {{
          coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> m;
          coopMatLoad(m, x, 0, 8, gl_CooperativeMatrixLayout{layout}Major);
          coopMatStore(m, y, 0, 8, gl_CooperativeMatrixLayoutRowMajor);
        }}"""
        words = np.frombuffer(compile_glsl(source, target="vulkan1.3"), np.uint32).copy()
        vector = next(at for at in np.flatnonzero(words == 4 << 16 | 23) if words[at + 3] == 4)
        words[vector + 3] = width  # GLSL has no such load from vec3
        return dev.kernel(words, language="spirv")

    assert compile_for(3, "Row") and compile_for(4, "Column")
    with pytest.raises(gpulane.UnsupportedError, match="array of vec3"):
        compile_for(3, "Column")
