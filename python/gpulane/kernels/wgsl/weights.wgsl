// Reading weights of any format. A format's decoder, from _formats/, follows this file.
//
// Every kernel reads a row 32 weights at a time. With `header = load_header(row, b)` and
// `block = load_block(row, header, b)`, the four weights from 32 * b + 4 * i are
//
//   block.scale[i / 4] * quad(block, i) + block.bias[i / 4]
//
// A quantized format's decoder has BIASED, load_block, and codes(block, i), which gives the quad as four
// signed bytes. If its blocks have more than 32 weights, it also has Header and load_header, for what they
// share. A format of plain floats has one_weight(row, index), and four_weights(row, first, i) for quad i of
// the tensor's block `first`.
//
// The kernel provides `shape.k` and `shape.stored_rows`.

#if RAGGED
alias Stored = u32;  // a row may start inside a word
#else
alias Stored = vec4u;
#endif

@group(0) @binding(2) var<storage, read> weights: array<Stored>;
#if GATED
@group(0) @binding(3) var<storage, read> up_weights: array<Stored>;
#endif

struct Row {
  index: u32,
  up: bool,  // of up_weights
}

// `low` and `high` are the decoder's own.
struct Block {
  low: vec4u,
  high: vec4u,
  scale: vec2f,
  bias: vec2f,
}

// How many blocks share a header.
const GROUP = max(BLOCK_WEIGHTS / 32u, 1u);

fn block_count() -> u32 {
  return (shape.k + 31u) / 32u;
}

fn load_vector(row: Row, index: u32) -> vec4u {
#if GATED
  if row.up {
    return vec4u(up_weights[index]);
  }
#endif
  return vec4u(weights[index]);
}

fn load_word(row: Row, index: u32) -> u32 {
#if RAGGED
  return load_vector(row, index).x;
#else
#if GATED
  if row.up {
    return up_weights[index / 4u][index % 4u];
  }
#endif
  return weights[index / 4u][index % 4u];
#endif
}

fn half_of(word: u32, index: u32) -> f32 {
  return unpack2x16float(word >> (index % 2u * 16u)).x;
}

fn four_halves(words: vec2u) -> vec4f {
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn pair_of(words: vec4u, index: u32) -> vec2u {
  return select(words.xy, words.zw, index % 2u == 1u);
}

// In this order it is four fused multiply-adds; sum + dot(a, b) is five operations.
fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
  return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

fn dequantize(block: Block, i: u32) -> vec4f {
  let scaled = block.scale[i / 4u] * quad(block, i);
  return select(scaled, scaled + block.bias[i / 4u], BIASED);
}

#if !HEADED
alias Header = u32;

fn load_header(row: Row, b: u32) -> Header {
  return 0u;
}
#endif

fn block_at(row: Row, b: u32) -> Block {
  return load_block(row, load_header(row, b), b);
}

#if QUANTIZED
#include "quantized.wgsl"
#else
#include "floats.wgsl"
#endif
