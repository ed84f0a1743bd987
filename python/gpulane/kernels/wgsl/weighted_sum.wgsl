#include "grid.wgsl"
#include "result.wgsl"
#include "tokens.wgsl"

// The router's sum over each token's slots. A skipped slot adds nothing, whatever its weight.
struct Shape {
  tokens: u32,
  first_token: u32,
  capacity: u32,
  used: u32,
  n: u32,
  experts: u32,
  scale: f32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(2) var<storage, read> ids: array<i32>;
@group(0) @binding(3) var<storage, read> router_weights: array<f32>;
@group(0) @binding(4) var<storage, read> rows: array<f32>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group) * THREADS + thread;
  let token = index / shape.n;
  if token >= live_tokens() {
    return;
  }
  var sum = 0.0;
  for (var slot = token * shape.used; slot < (token + 1u) * shape.used; slot++) {
    if u32(ids[slot]) < shape.experts {
      sum += router_weights[slot] * rows[slot * shape.n + index % shape.n];
    }
  }
  write_result(index, sum);
}
