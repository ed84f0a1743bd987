#include "grid.wgsl"

// The router's sum over each token's slots. A skipped slot adds nothing, whatever its weight.
struct Sizes {
  tokens: u32,
  used: u32,
  n: u32,
  experts: u32,
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage, read> ids: array<i32>;
@group(0) @binding(2) var<storage, read> router_weights: array<f32>;
@group(0) @binding(3) var<storage, read> rows: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group) * THREADS + thread;
  let token = index / sizes.n;
  if token >= sizes.tokens {
    return;
  }
  var sum = 0.0;
  for (var slot = token * sizes.used; slot < (token + 1u) * sizes.used; slot++) {
    if u32(ids[slot]) < sizes.experts {
      sum += router_weights[slot] * rows[slot * sizes.n + index % sizes.n];
    }
  }
  out[index] = sum;
}
