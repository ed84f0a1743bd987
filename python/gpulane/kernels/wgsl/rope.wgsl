#include "grid.wgsl"
#include "rotate.wgsl"

struct Sizes {
  capacity: u32,
  tokens: u32,
  token_size: u32,
  head_size: u32,
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<uniform> position: u32;
@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group) * THREADS + thread;
  let token = index / sizes.token_size;
  if token >= min(sizes.tokens, sizes.capacity) {
    return;
  }
  let in_head = index % sizes.head_size;
  let turn = rotation(in_head, position + token);
  out[index] = turn.own * x[index] + turn.other * x[index - in_head + turn.partner];
}
