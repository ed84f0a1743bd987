"""Small kernels, and graphs of them, that many tests use."""

import functools
import time

import numpy as np

SCALE = """
struct Params { factor: f32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < arrayLength(&y)) { y[id.x] = x[id.x] * p.factor; }
}
"""

INCREMENT = """
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < arrayLength(&y)) { y[id.x] += 1; }
}
"""

_SPIN = """
@group(0) @binding(0) var<storage, read_write> sink: array<u32, 64>;
@compute @workgroup_size(64)
fn spin(@builtin(local_invocation_index) i: u32) {
  var value = i + sink[i];
  for (var step = 0u; step < 20000u; step++) { value = (value ^ (value >> 7)) * 2654435761u + step; }
  if (value == 12345u) { sink[i] = value; }
}
"""


def scale_graph(dev, length=64, **options):
    """The graph y = x * k."""
    rec = dev.recorder()
    x, y = rec.input("x", length, np.float32), rec.output("y", length, np.float32)
    arguments = {"x": x, "y": y, "p": {"factor": rec.scalar("k", np.float32)}}
    rec.dispatch(dev.kernel(SCALE), arguments, threads=length)
    return rec.build(**options)


@functools.cache
def _spinner(dev):
    kernel, arguments = dev.kernel(_SPIN), {"sink": dev.zeros(64, np.uint32)}

    def seconds(workgroups):
        start = time.perf_counter()
        dev.run(kernel, arguments, workgroups=workgroups).wait()
        return time.perf_counter() - start

    workgroups = 4
    while (best := min(seconds(workgroups) for _ in range(3))) < 0.01 and workgroups < 2**15:
        workgroups *= 2
    return kernel, arguments, workgroups / best


def keep_busy(dev, seconds=0.4):
    """Submit about that much GPU work, and return its Pending."""
    kernel, arguments, rate = _spinner(dev)
    workgroups = max(1, int(rate * seconds))
    return dev.run(kernel, arguments, workgroups=(min(workgroups, 2**15), -(-workgroups // 2**15)))


def reader(declarations, reads):
    """A shader that stores each expression of `reads`, which is of the binding x, in y as an f32."""
    stores = "".join(f"y[{i}] = f32({read});" for i, read in enumerate(reads))
    *structs, type_name = declarations
    return f"""{" ".join(structs)}
    @group(0) @binding(0) var<storage> x: {type_name};
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(1) fn main() {{ {stores} }}"""


def background_work(dev, seconds):
    """A background graph of about that length, which ends by copying one buffer to another; and those two."""
    kernel, _, rate = _spinner(dev)
    source, target, rec = dev.upload(np.ones(1, np.uint32)), dev.zeros(1, np.uint32), dev.recorder()
    sink = rec.scratch(64, np.uint32)
    for _ in range(200):
        rec.dispatch(kernel, {"sink": sink}, workgroups=max(1, min(int(rate * seconds / 200), 2**15)))
    rec.copy(source, target)
    return rec.build(priority="background", barriers="serial"), target, source
