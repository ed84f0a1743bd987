#include "grid.wgsl"
#include "workgroup_sum.wgsl"

// One workgroup for each row. A row is ITEMS items, each of WIDTH numbers.
struct Sizes {
  capacity: u32,
  tokens: u32,
  rows_per_token: u32,
  eps: f32,
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage, read> x: array<Item>;
@group(0) @binding(2) var<storage, read> weight: array<Item>;
@group(0) @binding(3) var<storage, read_write> out: array<Item>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let row = group_index(group);
  if row >= min(sizes.tokens, sizes.capacity) * sizes.rows_per_token {
    return;
  }
  var squares = Item();
  for (var i = thread; i < ITEMS; i += THREADS) {
    let item = x[row * ITEMS + i];
    squares += item * item;
  }
  // vec4f() repeats an item of one number four times.
  let sum = workgroup_sum(thread, dot(vec4f(squares), vec4f(f32(WIDTH) / 4.0)));
  let factor = inverseSqrt(sum / f32(ITEMS * WIDTH) + sizes.eps);
  for (var i = thread; i < ITEMS; i += THREADS) {
    out[row * ITEMS + i] = x[row * ITEMS + i] * factor * weight[i];
  }
}
