"""WGSL's `buffer` type has the same least size on every engine."""

import numpy as np
import pytest

from gpulane import ArgumentError

UNTYPED = """
@group(0) @binding(0) var<storage> x: buffer;
@group(0) @binding(1) var<storage> other: buffer;
@group(0) @binding(2) var<storage, read_write> y: f32;
struct Pair { a: vec4f, b: f32 }
fn inner(n: array<u32, 1>, p: ptr<storage, buffer>) -> f32 { return bufferView<Pair>(p, n[0]).a.x; }
fn outer(p: ptr<storage, buffer>) -> f32 { return inner(array<u32, 1>(0), p); }
"""


@pytest.mark.parametrize(
    ("body", "least"),
    [
        ("y = bufferView<array<vec4f>>(&x, 0)[0].x;", 16),
        ("y = bufferArrayView<array<vec2f>>(&x, 0, 8)[0].x;", 8),
        ("y = outer(&x);", 32),
        ("let p = &x; { let p = &other; y = outer(p); } y += bufferView<vec3f>(p, 0).x;", 12),
    ],
)
def test_an_untyped_buffer_must_hold_what_it_is_viewed_as(dev, body, least):
    kernel = dev.kernel(f"{UNTYPED} @compute @workgroup_size(1) fn main() {{ {body} }}")
    x, y = dev.upload(np.full(least // 4, 2.5, "f4").view("u1")), dev.zeros(1, "f4")
    arguments = {"other": dev.zeros(32, "u1"), "y": y}
    with pytest.raises(ArgumentError, match=f"'x'.* needs at least {least}"):
        dev.run(kernel, {"x": x[:-4], **arguments}, workgroups=1)
    dev.run(kernel, {"x": x, **arguments}, workgroups=1)
    assert y.read() == 2.5
