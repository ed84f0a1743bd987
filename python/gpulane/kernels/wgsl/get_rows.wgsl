#include "grid.wgsl"
#include "tokens.wgsl"
#include "weights.wgsl"

// Each thread writes one quad of one token's row.
struct Shape {
  tokens: u32,
  first_token: u32,
  capacity: u32,
  k: u32,
  n: u32,
  first_row: u32,
  stored_rows: u32,
  scale: f32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<storage, read> ids: array<i32>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group) * THREADS + thread;
  let quads = (shape.k + 3u) / 4u;
  let token = index / quads;
  if token >= live_tokens() {
    return;
  }
  let id = u32(ids[token]);
  let q = index % quads;
  var values = vec4f();
  if id - shape.first_row < shape.stored_rows {
    values = shape.scale * dequantize(block_at(Row(id - shape.first_row, false), q / 8u), q % 8u);
  } else if id < shape.n || shape.first_row > 0u {
    return;  // another dispatch binds the row, or writes the zeros of an id that is out of range
  }
  for (var j = 0u; j < 4u; j++) {  // unroll
    if 4u * q + j < shape.k {
      out[token * shape.k + 4u * q + j] = values[j];
    }
  }
}
