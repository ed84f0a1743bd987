#include "grid.wgsl"
#include "rotate.wgsl"

// What attention's kernels share. A head is QUADS times four numbers, and GROUP query heads share one of the
// KV_HEADS heads of keys and values.
struct Sizes {
  capacity: u32,
  tokens: u32,
  context: u32,
  scale: f32,  // times log2(e), so that the softmax can use exp2
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<uniform> position: u32;
@group(0) @binding(2) var<storage, read> k: array<f32>;
@group(0) @binding(3) var<storage, read> v: array<vec4f>;
// f16[context, 2, KV_HEADS, 4 * QUADS], as words, so that the device need not have shader-f16.
@group(0) @binding(4) var<storage, read_write> cache: array<vec2u>;
@group(0) @binding(5) var<storage, read_write> counts: array<u32, 2>;

const VALUES = KV_HEADS * QUADS;  // from a key to its value
const LARGEST_F16 = vec4f(65504.0);

// The host refuses a request that does not fit. This also covers a position that only the device knows.
fn fits() -> bool {
  return sizes.tokens <= sizes.capacity && position <= sizes.context && sizes.tokens <= sizes.context - position;
}

// None if they do not fit, so that nothing is read or written.
fn token_count() -> u32 {
  return select(0u, sizes.tokens, fits());
}

fn key_index(at: u32, kv_head: u32) -> u32 {
  return at * 2u * VALUES + kv_head * QUADS;
}

fn load_cached(index: u32) -> vec4f {
  let words = cache[index];
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn store_cached(index: u32, quad: vec4f) {
  // Packing leaves a number beyond the range of f16 undefined.
  let held = select(quad, sign(quad) * LARGEST_F16, abs(quad) > LARGEST_F16);
  cache[index] = vec2u(pack2x16float(held.xy), pack2x16float(held.zw));
}

fn append_quad(token: u32, kv_head: u32, quad: u32) {
  let head = (token * KV_HEADS + kv_head) * QUADS;
  var key = vec4f();
  for (var i = 0u; i < 4u; i++) {  // unroll
    let turn = rotation(4u * quad + i, position + token);
    key[i] = turn.own * k[4u * (head + quad) + i] + turn.other * k[4u * head + turn.partner];
  }
  let index = key_index(position + token, kv_head) + quad;
  store_cached(index, key);
  store_cached(index + VALUES, v[head + quad]);
}

@compute @workgroup_size(THREADS)
fn append(group: Group, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group) * THREADS + thread;
  if index / VALUES < token_count() {
    append_quad(index / VALUES, index / QUADS % KV_HEADS, index % QUADS);
  }
}

// A kernel can fail its request in one way only: by giving a later dispatch a count that no device allows.
@compute @workgroup_size(1)
fn check_position() {
  counts[0] = 1u;
  counts[1] = select(0xffffffffu, 0u, fits());
}

@compute @workgroup_size(1)
fn nothing() {}
