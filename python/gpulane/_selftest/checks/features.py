"""What shaders count on: the layout of arguments, workgroup memory, f16, subgroups and matrices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import gpulane

from ..answers import expect, expect_equal, random_words
from ..registry import device_check

_DTYPES = {"f16": "f2", "f32": "f4", "u8": "u1", "i8": "i1", "u32": "u4", "i32": "i4"}


def _run(
    dev: gpulane.Device,
    source: str,
    arguments: Mapping[str, object],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    workgroups: int = 1,
) -> NDArray[Any]:
    """Return the shader's binding `y`. Arrays among the arguments are uploaded."""
    given = {name: dev.upload(one) if isinstance(one, np.ndarray) else one for name, one in arguments.items()}
    y = dev.zeros(shape, dtype)
    dev.run(dev.kernel(source), {**given, "y": y}, workgroups=workgroups)
    return y.read()


@device_check("arguments")
def arguments(dev: gpulane.Device) -> None:
    source = """
        struct Pose { turn: mat3x3f, shift: vec3f, scale: f32, sign: i32 }
        @group(0) @binding(0) var<uniform> pose: Pose;
        @group(1) @binding(3) var<storage, read> points: array<vec4f>;
        @group(2) @binding(1) var<storage, read_write> y: array<vec4f>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
          y[i] = vec4f(pose.turn * points[i].xyz * pose.scale + pose.shift, f32(pose.sign));
        }"""
    points = np.random.default_rng(0).integers(-99, 100, (64, 4)).astype(np.float32)
    columns, shift = [[1, 2, 3], [-4, 5, 6], [7, -8, 9]], (0.5, -1.5, 2.5)
    pose = {"turn": columns, "shift": shift, "scale": 0.25, "sign": -1}
    got = _run(dev, source, {"pose": pose, "points": points}, (64, 4), np.float32)
    wanted = np.column_stack([points[:, :3] @ np.array(columns) * 0.25 + shift, np.full(64, -1)])
    expect_equal("The points that a struct moved", got, wanted)


@device_check("workgroup-memory")
def workgroup_memory(dev: gpulane.Device) -> None:
    """A histogram. It counts on workgroup memory starting as zeros, on barriers, and on atomics."""
    source = """
        @group(0) @binding(0) var<storage, read> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<atomic<u32>>;
        var<workgroup> bins: array<atomic<u32>, 128>;
        @compute @workgroup_size(128)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
          atomicAdd(&bins[x[id.x] % 128], 1u);
          workgroupBarrier();
          atomicAdd(&y[i], atomicLoad(&bins[i]));
        }"""
    x = random_words(128 * 4096)
    expect_equal("A histogram", _run(dev, source, {"x": x}, (128,), np.uint32, 4096), np.bincount(x % 128))


@device_check("f16", needs=("shader-f16",))
def half_floats(dev: gpulane.Device) -> None:
    """Every value is exact in f16, so that no rounding mode matters. Neighbours share a word."""
    source = """enable f16;
        @group(0) @binding(0) var<storage, read> x: array<f16>;
        @group(0) @binding(1) var<storage, read_write> y: array<f16>;
        @group(0) @binding(2) var<uniform> line: vec2<f16>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
          if (id.x < 1001) { y[id.x] = x[id.x] * line.x + f16(f32(line.y) * 2); }
        }"""
    x = (np.random.default_rng(0).integers(-200, 200, 1001) / 4).astype(np.float16)
    got = _run(dev, source, {"x": x, "line": (1.5, 0.125)}, x.shape, np.float16, 16)
    expect_equal("The f16 result", got, x.astype(np.float32) * 1.5 + 0.25)


@device_check("subgroups", needs=("subgroups",))
def subgroups(dev: gpulane.Device) -> dict[str, float]:
    """Each thread also reports its subgroup and its lane, since WGSL does not say how they are assigned."""
    source = """enable subgroups;
        @group(0) @binding(0) var<storage, read> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<array<u32, 8>>;
        @compute @workgroup_size(128)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(subgroup_size) size: u32,
                @builtin(subgroup_invocation_id) lane: u32) {
          let v = x[id.x];
          let odd = countOneBits(subgroupBallot(v % 2 == 1));
          y[id.x] = array(size, subgroupBroadcastFirst(id.x), lane, subgroupAdd(v), subgroupMax(v),
                          subgroupExclusiveAdd(v), subgroupShuffleXor(v, 1), odd.x + odd.y + odd.z + odd.w);
        }"""
    x = random_words(1024) >> 8
    got = _run(dev, source, {"x": x}, (len(x), 8), np.uint32, len(x) // 128)
    size, least, most = (
        int(got[0, 0]),
        dev.adapter.min_subgroup_size or 4,
        dev.adapter.max_subgroup_size or 128,
    )
    expect(least <= size <= most, f"A subgroup has {size} threads; the adapter says {least} to {most}.")
    order = np.lexsort((got[:, 2], got[:, 1]))
    values = x[order].reshape(-1, size).astype(np.int64)
    lanes = np.arange(size)
    columns = (
        size,
        order.reshape(-1, size)[:, :1],
        lanes,
        values.sum(1, keepdims=True),
        values.max(1, keepdims=True),
        values.cumsum(1) - values,
        values[:, lanes ^ 1],
        (values % 2).sum(1, keepdims=True),
    )
    wanted = np.stack(np.broadcast_arrays(*columns), axis=-1)
    expect_equal("The table of [subgroup, lane, operation]", got[order].reshape(wanted.shape), wanted)
    return {"subgroup_threads": size}


def _matrix_shapes(dev: gpulane.Device) -> dict[str, gpulane.SubgroupMatrixConfig]:
    return {
        f"{one.component}-{one.result}-{one.m}x{one.n}x{one.k}": one
        for one in dev.adapter.subgroup_matrices
        if "shader-f16" in dev.features or "f16" not in (one.component, one.result)
    }


@device_check("matrices", needs=("subgroup-matrix",), cases=_matrix_shapes)
def matrices(dev: gpulane.Device, case: str) -> None:
    shape = _matrix_shapes(dev)[case]
    m, n, k, component, result = shape.m, shape.n, shape.k, shape.component, shape.result
    # 8-bit components are stored four to a word, and a stride counts the array's elements.
    stored, per_element = (f"{component[0]}32", 4) if component.endswith("8") else (component, 1)
    source = f"""{"enable f16;" if "f16" in (component, result) else ""}
        enable chromium_experimental_subgroup_matrix;
        @group(0) @binding(0) var<storage, read> a: array<{stored}>;
        @group(0) @binding(1) var<storage, read> b: array<{stored}>;
        @group(0) @binding(2) var<storage, read_write> y: array<{result}>;
        alias Left = subgroup_matrix_left<{component}, {k}, {m}>;
        alias Right = subgroup_matrix_right<{component}, {n}, {k}>;
        @compute @workgroup_size({dev.adapter.max_subgroup_size}) fn main() {{
          let left = subgroupMatrixLoad<Left, row_major>(&a, 0, {k // per_element});
          let right = subgroupMatrixLoad<Right, col_major>(&b, 0, {k // per_element});
          let once = subgroupMatrixMultiply<{result}>(left, right);
          subgroupMatrixStore<row_major>(&y, 0, subgroupMatrixMultiplyAccumulate(left, right, once), {n});
        }}"""
    random, least = np.random.default_rng(0), 0 if component.startswith("u") else -3
    a, b = (random.integers(least, 4, (rows, k)) for rows in (m, n))
    operands = {"a": a.astype(_DTYPES[component]), "b": b.astype(_DTYPES[component])}
    expect_equal("The product", _run(dev, source, operands, (m, n), _DTYPES[result]), 2 * a @ b.T)
