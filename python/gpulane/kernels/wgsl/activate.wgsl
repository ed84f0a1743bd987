#include "activation.wgsl"
#include "grid.wgsl"
#include "tokens.wgsl"

// The activation as a step of its own. `gate` and `up` may be one buffer, whose rows are [gate | up].
struct Shape {
  tokens: u32,
  first_token: u32,
  capacity: u32,
  used: u32,
  n: u32,
  up_offset: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<storage, read> gate: array<f32>;
@group(0) @binding(3) var<storage, read> up: array<f32>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group) * THREADS + thread;
  let slot = index / shape.n;
  if slot < live_tokens() * shape.used {
    let at = index + slot * shape.up_offset;
    out[index] = activate(gate[at], up[at + shape.up_offset]);
  }
}
